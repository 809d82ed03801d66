//! The pass by hand, on the SIMD types of `wide`. Each lane has a butterfly.

use std::array::from_fn;
use std::ops::{Add, BitAnd, BitOr, Mul, Shl, Shr, Sub};

use bytemuck::{Pod, cast, cast_slice, cast_slice_mut};
use wide::{i16x16, i16x32, i32x8, i32x16};

/// The parts of a number.
pub type Parts = [i16; 2];

/// Writes the results of whole blocks.
pub type Pass = Box<dyn Fn(&mut [Parts], &[Parts]) + Send + Sync>;

/// For each term but the first, the vectors of its twiddles as they are and with their parts swapped.
type Twiddles<V> = [[V; 2]; 3];

/// A vector of numbers.
trait Numbers: Pod + Send + Sync + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    const LANES: usize = size_of::<Self>() / size_of::<Parts>();
    /// As wide, with 32 bits in each lane.
    type Words: Pod
        + From<i32>
        + Add<Output = Self::Words>
        + BitAnd<Output = Self::Words>
        + BitOr<Output = Self::Words>
        + Shl<i32, Output = Self::Words>
        + Shr<i32, Output = Self::Words>;

    fn quartered(self) -> Self;
    fn dot(self, other: Self) -> Self::Words;

    #[inline(always)]
    fn from_lanes(number: impl Fn(usize) -> Parts) -> Self {
        let mut vector = [Self::zeroed()];
        for (lane, parts) in cast_slice_mut(&mut vector).iter_mut().enumerate() {
            *parts = number(lane);
        }
        vector[0]
    }
}

impl Numbers for i16x16 {
    type Words = i32x8;

    #[inline(always)]
    fn quartered(self) -> Self {
        self.mul_scale_round_n(8191)
    }

    #[inline(always)]
    fn dot(self, other: Self) -> i32x8 {
        self.dot(other)
    }
}

impl Numbers for i16x32 {
    type Words = i32x16;

    /// `wide` has the rounding product only for halves of this width.
    #[inline(always)]
    fn quartered(self) -> Self {
        let [low, high]: [i16x16; 2] = cast(self);
        cast([low.quartered(), high.quartered()])
    }

    #[inline(always)]
    fn dot(self, other: Self) -> i32x16 {
        self.dot(other)
    }
}

/// The peer is not charged for laying out its twiddles. With one sample, AVX-512's vectors lose by their shuffles.
pub fn planned(twiddles: &[Parts], samples: usize, stride: usize) -> Pass {
    if cfg!(target_feature = "avx512bw") && samples > 1 {
        planned_for::<i16x32>(twiddles, samples, stride)
    } else {
        planned_for::<i16x16>(twiddles, samples, stride)
    }
}

fn planned_for<V: Numbers>(twiddles: &[Parts], samples: usize, stride: usize) -> Pass {
    let of_term = |vector: usize, q: usize| {
        let twiddle = |lane| twiddles[q * ((V::LANES * vector + lane) % samples) * stride];
        [V::from_lanes(twiddle), V::from_lanes(|lane| [twiddle(lane)[1], twiddle(lane)[0]])]
    };
    let table =
        Vec::from_iter((0..samples.div_ceil(V::LANES)).map(|vector| from_fn(|q| of_term(vector, q + 1))));
    let passes = [pass::<V, 1>, pass::<V, 4>, pass::<V, 16>, pass::<V, 64>, pass::<V, 256>];
    Box::new(move |out, input| passes[samples.ilog(4) as usize](out, input, &table))
}

/// With few samples, a vector spans several blocks, and the last are padded.
fn pass<V: Numbers, const SAMPLES: usize>(out: &mut [Parts], input: &[Parts], table: &[Twiddles<V>]) {
    let len = 4 * SAMPLES.max(V::LANES);
    let (mut outs, mut inputs) = (out.chunks_exact_mut(len), input.chunks_exact(len));
    for (out, input) in outs.by_ref().zip(&mut inputs) {
        blocks::<V, SAMPLES>(out, input, table);
    }
    if let rest @ [_, ..] = inputs.remainder() {
        let [mut padded, mut results] = [[V::zeroed(); 4]; 2];
        cast_slice_mut(&mut padded)[..rest.len()].copy_from_slice(rest);
        blocks::<V, SAMPLES>(cast_slice_mut(&mut results), cast_slice(&padded), table);
        outs.into_remainder().copy_from_slice(&cast_slice(&results)[..rest.len()]);
    }
}

#[inline(always)]
fn blocks<V: Numbers, const SAMPLES: usize>(out: &mut [Parts], input: &[Parts], table: &[Twiddles<V>]) {
    for (vector, twiddles) in table[..SAMPLES.div_ceil(V::LANES)].iter().enumerate() {
        let place = |q: usize, lane: usize| {
            let k = V::LANES * vector + lane;
            (k / SAMPLES * 4 + q) * SAMPLES + k % SAMPLES
        };
        // So many lanes are neighbours in memory.
        let (run, mut terms) = (SAMPLES.min(V::LANES), [[V::zeroed()]; 4]);
        for (q, term) in terms.iter_mut().enumerate() {
            for (k, numbers) in cast_slice_mut(term).chunks_exact_mut(run).enumerate() {
                numbers.copy_from_slice(&input[place(q, k * run)..][..run]);
            }
        }
        for (q, results) in butterflies(terms, twiddles).into_iter().enumerate() {
            for (k, numbers) in cast_slice(&[results]).chunks_exact(run).enumerate() {
                out[place(q, k * run)..][..run].copy_from_slice(numbers);
            }
        }
    }
}

#[inline(always)]
fn butterflies<V: Numbers>([[a], [b], [c], [d]]: [[V; 1]; 4], twiddles: &Twiddles<V>) -> [V; 4] {
    let (a, b, c, d) =
        (a.quartered(), turned(b, twiddles[0]), turned(c, twiddles[1]), turned(d, twiddles[2]));
    let odd_turned: V = joined(cast::<_, V::Words>(b - d) >> 16, cast(d - b));
    [a + c + (b + d), a - c + odd_turned, a + c - (b + d), a - c - odd_turned]
}

/// A quarter of each term, times its twiddle.
#[inline(always)]
fn turned<V: Numbers>(terms: V, [plain, swapped]: [V; 2]) -> V {
    let (scaled, round) = (terms.quartered(), |product: V::Words| (product + 16384.into()) >> 15);
    let conjugate = scaled * V::from_lanes(|_| [1, -1]);
    joined(round(conjugate.dot(plain)), round(scaled.dot(swapped)))
}

#[inline(always)]
fn joined<V: Numbers>(re: V::Words, im: V::Words) -> V {
    cast((re & 0xffff.into()) | (im << 16))
}
