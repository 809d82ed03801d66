//! The layers of neural networks, and clustering.

use std::array::from_fn;

use accfuse::Args;
use accfuse::prelude::*;

use super::algebra::{gemm, view};
use super::simd::{exp, fold_lanes, sum};
use super::support::{Matrix, below, check_close, matrix, race, uniform32};
use crate::isa::for_this_cpu;
use crate::peer::Threads;
use crate::suites::host;
use crate::timing::timer;
use crate::{Contest, Result};

/// The length of the rows that are normalised.
const WIDTH: usize = 1024;

fn softmax(x: &Matrix) -> Matrix {
    let e = (x - x.maximum().insert_axis(1)).exp();
    &e / e.sum().insert_axis(1)
}

pub fn softmax_by_axes(backend: &Backend, elements: usize) -> Result<Contest> {
    softmax_of_rows(backend, elements, |x| softmax(&x))
}

/// As with NumPy's `keepdims`.
pub fn softmax_by_broadcast(backend: &Backend, elements: usize) -> Result<Contest> {
    softmax_of_rows(backend, elements, |x| {
        let stretch = |v: Acc<f32>| v.reshape((v.len(), 1)).broadcast(x.shape());
        let e = (&x - stretch(x.maximum())).map(|v| v.exp());
        &e / stretch(e.sum())
    })
}

fn softmax_of_rows(backend: &Backend, elements: usize, program: fn(Matrix) -> Matrix) -> Result<Contest> {
    let (program, rows) = (backend.run1(program)?, elements / WIDTH);
    let x = matrix(rows, uniform32(rows * WIDTH, 1))?;
    let input = x.clone();
    let peer = move |threads: Threads, out: &mut [f32]| {
        let x = host(&input);
        threads.chunks(out, WIDTH, |i, out| softmax_row(&x[i * WIDTH..][..WIDTH], out));
    };
    race([x.len(), 0], 1e-5, move || program.call(&x), peer)
}

#[inline(always)]
fn softmax_inline(x: &[f32], out: &mut [f32]) {
    let larger = |a: f32, b: f32| if b > a { b } else { a };
    let top = fold_lanes(x, f32::MIN, larger, larger);
    out.iter_mut().zip(x).for_each(|(result, &v)| *result = exp(v - top));
    let scale = 1.0 / sum(out);
    out.iter_mut().for_each(|result| *result *= scale);
}

for_this_cpu! {
    fn softmax_row(x: &[f32], out: &mut [f32]) {
        softmax_inline(x, out);
    }
}

/// Keeps a row of equal elements from dividing by zero.
const LEAST_VARIANCE: f32 = 1e-5;

/// Gives each row a mean of 0 and a variance of 1, and then each column its gain and its bias.
pub fn layer_norm(backend: &Backend, elements: usize) -> Result<Contest> {
    let program = backend.run1(|(x, gains, biases): (Matrix, Acc<f32>, Acc<f32>)| {
        let centred = &x - x.mean().insert_axis(1);
        let deviation = (x.variance() + LEAST_VARIANCE).sqrt();
        centred / deviation.insert_axis(1) * gains.insert_axis(0) + biases.insert_axis(0)
    })?;
    let rows = elements / WIDTH;
    let x = matrix(rows, uniform32(rows * WIDTH, 1))?;
    let [gains, biases] = [2, 3].map(|seed| Array::from(uniform32(WIDTH, seed)));
    let inputs = (x.clone(), gains.clone(), biases.clone());
    let peer = move |threads: Threads, out: &mut [f32]| {
        let (x, gains, biases) = (host(&inputs.0), host(&inputs.1), host(&inputs.2));
        threads.chunks(out, WIDTH, |i, out| normalise_row(&x[i * WIDTH..][..WIDTH], gains, biases, out));
    };
    race([x.len(), 0], 1e-5, move || program.call((&x, &gains, &biases)), peer)
}

