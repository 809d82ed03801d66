//! Keeps a driver from optimising NaNs and infinities away.
//!
//! Shader compilers assume that every float is finite. They fold `0.0 * x` and `x - x` to 0 and
//! `x / x` to 1, and Metal's may drop a comparison or a select that has an infinite literal. The
//! hardware itself gives the right results, so this pass hides from the compiler what such folds
//! need: it XORs the bits of a value with an argument that is always zero. It hides
//!
//! - every constant zero, infinity and NaN;
//! - every integer that becomes a float, which the driver might find to be zero;
//! - one operand of an operation in which a value could cancel against itself.
//!
//! It runs on legal code, so it also sees the constants that legalisation makes.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::build::{Builder, Val, rewrite_parts};
use crate::ir::{Block, Func, Inst, Memory, Op, Stmt, Type, Value};

/// Whether two loads from one input may read the same element.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Loads {
    /// The user chose the indices, and a driver may prove two of them equal.
    MayAlias,
    /// Different loads read different elements, as the terms of an FFT do.
    Distinct,
}

/// `func` with those values hidden. The argument at `zero_word` must be 0.
pub(crate) fn lower(func: Func, zero_word: u32, loads: Loads) -> Func {
    if !func.any(|inst| inst.ty.is_float()) {
        return func;
    }
    let mut analysis = Analysis::new(&func, loads);
    analysis.block(&func.body);
    let b = Builder::continuing(&func, func.stage);
    let zero = b.op(Op::Argument(zero_word), Type::U32, &[]);
    rewrite_parts(
        &b,
        &func,
        |ty| vec![ty],
        |rewriter, value| {
            if analysis.hidden_results.contains(value) {
                return Some(smallvec![hidden(rewriter.copy(value), zero)]);
            }
            let (inst, operands) = (&func[value], analysis.hidden_operands.get(&value)?);
            let mut args: SmallVec<[Val; 4]> = rewriter.flatten(&inst.args);
            operands.iter().for_each(|&k| args[k] = hidden(args[k], zero));
            Some(smallvec![b.op(inst.op, inst.ty, &args)])
        },
    );
    b.finish(&[])
}

/// The same float, which no driver can relate to `x`.
fn hidden<'b>(x: Val<'b>, zero: Val<'b>) -> Val<'b> {
    let b = x.builder;
    if x.ty() == Type::F32 {
        return (x.to_bits() ^ zero).bitcast(Type::F32);
    }
    let [low, high] = [0, 1].map(|k| b.op(Op::FloatWord(k), Type::U32, &[x]));
    b.op(Op::FloatFromWords, Type::F64, &[low, high ^ zero])
}

/// The floats that a value is computed from, as far as a driver can see.
#[derive(Clone, Copy, Default)]
struct Origins {
    /// A bit for each. The bits are reused in turn, so two values may seem related when they are
    /// not, which costs only an XOR.
    bits: u128,
    /// Whether a division or a square root lies on the way, which a product could undo.
    has_inverse: bool,
}

impl Origins {
    fn union(self, other: Self) -> Self {
        Self { bits: self.bits | other.bits, has_inverse: self.has_inverse || other.has_inverse }
    }

    fn overlaps(self, other: Self) -> bool {
        self.bits & other.bits != 0
    }
}

/// A float that a driver cannot look into.
#[derive(PartialEq, Eq, Hash)]
enum Origin {
    /// Any element of this memory.
    Memory(Memory),
    /// This value.
    Value(Value),
    /// The hidden form of this value.
    Hidden(Value),
}

/// Finds what to hide.
struct Analysis<'f> {
    func: &'f Func,
    loads: Loads,
    origins: SecondaryMap<Value, Origins>,
    bit_numbers: FxHashMap<Origin, u32>,
    hidden_results: EntitySet<Value>,
    /// For an instruction, the places of the operands that it takes hidden.
    hidden_operands: FxHashMap<Value, SmallVec<[usize; 2]>>,
}

impl<'f> Analysis<'f> {
    fn new(func: &'f Func, loads: Loads) -> Self {
        Self {
            func,
            loads,
            origins: SecondaryMap::new(),
            bit_numbers: FxHashMap::default(),
            hidden_results: EntitySet::new(),
            hidden_operands: FxHashMap::default(),
        }
    }

