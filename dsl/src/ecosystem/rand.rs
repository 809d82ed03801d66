//! Uniform distributions for `rand`, on the host.

use std::array::from_fn;

use rand::distr::uniform::{Error, SampleBorrow, SampleUniform, UniformSampler};
use rand::distr::{Distribution, StandardUniform};
use rand::{Rng, RngExt};

use crate::{BigInt, BigWord, FieldParameters, Fp, Integer, Tower, TowerParameters};

/// A number from 0 to `most`, each as likely as any other.
///
/// It draws as many bits as `most` has until they are not above it, which at least half are not.
fn up_to<T: Integer<Unsigned = T>>(most: T, rng: &mut (impl Rng + ?Sized)) -> T {
    let (bound, mut drawn) = (bytemuck::bytes_of(&most), T::zeroed());
    let Some(top) = bound.iter().rposition(|&byte| byte != 0) else { return drawn };
    loop {
        let bytes = &mut bytemuck::bytes_of_mut(&mut drawn)[..=top];
        rng.fill_bytes(bytes);
        bytes[top] &= u8::MAX >> bound[top].leading_zeros();
        if drawn <= most {
            return drawn;
        }
    }
}

/// What `Uniform` holds for a wide integer. `rand` needs it to be public, but no one need name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WideRange<T> {
    least: T,
    most: T,
}

macro_rules! distributions {
    ($Wide:ident, $Literal:ident) => {
        /// Every value is as likely as any other.
        ///
        /// ```
        /// # use accfuse::prelude::*;
        /// use rand::{RngExt, SeedableRng, rngs::SmallRng};
        ///
        #[doc = concat!("let [a, b]: [", stringify!($Wide), "<8>; 2] = SmallRng::seed_from_u64(1).random();")]
        /// assert_ne!(a, b);
        /// ```
        impl<const N: usize> Distribution<$Wide<N>> for StandardUniform {
            fn sample<R: Rng + ?Sized>(&self, rng: &mut R) -> $Wide<N> {
                let mut drawn = $Wide::ZERO;
                rng.fill_bytes(bytemuck::bytes_of_mut(&mut drawn));
                drawn
            }
        }

        /// Ranges have no bias.
        ///
        /// ```
        /// # use accfuse::prelude::*;
        /// use rand::{RngExt, SeedableRng, rngs::SmallRng};
        ///
        #[doc = concat!("let least = ", stringify!($Wide), "::<8>::ONE << 200;")]
        /// let drawn = SmallRng::seed_from_u64(1).random_range(least..least << 1);
        /// assert_eq!(drawn.leading_zeros(), 55);
        /// ```
        impl<const N: usize> SampleUniform for $Wide<N> {
            type Sampler = WideRange<Self>;
        }

        impl<const N: usize> UniformSampler for WideRange<$Wide<N>> {
            type X = $Wide<N>;

            fn new<L: SampleBorrow<Self::X>, H: SampleBorrow<Self::X>>(
                low: L,
                high: H,
            ) -> Result<Self, Error> {
                let most = high.borrow().checked_sub($Wide::ONE).ok_or(Error::EmptyRange)?;
                Self::new_inclusive(low, most)
            }

            fn new_inclusive<L: SampleBorrow<Self::X>, H: SampleBorrow<Self::X>>(
                low: L,
                high: H,
            ) -> Result<Self, Error> {
                let (least, most) = (*low.borrow(), *high.borrow());
                if least <= most { Ok(Self { least, most }) } else { Err(Error::EmptyRange) }
            }

            fn sample<R: Rng + ?Sized>(&self, rng: &mut R) -> Self::X {
                // The distance may not fit a signed type, but the sum wraps back into the range.
                let distance = up_to(self.most.abs_diff(self.least), rng);
                self.least.wrapping_add($Wide::from_limbs(distance.to_limbs()))
            }
        }
    };
}
crate::wide::for_each_wide!(distributions);

/// Every element is as likely as any other, 0 too.
///
/// ```
/// # use accfuse::prelude::*;
/// use rand::{RngExt, SeedableRng, rngs::SmallRng};
///
/// let x: Stark252 = SmallRng::seed_from_u64(1).random();
/// assert_eq!(x * x.inv(), Stark252::ONE);
/// ```
impl<P: FieldParameters> Distribution<Fp<P>> for StandardUniform {
    fn sample<R: Rng + ?Sized>(&self, rng: &mut R) -> Fp<P> {
        Fp::from_integer(up_to(Fp::<P>::GREATEST, rng))
    }
}

/// Every element is as likely as any other, 0 too.
///
/// ```
/// use rand::{RngExt, SeedableRng, rngs::SmallRng};
///
/// let x: accfuse::BabyBear4 = SmallRng::seed_from_u64(1).random();
/// assert_ne!(x.coefficients()[0], x.coefficients()[3]);
/// ```
impl<T: TowerParameters<D>, const D: usize> Distribution<Tower<T, D>> for StandardUniform
where
    StandardUniform: Distribution<T::Coefficient>,
{
    fn sample<R: Rng + ?Sized>(&self, rng: &mut R) -> Tower<T, D> {
        Tower::new(from_fn(|_| rng.random()))
    }
}
