//! The rows that are one map: bound by memory, by multiplication, or by the cost of a call.

use accfuse::{
    Acc, Array, BabyBear, BabyBear4, Backend, Exp, Field, Goldilocks, Prim, Stark252, Word128, fold_range,
};
use accfuse_benches::programs::Element;
use accfuse_benches::programs::random;
use accfuse_benches::programs::{chain, chain_element, saxpy};
use accfuse_benches::{Result, size_label};
use bytemuck::{cast, cast_slice, checked};
use rayon::prelude::*;

use super::{Measure, Row, Sizes, host};
use crate::peer::{Program, Request};
use crate::work::{Work, bytes};

const STREAMING: usize = 1 << 24;
/// For each element: so many that the time of its loads and its store is lost among them.
const PRODUCTS: usize = 512;
const LATENCY_ELEMENTS: usize = 16;

/// Makes rows that stream arrays of one type.
struct Stream<T> {
    element: &'static str,
    len: usize,
    random: fn(usize) -> Vec<T>,
}

impl<T: Prim> Stream<T> {
    /// With one operand, both versions ignore their second.
    fn row<U: Prim>(
        &self,
        name: &str,
        operands: usize,
        ours: fn(Exp<T>, Exp<T>) -> Exp<U>,
        native: fn(T, T) -> U,
    ) -> Row {
        let Self { element, len, random } = *self;
        let (name, traffic) = (
            format!("stream/{element}/{name}/{}", size_label(STREAMING)),
            len * (operands * size_of::<T>() + size_of::<U>()),
        );
        Row::against_copy(name, traffic, 1.15, move |backend| {
            let [x, y] = halves(random(2 * len));
            if operands == 2 {
                return binary(backend, [x, y], ours, native);
            }
            let (program, shared) = (backend.run1(|x: Acc<T>| x.map(|x| ours(x, x)))?, x.clone());
            let native = move || host(&shared).iter().map(|&x| native(x, x)).collect();
            Work::new(Vec::new(), move || program.call(&x), native)
        })
    }
}

pub fn streams(sizes: Sizes) -> Vec<Row> {
    fn native(word: Word128) -> u128 {
        cast(word)
    }
    let len = sizes.elements(STREAMING);
    let random_words = |len| cast_slice(host(&random::<u32>(4 * len, 1))).to_vec();
    let words = Stream::<Word128> { element: "Word128", len, random: random_words };
    let mut rows = vec![
        words.row("add", 2, |x, y| x + y, |x, y| cast(native(x).wrapping_add(native(y)))),
        words.row("subtract", 2, |x, y| x - y, |x, y| cast(native(x).wrapping_sub(native(y)))),
        words.row("multiply", 2, |x, y| x * y, |x, y| cast(native(x).wrapping_mul(native(y)))),
        words.row("xor", 2, |x, y| x ^ y, |x, y| cast(native(x) ^ native(y))),
        words.row("less", 2, |x, y| x.lt(y), |x, y| native(x) < native(y)),
        words.row("count_ones", 1, |x, _| x.count_ones(), |x, _| native(x).count_ones()),
    ];
    let random_quartics = |len| checked::cast_slice(&BabyBear::random(4 * len)).to_vec();
    rows.extend(field_streams(Stream { element: "BabyBear", len, random: BabyBear::random }));
    rows.extend(field_streams::<BabyBear4>(Stream { element: "BabyBear4", len, random: random_quartics }));
    rows
}

fn field_streams<F: Field>(stream: Stream<F>) -> [Row; 4] {
    [
        stream.row("add", 2, |x, y| x + y, |x, y| x + y),
        stream.row("subtract", 2, |x, y| x - y, |x, y| x - y),
        stream.row("multiply", 2, |x, y| x * y, |x, y| x * y),
        stream.row("negate", 1, |x, _| -x, |x, _| -x),
    ]
}