    fn only(&mut self, origin: Origin) -> Origins {
        let next = self.bit_numbers.len() as u32 % u128::BITS;
        Origins { bits: 1 << *self.bit_numbers.entry(origin).or_insert(next), has_inverse: false }
    }

    fn block(&mut self, block: &Block) {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Let(value) => self.origins[*value] = self.instruction(*value),
                Stmt::If(branch) => {
                    branch.arms.iter().for_each(|arm| self.block(arm));
                    self.merge(&branch.outputs, &[&branch.arms[0].results, &branch.arms[1].results]);
                }
                // A driver may unroll a loop, and then sees what enters it and what leaves it.
                Stmt::Loop(repeat) => {
                    self.merge(&repeat.state, &[&repeat.init]);
                    self.block(&repeat.head);
                    self.block(&repeat.body);
                    self.merge(&repeat.outputs, &[&repeat.init, &repeat.body.results]);
                }
            }
        }
    }

    /// Each of `values` holds the value at its place in one of the `sources`.
    fn merge(&mut self, values: &[Value], sources: &[&[Value]]) {
        for (k, &value) in values.iter().enumerate() {
            if self.func.ty(value).is_float() {
                let own = self.only(Origin::Value(value));
                self.origins[value] =
                    sources.iter().fold(own, |all, source| all.union(self.origins[source[k]]));
            }
        }
    }

    fn instruction(&mut self, value: Value) -> Origins {
        let (func, inst) = (self.func, &self.func[value]);
        if !inst.ty.is_float() {
            // An integer may hold the bits of a float, but a test or a load passes nothing on.
            let carries_bits = inst.ty != Type::Bool && inst.op.access().is_none();
            let args = inst.args.iter().filter(|_| carries_bits);
            return args.fold(Origins::default(), |all, &arg| all.union(self.origins[arg]));
        }
        match inst.op {
            Op::Const(bits) => {
                let number = inst.ty.float_value(bits);
                if number == 0.0 || !number.is_finite() {
                    self.hidden_results.insert(value);
                    return self.only(Origin::Hidden(value));
                }
                Origins::default()
            }
            Op::Cast if !func.ty(inst.args[0]).is_float() => {
                self.hidden_results.insert(value);
                self.only(Origin::Hidden(value))
            }
            Op::Load(access) if self.loads == Loads::MayAlias => self.only(Origin::Memory(access.memory)),
            Op::Load(_) => self.only(Origin::Value(value)),
            _ => match self.arithmetic(value, inst) {
                Origins { bits: 0, .. } => self.only(Origin::Value(value)),
                origins => origins,
            },
        }
    }

    fn arithmetic(&mut self, value: Value, inst: &Inst) -> Origins {
        let mut args: SmallVec<[Origins; 4]> = inst.args.iter().map(|&arg| self.origins[arg]).collect();
        let is_product = matches!(inst.op, Op::Mul | Op::Fma);
        if is_product && args[0].overlaps(args[1]) && args[0].union(args[1]).has_inverse {
            args[1] = self.hide(value, 1);
        }
        let cancelling = match inst.op {
            // A product stays in view, so that the driver can still make a fused multiply-add.
            Op::Add | Op::Sub if args[0].overlaps(args[1]) => {
                Some(usize::from(self.func[inst.args[1]].op != Op::Mul))
            }
            Op::Div if args[0].overlaps(args[1]) => Some(1),
            Op::Fma if args[0].union(args[1]).overlaps(args[2]) => Some(2),
            _ => None,
        };
        if let Some(k) = cancelling {
            args[k] = self.hide(value, k);
        }
        let own = Origins { bits: 0, has_inverse: matches!(inst.op, Op::Div | Op::Sqrt) };
        args.into_iter().fold(own, Origins::union)
    }

    /// Hides operand `k` of the instruction that defines `value`.
    fn hide(&mut self, value: Value, k: usize) -> Origins {
        self.hidden_operands.entry(value).or_default().push(k);
        self.only(Origin::Hidden(self.func[value].args[k]))
    }
}
