//! Permutes the shared memory of a routine so that neighbouring invocations meet in few banks.
//!
//! A GPU serves 32 invocations at once only if their words lie in different ones of 32 banks. The
//! stages of a transform step by powers of two, which puts them all in a few. So higher bits of
//! each index are xored into those that choose the bank. That takes no more memory, and which bits
//! are best is found by trying them on the routine's own accesses.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::tiling::WARP;
use crate::build::{Val, rewrite};
use crate::ir::{Access, Block, Func, Memory, Op, Stmt, Value, eval};
use crate::target::Gpu;

/// One word in each bank.
const ROW_BYTES: u32 = 128;

/// A loop counts as no longer than this.
const MOST_ROUNDS: u64 = 256;

/// The most shifts in a swizzle. Each adds instructions to every access.
const MOST_SHIFTS: u32 = 3;

/// The distinct indices that neighbouring invocations have in one access.
type Pattern = Vec<u64>;

/// The permutation `index ^ (index >> shift) % row`, for each of some shifts at once.
struct Swizzle {
    shifts: SmallVec<[u32; 3]>,
    /// The elements in a row of the banks. Each stays in its row.
    row: u32,
}

/// `func` with each shared memory permuted, if that pays.
pub(crate) fn swizzle(func: &Func, gpu: &Gpu) -> Func {
    let mut func = func.clone();
    let whole_rows = Vec::from_iter(func.scratch.iter().map(|bytes| bytes.next_multiple_of(ROW_BYTES)));
    if whole_rows.is_empty() || whole_rows.iter().sum::<u32>() > gpu.shared_bytes {
        return func;
    }
    let indices = Vec::from_iter((0..WARP).map(|invocation| first_values(&func, invocation)));
    let swizzles = Vec::from_iter((0..func.scratch.len() as u32).map(|id| best(&func, id, &indices)));
    func.scratch = whole_rows;
    rewrite(&func, func.stage, |b, inst, args| {
        let Memory::Shared(id) = inst.op.access()?.memory else { return None };
        let index = swizzles[id as usize].as_ref()?.apply(args[0]);
        Some(b.op(inst.op, inst.ty, &[&[index], &args[1..]].concat()))
    })
}

/// The values that an invocation can compute without loading, if every argument and every loop counter is 0.
fn first_values(func: &Func, invocation: u64) -> SecondaryMap<Value, Option<u64>> {
    let mut values = SecondaryMap::<Value, Option<u64>>::with_capacity(func.insts.len());
    for (value, inst) in &func.insts {
        values[value] = match inst.op {
            Op::LocalId => Some(invocation),
            Op::Param | Op::GroupId | Op::Argument(_) => Some(0),
            op => {
                let args: Option<SmallVec<[_; 4]>> =
                    inst.args.iter().map(|&arg| Some((func.ty(arg), values[arg]?))).collect();
                args.and_then(|args| eval(op, inst.ty, &args))
            }
        };
    }
    values
}

/// The index of each access to `memory` in a block that runs so many `times`, and about how often that runs.
fn accesses(func: &Func, block: &Block, memory: Memory, times: usize) -> Vec<(Value, Access, usize)> {
    let of = |stmt: &Stmt| {
        let rounds = match stmt {
            Stmt::Let(value) => {
                let access = func[*value].op.access().filter(|access| access.memory == memory);
                return Vec::from_iter(access.map(|access| (func[*value].args[0], access, times)));
            }
            Stmt::If(_) => None,
            Stmt::Loop(repeat) => {
                func[repeat.head.results[0]].args.get(1).and_then(|&end| func.constant(end))
            }
        };
        let times = times * rounds.unwrap_or(1).min(MOST_ROUNDS) as usize;
        stmt.blocks().flat_map(|inner| accesses(func, inner, memory, times)).collect()
    };
    block.stmts.iter().flat_map(of).collect()
}

/// The cheapest swizzle of a shared memory, if that is an array of cells.
fn best(func: &Func, id: u32, values: &[SecondaryMap<Value, Option<u64>>]) -> Option<Swizzle> {
    let accesses = accesses(func, &func.body, Memory::Shared(id), 1);
    let stride =
        accesses.first().map(|first| first.1.stride).filter(|stride| matches!(stride, 4 | 8 | 16))?;
    let (row, mut patterns) = (ROW_BYTES / u32::from(stride), FxHashMap::<Pattern, usize>::default());
    for (index, access, times) in accesses {
        let indices: Option<Pattern> = values[..row as usize].iter().map(|values| values[index]).collect();
        let mut pattern = indices.filter(|_| (access.stride, access.offset) == (stride, 0))?;
        // Flipping the same bits in all changes no conflict, and leaves few patterns.
        let first = pattern[0];
        pattern.iter_mut().for_each(|index| *index ^= first);
        pattern.sort_unstable();
        pattern.dedup();
        *patterns.entry(pattern).or_default() += times;
    }
    let bits = (func.scratch[id as usize] / u32::from(stride)).next_power_of_two().ilog2();
    let sets = (0..1u32 << bits).step_by(2).filter(|set| set.count_ones() <= MOST_SHIFTS);
    let swizzles =
        sets.map(|set| Swizzle { shifts: (1..bits).filter(|shift| set >> shift & 1 == 1).collect(), row });
    swizzles.min_by_key(|swizzle| {
        patterns.iter().map(|(pattern, count)| count * swizzle.cost(pattern)).sum::<usize>()
    })
}

impl Swizzle {
    /// It is linear in the bits, so indices that differ by the xor of a constant share the shifts.
    fn apply<'b>(&self, index: Val<'b>) -> Val<'b> {
        if index.op() == Op::Xor && index.arg(1).constant().is_some() {
            return self.apply(index.arg(0)) ^ self.apply(index.arg(1));
        }
        let moved = self.shifts.iter().map(|&shift| index >> shift).reduce(|a, b| a ^ b);
        moved.map_or(index, |moved| index ^ (moved & (self.row - 1)))
    }

    /// The cost of an access: the conflicts in its fullest bank, each worth 16 shifts, plus the shifts.
    fn cost(&self, pattern: &Pattern) -> usize {
        let mut conflicts = [0; WARP as usize];
        for &index in pattern {
            let moved = self.shifts.iter().fold(index, |moved, shift| moved ^ index >> shift);
            conflicts[(moved & u64::from(self.row - 1)) as usize] += 1;
        }
        16 * conflicts.into_iter().fold(0, usize::max) + self.shifts.len()
    }
}
