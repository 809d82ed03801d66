//! Arrays of random numbers. Each element is a function of the seed and of its position, so it
//! fuses like any other `tabulate`.

use std::array::from_fn;
use std::f64::consts::TAU;

use accfuse_compiler::ir::Op;

use crate::elem::Machine;
use crate::{Acc, Elem, Exp, Float, IntoScalar, IntoShape, Ordered, constant, lit, philox4x32, tabulate};

/// The words that one counter gives.
const BLOCK: usize = 4;

/// What [`random`] can draw: `bool`, an integer, a float, or a tuple or an array of these.
pub trait Random: Elem + FromWords {}
impl<T: FromWords> Random for T {}

/// How an element is made of random words. Other crates cannot name this trait, which seals [`Random`].
pub trait FromWords: Elem {
    #[doc(hidden)]
    const WORDS_DRAWN: usize;
    #[doc(hidden)]
    fn from_random_words(next: &mut impl FnMut() -> Exp<u32>) -> Self::Exp;
}

/// Keeps the arrays of different distributions independent, even if they have one seed.
#[derive(Clone, Copy)]
enum Stream {
    Uniform = 0,
    Normal = 1,
}

/// An array of uniformly random elements, which have the same bits on every backend and in every version.
///
/// Integers cover their whole range, and floats are the multiples of `EPSILON / 2` in `[0, 1)`.
/// Another seed or shape needs no new kernel.
///
/// The words are those of [`philox4x32`] for the counters `[n, n >> 32, 0, 0]` from `n` = 0 on, under
/// the key `[seed, seed >> 32]`. Elements take them in row-major order, and skip to a multiple of 4
/// if they take more than 2. Each field takes as many whole words as it needs, least significant
/// first, and cuts them to its size. A float then keeps the top bits, and a `bool` the lowest.
///
/// On a CPU, neighbours that are computed in order share their block of four words. On a GPU, and in folds
/// down columns, each element computes its own block. There it costs as much to draw an `f32` as an
/// `[f32; 4]`, so a closure that needs several numbers should take them together.
///
/// ```
/// # use accfuse::{random, prelude::*};
/// let points = random::<[f32; 2], _>(100_000, 42);
/// let hits = points.map(|[x, y]| (x * x + y * y).lt(1.0).cast::<u32>()).sum();
/// let pi = f64::from(Backend::auto()?.run(hits)?.value()?) / 25_000.0;
/// assert!((pi - std::f64::consts::PI).abs() < 0.02);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[track_caller]
pub fn random<T: Random, S: IntoShape>(shape: S, seed: impl IntoScalar<u64>) -> Acc<T, S::Dim> {
    by_position("random", shape, seed, |position, key| drawn::<T>(position, 0, Stream::Uniform, key))
}

/// An array of floats from the normal distribution with mean 0 and variance 1.
///
/// Each two neighbours are the Box–Muller transform of two uniform floats, so backends agree only as
/// closely as their `ln`, `sin` and `cos` do, and the tails end at 5.7, or at 8.5 for `f64`. It is
/// independent of [`random`] with the same seed.
///
/// ```
/// # use accfuse::{random_normal, prelude::*};
/// let noise = random_normal::<f32, _>((100, 1000), 42);
/// let variance = (&noise * &noise).sum_all() / 100_000.0;
/// assert!((Backend::auto()?.run(variance)?.value()? - 1.0).abs() < 0.02);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[track_caller]
pub fn random_normal<T: Float, S: IntoShape>(shape: S, seed: impl IntoScalar<u64>) -> Acc<T, S::Dim> {
    let normal = |position: Exp<usize>, key| {
        let [u, v] = drawn::<[T::Working; 2]>(position, 1, Stream::Normal, key);
        let radius = ((lit::<T::Working>(1) - u).ln() * lit::<T::Working>(-2)).sqrt();
        let (sin, cos) = (v * lit::<T::Working>(TAU)).sin_cos();
        (position & 1).eq(0).choose::<Exp<T::Working>>(radius * cos, radius * sin).cast::<T>()
    };
    by_position("random_normal", shape, seed, normal)
}

