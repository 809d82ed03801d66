//! Decides which operations are done in 32 bits. It starts from all that could be, and widens again those
//! whose upper half is needed, so that no value is computed in both widths.

use cranelift_entity::{EntitySet, SecondaryMap};
use smallvec::{SmallVec, smallvec};

use super::is_long;
use super::span::{Span, spans};
use crate::ir::{Func, Inst, Op, Stmt, Type, Value};
use crate::target::Target;

/// What becomes of each value of a function.
pub struct Widths<'f> {
    func: &'f Func,
    is_gpu: bool,
    spans: SecondaryMap<Value, Span>,
    /// For what is narrowed, the 32-bit type that stands for its 64-bit operands and result.
    narrow_types: SecondaryMap<Value, Option<Type>>,
}

impl<'f> Widths<'f> {
    /// Chooses the width of each value of `func`.
    pub fn of(func: &'f Func, target: &Target) -> Self {
        let is_gpu = target.gpu().is_some();
        let mut widths = Self { func, is_gpu, spans: spans(func), narrow_types: SecondaryMap::new() };
        let mut cheap = EntitySet::new();
        for (value, inst) in &func.insts {
            // A CPU pays to cut a vector down, unless it is an index or has just been extended.
            let is_cheap = |&arg: &Value| is_gpu || !is_long(func.ty(arg)) || cheap.contains(arg);
            if inst.args.iter().all(is_cheap) || inst.ty.is_float() {
                widths.narrow_types[value] = widths.candidate(inst);
            }
            if widths.narrow_types[value].is_some()
                || matches!(inst.op, Op::Const(_) | Op::Argument(_) | Op::AtMost(_))
            {
                cheap.insert(value);
            }
        }
        widths.widen();
        widths
    }

    /// The 32-bit type in which `value` is computed, if it is narrowed.
    pub fn narrow_type(&self, value: Value) -> Option<Type> {
        self.narrow_types[value]
    }

    /// The range of an integer.
    pub fn span(&self, value: Value) -> Span {
        self.spans[value]
    }

    /// Whether operand `k` of `op` is an index within one of a GPU's bindings.
    pub fn is_short_index(&self, op: Op, k: usize) -> bool {
        self.is_gpu && k == 0 && op.access().is_some()
    }

    /// The type in which `inst` gives its result, or the lower half of it, from lower halves.
    fn candidate(&self, inst: &Inst) -> Option<Type> {
        let from = inst.args.first().map_or(inst.ty, |&arg| self.func.ty(arg));
        let span = || inst.args.iter().map(|&arg| self.spans[arg]).reduce(Span::union);
        let fitting = |ty: Type| span()?.fits(ty).then_some(ty);
        let by_value = || fitting(Type::U32).or_else(|| fitting(Type::I32).filter(|_| from.is_signed()));
        let by_order = || span()?.keeps_unsigned_order().then_some(Type::U32);
        match inst.op {
            Op::Param | Op::Argument(_) => (self.is_gpu && is_long(inst.ty)).then_some(Type::U32),
            Op::Select => is_long(inst.ty).then_some(Type::U32),
            Op::Cast if from.is_float() || from.bits() > 64 || inst.ty.bits() > 64 => None,
            Op::Cast if !inst.ty.is_float() => (is_long(from) || is_long(inst.ty)).then_some(Type::U32),
            _ if !is_long(from) => None,
            Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::Shl | Op::AtMost(_) => Some(Type::U32),
            Op::And | Op::Or | Op::Xor | Op::Not => Some(Type::U32),
            Op::Eq | Op::Ne => by_order(),
            Op::Lt | Op::Le | Op::Min | Op::Max => {
                if from.is_signed() {
                    by_value()
                } else {
                    by_order()
                }
            }
            // In 32 bits, `MIN / -1` would wrap.
            Op::Div | Op::Rem => fitting(Type::U32),
            Op::Shr => self.spans[inst.args[0]].fits(Type::U32).then_some(Type::U32),
            Op::Cast => by_value(),
            _ => None,
        }
    }

    /// Whether `value` is better extended from its lower half than computed in full.
    fn is_extensible(&self, value: Value) -> bool {
        let is_small = self.spans[value].fits(Type::U32) || self.spans[value].fits(Type::I32);
        // A CPU gains only on what is slow in 64 bits, and its vectoriser must see which indices are affine.
        is_small && (self.is_gpu || matches!(self.func[value].op, Op::Div | Op::Rem | Op::Min | Op::Max))
    }

    fn widen(&mut self) {
        let func = self.func;
        let sources = sources(func);
        func.params.iter().for_each(|&param| self.narrow_types[param] = None);
        let mut needed = func.body.results.clone();
        for (value, inst) in func.insts.iter().filter(|&(value, _)| self.narrow_types[value].is_none()) {
            let operands = inst.args.iter().skip(self.is_short_index(inst.op, 0).into());
            needed.extend(operands.chain(&sources[value]));
        }
        while let Some(value) = needed.pop() {
            if is_long(func.ty(value))
                && !self.is_extensible(value)
                && self.narrow_types[value].take().is_some()
            {
                needed.extend(func[value].args.iter().chain(&sources[value]));
            }
        }
    }
}

/// The values that flow into each output and state of a control statement.
fn sources(func: &Func) -> SecondaryMap<Value, SmallVec<[Value; 2]>> {
    let mut sources = SecondaryMap::new();
    func.body.walk(&mut |stmt| {
        for (k, &output) in stmt.outputs().iter().enumerate() {
            match stmt {
                Stmt::Let(_) => {}
                Stmt::If(branch) => sources[output] = branch.arms.iter().map(|arm| arm.results[k]).collect(),
                Stmt::Loop(repeat) => {
                    sources[output] = smallvec![repeat.state[k]];
                    sources[repeat.state[k]] = smallvec![repeat.init[k], repeat.body.results[k]];
                }
            }
        }
    });
    sources
}
