//! Programs that are bound by arithmetic, against the same formulas on the SIMD types of `wide`. Each
//! is written once, over `Real`, so both sides do the same operations in the same order.

use std::any::type_name;
use std::ops::{Add, Div, Mul, Sub};

use accfuse::{Acc, Array, Backend, Exp, Float, constant, lit, while_loop};
use bytemuck::Pod;
use wide::{f32x16, f64x8};

use super::{host, random};
use crate::backends::kind;
use crate::isa::Isa;
use crate::peer::Threads;
use crate::timing::timer;
use crate::{Contest, Mean, Result, Row, Suite, check_elements, size_label};

/// A polynomial of degree 16, Black–Scholes and Mandelbrot, on both floats.
pub const SUITE: Suite = Suite::new("compute", rows, &[Mean::of_all("Arithmetic", "Hand-written SIMD")]);

const LEN: usize = 1 << 20;
const DEGREE: u32 = 16;
const RATE: f64 = 0.02;
const VOLATILITY: f64 = 0.3;
const MOST_STEPS: u32 = 255;

/// A vector of floats, or a traced float.
trait Real: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> {
    fn of(value: f64) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn exp(self) -> Self;
    fn ln(self) -> Self;
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn if_negative(self, yes: Self, no: Self) -> Self;
}

/// A float on the host.
trait Native: Float + Pod + Into<f64> {
    /// 64 bytes of them: one vector of AVX-512, or two of AVX2.
    type Vector: Real + Pod;
    /// How far apart the sides may be, since each has its own `exp` and `ln`, and a GPU may contract.
    const TOLERANCE: f64;

    fn nearest(value: f64) -> Self;
    /// What [`escape_time`] gives for each lane.
    fn escape_times(re: Self::Vector, im: Self::Vector) -> Self::Vector;
}

macro_rules! forward {
    ($T:ty: $($name:ident($($argument:ident),*))*) => {$(
        #[inline(always)]
        fn $name(self $(, $argument: Self)*) -> Self {
            <$T>::$name(self $(, $argument)*)
        }
    )*};
}

macro_rules! natives {
    ($($T:ty: $Vector:ty, $tolerance:literal);*) => {$(
        impl Native for $T {
            type Vector = $Vector;
            const TOLERANCE: f64 = $tolerance;

            fn nearest(value: f64) -> Self {
                value as $T
            }

            #[inline(always)]
            fn escape_times(re: $Vector, im: $Vector) -> $Vector {
                let (mut z, mut steps) = ((re, im), <$Vector>::ZERO);
                let mut is_inside = steps.simd_eq(steps);
                for _ in 0..MOST_STEPS {
                    is_inside &= (z.0 * z.0 + z.1 * z.1).simd_le(<$Vector>::splat(4.0));
                    if !is_inside.any() {
                        break;
                    }
                    (steps, z) = (steps + (is_inside & <$Vector>::ONE), orbit(z, (re, im)));
                }
                steps
            }
        }

        impl Real for $Vector {
            forward!($Vector: abs() sqrt() exp() ln() mul_add(factor, addend));

            #[inline(always)]
            fn of(value: f64) -> Self {
                Self::splat(value as $T)
            }

            #[inline(always)]
            fn if_negative(self, yes: Self, no: Self) -> Self {
                self.simd_lt(Self::ZERO).select(yes, no)
            }
        }
    )*};
}
natives!(f32: f32x16, 1e-4; f64: f64x8, 1e-12);

impl<T: Float> Real for Exp<T> {
    forward!(Exp<T>: abs() sqrt() exp() ln() mul_add(factor, addend));

    fn of(value: f64) -> Self {
        lit(value)
    }

    fn if_negative(self, yes: Self, no: Self) -> Self {
        self.lt(Self::of(0.0)).select::<T>(yes, no)
    }
}

fn rows() -> Vec<Row> {
    let mut rows: Vec<_> = rows_of::<f32>().into_iter().chain(rows_of::<f64>()).collect();
    rows.sort_by_key(|row| row.group);
    rows
}

