//! Traces the scalar code of a recipe.

use accfuse::prelude::*;
use accfuse::{Float, Int160, Integer, Prim, Word96};

use super::detour::{careful, coarse, detour};
use super::graph::{Column, factors};
use super::recipe::{Back, Division, Index, Instruction, Operator, Type};

/// A primitive that a [`Value`] can hold.
pub trait Dynamic: Prim {
    fn erase(exp: Exp<Self>) -> Value;
    /// Casts any value to this type.
    fn convert(value: Value) -> Exp<Self>;
}

macro_rules! values {
    ($d:tt $($Variant:ident $T:ident),*) => {
        /// An `Exp` of any type.
        #[derive(Clone, Copy)]
        pub enum Value {
            Bool(Exp<bool>),
            $($Variant(Exp<$T>)),*
        }

        /// Evaluates an expression with a name for the primitive that a `Type` stands for.
        macro_rules! with_type {
            ($d ty:expr, $d Name:ident => $d body:expr) => {
                match $d ty {
                    Type::Bool => { type $d Name = bool; $d body }
                    $(Type::$Variant => { type $d Name = $T; $d body })*
                }
            };
        }

        impl Value {
            fn ty(self) -> Type {
                match self {
                    Value::Bool(_) => Type::Bool,
                    $(Value::$Variant(_) => Type::$Variant),*
                }
            }

            fn number<U: accfuse::Ordered>(self) -> Exp<U> {
                match self {
                    Value::Bool(x) => x.cast(),
                    $(Value::$Variant(x) => x.cast()),*
                }
            }
        }

        $(impl Dynamic for $T {
            fn erase(exp: Exp<Self>) -> Value {
                Value::$Variant(exp)
            }

            fn convert(value: Value) -> Exp<Self> {
                value.number()
            }
        })*
    };
}
values!($ U32 u32, I32 i32, U8 u8, I8 i8, U16 u16, I16 i16, U64 u64, I64 i64, Usize usize,
    U96 Word96, U128 u128, I160 Int160, F32 f32, F64 f64);

impl Dynamic for bool {
    fn erase(exp: Exp<Self>) -> Value {
        Value::Bool(exp)
    }

    fn convert(value: Value) -> Exp<Self> {
        match value {
            Value::Bool(truth) => truth,
            number => number.to::<i32>().test_bit(0),
        }
    }
}

impl Value {
    pub fn to<T: Dynamic>(self) -> Exp<T> {
        T::convert(self)
    }

    fn cast(self, ty: Type) -> Value {
        with_type!(ty, T => T::erase(self.to()))
    }

    /// The result has the type of `yes`.
    fn select(test: Exp<bool>, yes: Value, no: Value) -> Value {
        with_type!(yes.ty(), T => T::erase(test.select::<T>(yes.to::<T>(), no.to::<T>())))
    }
}

/// Evaluates the expression for the class of a value, with the value's `Exp` bound to a name.
macro_rules! by_class {
    ($value:expr, $x:ident => $integer:expr, $float:expr, $truth:expr) => {
        by_class!(@ $value, $x, $integer, [U32 I32 U8 I8 U16 I16 U64 I64 Usize U96 U128 I160], $float, [F32 F64], $truth)
    };
    (@ $value:expr, $x:ident, $integer:expr, [$($I:ident)*], $float:expr, [$($F:ident)*], $truth:expr) => {
        match $value {
            $(Value::$I($x) => $integer,)*
            $(Value::$F($x) => $float,)*
            Value::Bool($x) => $truth,
        }
    };
}

