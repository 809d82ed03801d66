//! Conversions between [`BigWord`] and the integers of `ruint`, which have the same bytes.

use std::borrow::Cow;
use std::panic::Location;

use accfuse_runtime::{Column, HostBuffer};
use bytemuck::Pod;
use ruint::Uint;

use crate::elem::Columns;
use crate::elem::layout::try_tabulate;
use crate::shape::check_count;
use crate::wide::convert::{from_magnitude, out_of_range};
use crate::{Array, BigWord, Dim, Error, ErrorKind, HostShape, Result};

/// Keeps the value between any two widths, or is `OutOfRange`. Equal widths also have `From`.
///
/// ```
/// # use accfuse::prelude::*;
/// use ruint::aliases::{U256, U512};
///
/// assert_eq!(Word256::from(U256::MAX), Word256::MAX);
/// assert_eq!(Word256::try_from(&U512::from(7))?, Word256::from(7));
/// assert!(Word256::try_from(&U512::MAX).is_err());
/// # Ok::<(), accfuse::Error>(())
/// ```
impl<const BITS: usize, const LIMBS: usize, const N: usize> TryFrom<&Uint<BITS, LIMBS>> for BigWord<N> {
    type Error = Error;

    fn try_from(uint: &Uint<BITS, LIMBS>) -> Result<Self> {
        from_magnitude(uint.as_le_slice()).ok_or_else(|| out_of_range::<Self>(uint))
    }
}

/// Keeps the value between any two widths, or is `OutOfRange`. Equal widths also have `From`.
///
/// ```
/// # use accfuse::prelude::*;
/// use ruint::aliases::{U8, U256};
///
/// let greatest: U256 = Word256::MAX.into();
/// assert_eq!(greatest, U256::MAX);
/// assert!(U8::try_from(&Word256::from(256)).is_err());
/// ```
impl<const BITS: usize, const LIMBS: usize, const N: usize> TryFrom<&BigWord<N>> for Uint<BITS, LIMBS> {
    type Error = Error;

    fn try_from(word: &BigWord<N>) -> Result<Self> {
        from_magnitude::<[u64; LIMBS]>(bytemuck::bytes_of(word))
            .and_then(|limbs| Self::checked_from_limbs_slice(&limbs))
            .ok_or_else(|| {
                Error::new(ErrorKind::OutOfRange, format!("{word} is out of range for Uint<{BITS}>"))
            })
    }
}

/// Their integer of `N` 32-bit limbs.
macro_rules! uint {
    ($N:literal) => { Uint<{ 32 * $N }, { ruint::nlimbs(32 * $N) }> };
}

/// No bound can say that `BITS` is `32 * N`, so the widths are listed. The manual shows one.
macro_rules! equal_widths {
    ($doc:meta: $($N:literal)*) => {$(
        #[$doc]
        impl From<uint!($N)> for BigWord<$N> {
            #[inline]
            fn from(uint: uint!($N)) -> Self {
                Self::try_from(&uint).expect("the widths are equal")
            }
        }

        #[$doc]
        impl From<BigWord<$N>> for uint!($N) {
            #[inline]
            fn from(word: BigWord<$N>) -> Self {
                Self::try_from(&word).expect("the widths are equal")
            }
        }
    )*};
}
equal_widths!(doc = "Keeps the value. Every other width has this too.": 8);
equal_widths!(doc(hidden): 1 2 3 4 5 6 7 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32
    33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64 65 66 67 68
    69 70 71 72 73 74 75 76 77 78 79 80 81 82 83 84 85 86 87 88 89 90 91 92 93 94 95 96 97 98 99 100 101 102
    103 104 105 106 107 108 109 110 111 112 113 114 115 116 117 118 119 120 121 122 123 124 125 126 127 128);

// These have names because a second `From<Vec<_>>` would stop the compiler from inferring the
// elements of a vector, in crates that never asked for this feature.
impl<const N: usize, D: Dim> Array<BigWord<N>, D> {
    /// An array of this shape that keeps the vector's memory. The width is a multiple of 64, up to
    /// 1,024. It needs the feature `ruint`, and fails as [`from_shape_vec`](Self::from_shape_vec) does.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let words = Array::from_uints(2, vec![ruint::aliases::U256::MAX; 2])?;
    /// assert_eq!(words.to_vec()?, [Word256::MAX; 2]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn from_uints<const BITS: usize, const LIMBS: usize>(
        shape: impl HostShape<Dim = D>,
        uints: Vec<Uint<BITS, LIMBS>>,
    ) -> Result<Self>
    where
        Uint<BITS, LIMBS>: Pod,
        BigWord<N>: From<Uint<BITS, LIMBS>>,
    {
        let (extents, caller) = (shape.host_extents(), Location::caller());
        check_count(&extents, uints.len()).map_err(|error| error.at(caller))?;
        Ok(Self::from_parts(extents, Columns::from_iter([Column::on_host(HostBuffer::adopt(uints))])))
    }

    /// The elements as `ruint`'s, at the widths of [`from_uints`](Self::from_uints). It needs the
    /// feature `ruint`, and fails as [`to_vec`](Self::to_vec) does.
    ///
    /// They are borrowed, unless they came in a vector of `BigWord`s that is not aligned to 8 bytes.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// use ruint::aliases::U256;
    ///
    /// let squares = Backend::auto()?.run(sequence::<Word256>(3).map(|x| x * x))?;
    /// assert_eq!(*squares.to_uints()?, [U256::ZERO, U256::ONE, U256::from(4)]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    pub fn to_uints<const BITS: usize, const LIMBS: usize>(&self) -> Result<Cow<'_, [Uint<BITS, LIMBS>]>>
    where
        Uint<BITS, LIMBS>: Pod + From<BigWord<N>>,
    {
        let words = self.as_slice()?;
        match bytemuck::try_cast_slice(words) {
            Ok(uints) => Ok(Cow::Borrowed(uints)),
            Err(_) => try_tabulate(words.len(), |k| words[k].into()).map(Cow::Owned),
        }
    }
}