fn rows_of<T: Native>() -> [Row; 3] {
    let row = |group, element_bytes: usize, setup: fn(&Backend, usize) -> Result<Contest>| Row {
        group,
        case: format!("{}/{}", type_name::<T>(), size_label(LEN)),
        peer: "wide",
        elements: LEN,
        bytes: element_bytes * LEN,
        goal: Isa::suits_libraries().then_some(1.0),
        setup: Box::new(setup),
    };
    [
        row("polynomial", 2 * size_of::<T>(), polynomial_contest::<T>),
        row("black_scholes", 4 * size_of::<T>(), black_scholes_contest::<T>),
        row("mandelbrot", 2 * size_of::<T>() + size_of::<u32>(), mandelbrot_contest::<T>),
    ]
}

/// Horner's rule, with the highest coefficient first.
#[inline(always)]
fn horner<R: Real, const N: usize>(x: R, coefficients: [f64; N]) -> R {
    let mut sum = R::of(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, R::of(coefficient));
    }
    sum
}

/// The start of the series of `−ln(1 − x) / x`.
#[inline(always)]
fn polynomial<R: Real>(x: R) -> R {
    const COEFFICIENTS: [f64; DEGREE as usize + 1] = {
        let (mut all, mut k) = ([0.0; _], 0);
        while k <= DEGREE {
            all[k as usize] = 1.0 / (DEGREE + 1 - k) as f64;
            k += 1;
        }
        all
    };
    horner(x, COEFFICIENTS)
}

/// The normal distribution function, by formula 26.2.17 of Abramowitz and Stegun.
#[inline(always)]
fn normal<R: Real>(x: R) -> R {
    let t = R::of(1.0) / (R::of(1.0) + R::of(0.231_641_9) * x.abs());
    let series = t * horner(t, [1.330_274_429, -1.821_255_978, 1.781_477_937, -0.356_563_782, 0.319_381_53]);
    let tail = R::of(0.398_942_280_401_432_7) * (R::of(-0.5) * x * x).exp() * series;
    x.if_negative(tail, R::of(1.0) - tail)
}

/// The price of a European call.
#[inline(always)]
fn black_scholes<R: Real>(spot: R, strike: R, years: R) -> R {
    let spread = R::of(VOLATILITY) * years.sqrt();
    let d = ((spot / strike).ln() + R::of(RATE + 0.5 * VOLATILITY * VOLATILITY) * years) / spread;
    spot * normal(d) - strike * (R::of(-RATE) * years).exp() * normal(d - spread)
}

/// `z² + c`.
#[inline(always)]
fn orbit<R: Real>((x, y): (R, R), c: (R, R)) -> (R, R) {
    (x * x - y * y + c.0, (x + x) * y + c.1)
}

fn uniform<T: Native>(len: usize, seed: u64, least: f64, most: f64) -> Array<T> {
    host(&random::<f64>(len, seed)).iter().map(|x| T::nearest(least + (most - least) * x)).collect()
}

fn close<T: Native>(ours: T, peers: T) -> bool {
    (ours.into() - peers.into()).abs() <= T::TOLERANCE * peers.into().abs().max(1.0)
}

fn polynomial_contest<T: Native>(backend: &Backend, n: usize) -> Result<Contest> {
    let program = backend.run1(|x: Acc<T>| x.map(polynomial))?;
    let x = uniform::<T>(n, 1, -1.0, 1.0);
    let shared = x.clone();
    let peer = move |threads: Threads, out: &mut [T]| {
        let x = host(&shared);
        threads.fill(out, |part, out| in_vectors([&x[part]], out, |[x]| polynomial(x), |result| result));
    };
    Contest::checked(n, move || program.call(&x), peer, close)
}