pub fn products(sizes: Sizes) -> Vec<Row> {
    vec![
        products_of::<BabyBear>("BabyBear", 1 << 22, sizes),
        products_of::<Goldilocks>("Goldilocks", 1 << 22, sizes),
        products_of::<Stark252>("Stark252", 1 << 20, sizes),
    ]
}

/// Each product feeds the next, so nothing can be hoisted out of the loop.
fn products_of<F: Field + Element>(element: &'static str, full: usize, sizes: Sizes) -> Row {
    fn round<X: Copy + std::ops::Mul<Output = X>>((x, y): (X, X)) -> (X, X) {
        let x = x * y;
        (x, y * x)
    }
    let (len, size) = (sizes.elements(full), sizes.choose(PRODUCTS, 32));
    // The peer's loop is unrolled as far.
    let unrolled = if size_of::<F>() > 8 { 1 } else { 8 };
    let step = move |pair, _| (0..unrolled).fold(pair, |pair, _| round::<Exp<F>>(pair));
    let ours = move |x, y| fold_range(0, size / 2 / unrolled, (x, y), step).1;
    let native = move |x: F, y: F| (0..size / 2).fold((x, y), |pair, _| round(pair)).1;
    Row::new(
        format!("products/{element}/{PRODUCTS}x{}", size_label(full)),
        Request { program: Program::Fields, job: "multiply", element, size },
        1.25,
        move |backend| binary(backend, halves(F::random(2 * len)), ours, native),
    )
}

pub fn floats(sizes: Sizes) -> Vec<Row> {
    let size = sizes.elements(STREAMING);
    let eager = Request { program: Program::PyTorch, job: "chain", element: "f32", size };
    let launch = Request { program: Program::Runtime, job: "saxpy", element: "f32", size: LATENCY_ELEMENTS };
    vec![
        Row::new(format!("chain/f32/{}", size_label(STREAMING)), eager, 0.3, move |gpu| five_maps(gpu, size)),
        Row {
            name: format!("latency/saxpy/{LATENCY_ELEMENTS}"),
            peer: launch,
            measure: Measure::Latency,
            goal: None,
            prepare: Box::new(small_call),
        },
    ]
}

fn five_maps(backend: &Backend, n: usize) -> Result<Work> {
    let (program, x) = (backend.run1(chain)?, random::<f32>(n, 1));
    let shared = x.clone();
    let native = move || host(&shared).iter().copied().map(chain_element).collect();
    Work::new(vec![bytes(host(&x))], move || program.call(&x), native).map(Work::rounded)
}

fn small_call(backend: &Backend) -> Result<Work> {
    let (program, a) = (backend.run1(saxpy)?, 2.5f32);
    let [x, y] = [1, 2].map(|seed| random::<f32>(LATENCY_ELEMENTS, seed));
    let expected = host(&x).iter().zip(host(&y)).map(|(x, y)| a * x + y).collect();
    let inputs = vec![bytes(&[a]), bytes(host(&x)), bytes(host(&y))];
    Work::new(inputs, move || program.call((a, &x, &y)), move || expected).map(Work::rounded)
}

fn halves<T: Prim>(mut elements: Vec<T>) -> [Array<T>; 2] {
    let second = elements.split_off(elements.len() / 2);
    [elements.into(), second.into()]
}

fn binary<T: Prim, U: Prim>(
    backend: &Backend,
    [x, y]: [Array<T>; 2],
    ours: impl FnOnce(Exp<T>, Exp<T>) -> Exp<U>,
    native: impl Fn(T, T) -> U + Sync + 'static,
) -> Result<Work> {
    let program = backend.run1(|(x, y): (Acc<T>, Acc<T>)| x.zip_with(&y, ours))?;
    let (xs, ys) = (x.clone(), y.clone());
    let native = move || host(&xs).par_iter().zip(host(&ys)).map(|(&x, &y)| native(x, y)).collect();
    Work::new(vec![bytes(host(&x)), bytes(host(&y))], move || program.call((&x, &y)), native)
}
