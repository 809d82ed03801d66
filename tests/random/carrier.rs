//! The element types that operations work on, and their combiners.

use accfuse::prelude::*;
use accfuse::{Elem, Goldilocks2, Int160, Integer, IntoExp, f16};

use super::closure::{Dynamic, Value};
use super::graph::Column;
use super::recipe::{Combiner, Type};

/// An element that a [`Value`] converts to and from. Each of its combiners has one right result.
pub trait Carrier: Elem<Exp: IntoExp<Self>> {
    fn host(number: i64) -> Self;
    fn pack(value: Value) -> Self::Exp;
    fn unpack(exp: Self::Exp) -> Value;
    fn combine(combiner: Combiner, a: Self::Exp, b: Self::Exp) -> Self::Exp;

    fn load(column: &Column) -> Acc<Self> {
        column.acc().unwrap_or_else(|| column.map(&Self::pack))
    }

    fn store(len: usize, acc: Acc<Self>) -> Column {
        Column::new(len, Type::U32, acc.map(|x| Self::unpack(x).to::<u32>()))
    }
}

/// Evaluates an expression with a name for the carrier of a form and a type.
macro_rules! with_carrier {
    ($form:expr, $ty:expr, $C:ident => $body:expr) => {
        match ($form, $ty) {
            (Form::Pair, _) => with_carrier!(@ $C = (u8, u32), $body),
            (Form::Record, _) => with_carrier!(@ $C = crate::carrier::Record, $body),
            (Form::Float, _) => with_carrier!(@ $C = f32, $body),
            (_, Type::Bool | Type::U8 | Type::I8) => with_carrier!(@ $C = u8, $body),
            (_, Type::U16 | Type::I16) => with_carrier!(@ $C = i16, $body),
            (_, Type::U32 | Type::I32 | Type::F32 | Type::F64) => with_carrier!(@ $C = u32, $body),
            (_, Type::U64 | Type::I64 | Type::Usize) => with_carrier!(@ $C = i64, $body),
            (_, Type::U96 | Type::U128 | Type::I160) => with_carrier!(@ $C = accfuse::Int160, $body),
        }
    };
    (@ $C:ident = $T:ty, $body:expr) => {{
        type $C = $T;
        $body
    }};
}
pub(super) use with_carrier;

fn combine<T: Integer>(combiner: Combiner, a: Exp<T>, b: Exp<T>) -> Exp<T> {
    match combiner {
        Combiner::Sum => a + b,
        Combiner::Xor => a ^ b,
        Combiner::And => a & b,
        Combiner::Or => a | b,
        Combiner::Least => a.min(b),
        Combiner::Greatest => a.max(b),
        Combiner::Product => a * b,
        // `(1 + 2a)(1 + 2b)` is 1 plus twice this, and no product of odd numbers collapses to 0.
        Combiner::OddProduct => a + b + ((a * b) << 1u32),
        Combiner::LoopedSum => {
            let rest = (b & lit::<T>(3)).cast::<usize>();
            fold_range(0, rest, a + (b & !lit::<T>(3)), |sum, _| sum + lit::<T>(1))
        }
        Combiner::CarriedSum => (a ^ b) + ((a & b) << 1u32),
        Combiner::First => a,
        Combiner::Last => b,
        Combiner::FirstNonZero => a.ne(lit::<T>(0)).select::<T>(a, b),
        // Each element is the map `x -> ±x + element`, negating if it is odd. Composing such maps
        // keeps that form, and does not commute.
        Combiner::Affine => b.test_bit(0).select::<T>(b - a, b + a),
        // The only one that is not associative.
        Combiner::Mix => (a << 1u32) - b,
    }
}

macro_rules! integers {
    ($($T:ident $Variant:ident $host:expr;)*) => {$(
        impl Carrier for $T {
            fn host(number: i64) -> Self {
                $host(number)
            }

            fn pack(value: Value) -> Exp<Self> {
                value.to()
            }

            fn unpack(exp: Exp<Self>) -> Value {
                Self::erase(exp)
            }

            fn combine(combiner: Combiner, a: Exp<Self>, b: Exp<Self>) -> Exp<Self> {
                combine(combiner, a, b)
            }

            fn store(len: usize, acc: Acc<Self>) -> Column {
                Column::new(len, Type::$Variant, acc)
            }
        }
    )*};
}
integers! {
    u8 U8 |number| number as u8;
    i16 I16 |number| number as i16;
    u32 U32 |number| number as u32;
    i64 I64 |number| number;
    Int160 I160 |number: i64| Int160::from(i128::from(number));
}

impl Carrier for (u8, u32) {
    fn host(number: i64) -> Self {
        (!number as u8, number as u32)
    }

    fn pack(value: Value) -> Self::Exp {
        (value.to::<u8>() * 37, value.to())
    }

    fn unpack((byte, word): Self::Exp) -> Value {
        Value::U32(word + (byte.cast::<u32>() << 1u32))
    }

    fn combine(combiner: Combiner, a: Self::Exp, b: Self::Exp) -> Self::Exp {
        (a.0 + b.0, combine(combiner, a.1, b.1))
    }
}

/// Whole numbers below 16, whose sums are exact in any order.
impl Carrier for f32 {
    fn host(number: i64) -> Self {
        (number & 15) as f32
    }

    fn pack(value: Value) -> Exp<Self> {
        (value.to::<u32>() & 15).cast()
    }

    fn unpack(exp: Exp<Self>) -> Value {
        Value::U32(exp.cast())
    }

    fn combine(combiner: Combiner, a: Exp<Self>, b: Exp<Self>) -> Exp<Self> {
        match combiner {
            Combiner::Least | Combiner::And => a.min(b),
            Combiner::Greatest | Combiner::Or => a.max(b),
            Combiner::First => a,
            Combiner::Last => b,
            Combiner::FirstNonZero => a.ne(0.0).select::<f32>(a, b),
            _ => a + b,
        }
    }

    fn load(column: &Column) -> Acc<Self> {
        column.map(&Self::pack)
    }
}

#[derive(Elem, Clone, Copy)]
pub struct Record {
    half: f16,
    element: Goldilocks2,
    word: u32,
}

impl Carrier for Record {
    fn host(number: i64) -> Self {
        Self { half: f16::from(number as u8), element: Goldilocks2::from(number as u64), word: number as u32 }
    }

    fn pack(value: Value) -> Self::Exp {
        let element = Exp::<Goldilocks2>::from_coefficients([value.to::<u64>().cast(), lit(3)]);
        RecordExp { half: value.to::<u8>().cast(), element, word: value.to() }
    }

    fn unpack(RecordExp { half, element, word }: Self::Exp) -> Value {
        let [low, high] = element.coefficients();
        Value::U32(word + half.cast::<u32>() + (low + high + high).cast::<u32>())
    }

    fn combine(combiner: Combiner, a: Self::Exp, b: Self::Exp) -> Self::Exp {
        let element =
            if combiner == Combiner::Product { a.element * b.element } else { a.element + b.element };
        RecordExp { half: a.half.max(b.half), element, word: combine(combiner, a.word, b.word) }
    }
}

impl Combiner {
    /// Vouches for the laws that the compiler may not be able to prove.
    pub fn asserted<T: Elem, D: accfuse::Dim>(self, x: &Acc<T, D>) -> Acc<T, D> {
        match self {
            Self::LoopedSum | Self::CarriedSum => x.assume_associative().assume_commutative(),
            Self::Affine => x.assume_associative(),
            _ => x.clone(),
        }
    }
}