for_this_cpu! {
    fn normalise_row(x: &[f32], gains: &[f32], biases: &[f32], out: &mut [f32]) {
        let mean = sum(x) / x.len() as f32;
        let squares = fold_lanes(x, 0.0, |total, v| (v - mean).mul_add(v - mean, total), |a, b| a + b);
        let scale = 1.0 / (squares / x.len() as f32 + LEAST_VARIANCE).sqrt();
        for (((result, v), &gain), &bias) in out.iter_mut().zip(x).zip(gains).zip(biases) {
            *result = ((v - mean) * scale).mul_add(gain, bias);
        }
    }
}

const CENTRES: usize = 16;
const FEATURES: usize = 32;

/// The step of k-means that gives each point its nearest centre, after Rodinia. The coordinates are
/// small whole numbers, so distances are exact and both sides break ties alike.
pub fn nearest_centres(backend: &Backend, elements: usize) -> Result<Contest> {
    const CHUNK: usize = 1024;
    let program = backend.run1(|(points, centres): (Matrix, Matrix)| {
        let ((count, features), (clusters, _)) = (points.extents(), centres.extents());
        let gaps = tabulate((count, clusters, features), |(i, c, f)| points.at((i, f)) - centres.at((c, f)));
        (&gaps * &gaps).sum().argmin().cast::<u32>()
    })?;
    let count = elements / FEATURES / 4 * 4;
    let places =
        |count, seed| matrix(count, below(256, count * FEATURES, seed).iter().map(|&x| x as f32).collect());
    let (points, centres) = (places(count, 1)?, places(CENTRES, 2)?);
    let inputs = (points.clone(), centres.clone());
    let peer = move |threads: Threads, out: &mut [u32]| {
        let (points, centres) = (host(&inputs.0).as_chunks().0, host(&inputs.1));
        let by_feature = from_fn(|f| from_fn(|c| centres[c * FEATURES + f]));
        threads.chunks(out, CHUNK, |k, out| assign(&points[k * CHUNK..], &by_feature, out));
    };
    race([count, 0], 0.0, move || program.call((&points, &centres)), peer)
}

for_this_cpu! {
    // Lanes run across the centres, and four points at a time hide the latency of the sums.
    fn assign(points: &[[f32; FEATURES]], centres: &[[f32; CENTRES]; FEATURES], out: &mut [u32]) {
        for (out, points) in out.as_chunks_mut::<4>().0.iter_mut().zip(points.as_chunks::<4>().0) {
            let mut distances = [[0.0f32; CENTRES]; 4];
            for (f, centres) in centres.iter().enumerate() {
                for (sums, point) in distances.iter_mut().zip(points) {
                    *sums = from_fn(|c| (point[f] - centres[c]).mul_add(point[f] - centres[c], sums[c]));
                }
            }
            for (nearest, sums) in out.iter_mut().zip(distances) {
                // Floats that are not negative are ordered as their bits are.
                let bits = sums.map(f32::to_bits);
                let least = bits.into_iter().fold(u32::MAX, u32::min);
                *nearest = (0..CENTRES).fold(0, |mask, c| mask | u32::from(bits[c] == least) << c).trailing_zeros();
            }
        }
    }
}

/// The examples in a batch, and the widths of the input and of the hidden layer.
const PERCEPTRON: [usize; 3] = [512, 784, 256];
pub const PERCEPTRON_PRODUCTS: usize = PERCEPTRON[0] * PERCEPTRON[1] * PERCEPTRON[2];
const CLASSES: usize = 10;

pub type Layers = (Matrix, Acc<f32>, Matrix, Acc<f32>);
/// A batch, its labels, and the layers.
pub type Examples = (Matrix, Acc<usize>, Matrix, Acc<f32>, Matrix, Acc<f32>);

