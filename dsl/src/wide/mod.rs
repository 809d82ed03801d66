//! Integers wider than Rust's, as values on the host and as elements.

mod arithmetic;
pub(crate) mod convert;
mod operators;
pub(crate) mod text;
mod traits;

use std::cmp::Ordering;

use accfuse_compiler::ir::Type;
use bnum::{BIntD32, BUintD32};

pub(crate) use convert::resize;

use crate::elem::primitives;
use crate::{Integer, Ordered, Result};

/// The most limbs in a wide integer.
const MAX_LIMBS: usize = 128;

/// An unsigned integer of `N` 32-bit limbs, for `N` from 1 to 128.
///
/// In an array it is an [`Integer`] like any other, and a `u128` literal may stand for it beside
/// an operator. In memory it is `[u32; N]`, least significant limb first.
///
/// On the host it behaves like Rust's integers, and its operators agree with those of
/// [`Exp`](crate::Exp) in every build: arithmetic wraps, and shift amounts are not masked.
/// An amount is a `u32`, a `usize` or an `i32`, and a negative one counts as past the width.
/// Division by zero panics there, as it does for `u128`.
///
/// It is `From` one integer type, so that `Word256::from(1)` needs no suffix: `u128`, or `u64` for
/// two or three limbs, or `u32` for one. It is `TryFrom` the others.
///
/// ```
/// # use accfuse::prelude::*;
/// let powers = tabulate(200, |i| constant(Word256::ONE) << i.cast::<u32>());
/// let total = Backend::auto()?.run(powers.sum() + 1)?.value()?;
/// assert_eq!(total, Word256::from(2).pow(200));
/// assert_eq!(total.to_string(), "1606938044258990275541962092341162602522202993782792835301376");
/// # Ok::<(), accfuse::Error>(())
/// ```
///
/// An array of any other width does not build, though `cargo check` may let it pass:
///
/// ```compile_fail,E0080
/// # use accfuse::prelude::*;
/// let too_wide = fill(1, BigWord::<129>::ONE);
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct BigWord<const N: usize>([u32; N]);

/// A two's complement integer of `N` 32-bit limbs, for `N` from 1 to 128.
///
/// It is the signed form of [`BigWord`], with `i128`, `i64` and `i32` in place of the unsigned types.
///
/// ```
/// # use accfuse::prelude::*;
/// let xs = Array::from(vec![Int256::from(-7), Int256::MIN]).acc();
/// let halves = Backend::auto()?.run(xs.map(|x| x.div_floor(2)))?;
/// assert_eq!(halves.to_vec()?, [Int256::from(-4), Int256::MIN >> 1]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct BigInt<const N: usize>([u32; N]);

macro_rules! aliases {
    ($($bits:literal $Word:ident $Int:ident,)*) => {$(
        #[doc = concat!("An unsigned integer of ", $bits, " bits.")]
        pub type $Word = BigWord<{ $bits / 32 }>;
        #[doc = concat!("A signed integer of ", $bits, " bits.")]
        pub type $Int = BigInt<{ $bits / 32 }>;
    )*};
}
aliases! {
    96 Word96 Int96, 128 Word128 Int128, 160 Word160 Int160, 192 Word192 Int192,
    224 Word224 Int224, 256 Word256 Int256, 512 Word512 Int512,
}

const fn machine_type(limbs: usize, signed: bool) -> Type {
    assert!(limbs >= 1 && limbs <= MAX_LIMBS, "a `BigWord` or `BigInt` has from 1 to 128 limbs");
    Type::Int { bits: 32 * limbs as u16, signed }
}

impl<const N: usize> BigWord<N> {
    const fn inner(self) -> BUintD32<N> {
        BUintD32::from_digits(self.0)
    }

    const fn outer(inner: BUintD32<N>) -> Self {
        Self(*inner.digits())
    }

    /// The same bits, read as two's complement.
    pub const fn cast_signed(self) -> BigInt<N> {
        BigInt(self.0)
    }
}

impl<const N: usize> BigInt<N> {
    const fn inner(self) -> BIntD32<N> {
        BIntD32::from_bits(BUintD32::from_digits(self.0))
    }

    const fn outer(inner: BIntD32<N>) -> Self {
        Self(*inner.to_bits().digits())
    }

    /// The same bits, read as an unsigned number.
    pub const fn cast_unsigned(self) -> BigWord<N> {
        BigWord(self.0)
    }
}

/// Calls a macro for `BigWord` and for `BigInt`, with the type of its literals.
macro_rules! for_each_wide {
    ($apply:ident) => {
        $apply!(BigWord, u128);
        $apply!(BigInt, i128);
    };
}
pub(crate) use for_each_wide;

macro_rules! common {
    ($Wide:ident, $Inner:ident, $signed:literal, $name:literal) => {
        primitives!(
            [const N: usize] $Wide<N> = machine_type(N, $signed) => format!("{}({})", $name, 32 * N), Bits Num
        );

        impl<const N: usize> Ordered for $Wide<N> {
            type Key = BigWord<N>;
        }

        impl<const N: usize> Integer for $Wide<N> {
            type Unsigned = BigWord<N>;
        }

        impl<const N: usize> $Wide<N> {
            /// The width.
            pub const BITS: u32 = machine_type(N, $signed).bits();
            /// The least value.
            pub const MIN: Self = Self::outer($Inner::MIN);
            /// The greatest value.
            pub const MAX: Self = Self::outer($Inner::MAX);
            /// 0.
            pub const ZERO: Self = Self([0; N]);
            /// 1.
            pub const ONE: Self = Self::outer($Inner::ONE);

            /// The integer with these limbs, least significant first.
            pub const fn from_limbs(limbs: [u32; N]) -> Self {
                Self(limbs)
            }

            /// The limbs, least significant first.
            pub const fn to_limbs(self) -> [u32; N] {
                self.0
            }

            /// The `4 * N` bytes, least significant first.
            pub fn to_le_bytes_vec(self) -> Vec<u8> {
                bytemuck::bytes_of(&self).to_vec()
            }

            /// The `4 * N` bytes, most significant first.
            pub fn to_be_bytes_vec(self) -> Vec<u8> {
                self.swap_bytes().to_le_bytes_vec()
            }

            /// The integer with these bytes, least significant first.
            ///
            /// # Errors
            /// `InvalidSize` unless there are `4 * N` of them.
            pub fn from_le_slice(bytes: &[u8]) -> Result<Self> {
                bytemuck::try_pod_read_unaligned(bytes).map_err(|_| convert::wrong_length::<Self>(bytes))
            }

            /// The integer with these bytes, most significant first.
            ///
            /// # Errors
            /// `InvalidSize` unless there are `4 * N` of them.
            pub fn from_be_slice(bytes: &[u8]) -> Result<Self> {
                Self::from_le_slice(bytes).map(Self::swap_bytes)
            }
        }

        impl<const N: usize> Default for $Wide<N> {
            fn default() -> Self {
                Self::ZERO
            }
        }

        impl<const N: usize> Ord for $Wide<N> {
            fn cmp(&self, other: &Self) -> Ordering {
                Ord::cmp(&self.inner(), &other.inner())
            }
        }

        impl<const N: usize> PartialOrd for $Wide<N> {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }
    };
}
common!(BigWord, BUintD32, false, "uint");
common!(BigInt, BIntD32, true, "int");
