//! Filters of images. A colour image has its red, green and blue bytes side by side.

use accfuse::prelude::*;
use accfuse::{Dim3, Edge};

use super::simd::{SLIDE_LANES, slide};
use super::support::{Matrix, bytes_below, matrix, race, uniform32};
use crate::isa::for_this_cpu;
use crate::peer::Threads;
use crate::suites::host;
use crate::{Contest, Result};

/// With an axis for each inner loop, as the guide advises.
pub fn convolution_by_axes(backend: &Backend, products: usize) -> Result<Contest> {
    convolution(backend, products, |(x, taps)| {
        let ((rows, columns), (p, q)) = (x.extents(), taps.extents());
        let shape = (rows - &p + 1, columns - &q + 1, p, q);
        tabulate(shape, |(i, j, u, v)| x.at((i + u, j + v)) * taps.at((u, v))).sum().sum()
    })
}

pub fn convolution_by_loops(backend: &Backend, products: usize) -> Result<Contest> {
    convolution(backend, products, |(x, taps)| {
        let ((rows, columns), (p, q)) = (x.extents(), taps.extents());
        tabulate((rows - &p + 1, columns - &q + 1), |(i, j)| {
            let row = |sum, u| fold_range(0, &q, sum, |sum, v| sum + x.at((i + u, j + v)) * taps.at((u, v)));
            fold_range(0, &p, constant(0.0f32), row)
        })
    })
}

/// The filter is 9 × 9, which neither side knows until it runs.
fn convolution(
    backend: &Backend,
    products: usize,
    program: fn((Matrix, Matrix)) -> Matrix,
) -> Result<Contest> {
    let (program, size) = (backend.run1(program)?, std::hint::black_box(9));
    let side = products.isqrt() / size;
    let (rows, columns) = (side.max(size + 2), side.max(size + SLIDE_LANES));
    let (x, taps) = (matrix(rows, uniform32(rows * columns, 1))?, matrix(size, uniform32(size * size, 2))?);
    let (inputs, width) = ((x.clone(), taps.clone()), columns - size + 1);
    let peer = move |threads: Threads, out: &mut [f32]| {
        let (x, taps) = (host(&inputs.0), host(&inputs.1));
        threads.chunks(out, width, |i, out| convolve_row(&x[i * columns..], columns, taps, size, out));
    };
    race([(rows - size + 1) * width, 0], 1e-5, move || program.call((&x, &taps)), peer)
}

for_this_cpu! {
    fn convolve_row(x: &[f32], columns: usize, taps: &[f32], size: usize, out: &mut [f32]) {
        slide(out, taps, size, |r| &x[r * columns..][..columns]);
    }
}

type Colour = Acc<u8, Dim3>;

/// The shares of red, green and blue in brightness, out of 256.
const LUMA: [u16; 3] = [77, 150, 29];

fn colour_image(side: usize) -> Result<Array<u8, Dim3>> {
    Ok(Array::from_shape_vec((side, side, 3), bytes_below(256, side * side * 3, 1))?)
}

pub fn grey_by_sum(backend: &Backend, pixels: usize) -> Result<Contest> {
    grey(backend, pixels, |image| {
        let weights = Array::from(LUMA.to_vec()).acc().broadcast(image.shape());
        ((image.cast::<u16>() * weights).sum() / 256).cast::<u8>()
    })
}

pub fn grey_by_index(backend: &Backend, pixels: usize) -> Result<Contest> {
    grey(backend, pixels, |image| {
        let (rows, columns, _) = image.extents();
        tabulate((rows, columns), |(i, j)| {
            let [red, green, blue] = [0, 1, 2].map(|k| image.at((i, j, k)).cast::<u16>() * LUMA[k]);
            ((red + green + blue) / 256).cast::<u8>()
        })
    })
}

fn grey(backend: &Backend, pixels: usize, program: fn(Colour) -> Matrix<u8>) -> Result<Contest> {
    let (program, side) = (backend.run1(program)?, pixels.isqrt());
    let image = colour_image(side)?;
    let input = image.clone();
    let peer = move |threads: Threads, out: &mut [u8]| {
        let pixels = host(&input).as_chunks::<3>().0;
        threads.fill(out, |part, out| brightnesses(&pixels[part], out));
    };
    race([side * side, 0], 0.0, move || program.call(&image), peer)
}

for_this_cpu! {
    fn brightnesses(pixels: &[[u8; 3]], out: &mut [u8]) {
        for (result, &[red, green, blue]) in out.iter_mut().zip(pixels) {
            let sum = u16::from(red) * LUMA[0] + u16::from(green) * LUMA[1] + u16::from(blue) * LUMA[2];
            *result = (sum / 256) as u8;
        }
    }
}

/// The mean of each 3 × 3 square, in each channel. The peer sums down the columns first.
pub fn box_filter(backend: &Backend, pixels: usize) -> Result<Contest> {
    const BAND: usize = 16;
    let program = backend.run1(|image: Colour| {
        image.stencil(Edge::Clamp, |w| {
            let mut sum = constant(0u16);
            for i in -1..=1 {
                for j in -1..=1 {
                    sum += w.at((i, j, 0)).cast::<u16>();
                }
            }
            (sum / 9).cast::<u8>()
        })
    })?;
    let side = pixels.isqrt();
    let (image, width) = (colour_image(side)?, 3 * side);
    let input = image.clone();
    let peer = move |threads: Threads, out: &mut [u8]| {
        let image = host(&input);
        threads.chunks(out, BAND * width, |band, out| {
            let mut sums = vec![0; width + 6];
            for (i, out) in (band * BAND..).zip(out.chunks_mut(width)) {
                let rows = [i.saturating_sub(1), i, (i + 1).min(side - 1)];
                box_row(rows.map(|i| &image[i * width..][..width]), &mut sums, out);
            }
        });
    };
    race([side * width, 0], 0.0, move || program.call(&image), peer)
}

for_this_cpu! {
    // `sums` has a spare pixel at each end.
    fn box_row(rows: [&[u8]; 3], sums: &mut [u16], out: &mut [u8]) {
        for (((sum, &a), &b), &c) in sums[3..].iter_mut().zip(rows[0]).zip(rows[1]).zip(rows[2]) {
            *sum = u16::from(a) + u16::from(b) + u16::from(c);
        }
        sums.copy_within(3..6, 0);
        sums.copy_within(out.len()..out.len() + 3, out.len() + 3);
        for (((result, a), b), c) in out.iter_mut().zip(&*sums).zip(&sums[3..]).zip(&sums[6..]) {
            *result = ((a + b + c) / 9) as u8;
        }
    }
}
