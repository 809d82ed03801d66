//! The rows of Fourier transforms. Both sides leave their inputs as they are.

use accfuse::{Acc, Array, Backend, Complex, Dim2, Field, FieldParameters, Fp, parameters};
use accfuse_benches::programs::{Element, Job};
use accfuse_benches::{Result, size_label};
use rayon::prelude::*;

use super::{Row, Sizes, host};
use crate::peer::{Program, Request};
use crate::work::{Work, bytes};

const BATCH_POINTS: usize = 1 << 25;
const SMALL_LEN: usize = 32;
const SMALL_ROWS: usize = 3;

pub fn singles(sizes: Sizes) -> Vec<Row> {
    let jobs = [
        (Job::Forward, "forward"),
        (Job::Inverse, "inverse"),
        (Job::CosetForward, "coset_forward"),
        (Job::CosetInverse, "coset_inverse"),
    ];
    type Prepare = fn(&Backend, Job, (usize, usize)) -> Result<Work>;
    let fields: [(_, Prepare); 2] = [
        ("Goldilocks", over_field::<parameters::Goldilocks>),
        ("Stark252", over_field::<parameters::Stark252>),
    ];
    let mut rows = Vec::new();
    for (job, name) in jobs {
        for (element, prepare) in fields {
            rows.extend([2048, 4096, 32768, 262_144].map(|full| {
                let size = sizes.choose(full, SMALL_LEN);
                let peer = Request { program: Program::Fields, job: "transform", element, size };
                let name = format!("transform/{name}/{element}/{}", size_label(full));
                Row::new(name, peer, 1.25, move |backend| prepare(backend, job, (1, size)))
            }));
        }
    }
    rows
}

pub fn batches(sizes: Sizes) -> Vec<Row> {
    fn row<P: FieldParameters>(element: &str, full: usize, goal: f64, sizes: Sizes) -> Row {
        let (label, shape) = batch(full, sizes);
        let traffic = 2 * shape.0 * shape.1 * size_of::<Fp<P>>();
        let prepare = move |backend: &Backend| over_field::<P>(backend, Job::Forward, shape);
        Row::against_copy(format!("batch/{element}/{label}"), traffic, goal, prepare)
    }
    let both = |(len, goal)| {
        [
            row::<parameters::Goldilocks>("Goldilocks", len, goal, sizes),
            row::<parameters::BabyBear>("BabyBear", len, goal, sizes),
        ]
    };
    [(4096, 2.0), (1 << 18, 4.0)].into_iter().flat_map(both).collect()
}

pub fn complex(sizes: Sizes) -> Vec<Row> {
    let at_lens = |(job, goal, convolves)| {
        [1024, 4096, 1 << 18].map(|full| {
            let (label, shape) = batch(full, sizes);
            let peer = Request { program: Program::CuFft, job, element: "f32", size: shape.1 };
            Row::new(format!("complex/{job}/f32/{label}"), peer, goal, move |gpu| {
                over_complex(gpu, convolves, shape)
            })
        })
    };
    [("forward", 1.25, false), ("convolution", 0.7, true)].into_iter().flat_map(at_lens).collect()
}

/// The label and the shape of a batch of rows of `full` points.
fn batch(full: usize, sizes: Sizes) -> (String, (usize, usize)) {
    let rows = BATCH_POINTS / full;
    (format!("{rows}x{}", size_label(full)), (sizes.choose(rows, SMALL_ROWS), sizes.choose(full, SMALL_LEN)))
}

fn over_field<P: FieldParameters>(backend: &Backend, job: Job, shape: (usize, usize)) -> Result<Work> {
    let program = backend.run1(|x: Acc<Fp<P>, Dim2>| Element::transform(job, &x))?;
    let (x, len) = (Array::from_shape_vec(shape, Fp::<P>::random(shape.0 * shape.1))?, shape.1);
    let (one, offset, inverse_len) = (Fp::<P>::ONE, Fp::<P>::GENERATOR, Fp::<P>::new(len as u64).inv());
    let root = Fp::<P>::root_of_unity(len as u64).ok_or("the field has no such root")?;
    // Input k is multiplied by `before`^k, and output k by `scale` * `after`^k.
    let [root, before, after, scale] = match job {
        Job::Inverse => [root.inv(), one, one, inverse_len],
        Job::CosetForward => [root, offset, one, one],
        Job::CosetInverse => [root.inv(), one, offset.inv(), inverse_len],
        _ => [root, one, one, one],
    };
    let (inputs, shared) = (vec![bytes(host(&x)), bytes(&[one, root, before, after, scale])], x.clone());
    let native = move || {
        let (before, roots, after) =
            (powers(one, before, len), powers(one, root, len), powers(scale, after, len));
        let row = |x| times(&cooley_tukey(&times(x, &before), &roots), &after);
        host(&shared).par_chunks(len).flat_map_iter(row).collect()
    };
    Work::new(inputs, move || program.call(&x), native)
}

fn powers<F: Field>(first: F, ratio: F, len: usize) -> Vec<F> {
    std::iter::successors(Some(first), |&power| Some(power * ratio)).take(len).collect()
}

fn times<T: Copy + std::ops::Mul<Output = T>>(xs: &[T], ys: &[T]) -> Vec<T> {
    xs.iter().zip(ys).map(|(&x, &y)| x * y).collect()
}

/// `roots` are all the powers of a root whose order is a multiple of the length.
fn cooley_tukey<F: Field>(x: &[F], roots: &[F]) -> Vec<F> {
    if x.len() == 1 {
        return x.to_vec();
    }
    let half = |first| cooley_tukey(&Vec::from_iter(x.iter().skip(first).step_by(2).copied()), roots);
    let (even, odd, step) = (half(0), half(1), roots.len() / x.len());
    (0..x.len()).map(|k| even[k % even.len()] + roots[k * step] * odd[k % odd.len()]).collect()
}

fn over_complex(backend: &Backend, convolves: bool, shape: (usize, usize)) -> Result<Work> {
    type Rows = Acc<Complex<f32>, Dim2>;
    let (points, len) = (Complex::<f32>::random(shape.0 * shape.1), shape.1);
    let mut planner = rustfft::FftPlanner::new();
    let (forward, inverse) = (planner.plan_fft_forward(len), planner.plan_fft_inverse(len));
    let spectra = move |mut points: Vec<Complex<f32>>| {
        forward.process(&mut points);
        points
    };
    let x = Array::from_shape_vec(shape, points.clone())?;
    if !convolves {
        let program = backend.run1(|x: Rows| x.fft())?;
        return Work::new(vec![bytes(&points)], move || program.call(&x), move || spectra(points))
            .map(Work::rounded);
    }
    let others = Vec::from_iter(points.iter().rev().copied());
    let (y, inputs) = (Array::from_shape_vec(shape, others.clone())?, vec![bytes(&points), bytes(&others)]);
    let program = backend.run1(|(x, y): (Rows, Rows)| (x.fft() * y.fft()).ifft())?;
    let native = move || {
        let mut product = times(&spectra(points), &spectra(others));
        inverse.process(&mut product);
        product.into_iter().map(|z| z / len as f32).collect()
    };
    Work::new(inputs, move || program.call((&x, &y)), native).map(Work::rounded)
}