fn train((x, labels, w1, b1, w2, b2): Examples) -> Layers {
    let affine = |x: &Matrix, w: &Matrix, b: &Acc<f32>| {
        let product = x.matmul(w);
        &product + b.broadcast(product.shape())
    };
    let hidden = affine(&x, &w1, &b1).map(|v| v.max(0.0));
    let errors =
        softmax(&affine(&hidden, &w2, &b2)).imap(|(i, j), p| p - labels.at(i).eq(j).select::<f32>(1.0, 0.0));
    let g2 = errors / labels.len().cast::<f32>();
    let g1 = g2.matmul(&w2.transpose()).zip_with(&hidden, |g, h| h.gt(0.0).select::<f32>(g, 0.0));
    let (new_w1, new_w2) = (w1 - x.transpose().matmul(&g1), w2 - hidden.transpose().matmul(&g2));
    (new_w1, b1 - g1.fold_along(0, |g| g.sum()), new_w2, b2 - g2.fold_along(0, |g| g.sum()))
}

type Layer = (Array<f32, Dim2>, Array<f32>);

/// A perceptron with a hidden layer, and a batch for it.
#[derive(Clone)]
pub struct Perceptron {
    x: Array<f32, Dim2>,
    labels: Array<usize>,
    layers: [Layer; 2],
}

impl Perceptron {
    pub fn new(products: usize) -> Result<Self> {
        let scale = (products as f64 / PERCEPTRON_PRODUCTS as f64).cbrt();
        let [n, d, h] = PERCEPTRON.map(|extent| (extent as f64 * scale).round() as usize);
        let small = |len, seed| Vec::from_iter(uniform32(len, seed).iter().map(|v| v * 0.05));
        let layers = [
            (matrix(d, small(d * h, 3))?, small(h, 5).into()),
            (matrix(h, small(h * CLASSES, 4))?, small(CLASSES, 6).into()),
        ];
        Ok(Self { x: matrix(n, uniform32(n * d, 1))?, labels: below(CLASSES, n, 2).into(), layers })
    }

    pub fn arguments(&self) -> impl Args<Examples> {
        let [(w1, b1), (w2, b2)] = &self.layers;
        (&self.x, &self.labels, w1, b1, w2, b2)
    }

    /// Those of the new weights and biases, the hidden layer, and the gradients of the two layers' outputs.
    pub fn lens(&self) -> [usize; 7] {
        let ((n, d), h) = (self.x.shape(), self.layers[0].1.len());
        [d * h, h, h * CLASSES, CLASSES, n * h, n * h, n * CLASSES]
    }

    /// The hidden layer, and the products of the last.
    fn forward(&self, threads: Threads, hidden: &mut [f32], scores: &mut [f32]) {
        let ((n, d), [(w1, b1), (w2, _)]) = (self.x.shape(), &self.layers);
        gemm(threads, hidden, view(n, host(&self.x)), view(d, host(w1)));
        activate(hidden, host(b1));
        gemm(threads, scores, view(n, hidden), view(b1.len(), host(w2)));
    }

    /// The mean cross entropy.
    pub fn loss(&self, threads: Threads, buffer: &mut [f32]) -> f32 {
        let ([.., hidden, _, scores], biases) = (parts(buffer, self.lens()), host(&self.layers[1].1));
        self.forward(threads, hidden, scores);
        cross_entropy(scores, biases, host(&self.labels))
    }
}

/// One step of gradient descent on that, derived by hand.
pub fn perceptron_step(backend: &Backend, products: usize) -> Result<Contest> {
    step_of(backend, products, train)
}

