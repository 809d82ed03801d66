//! Conversions between Plonky3's field elements and accfuse's.
#![allow(unsafe_code)]

use accfuse::{Array, BabyBear, Dim2, Field, Goldilocks, KoalaBear, Mersenne31, Result};
use p3_field::{PrimeField32, PrimeField64};
use p3_matrix::dense::RowMajorMatrix;

/// A field of Plonky3 that accfuse has too. Both store an element in the same form, so a conversion needs no
/// product.
pub trait Plonky3Field: p3_field::Field {
    /// The same field in accfuse.
    type Elem: Field<Base = Self::Elem>;

    /// Converts an element of Plonky3 to accfuse's.
    fn to_elem(self) -> Self::Elem;

    /// Converts an element of accfuse to Plonky3's.
    fn from_elem(element: Self::Elem) -> Self;
}

macro_rules! montgomery {
    ($($Theirs:ty => $Ours:ty),*) => {$(
        impl Plonky3Field for $Theirs {
            type Elem = $Ours;

            #[inline]
            fn to_elem(self) -> $Ours {
                // The word is below the modulus anyway. The `min` shows that to the optimiser, which then
                // drops the check and vectorises a loop of conversions.
                bytemuck::checked::cast(self.to_unique_u32().min(<$Ours>::MODULUS - 1))
            }

            #[inline]
            fn from_elem(element: $Ours) -> Self {
                // SAFETY: theirs is `repr(transparent)` over a `u32` below the modulus, in the same form of
                // Montgomery's as ours. It has no constructor that takes that form.
                unsafe { std::mem::transmute::<u32, Self>(bytemuck::cast::<_, u32>(element).min(<$Ours>::MODULUS - 1)) }
            }
        }
    )*};
}
montgomery!(p3_baby_bear::BabyBear => BabyBear, p3_koala_bear::KoalaBear => KoalaBear);

impl Plonky3Field for p3_mersenne_31::Mersenne31 {
    type Elem = Mersenne31;

    #[inline]
    fn to_elem(self) -> Mersenne31 {
        bytemuck::checked::cast(self.as_canonical_u32().min(Mersenne31::MODULUS - 1))
    }

    #[inline]
    fn from_elem(element: Mersenne31) -> Self {
        Self::new(bytemuck::cast(element))
    }
}

impl Plonky3Field for p3_goldilocks::Goldilocks {
    type Elem = Goldilocks;

    #[inline]
    fn to_elem(self) -> Goldilocks {
        bytemuck::checked::cast(self.as_canonical_u64().min(Goldilocks::MODULUS - 1))
    }

    #[inline]
    fn from_elem(element: Goldilocks) -> Self {
        Self::new(bytemuck::cast(element))
    }
}

/// Converts a matrix of Plonky3 to an array, which reuses its memory.
///
/// # Errors
/// `ShapeMismatch` if its values are no whole number of rows.
pub fn from_matrix<F: Plonky3Field>(matrix: RowMajorMatrix<F>) -> Result<Array<F::Elem, Dim2>> {
    let shape = (matrix.values.len().checked_div(matrix.width).unwrap_or(0), matrix.width);
    Array::from_shape_vec(shape, matrix.values.into_iter().map(F::to_elem).collect())
}

/// Copies an array into a matrix of Plonky3.
///
/// # Errors
/// Those of [`Array::as_slice`].
pub fn to_matrix<F: Plonky3Field>(array: &Array<F::Elem, Dim2>) -> Result<RowMajorMatrix<F>> {
    Ok(RowMajorMatrix::new(array.as_slice()?.iter().map(|&x| F::from_elem(x)).collect(), array.shape().1))
}
