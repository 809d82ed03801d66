//! Finite fields, as values on the host and as elements.

mod binomial;
mod bytes;
mod extension;
mod montgomery;
mod operators;
pub mod parameters;
mod prime;
mod roots;
mod tower;
mod traced;

use std::fmt::Display;
use std::hash::Hash;
use std::iter::{Product, Sum};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};
use std::str::FromStr;

use num_bigint::BigUint;

pub use extension::{Extension, ExtensionParameters, OverPrime, Tower, TowerParameters};
pub use prime::{FieldParameters, Fp};

use crate::{CastFrom, Error, Exp, Fft, Integer, Num};

/// The field of `2^64 - 2^32 + 1`, with the generator 7.
pub type Goldilocks = Fp<parameters::Goldilocks>;
/// The field of `15·2^27 + 1`, with the generator 31.
pub type BabyBear = Fp<parameters::BabyBear>;
/// The field of `2^31 - 2^24 + 1`, with the generator 3.
pub type KoalaBear = Fp<parameters::KoalaBear>;
/// The field of `2^31 - 1`, with the generator 7. It has no transform longer than 2.
pub type Mersenne31 = Fp<parameters::Mersenne31>;
/// The field of `2^251 + 17·2^192 + 1`, with the generator 3.
pub type Stark252 = Fp<parameters::Stark252>;
/// The scalar field of the curve BN254, with the generator 5.
pub type Bn254Fr = Fp<parameters::Bn254Fr>;
/// The scalar field of the curve BLS12-381, with the generator 7.
pub type Bls12381Fr = Fp<parameters::Bls12381Fr>;
/// The base field of the curve BN254, with the generator 3.
pub type Bn254Fq = Fp<parameters::Bn254Fq>;
/// The base field of the curve BLS12-381, with the generator 2.
pub type Bls12381Fq = Fp<parameters::Bls12381Fq>;

/// [`BabyBear`] with `x⁴ = 11`, as in Plonky3.
pub type BabyBear4 = Extension<parameters::BabyBear4, 4>;
/// [`BabyBear`] with `x⁴ = -11`, as in RISC Zero.
pub type RiscZeroBabyBear4 = Extension<parameters::RiscZeroBabyBear4, 4>;
/// [`Goldilocks`] with `x² = 7`, as in Plonky3.
pub type Goldilocks2 = Extension<parameters::Goldilocks2, 2>;
/// [`Goldilocks`] with `x³ = 2`, as in miniSTARK.
pub type Goldilocks3 = Extension<parameters::Goldilocks3, 3>;
/// [`KoalaBear`] with `x⁴ = 3`, as in Plonky3.
pub type KoalaBear4 = Extension<parameters::KoalaBear4, 4>;
/// [`Mersenne31`] with `i² = -1`.
pub type Cm31 = Extension<parameters::Cm31, 2>;
/// [`Cm31`] with `u² = 2 + i`, as in Stwo and Plonky3.
pub type Qm31 = Tower<parameters::Qm31, 2>;
/// [`Bn254Fq`] with `u² = -1`.
pub type Bn254Fq2 = Extension<parameters::Bn254Fq2, 2>;
/// [`Bn254Fq2`] with `v³ = 9 + u`.
pub type Bn254Fq6 = Tower<parameters::Bn254Fq6, 3>;
/// [`Bn254Fq6`] with `w² = v`.
pub type Bn254Fq12 = Tower<parameters::Bn254Fq12, 2>;
/// [`Bls12381Fq`] with `u² = -1`.
pub type Bls12381Fq2 = Extension<parameters::Bls12381Fq2, 2>;
/// [`Bls12381Fq2`] with `v³ = 1 + u`.
pub type Bls12381Fq6 = Tower<parameters::Bls12381Fq6, 3>;
/// [`Bls12381Fq6`] with `w² = v`.
pub type Bls12381Fq12 = Tower<parameters::Bls12381Fq12, 2>;