pub fn step_of(backend: &Backend, products: usize, train: fn(Examples) -> Layers) -> Result<Contest> {
    let (program, data) = (backend.run1(train)?, Perceptron::new(products)?);
    let (inputs, lens, n, h) = (data.clone(), data.lens(), data.labels.len(), data.layers[0].1.len());
    let peer = move |threads, out: &mut [f32]| {
        let (x, labels) = (view(n, host(&inputs.x)), host(&inputs.labels));
        let [(w1, b1), (w2, b2)] =
            inputs.layers.each_ref().map(|(weights, biases)| (host(weights), host(biases)));
        let [new_w1, new_b1, new_w2, new_b2, hidden, g1, g2] = parts(out, lens);
        inputs.forward(threads, hidden, g2);
        differentiate_loss(g2, b2, labels);
        gemm(threads, g1, view(n, g2), view(h, w2).transpose());
        mask(g1, hidden);
        gemm(threads, new_w1, x.transpose(), view(n, g1));
        gemm(threads, new_w2, view(n, hidden).transpose(), view(n, g2));
        column_sums(threads, g1, new_b1);
        column_sums(threads, g2, new_b2);
        for (gradient, old) in [(new_w1, w1), (new_b1, b1), (new_w2, w2), (new_b2, b2)] {
            descend(gradient, old);
        }
    };
    let call = move || program.call(data.arguments());
    let result = call()?;
    let judge = |out: &[f32]| {
        let ours = [result.0.as_slice()?, result.1.as_slice()?, result.2.as_slice()?, result.3.as_slice()?];
        let mut out = out.to_vec();
        ours.into_iter()
            .zip(parts(&mut out, lens))
            .try_for_each(|(ours, peers)| check_close(ours, peers, 1e-3))
    };
    let ours = timer(move || {
        let (w1, b1, w2, b2) = call()?;
        Ok(w1.wait().and(b1.wait()).and(w2.wait()).and(b2.wait())?)
    });
    Contest::judged(lens.iter().sum(), ours, Box::new(peer), &judge)
}

fn parts<const N: usize>(mut buffer: &mut [f32], lens: [usize; N]) -> [&mut [f32]; N] {
    lens.map(|len| buffer.split_off_mut(..len).expect("the buffer has room for all"))
}

fn column_sums(threads: Threads, x: &[f32], out: &mut [f32]) {
    let width = out.len();
    let shares = threads.shares(x.len() / width, |rows| {
        let mut sums = vec![0.0; width];
        add_rows(&x[rows.start * width..rows.end * width], &mut sums);
        sums
    });
    out.fill(0.0);
    shares.iter().for_each(|sums| add_rows(sums, out));
}

for_this_cpu! {
    fn activate(layer: &mut [f32], biases: &[f32]) {
        for row in layer.chunks_mut(biases.len()) {
            row.iter_mut().zip(biases).for_each(|(v, bias)| *v = (*v + bias).max(0.0));
        }
    }

    fn cross_entropy(layer: &[f32], biases: &[f32], labels: &[usize]) -> f32 {
        let (mut total, mut shares) = (0.0, [0.0; CLASSES]);
        for (row, &label) in layer.as_chunks::<CLASSES>().0.iter().zip(labels) {
            softmax_inline(&from_fn::<_, CLASSES, _>(|j| row[j] + biases[j]), &mut shares);
            total -= shares[label].ln();
        }
        total / labels.len() as f32
    }

    // Turns the last layer's products into the gradient of the cross entropy.
    fn differentiate_loss(layer: &mut [f32], biases: &[f32], labels: &[usize]) {
        for (row, &label) in layer.as_chunks_mut::<CLASSES>().0.iter_mut().zip(labels) {
            let logits: [f32; CLASSES] = from_fn(|j| row[j] + biases[j]);
            softmax_inline(&logits, row);
            row[label] -= 1.0;
            row.iter_mut().for_each(|v| *v /= labels.len() as f32);
        }
    }

    fn mask(gradient: &mut [f32], hidden: &[f32]) {
        gradient.iter_mut().zip(hidden).for_each(|(g, &h)| *g = if h > 0.0 { *g } else { 0.0 });
    }

    fn add_rows(rows: &[f32], sums: &mut [f32]) {
        for row in rows.chunks(sums.len()) {
            sums.iter_mut().zip(row).for_each(|(sum, v)| *sum += v);
        }
    }

    fn descend(gradient: &mut [f32], old: &[f32]) {
        gradient.iter_mut().zip(old).for_each(|(g, w)| *g = w - *g);
    }
}
