//! Conversions between wide integers and other numbers, on the host.

use std::fmt::Debug;

use super::{BigInt, BigWord};
use crate::elem::Machine;
use crate::{CastFrom, Error, ErrorKind, Exp, Integer, Prim, Result};

/// Rust's `as` between integers, and whether it kept the value.
pub(crate) fn resize<T: Integer, U: Integer>(value: T) -> (U, bool) {
    let mut resized = U::zeroed();
    let (from, to) = (bytemuck::bytes_of(&value), bytemuck::bytes_of_mut(&mut resized));
    let extension =
        |bytes: &[u8], signed: bool| if signed && bytes[bytes.len() - 1] >= 0x80 { 0xff } else { 0 };
    let (fill, shared) = (extension(from, T::MACHINE_TYPE.is_signed()), from.len().min(to.len()));
    to[..shared].copy_from_slice(&from[..shared]);
    to[shared..].fill(fill);
    let is_exact =
        extension(to, U::MACHINE_TYPE.is_signed()) == fill && from[shared..].iter().all(|&byte| byte == fill);
    (resized, is_exact)
}

/// The same number as a `U`, if that holds it.
pub(super) fn exactly<T: Integer, U: Integer>(value: T) -> Option<U> {
    let (resized, is_exact) = resize(value);
    is_exact.then_some(resized)
}

/// The number with these bytes, least significant first, as a `T` that has room for it.
pub(crate) fn from_magnitude<T: bytemuck::Pod>(bytes: &[u8]) -> Option<T> {
    let (low, high) = bytes.split_at(bytes.len().min(size_of::<T>()));
    let mut number = T::zeroed();
    bytemuck::bytes_of_mut(&mut number)[..low.len()].copy_from_slice(low);
    high.iter().all(|&byte| byte == 0).then_some(number)
}

fn try_convert<T: Integer, U: Integer>(value: T) -> Result<U> {
    exactly(value).ok_or_else(|| out_of_range::<U>(&value))
}

/// What [`Exp::cast`] gives.
pub(super) fn cast<T: Prim, U: CastFrom<T>>(value: T) -> U {
    Exp::of(value).cast().as_constant().expect("an operation on constants gives a constant")
}

pub(crate) fn out_of_range<T: Machine>(value: &dyn Debug) -> Error {
    Error::new(ErrorKind::OutOfRange, format!("{value:?} is out of range for {}", T::MACHINE_TYPE))
}

pub(super) fn wrong_length<T: Machine>(bytes: &[u8]) -> Error {
    let (ty, found) = (T::MACHINE_TYPE, bytes.len());
    Error::new(ErrorKind::InvalidSize, format!("{ty} has {} bytes, but the slice has {found}", ty.bytes()))
}

macro_rules! conversions {
    ($(#[$attribute:meta])? $kind:ident $generics:tt $From:ty => $To:ty) => {
        conversions!(@$kind $(#[$attribute])? $generics $From => $To);
    };
    (@exact $(#[$attribute:meta])? [$($generics:tt)*] $From:ty => $To:ty) => {
        $(#[$attribute])?
        impl<$($generics)*> From<$From> for $To {
            #[inline]
            fn from(value: $From) -> Self {
                resize(value).0
            }
        }
    };
    (@fallible $(#[$attribute:meta])? [$($generics:tt)*] $From:ty => $To:ty) => {
        $(#[$attribute])?
        impl<$($generics)*> TryFrom<$From> for $To {
            type Error = Error;

            #[inline]
            fn try_from(value: $From) -> Result<Self> {
                try_convert(value)
            }
        }
    };
}

/// The conversions that are the same at every width, and those that are not.
///
/// A type cannot be both `From` and `TryFrom` another, and a bound on `N` cannot be written, so
/// the latter are listed width by width. The manual shows those of the common widths.
macro_rules! family {
    ($Wide:ident, $Opposite:ident, $x32:ty, $x64:ty, $x128:ty, others: $($Other:ty)*) => {
        $(
            conversions!(fallible [const N: usize] $Other => $Wide<N>);
            conversions!(fallible [const N: usize] $Wide<N> => $Other);
        )*
        conversions!(fallible [const N: usize, const M: usize] $Opposite<M> => $Wide<N>);
        conversions!(fallible [const N: usize] $Wide<N> => $x32);
        conversions!(fallible [const N: usize] $Wide<N> => $x64);

        family!(@widths $Wide, doc(hidden), $x32, $x64, $x128, exact: 1);
        family!(@widths $Wide, doc(hidden), $x64, $x32, $x128, exact: 2);
        family!(@widths $Wide, doc = "Keeps the value.", $x64, $x32, $x128, exact: 3);
        family!(@widths $Wide, doc = "Keeps the value.", $x128, $x32, $x64, exact: 4);
        family!(@widths $Wide, doc = "Keeps the value.", $x128, $x32, $x64, fallible: 8);
        family!(@widths $Wide, doc(hidden), $x128, $x32, $x64, fallible: 5 6 7 9 10 11 12 13 14 15 16
            17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48
            49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64 65 66 67 68 69 70 71 72 73 74 75 76 77 78 79 80
            81 82 83 84 85 86 87 88 89 90 91 92 93 94 95 96 97 98 99 100 101 102 103 104 105 106 107 108
            109 110 111 112 113 114 115 116 117 118 119 120 121 122 123 124 125 126 127 128);
    };
    (@widths $Wide:ident, $doc:meta, $Literal:ty, $A:ty, $B:ty, $back:ident: $($N:literal)*) => {$(
        conversions!(#[$doc] exact [] $Literal => $Wide<$N>);
        conversions!(#[$doc] fallible [] $A => $Wide<$N>);
        conversions!(#[$doc] fallible [] $B => $Wide<$N>);
        conversions!(#[$doc] $back [] $Wide<$N> => family!(@widest $Wide));
    )*};
    (@widest BigWord) => { u128 };
    (@widest BigInt) => { i128 };
}
family!(BigWord, BigInt, u32, u64, u128, others: u8 u16 usize i8 i16 i32 i64 i128);
family!(BigInt, BigWord, i32, i64, i128, others: i8 i16 u8 u16 u32 u64 u128 usize);

macro_rules! casts {
    ($Wide:ident, $Literal:ident) => {
        impl<const N: usize> $Wide<N> {
            /// Rust's `as`, to an integer of any width or to a float: see [`Exp::cast`].
            pub fn cast<U: CastFrom<Self>>(self) -> U {
                cast(self)
            }

            /// Rust's `as`, from an integer of any width, a float or a `bool`.
            pub fn cast_from<T: Prim>(value: T) -> Self
            where
                Self: CastFrom<T>,
            {
                cast(value)
            }

            /// The same number as an integer of any width.
            ///
            /// # Errors
            /// `OutOfRange` if `U` cannot hold it.
            pub fn try_cast<U: Integer>(self) -> Result<U> {
                try_convert(self)
            }
        }

        impl<const N: usize> From<bool> for $Wide<N> {
            fn from(value: bool) -> Self {
                if value { Self::ONE } else { Self::ZERO }
            }
        }
    };
}
super::for_each_wide!(casts);
