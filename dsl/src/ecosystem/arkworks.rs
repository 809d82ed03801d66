//! Conversions between our fields and those of arkworks.
//!
//! They go through the canonical integer. arkworks promises neither the layout of an element nor
//! its stored form, so no slice of them can soundly be read as ours.

use ark_ff::{Fp2, Fp2Config, Fp3, Fp3Config, FpConfig, PrimeField};

use crate::wide::convert::from_magnitude;
use crate::{
    Error, ErrorKind, Extension, ExtensionParameters, FieldParameters, Fp, OverPrime, Result, TowerParameters,
};

const SAME_RANGE: &str = "it is below the modulus of both fields";

#[inline]
fn check_modulus<P: FieldParameters, F: PrimeField>() -> Result<()> {
    if from_magnitude(bytemuck::cast_slice(F::MODULUS.as_ref())) == Some(Fp::<P>::MODULUS) {
        return Ok(());
    }
    let message = format!(
        "the fields differ: the modulus is {} in accfuse, and {} in arkworks",
        Fp::<P>::MODULUS,
        F::MODULUS
    );
    Err(Error::new(ErrorKind::InvalidProgram, message))
}

/// The moduli must have been checked.
fn ours<P: FieldParameters, F: PrimeField>(element: F) -> Fp<P> {
    Fp::from_integer(from_magnitude(bytemuck::cast_slice(element.into_bigint().as_ref())).expect(SAME_RANGE))
}

/// The moduli must have been checked.
fn theirs<P: FieldParameters, F: PrimeField>(element: Fp<P>) -> F {
    let (word, mut integer) = (element.to_integer(), F::BigInt::default());
    let bytes = bytemuck::cast_slice_mut::<u64, u8>(integer.as_mut());
    bytes[..size_of::<P::Word>()].copy_from_slice(bytemuck::bytes_of(&word));
    F::from_bigint(integer).expect(SAME_RANGE)
}

fn check_polynomial<E: ExtensionParameters<D>, const D: usize, F: PrimeField>(nonresidue: F) -> Result<()> {
    check_modulus::<E::Base, F>()?;
    if ours(nonresidue) == <OverPrime<E> as TowerParameters<D>>::W {
        return Ok(());
    }
    let message =
        format!("the extensions differ: x^{D} is {} in accfuse, and {nonresidue} in arkworks", E::W);
    Err(Error::new(ErrorKind::InvalidProgram, message))
}

/// The same element. It is `InvalidProgram` if the moduli differ.
///
/// ```
/// # use accfuse::prelude::*;
/// use ark_ff::{Fp64, MontBackend, MontConfig};
///
/// #[derive(MontConfig)]
/// #[modulus = "2013265921"]
/// #[generator = "31"]
/// struct Config;
/// type Theirs = Fp64<MontBackend<Config, 1>>;
///
/// # fn main() -> accfuse::Result<()> {
/// assert_eq!(BabyBear::try_from(Theirs::from(-1))?, -BabyBear::ONE);
/// assert_eq!(Theirs::try_from(BabyBear::new(5))?, Theirs::from(5));
/// assert!(Goldilocks::try_from(Theirs::from(5)).is_err());
/// # Ok(())
/// # }
/// ```
impl<P: FieldParameters, C: FpConfig<N>, const N: usize> TryFrom<ark_ff::Fp<C, N>> for Fp<P> {
    type Error = Error;

    fn try_from(element: ark_ff::Fp<C, N>) -> Result<Self> {
        check_modulus::<P, ark_ff::Fp<C, N>>()?;
        Ok(ours(element))
    }
}

/// The same element. It is `InvalidProgram` if the moduli differ.
impl<P: FieldParameters, C: FpConfig<N>, const N: usize> TryFrom<Fp<P>> for ark_ff::Fp<C, N> {
    type Error = Error;

    fn try_from(element: Fp<P>) -> Result<Self> {
        check_modulus::<P, Self>()?;
        Ok(theirs(element))
    }
}

macro_rules! extensions {
    ($($degree:literal: $Theirs:ident, $Config:ident, $($coefficient:ident)*;)*) => {$(
        /// The same element. It is `InvalidProgram` if the moduli differ, or `W` is not the nonresidue.
        impl<E: ExtensionParameters<$degree>, C: $Config> TryFrom<$Theirs<C>> for Extension<E, $degree> {
            type Error = Error;

            fn try_from(element: $Theirs<C>) -> Result<Self> {
                check_polynomial::<E, $degree, _>(C::NONRESIDUE)?;
                Ok(Self::new([$(ours(element.$coefficient)),*]))
            }
        }

        /// The same element. It is `InvalidProgram` if the moduli differ, or `W` is not the nonresidue.
        impl<E: ExtensionParameters<$degree>, C: $Config> TryFrom<Extension<E, $degree>> for $Theirs<C> {
            type Error = Error;

            fn try_from(element: Extension<E, $degree>) -> Result<Self> {
                check_polynomial::<E, $degree, _>(C::NONRESIDUE)?;
                let [$($coefficient),*] = element.coefficients().map(theirs);
                Ok(Self::new($($coefficient),*))
            }
        }
    )*};
}
extensions! {
    2: Fp2, Fp2Config, c0 c1;
    3: Fp3, Fp3Config, c0 c1 c2;
}
