//! The element types, and the values that each is tested on.

use accfuse::{Float, Int160, Integer, Prim};
use num_bigint::BigInt;
use num_traits::{AsPrimitive, Euclid, ToPrimitive};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// Calls a macro with the types of a class after its own arguments.
#[macro_export]
macro_rules! for_types {
    (integers, $apply:path, $($arguments:tt)*) => {
        $apply!($($arguments)* i8 i16 i32 i64 u8 u16 u32 u64 usize);
    };
    (floats, $apply:path, $($arguments:tt)*) => { $apply!($($arguments)* f32 f64); };
    (numbers, $apply:path, $($arguments:tt)*) => {
        $crate::for_types!(integers, $apply, $($arguments)* f32 f64);
    };
    (primitives, $apply:path, $($arguments:tt)*) => {
        $crate::for_types!(numbers, $apply, $($arguments)* bool);
    };
}

/// A primitive with values to test on.
pub trait Sample: Prim {
    /// The values at which arithmetic tends to go wrong.
    fn edges() -> Vec<Self>;

    /// A value of any magnitude.
    fn random(rng: &mut SmallRng) -> Self;

    /// Whether two values have the same bits, or are both NaN.
    fn is_same(self, other: Self) -> bool {
        self == other
    }

    /// What a GPU may take it for.
    fn flushed(self) -> Self {
        self
    }
}

/// An integer type, as a range of the integers themselves.
pub trait Whole: Sample + Integer + Into<BigInt> {
    /// Its width.
    const BITS: u32;

    /// The value that is congruent to `number`.
    fn wrap(number: BigInt) -> Self;
}

/// A float type.
pub trait Real: Sample + Float + num_traits::Float + Euclid + Into<f64> {
    /// The nearest value.
    fn nearest(value: f64) -> Self;

    /// The number of steps from one value to another.
    fn ulps_from(self, other: Self) -> u64;
}

/// `len` seeded values.
pub fn noise<T: Sample>(len: usize, seed: u64) -> Vec<T> {
    let mut rng = SmallRng::seed_from_u64(seed);
    (0..len).map(|_| T::random(&mut rng)).collect()
}

/// The edge values, then at least `extra` seeded ones. The count is odd, so that vectors leave a tail.
pub fn samples<T: Sample>(extra: usize, seed: u64) -> Vec<T> {
    let mut values = T::edges();
    values.extend(noise::<T>(((values.len() + extra) | 1) - values.len(), seed));
    values
}

impl Sample for bool {
    fn edges() -> Vec<Self> {
        vec![false, true]
    }

    fn random(rng: &mut SmallRng) -> Self {
        rng.random()
    }
}

fn integer_edges<T: Whole>() -> Vec<T> {
    let small = [0, 1, -1, 2, -2, 3, 7, -7, 10].map(BigInt::from);
    let powers = [T::BITS / 2 - 1, T::BITS / 2, T::BITS - 1].map(|k| BigInt::from(1) << k);
    let near_powers = powers.into_iter().flat_map(|power| [&power - 1, &power + 1, -&power, power]);
    let alternating_bits = (BigInt::from(1) << T::BITS) / 3;
    let mut edges = Vec::new();
    for edge in small.into_iter().chain(near_powers).chain([alternating_bits]).map(T::wrap) {
        if !edges.contains(&edge) {
            edges.push(edge);
        }
    }
    edges
}

fn random_integer<T: Whole>(rng: &mut SmallRng) -> T {
    let bytes: Vec<u8> = (0..T::BITS / 8).map(|_| rng.random()).collect();
    let dropped = if rng.random() { 0 } else { rng.random_range(0..T::BITS) };
    T::wrap(BigInt::from_signed_bytes_le(&bytes) >> dropped)
}

macro_rules! integers {
    ($($T:ident)*) => {$(
        impl Sample for $T {
            fn edges() -> Vec<Self> {
                integer_edges()
            }

            fn random(rng: &mut SmallRng) -> Self {
                random_integer(rng)
            }
        }

        impl Whole for $T {
            const BITS: u32 = $T::BITS;

            fn wrap(number: BigInt) -> Self {
                (number & BigInt::from(u128::MAX)).to_u128().expect("it is masked").as_()
            }
        }
    )*};
}
for_types!(integers, integers,);

impl Sample for Int160 {
    fn edges() -> Vec<Self> {
        let powers = [0u32, 1, 32, 64, 96, 128, 159].map(|k| Self::ONE << k);
        powers.into_iter().flat_map(|power| [power - Self::ONE, power, -power]).collect()
    }

    fn random(rng: &mut SmallRng) -> Self {
        let dropped = if rng.random() { 0 } else { rng.random_range(0..Self::BITS) };
        Self::from_limbs(rng.random()) >> dropped
    }
}

macro_rules! floats {
    ($($T:ident)*) => {$(
        impl Sample for $T {
            fn edges() -> Vec<Self> {
                let ordinary = [0.0, 1.0, 0.5, 1.5, 2.5, 0.1, 100.0, 1e-10, 3e9, 1e22, std::$T::consts::PI];
                let (least, whole) = ($T::MIN_POSITIVE, 1.0 / $T::EPSILON);
                let extreme = [least, $T::from_bits(1), $T::next_down(0.5), whole - 0.5, whole + 1.0, $T::MAX];
                let magnitudes = ordinary.into_iter().chain(extreme).chain([$T::INFINITY]);
                magnitudes.flat_map(|x| [x, -x]).chain([$T::NAN]).collect()
            }

            fn random(rng: &mut SmallRng) -> Self {
                match rng.random_range(0..4) {
                    0 => $T::from_bits(rng.random()),
                    1 => rng.random_range(-1.0..1.0),
                    _ => rng.random_range(-1.0..1.0) * $T::powi(2.0, rng.random_range(-4..11)),
                }
            }

            fn is_same(self, other: Self) -> bool {
                self.to_bits() == other.to_bits() || self.is_nan() && other.is_nan()
            }

            fn flushed(self) -> Self {
                if self.abs() < $T::MIN_POSITIVE { 0.0 } else { self }
            }
        }

        impl Real for $T {
            fn nearest(value: f64) -> Self {
                value.as_()
            }

            fn ulps_from(self, other: Self) -> u64 {
                let rank = |x: $T| i128::from(x.abs().to_bits()) * if x < 0.0 { -1 } else { 1 };
                rank(self).abs_diff(rank(other)) as u64
            }
        }
    )*};
}
for_types!(floats, floats,);

/// The graph that gives these elements.
pub fn vector<T: accfuse::Elem>(elements: &[T]) -> accfuse::Acc<T> {
    accfuse::Array::from(elements.to_vec()).acc()
}
