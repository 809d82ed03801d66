//! Conversions between the [saved form](super::form) and the compiler, for types and for the enums whose
//! variants have the same names in both.

use serde::{Deserialize, Serialize};

use super::{Problem, form};
use crate::ir::Type;
use crate::{field, graph, ir};

/// Twice the widest integer of the language, as a product is.
const MOST_BITS: u32 = 8192;
/// The widest record, in bits. An [`Access`](crate::ir::Access) counts its bytes in 16 bits.
const MOST_RECORD_BITS: u32 = 1 << 18;

macro_rules! saved_enums {
    ($($Saved:ident = $Own:path: $($variant:ident)*;)*) => {$(
        #[derive(Clone, Copy, Serialize, Deserialize)]
        pub(super) enum $Saved {
            $($variant),*
        }

        impl $Saved {
            #[allow(unreachable_patterns)] // where every variant can be saved
            pub fn of(own: $Own) -> Result<Self, Problem> {
                match own {
                    $(<$Own>::$variant => Ok(Self::$variant),)*
                    other => Err(format!("{other:?} cannot be saved").into()),
                }
            }

            pub fn read(self) -> $Own {
                match self {
                    $(Self::$variant => <$Own>::$variant),*
                }
            }
        }
    )*};
}

// Stored data depend on these names and on their order.
saved_enums! {
    Plain = ir::Op: Add Sub Mul Div Rem Neg Abs Min Max And Or Xor Not Shl Shr Rotate CountOnes LeadingZeros
        TrailingZeros SwapBytes ReverseBits Compose Eq Ne Lt Le Select Cast Bitcast FromHalf ToHalf Concat Sqrt Fma
        Floor Ceil Trunc RoundEven IsNan Counter;
    MathFn = ir::MathFn: Exp Exp2 ExpM1 Ln Log2 Log10 Ln1p Pow Cbrt Hypot Sin Cos Tan Asin Acos Atan Atan2 Sinh Cosh
        Tanh Asinh Acosh Atanh Erf Erfc;
    Modular = field::Modular: Add Sub Mul Inverse FromInteger ToInteger;
    LoopKind = ir::LoopKind: User Bounded;
    Flow = graph::Flow: Loop Branch Fallback Guard;
    Lifetime = graph::Lifetime: Call Program;
    Border = graph::Border: Entry Exit;
    ErrorKind = crate::ErrorKind: ShapeMismatch OutOfBounds DivideByZero InvalidSize InvalidProgram Unsupported
        OutOfMemory OutOfRange;
}

impl form::Type {
    pub fn of(ty: Type) -> Self {
        match ty {
            Type::Bool => Self::Bool,
            Type::Int { bits, signed: false } => Self::Unsigned(bits),
            Type::Int { bits, signed: true } => Self::Signed(bits),
            Type::F32 => Self::F32,
            Type::F64 => Self::F64,
            Type::Record { bits, is_float: false, count } => Self::Integers(bits, count),
            Type::Record { bits, is_float: true, count } => Self::Floats(bits, count),
        }
    }

    pub fn read(self) -> Result<Type, Problem> {
        let is_limbs = |bits: u16| bits.is_multiple_of(32) && (32..=MOST_BITS).contains(&bits.into());
        let ty = match self {
            Self::Bool => Type::Bool,
            Self::Unsigned(bits) => Type::Int { bits, signed: false },
            Self::Signed(bits) => Type::Int { bits, signed: true },
            Self::F32 => Type::F32,
            Self::F64 => Type::F64,
            Self::Integers(bits, count) => Type::Record { bits, is_float: false, count },
            Self::Floats(bits, count) => Type::Record { bits, is_float: true, count },
        };
        let exists = match ty {
            Type::Int { bits, .. } => matches!(bits, 8 | 16) || is_limbs(bits),
            Type::Record { bits, is_float, .. } => {
                is_limbs(bits) && (!is_float || bits <= 64) && (32..=MOST_RECORD_BITS).contains(&ty.bits())
            }
            _ => true,
        };
        if exists { Ok(ty) } else { Err(format!("there is no type {ty:?}").into()) }
    }
}