/// An element of a prime field, [`Fp`], of an [`Extension`] of one, or of a [`Tower`] of extensions.
///
/// Host values have the same arithmetic as an [`Exp`] of them, except that division by zero
/// panics there. A `u64` stands for the element that it is congruent to.
///
/// ```
/// # use accfuse::{BabyBear4, Field, prelude::*};
/// fn harmonic<F: Field>(n: usize) -> Scalar<F> {
///     tabulate(n, |i| (i.cast::<F>() + 1).inv()).sum()
/// }
/// let total = Backend::auto()?.run(harmonic::<BabyBear4>(3))?.value()?;
/// assert_eq!(total, BabyBear4::from(11) / BabyBear4::from(6));
/// # Ok::<(), accfuse::Error>(())
/// ```
#[diagnostic::on_unimplemented(message = "`{Self}` is not a finite field")]
pub trait Field:
    Fft
    + Num<Exponent = u64>
    + CastFrom<u32>
    + CastFrom<u64>
    + CastFrom<usize>
    + From<u64>
    + Default
    + Eq
    + Hash
    + Display
    + FromStr<Err = Error>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
    + Sum
    + Product
{
    /// The prime field inside it, which for a prime field is itself.
    type Base: Field<Base = Self::Base>;
    /// 0.
    const ZERO: Self;
    /// 1.
    const ONE: Self;
    /// Its degree over the prime field.
    const DEGREE: usize;
    /// Its stored words.
    #[doc(hidden)]
    type Words: bytemuck::Pod;

    /// An element of the base field as one of this.
    fn from_base(base: Self::Base) -> Self;

    /// `1 / self`, and 0 for 0.
    fn inv(self) -> Self;

    /// `self` to a power. 0 to the power 0 is 1.
    fn pow(self, exponent: u64) -> Self {
        power(self, &[exponent])
    }

    /// [`pow`](Self::pow) with an unsigned exponent of any width.
    fn pow_wide<E: Integer<Unsigned = E>>(self, exponent: E) -> Self {
        power(self, &BigUint::from_bytes_le(bytemuck::bytes_of(&exponent)).to_u64_digits())
    }

    /// A square root, or `None` if it is no square.
    fn checked_sqrt(self) -> Option<Self> {
        roots::checked_sqrt(self)
    }

    /// The number of elements.
    #[doc(hidden)]
    fn order() -> BigUint;
    /// An element that lies in no smaller field.
    #[doc(hidden)]
    fn generic_element() -> Self;
    #[doc(hidden)]
    fn are_reduced(words: &Self::Words) -> bool;
    #[doc(hidden)]
    fn scaled(self, factor: Self::Base) -> Self;
    /// The integer below the modulus that an element of the base field stands for.
    #[doc(hidden)]
    fn canonical(base: Self::Base) -> BigUint;
    #[doc(hidden)]
    #[track_caller]
    fn trace_from_base(base: Exp<Self::Base>) -> Exp<Self>;
    #[doc(hidden)]
    #[track_caller]
    fn trace_scale(x: Exp<Self>, factor: Exp<Self::Base>) -> Exp<Self>;
    #[doc(hidden)]
    #[track_caller]
    fn trace_times(x: Exp<Self>, constant: Self) -> Exp<Self>;
    #[doc(hidden)]
    #[track_caller]
    fn trace_dot(pairs: &[(Exp<Self>, Exp<Self>)]) -> Exp<Self>;
    /// `1 / x`. Given a dividend, 0 is a fault that names it.
    #[doc(hidden)]
    fn trace_reciprocal(
        x: Exp<Self>,
        dividend: Option<Exp<Self::Base>>,
        caller: accfuse_compiler::Location,
    ) -> Exp<Self>;
}

/// `base` to the power with these words, least significant first.
fn power<F: Field>(base: F, exponent: &[u64]) -> F {
    let bits = exponent.iter().rev().flat_map(|word| (0..64).rev().map(move |k| word >> k & 1 == 1));
    bits.skip_while(|&bit| !bit)
        .fold(F::ONE, |power, bit| if bit { power * power * base } else { power * power })
}
