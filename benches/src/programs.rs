//! The inputs and the programs that the suites share with the GPU table.

use accfuse::{Acc, Array, Complex, Dim2, Elem, Fft, FieldParameters, Fp, Scalar};
use rand::distr::{Distribution, StandardUniform};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// The same random elements for the same seed: any integer, or floats from 0 to 1.
pub fn random<T: Elem>(len: usize, seed: u64) -> Array<T>
where
    StandardUniform: Distribution<T>,
{
    let mut rng = SmallRng::seed_from_u64(seed);
    (0..len).map(|_| rng.random()).collect()
}

/// `a·x + y`, as two array operations.
pub fn saxpy((a, x, y): (Scalar<f32>, Acc<f32>, Acc<f32>)) -> Acc<f32> {
    a * x + y
}

/// Five maps.
pub fn chain(x: Acc<f32>) -> Acc<f32> {
    x.map(|v| v * 1.5).map(|v| v + 0.25).map(|v| v * v).map(|v| v - 0.03125).map(|v| v.max(0.5))
}

/// What [`chain`] does to one element.
#[inline]
pub fn chain_element(x: f32) -> f32 {
    let shifted = x * 1.5 + 0.25;
    (shifted * shifted - 0.03125).max(0.5)
}

/// What is done to each row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Job {
    /// `fft`.
    Forward,
    /// `ifft`.
    Inverse,
    /// `coset_fft` on the coset of the generator.
    CosetForward,
    /// Its inverse.
    CosetInverse,
    /// `ifft(fft(x) * fft(y))`, where `y` is the first `x`.
    Convolution,
}

/// An element with a transform.
pub trait Element: Fft {
    /// Seeded random elements.
    fn random(len: usize) -> Vec<Self>;

    /// A job of one operand.
    fn transform(job: Job, x: &Acc<Self, Dim2>) -> Acc<Self, Dim2> {
        if job == Job::Inverse { x.ifft() } else { x.fft() }
    }
}

impl<P: FieldParameters> Element for Fp<P> {
    fn random(len: usize) -> Vec<Self> {
        let (mut rng, mut element) = (SmallRng::seed_from_u64(1), Self::GENERATOR.inv());
        let next = |_| {
            element = element * element + Self::new(rng.random());
            element
        };
        (0..len).map(next).collect()
    }

    fn transform(job: Job, x: &Acc<Self, Dim2>) -> Acc<Self, Dim2> {
        match job {
            Job::CosetForward => x.coset_fft(Self::GENERATOR),
            Job::CosetInverse => x.coset_ifft(Self::GENERATOR),
            Job::Inverse => x.ifft(),
            _ => x.fft(),
        }
    }
}

macro_rules! complex_elements {
    ($($T:ty)*) => {$(
        impl Element for Complex<$T> {
            fn random(len: usize) -> Vec<Self> {
                let mut rng = SmallRng::seed_from_u64(1);
                (0..len).map(|_| Complex::new(rng.random_range(-1.0..1.0), rng.random_range(-1.0..1.0))).collect()
            }
        }
    )*};
}
complex_elements!(f32 f64);