/// The array whose elements are a function of their row-major position and of the seed's key.
#[track_caller]
fn by_position<T: Elem, S: IntoShape>(
    name: &'static str,
    shape: S,
    seed: impl IntoScalar<u64>,
    element: impl FnOnce(Exp<usize>, [Exp<u32>; 2]) -> T::Exp,
) -> Acc<T, S::Dim> {
    let (seed, frame) = (seed.into_scalar(), tabulate(shape, |_| ()));
    tabulate(frame.len(), |position| element(position, halves(seed.get()))).named(name).reshape_like(&frame)
}

fn halves(x: Exp<u64>) -> [Exp<u32>; 2] {
    [x.cast(), (x >> 32).cast()]
}

/// Element `position >> shift` of a stream. Its block and its words there come straight from the
/// high and the low bits of the position, so the compiler sees which neighbours share a block.
fn drawn<T: Random>(position: Exp<usize>, shift: u32, stream: Stream, key: [Exp<u32>; 2]) -> T::Exp {
    let block = |number: Exp<usize>| {
        let [low, high] = halves(number.cast());
        philox4x32([low, high, constant(stream as u32), constant(0)], key)
    };
    let either =
        |bit: u32, even, odd| (position & (1usize << (shift + bit))).eq(0).choose::<Exp<u32>>(even, odd);
    let words = match T::WORDS_DRAWN {
        1 => {
            let [a, b, c, d] = block(position >> (shift + 2));
            vec![either(1, either(0, a, b), either(0, c, d))]
        }
        2 => {
            let [a, b, c, d] = block(position >> (shift + 1));
            vec![either(0, a, c), either(0, b, d)]
        }
        count => {
            let blocks = count.div_ceil(BLOCK);
            (0..blocks).flat_map(|k| block((position >> shift) * blocks + k)).collect()
        }
    };
    let mut words = words.into_iter();
    T::from_random_words(&mut || words.next().expect("an element takes the words that it counts"))
}

impl<T: Ordered> FromWords for T {
    const WORDS_DRAWN: usize = size_of::<T>().div_ceil(size_of::<u32>());

    fn from_random_words(next: &mut impl FnMut() -> Exp<u32>) -> Exp<T> {
        let words = Vec::from_iter((0..Self::WORDS_DRAWN).map(|_| next()));
        let join =
            |pair: &[Exp<u32>]| pair.iter().rfold(constant(0u64), |high, low| high << 32 | low.cast::<u64>());
        let bits: Exp<T::Key> = match words[..] {
            [word] => word.cast(),
            [_, _] => join(&words).cast(),
            _ => Exp::apply(Op::Concat, &Vec::from_iter(words.chunks(2).map(|pair| join(pair).term()))),
        };
        if !T::IS_FLOAT {
            return bits.cast();
        }
        let width = T::Key::MACHINE_TYPE.bits();
        let precision = match width {
            16 => crate::f16::MANTISSA_DIGITS,
            32 => f32::MANTISSA_DIGITS,
            _ => f64::MANTISSA_DIGITS,
        };
        (bits >> (width - precision)).cast::<T>() * lit::<T>(1.0 / (1u64 << precision) as f64)
    }
}

impl FromWords for bool {
    const WORDS_DRAWN: usize = 1;

    fn from_random_words(next: &mut impl FnMut() -> Exp<u32>) -> Exp<bool> {
        next().test_bit(0)
    }
}

impl<T: FromWords, const N: usize> FromWords for [T; N] {
    const WORDS_DRAWN: usize = N * T::WORDS_DRAWN;

    fn from_random_words(next: &mut impl FnMut() -> Exp<u32>) -> Self::Exp {
        from_fn(|_| T::from_random_words(next))
    }
}

macro_rules! tuple {
    ($($A:ident $X:ident $k:tt)*) => {
        // The empty tuple draws nothing.
        #[allow(unused, clippy::unused_unit)]
        impl<$($A: FromWords),*> FromWords for ($($A,)*) {
            const WORDS_DRAWN: usize = 0 $(+ $A::WORDS_DRAWN)*;

            fn from_random_words(next: &mut impl FnMut() -> Exp<u32>) -> Self::Exp {
                ($($A::from_random_words(next),)*)
            }
        }
    };
}
crate::for_each_tuple!(tuple);
