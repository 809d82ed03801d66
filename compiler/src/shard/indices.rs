//! Finds what each index in a closure depends on. That decides whether its read can be served by a window, or
//! must be gathered.

use cranelift_entity::SecondaryMap;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::ir::{Block, Func, Loop, Op, Stmt, Type, Value};

/// Constants up to this size are taken for the offsets of a stencil.
const MOST_OFFSET: u64 = 1 << 12;
/// The counters of loops count as one more axis.
const COUNTERS: u16 = 1 << 15;

/// What one value depends on.
#[derive(Clone, Copy, Default)]
pub(super) struct Dependence {
    /// A bit for each coordinate.
    axes: u16,
    /// Whether it comes from the elements of an array, or jumps about as the coordinates advance.
    pub is_irregular: bool,
    /// Whether a coordinate in it is multiplied, so that a remainder of it would jump about.
    is_scaled: bool,
}

impl Dependence {
    const IRREGULAR: Self = Self { axes: 0, is_irregular: true, is_scaled: false };

    pub fn has(self, axis: usize) -> bool {
        self.axes >> axis & 1 == 1
    }

    fn and(self, other: Self) -> Self {
        Self {
            axes: self.axes | other.axes,
            is_irregular: self.is_irregular || other.is_irregular,
            is_scaled: self.is_scaled || other.is_scaled,
        }
    }
}

/// The analysis of one closure.
#[derive(Default)]
pub(super) struct Indices {
    pub of: SecondaryMap<Value, Dependence>,
    /// Each read in order, and whether it is in a loop.
    pub reads: Vec<(Value, bool)>,
    /// For each value, a number that those with the same formula share. A traced closure has had no CSE.
    pub formulas: SecondaryMap<Value, usize>,
    /// The same, but formulas that differ only in small constants share a number too. Such reads are
    /// neighbours in a stencil, and share a window.
    pub neighbourhoods: SecondaryMap<Value, usize>,
}

impl Indices {
    pub fn new(func: &Func) -> Self {
        let mut indices = Self {
            of: SecondaryMap::with_default(Dependence::IRREGULAR),
            reads: Vec::new(),
            formulas: numbered(func, |bits| bits),
            neighbourhoods: numbered(func, |bits| {
                if (bits as i64).unsigned_abs() <= MOST_OFFSET { 0 } else { bits }
            }),
        };
        indices.block(func, &func.body, false);
        indices
    }

    fn block(&mut self, func: &Func, block: &Block, is_in_loop: bool) {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Let(value) => {
                    self.reads
                        .extend(matches!(func[*value].op, Op::Read { .. }).then_some((*value, is_in_loop)));
                    self.of[*value] = self.inst(func, *value);
                }
                Stmt::If(branch) => {
                    branch.arms.iter().for_each(|arm| self.block(func, arm, is_in_loop));
                    for (k, &output) in branch.outputs.iter().enumerate() {
                        let [yes, no] = branch.arms.each_ref().map(|arm| self.of[arm.results[k]]);
                        self.of[output] = yes.and(no).and(self.of[branch.test]);
                    }
                }
                Stmt::Loop(repeat) => {
                    self.block(func, &repeat.head, true);
                    if let Some([counter, start, limit]) = counter(func, repeat) {
                        let own = Dependence { axes: COUNTERS, ..Dependence::default() };
                        self.of[counter] = own.and(self.of[start]).and(self.of[limit]);
                    }
                    self.block(func, &repeat.body, true);
                }
            }
        }
    }

    fn inst(&self, func: &Func, value: Value) -> Dependence {
        use Op::*;
        let inst = &func[value];
        let mut all = inst.args.iter().fold(Dependence::default(), |all, &arg| all.and(self.of[arg]));
        all.is_irregular |= match inst.op {
            _ if inst.ty.bits() > 64 || inst.ty.is_record() => true,
            Read { .. } => !inst.args.is_empty(),
            Coord(axis) => return Dependence { axes: 1 << axis, ..all },
            NonZero(_) => return self.of[inst.args[0]],
            _ if all.axes == 0 => false,
            _ if inst.ty.is_float() => true,
            Rem => all.is_scaled,
            And => all.is_scaled && inst.ty != Type::Bool,
            Add | Sub | Mul | Div | Neg | Abs | Min | Max | Or | Not | Shl | Shr => false,
            Eq | Ne | Lt | Le | Select | Cast | Counter => false,
            _ => true,
        };
        all.is_scaled |= all.axes != 0 && matches!(inst.op, Mul | Shl);
        all
    }
}

/// The state of a loop that counts up by one, with its start and its limit.
pub(super) fn counter(func: &Func, repeat: &Loop) -> Option<[Value; 3]> {
    let test = &func[repeat.head.results[0]];
    let (Op::Lt, &[counter, limit]) = (test.op, &test.args[..]) else { return None };
    let k = repeat.state.iter().position(|&state| state == counter)?;
    let next = &func[repeat.body.results[k]];
    let (Op::Add, &[same, step]) = (next.op, &next.args[..]) else { return None };
    let is_same = same == counter || func[same].op == Op::Counter && func[same].args[0] == counter;
    (is_same && func.constant(step) == Some(1)).then_some([counter, repeat.init[k], limit])
}

/// Value numbering, with each constant seen through `constant`.
fn numbered(func: &Func, constant: impl Fn(u64) -> u64) -> SecondaryMap<Value, usize> {
    let (mut numbers, mut known) = (SecondaryMap::new(), IndexSet::with_hasher(FxBuildHasher));
    for (value, inst) in &func.insts {
        let op = match inst.op {
            Op::Const(bits) => Op::Const(constant(bits)),
            Op::Read { slot, .. } => Op::Read { slot, site: 0 },
            Op::NonZero(_) => Op::NonZero(0),
            op => op,
        };
        let args = SmallVec::<[usize; 4]>::from_iter(inst.args.iter().map(|&arg| numbers[arg]));
        numbers[value] = known.insert_full((op, inst.ty, args, (op == Op::Param).then_some(value))).0;
    }
    numbers
}