fn black_scholes_contest<T: Native>(backend: &Backend, n: usize) -> Result<Contest> {
    let program = backend.run1(|(spot, strike, years): (Acc<T>, Acc<T>, Acc<T>)| {
        spot.zip_with3(&strike, &years, black_scholes)
    })?;
    let inputs = [uniform::<T>(n, 1, 5.0, 30.0), uniform(n, 2, 1.0, 100.0), uniform(n, 3, 0.25, 10.0)];
    let shared = inputs.clone();
    let peer = move |threads: Threads, out: &mut [T]| {
        let inputs = shared.each_ref().map(host);
        threads.fill(out, |part, out| {
            let price = |[spot, strike, years]: [T::Vector; 3]| black_scholes(spot, strike, years);
            in_vectors(inputs.map(|input| &input[part.clone()]), out, price, |price| price);
        });
    };
    Contest::checked(n, move || program.call((&inputs[0], &inputs[1], &inputs[2])), peer, close)
}

fn escape_time<T: Float>(re: Exp<T>, im: Exp<T>) -> Exp<u32> {
    let start = (constant(0u32), (re, im));
    let is_inside = |(steps, (x, y)): (Exp<u32>, (Exp<T>, Exp<T>))| {
        steps.lt(MOST_STEPS) & (x * x + y * y).le(lit::<T>(4))
    };
    while_loop(start, is_inside, |(steps, z)| (steps + 1, orbit(z, (re, im)))).0
}

/// The points are those of a square picture of the whole set, row by row.
fn mandelbrot_contest<T: Native>(backend: &Backend, n: usize) -> Result<Contest> {
    let program = backend.run1(|(re, im): (Acc<T>, Acc<T>)| re.zip_with(&im, escape_time))?;
    let side = n.isqrt();
    let place = |pixel: usize, least: f64| T::nearest(least + 3.0 * pixel as f64 / side as f64);
    let re: Array<T> = (0..n).map(|k| place(k % side, -2.25)).collect();
    let im: Array<T> = (0..n).map(|k| place(k / side, -1.5)).collect();
    let (result, shared) = (program.call((&re, &im))?, (re.clone(), im.clone()));
    let peer = move |threads: Threads, out: &mut [u32]| {
        let (re, im) = (host(&shared.0), host(&shared.1));
        // The cost of a point varies widely, so the threads need small parts to balance.
        threads.fill_from(64, out, &|part, out| {
            let times = |[re, im]: [T::Vector; 2]| T::escape_times(re, im);
            in_vectors([&re[part.clone()], &im[part]], out, times, |steps| steps.into() as i32 as u32)
        });
    };
    let judge = |peers: &[u32]| {
        let ours = result.as_slice()?;
        // Orbits at the edge of the set are chaotic, so a GPU that contracts changes a few counts.
        let differing = ours.iter().zip(peers).filter(|(a, b)| a != b).count();
        let is_excused = kind(backend) == "gpu" && differing <= n / 100;
        check_elements(ours, peers, |a, b| a == b || is_excused)
    };
    Contest::judged(n, timer(move || Ok(program.call((&re, &im))?.wait()?)), Box::new(peer), &judge)
}

/// Applies `kernel` to whole vectors of the inputs, and stores what `finish` makes of each lane. The last
/// vector is padded.
#[inline(always)]
fn in_vectors<T: Native, R, const N: usize>(
    inputs: [&[T]; N],
    out: &mut [R],
    kernel: impl Fn([T::Vector; N]) -> T::Vector,
    finish: impl Fn(T) -> R,
) {
    let lanes = size_of::<T::Vector>() / size_of::<T>();
    let whole = out.len() / lanes * lanes;
    let (vectors, rest) = out.split_at_mut(whole);
    let store = |out: &mut [R], results: T::Vector| {
        out.iter_mut().zip(bytemuck::cast_slice(&[results])).for_each(|(out, &lane)| *out = finish(lane))
    };
    for (k, out) in vectors.chunks_exact_mut(lanes).enumerate() {
        let load =
            |j: usize| bytemuck::pod_read_unaligned(bytemuck::cast_slice(&inputs[j][k * lanes..][..lanes]));
        store(out, kernel(std::array::from_fn(load)));
    }
    let padded = |input: &[T]| {
        let mut vector = [T::Vector::of(1.0)];
        bytemuck::cast_slice_mut(&mut vector)[..rest.len()].copy_from_slice(&input[whole..]);
        vector[0]
    };
    let last = inputs.map(padded);
    store(rest, kernel(last));
}