fn on_integers<T: Dynamic + Integer>(op: Operator, a: Exp<T>, other: Value) -> Value {
    use Operator::*;
    // Amounts fall on both sides of every width.
    let (b, amount) = (other.to::<T>(), other.to::<i32>() % (8 * size_of::<T>().max(8) as i32 + 6));
    let index = amount.abs().cast::<u32>();
    T::erase(match op {
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Min => a.min(b),
        Max => a.max(b),
        Neg => -a,
        Not => !a,
        Abs => a.abs(),
        Signum => a.signum(),
        Clamp => a.clamp(b, lit::<T>(100)),
        Shl => a << index,
        Shr => a >> index,
        Shift => a.shift(amount),
        Rotate => a.rotate(amount),
        SetBit => a.set_bit(index),
        ClearBit => a.clear_bit(index),
        ComplementBit => a.complement_bit(index),
        TestBit => return Value::Bool(a.test_bit(index)),
        Eq => return Value::Bool(a.eq(b)),
        Ne => return Value::Bool(a.ne(b)),
        Lt => return Value::Bool(a.lt(b)),
        Le => return Value::Bool(a.le(b)),
        Gt => return Value::Bool(a.gt(b)),
        Ge => return Value::Bool(a.ge(b)),
        CountOnes => return Value::U32(a.count_ones()),
        LeadingZeros => return Value::U32(a.leading_zeros()),
        TrailingZeros => return Value::U32(a.trailing_zeros()),
    })
}

/// Only operations with one right result: none that shows the sign of a NaN or picks among zeros.
/// The bit operations stand for those that only floats have.
fn on_floats<T: Dynamic + Float>(op: Operator, a: Exp<T>, b: Exp<T>) -> Value {
    use Operator::*;
    T::erase(match op {
        Add | Or => a + b,
        Sub | Xor => a - b,
        Mul | And => a * b,
        Min | Max => a.min(b) + lit::<T>(0),
        Neg | Not => -a,
        Abs => a.abs(),
        Signum => a.signum(),
        Clamp => a.clamp(b, lit::<T>(100)),
        Shl | Shift => a.mul_add(b, a),
        Shr | Rotate => a.sqrt(),
        SetBit => a.ceil(),
        ClearBit => a.floor(),
        ComplementBit => a.round(),
        CountOnes => a.round_ties_even(),
        LeadingZeros => a.trunc(),
        TrailingZeros => a.fract(),
        TestBit => return Value::Bool(a.is_nan()),
        Eq => return Value::Bool(a.eq(b)),
        Ne => return Value::Bool(a.ne(b)),
        Lt => return Value::Bool(a.lt(b)),
        Le => return Value::Bool(a.le(b)),
        Gt => return Value::Bool(a.gt(b)),
        Ge => return Value::Bool(a.ge(b)),
    })
}

fn on_truths(op: Operator, a: Exp<bool>, other: Value) -> Value {
    let b = other.to::<bool>();
    Value::Bool(match op {
        Operator::And | Operator::Min => a & b,
        Operator::Or | Operator::Max => a | b,
        Operator::Xor => a ^ b,
        Operator::Not | Operator::Neg => !a,
        Operator::Eq => a.eq(b),
        Operator::Ne => a.ne(b),
        _ => return on_integers(op, a.cast::<u8>(), other),
    })
}

fn divide<T: Dynamic + Integer>(division: Division, a: Exp<T>, b: Exp<T>, is_guarded: bool) -> Value {
    let result = match division {
        Division::Quot => a / b,
        Division::Rem => a % b,
        Division::DivFloor => a.div_floor(b),
        Division::ModFloor => a.mod_floor(b),
        Division::DivEuclid => a.div_euclid(b),
        Division::RemEuclid => a.rem_euclid(b),
    };
    T::erase(if is_guarded { b.eq(lit::<T>(0)).select::<T>(a, result) } else { result })
}

/// `value`, cast to the type of `model`.
fn like<T: Dynamic>(_model: Exp<T>, value: Value) -> Exp<T> {
    value.to()
}

/// What a closure can see.
#[derive(Clone)]
pub struct Scope<'a> {
    pub arrays: &'a [Column],
    pub values: Vec<Value>,
    /// An affine function of the coordinates, in a closure that has them.
    pub position: Option<Exp<usize>>,
}

pub fn pick<T>(items: &[T], back: Back) -> &T {
    &items[items.len() - 1 - back % items.len()]
}

