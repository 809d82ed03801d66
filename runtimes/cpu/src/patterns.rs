//! Analyses that both emitters use to select instructions: operations that fuse into one, the widths of
//! masks, and strided accesses.

use accfuse_compiler::ir::{Access, Block, CHUNK_BYTES, Func, Inst, Op, Stmt, Type, Value};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

/// Whether `op` makes a `bool` of two numbers.
pub fn is_comparison(op: Op) -> bool {
    matches!(op, Op::Eq | Op::Ne | Op::Lt | Op::Le)
}

/// If `inst` negates a comparison, gives that comparison and true. Otherwise gives `inst` and false.
pub fn fold_negation<'f>(func: &'f Func, inst: &'f Inst) -> (&'f Inst, bool) {
    match inst.args.first().map(|&arg| &func[arg]) {
        Some(inner) if inst.op == Op::Not && is_comparison(inner.op) => (inner, true),
        _ => (inst, false),
    }
}

/// The byte of its chunk that byte `k` of an [`Op::Permute`] comes from, or 128 if it is cleared.
pub fn permuted_byte(sources: u64, kept: u16, lane_bytes: u32, k: u32) -> u32 {
    let lane = k % CHUNK_BYTES / lane_bytes;
    let source = (sources >> (4 * lane) & 15) as u32;
    if kept >> lane & 1 == 1 { source * lane_bytes + k % lane_bytes } else { 128 }
}

/// An operation whose result is twice as wide as its operands.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Carry {
    MulAdd,
    Add,
    Sub,
}

impl Carry {
    /// The operation that `op` computes half of, and which half: 0 is the low one.
    pub fn of(op: Op) -> Option<(Self, usize)> {
        Some(match op {
            Op::MulAddLow => (Carry::MulAdd, 0),
            Op::MulAddHigh => (Carry::MulAdd, 1),
            Op::AddCarry => (Carry::Add, 0),
            Op::CarryOut => (Carry::Add, 1),
            Op::SubBorrow => (Carry::Sub, 0),
            Op::BorrowOut => (Carry::Sub, 1),
            _ => return None,
        })
    }
}

/// Finds the operations whose low and high halves are both in `block`, and maps each half to the pair.
pub fn carry_pairs(func: &Func, block: &Block) -> FxHashMap<Value, [Value; 2]> {
    let (mut single, mut carry_pairs) = (FxHashMap::default(), FxHashMap::default());
    for &value in block.stmts.iter().flat_map(Stmt::outputs) {
        let Some((carry, half)) = Carry::of(func[value].op) else { continue };
        if let Some(other) = single.remove(&(carry, 1 - half, &func[value].args)) {
            let pair = if half == 0 { [value, other] } else { [other, value] };
            carry_pairs.extend(pair.map(|half| (half, pair)));
        } else {
            single.insert((carry, half, &func[value].args), value);
        }
    }
    carry_pairs
}

/// The bytes that each lane of each value takes in registers.
///
/// A mask gets the lane width of the numbers that were compared, so it selects among those without a
/// conversion. It is resized where another width is needed, so the choice affects only speed.
pub fn lane_bytes(func: &Func) -> SecondaryMap<Value, u32> {
    // 0 where any width is as good.
    let mut widths = SecondaryMap::with_capacity(func.insts.len());
    let is_mask = |value: Value| func.ty(value) == Type::Bool && func[value].lanes > 1;
    func.insts
        .keys()
        .filter(|&value| !is_mask(value))
        .for_each(|value| widths[value] = func.ty(value).bytes());
    let mut derive = |mask: Value, sources: &[Value]| {
        if is_mask(mask) {
            widths[mask] = match func[mask].op {
                Op::Splat => 0,
                Op::Load(_) => 1,
                _ => {
                    sources.iter().map(|&source| widths[source]).filter(|&width| width > 0).min().unwrap_or(0)
                }
            };
        }
    };
    // The walk meets a loop or a branch before its contents, so their widths reach its outputs only in a
    // later round.
    for _ in 0..3 {
        func.body.walk(&mut |stmt| match stmt {
            Stmt::Let(value) => derive(*value, &func[*value].args),
            Stmt::If(branch) => (branch.outputs.iter().enumerate())
                .for_each(|(k, &output)| derive(output, &branch.arms.each_ref().map(|arm| arm.results[k]))),
            Stmt::Loop(repeat) => repeat.state.iter().enumerate().for_each(|(k, &state)| {
                derive(state, &[repeat.init[k], repeat.body.results[k]]);
                derive(repeat.outputs[k], &[state]);
            }),
        });
    }
    widths.values_mut().filter(|width| **width == 0).for_each(|width| *width = 4);
    widths
}

/// Where the lanes of an access are, if they are evenly spaced.
#[derive(Clone, Copy)]
pub struct Strided {
    /// The part of the first lane's index that is not constant.
    pub index: Option<Value>,
    /// The bytes from that element to the first lane.
    pub offset: i32,
    /// The bytes from lane to lane.
    pub step: i32,
}

impl Strided {
    /// Gives `None` unless the lanes are known to be evenly spaced, as that of a scalar index always is.
    pub fn of(func: &Func, access: Access, index: Value) -> Option<Self> {
        // Far enough below the limit of a displacement to leave room for all the lanes.
        let bytes = |count: u64, limit: u64| {
            let bytes = (count as i64).checked_mul(access.stride.into())?;
            (bytes.unsigned_abs() < limit).then_some(bytes as i32)
        };
        let step = |iota: Value| match func[iota].op {
            Op::Iota(step) if func.ty(iota) == Type::U64 => bytes(step, 1 << 20),
            _ => None,
        };
        let (mut first, step) = match func[index].args[..] {
            _ if func[index].lanes == 1 => (index, access.stride.into()),
            [base, iota] | [iota, base] if func[index].op == Op::Add && func[base].op == Op::Splat => {
                (func[base].args[0], step(iota)?)
            }
            _ => return Some(Self { index: None, offset: access.offset.into(), step: step(index)? }),
        };
        while let Op::AtMost(_) = func[first].op {
            first = func[first].args[0];
        }
        let constant = |term: Value| bytes(func.constant(term)?, 1 << 30);
        let (index, displacement) = match (constant(first), func[first].op, &func[first].args[..]) {
            (Some(bytes), ..) => (None, bytes),
            (_, Op::Add, &[rest, term]) if func.ty(first) == Type::U64 => {
                constant(term).map_or((Some(first), 0), |bytes| (Some(rest), bytes))
            }
            _ => (Some(first), 0),
        };
        Some(Self { index, offset: i32::from(access.offset) + displacement, step })
    }
}