impl Scope<'_> {
    /// Traces `code` with more values in scope, and gives the last value.
    pub fn trace(&self, more: &[Value], code: &[Instruction]) -> Value {
        let mut scope = self.clone();
        scope.values.extend(more);
        for instruction in code {
            scope.values.push(scope.instruction(instruction));
        }
        scope.get(0)
    }

    fn get(&self, back: Back) -> Value {
        *pick(&self.values, back)
    }

    fn instruction(&self, instruction: &Instruction) -> Value {
        match *instruction {
            Instruction::Apply(op, a, b) => {
                let b = self.get(b);
                by_class!(self.get(a), a => on_integers(op, a, b), on_floats(op, a, b.to()), on_truths(op, a, b))
            }
            Instruction::Careful(op, a, b) => {
                let (value, b) = (self.get(a), self.get(b));
                let as_word = || Value::I32(careful(op, value.to(), b.to()));
                by_class!(value, _a => Dynamic::erase(careful(op, _a, b.to())), as_word(), as_word())
            }
            Instruction::Coarse(function, false, a) => Value::I32(coarse::<f32>(function, self.get(a).to())),
            Instruction::Coarse(function, true, a) => Value::I32(coarse::<f64>(function, self.get(a).to())),
            Instruction::Detour(domain, a, b, ref steps) => detour(domain, [self.get(a), self.get(b)], steps),
            Instruction::Constant(ty, value) => Value::I64(constant(value)).cast(ty),
            Instruction::Cast(ty, a) => self.get(a).cast(ty),
            Instruction::Divide { division, operands: (a, b), is_guarded } => {
                let b = self.get(b);
                by_class!(
                    self.get(a), a => divide(division, a, b.to(), is_guarded),
                    Dynamic::erase(if division == Division::Rem { a % like(a, b) } else { a / like(a, b) }),
                    divide(division, a.cast::<i32>(), b.to(), is_guarded)
                )
            }
            Instruction::Select(test, a, b) => Value::select(self.get(test).to(), self.get(a), self.get(b)),
            Instruction::Read(array, index) => self.read(pick(self.arrays, array), index),
            Instruction::Total(array) => pick(self.arrays, array).total(),
            Instruction::Cond(test, ref yes, ref no) => with_type!(self.get(0).ty(), T => {
                let arm = |code| self.trace(&[], code).to::<T>();
                T::erase(cond(self.get(test).to(), || arm(yes), || arm(no)))
            }),
            Instruction::Loop { count, state: (a, b), ref body } => with_type!(self.get(a).ty(), T => {
                let start = (self.get(count).to::<u8>() & 3, self.get(a).to::<T>(), self.get(b).to::<T>());
                let step = |(k, a, b): (Exp<u8>, Exp<T>, Exp<T>)| {
                    (k - 1, self.trace(&[Value::U8(k), T::erase(b), T::erase(a)], body).to::<T>(), a)
                };
                T::erase(while_loop(start, |(k, _, _)| k.ne(0), step).1)
            }),
            Instruction::Range(start, end, ref body) => with_type!(self.get(0).ty(), T => {
                let (start, end) = (self.get(start).to::<usize>() & 1, self.get(end).to::<usize>() & 3);
                let step = |state, k| self.trace(&[Value::Usize(k), T::erase(state)], body).to::<T>();
                T::erase(fold_range(start, end, self.get(0).to::<T>(), step))
            }),
        }
    }

    fn read(&self, array: &Column, index: Index) -> Value {
        let len = array.len;
        let index = match index {
            Index::Affine { stride, offset, is_reversed } => {
                let forward = self.position.unwrap_or(constant(0usize)) * stride + offset;
                if is_reversed { len.wrapping_sub(1) - forward } else { forward }
            }
            Index::Wrapped(a) => self.get(a).to::<usize>() % len.max(1),
            Index::Unchecked(a) => return array.at(self.get(a).to::<usize>() & 31),
            Index::Cell { divisor, coords: (r, c), is_wrapped } => {
                let (shape, r, c) =
                    (factors(len, divisor), self.get(r).to::<usize>(), self.get(c).to::<usize>());
                if !is_wrapped {
                    return array.cell(shape, (r & 7, c & 7));
                }
                let cell = array.cell(shape, (r % shape.0.max(1), c % shape.1.max(1)));
                return Value::select(constant(len > 0), cell, self.get(0));
            }
        };
        Value::select(index.lt(len), array.at(index), self.get(0))
    }
}
