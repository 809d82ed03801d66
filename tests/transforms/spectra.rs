//! Transforms of real numbers and over several axes, against the sums that define them.

use std::f64::consts::TAU;

use accfuse::prelude::*;
use accfuse::{ErrorKind, f16};
use accfuse_tests::{Line, Subject, conform};

use crate::complex::{Part, signal};

conform!(for floats: real_rows);
conform!(several_axes, half_precision_is_rounded_once, a_spectrum_of_another_length_is_refused);

fn widened<T: Part>(values: impl IntoIterator<Item = Complex<T>>) -> Vec<Complex<f64>> {
    values.into_iter().map(|z| Complex::new(z.re.into(), z.im.into())).collect()
}

/// The transform over all the axes of an array with these extents.
fn by_definition(x: &[Complex<f64>], extents: &[usize]) -> Vec<Complex<f64>> {
    let root = |mut j: usize, mut k: usize| {
        let mut turns = 0.0;
        for &extent in extents.iter().rev() {
            turns += ((j % extent) * (k % extent) % extent) as f64 / extent as f64;
            (j, k) = (j / extent, k / extent);
        }
        Complex::cis(-TAU * (turns - turns.round()))
    };
    (0..x.len()).map(|k| (0..x.len()).map(|j| x[j] * root(j, k)).sum()).collect()
}

#[track_caller]
fn assert_close<T: Part>(actual: &[Complex<f64>], expected: &[Complex<f64>], len: usize) {
    assert_eq!(actual.len(), expected.len());
    let error: f64 = actual.iter().zip(expected).map(|(a, e)| (a - e).norm_sqr()).sum();
    let size: f64 = expected.iter().map(Complex::norm_sqr).sum();
    let bound = T::EPSILON * (len.max(4) as f64).log2() * 2.0;
    assert!(
        error.sqrt() <= bound * size.sqrt(),
        "an error of {} at a length of {len}",
        (error / size).sqrt()
    );
}

fn real_rows<T: Part>(t: &Subject) {
    if !t.has::<T>() {
        return;
    }
    let forward = t.compile(|x: Acc<T, Dim2>| x.rfft());
    let inverse = t.compile(|(x, len): (Acc<Complex<T>, Dim2>, Scalar<usize>)| x.irfft(len));
    for len in [0, 1, 2, 3, 4, 6, 15, 64].into_iter().filter(|_| t.executes()) {
        let (x, kept) = (Vec::from_iter(signal::<T>(2 * len).iter().map(|z| z.re)), (len / 2 + 1).min(len));
        let as_complex = |x: &[T]| widened(x.iter().map(|&re| Complex::new(re, T::of(0.0))));
        let rows = [&x[..len], &x[len..]].map(|row| by_definition(&as_complex(row), &[len])[..kept].to_vec());
        let mut spectrum = forward.call(Array::from_shape_vec((2, len), x.clone()).unwrap()).unwrap();
        assert_eq!(spectrum.shape(), (2, kept));
        assert_close::<T>(&widened(spectrum.to_vec().unwrap()), &rows.concat(), len);
        for row in spectrum.as_mut_slice().unwrap().chunks_mut(kept.max(1)) {
            row[0].im = T::of(3.0);
            row[if len % 2 == 0 { kept - 1 } else { 0 }].im = T::of(-2.0);
        }
        let restored = inverse.call((&spectrum, len)).unwrap().to_vec().unwrap();
        assert_close::<T>(&as_complex(&restored), &as_complex(&x), len * len);
    }
}

fn several_axes(t: &Subject) {
    let values = signal::<f32>(128);
    let (x, wide) = (Array::from(values.clone()).acc(), widened(values));
    let (planes, volume) = (x.reshape((2, 16, 4)).fft2(), x.slice(0, 24).reshape((2, 3, 4)).fft3());
    let Some((planes, restored_planes, volume, restored_volume)) =
        t.run((planes.clone(), planes.ifft2(), volume.clone(), volume.ifft3()))
    else {
        return;
    };
    let expected = Vec::from_iter(wide.chunks(64).flat_map(|plane| by_definition(plane, &[16, 4])));
    assert_close::<f32>(&widened(planes.to_vec().unwrap()), &expected, 64);
    assert_close::<f32>(&widened(restored_planes.to_vec().unwrap()), &wide, 64);
    assert_close::<f32>(&widened(volume.to_vec().unwrap()), &by_definition(&wide[..24], &[2, 3, 4]), 24);
    assert_close::<f32>(&widened(restored_volume.to_vec().unwrap()), &wide[..24], 24);
}

/// Every sum here is exact in `f32`, and those along one axis do not fit an `f16`.
fn half_precision_is_rounded_once(t: &Subject) {
    let real =
        |values: &[f32]| Vec::from_iter(values.iter().map(|&re| Complex::new(f16::from_f32(re), f16::ZERO)));
    let square = |values: &[f32]| Array::from_shape_vec((2, 2), real(values)).unwrap().acc();
    t.check(square(&[2048.0, 1.0, -2048.0, 0.0]).fft2(), real(&[1.0, -1.0, 4096.0, 4096.0]));
    t.check(square(&[2048.0, 1.0, -2048.0, 0.0]).ifft2(), real(&[0.25, -0.25, 1024.0, 1024.0]));
    t.check(square(&[40_000.0, 40_000.0, 40_000.0, 40_000.0]).fft2(), real(&[f32::INFINITY, 0.0, 0.0, 0.0]));
    let volume = square(&[2048.0, 1.0, -2048.0, 0.0]).reshape((2, 2, 1));
    t.check(volume.fft3(), real(&[1.0, -1.0, 4096.0, 4096.0]));
    t.check(volume.ifft3(), real(&[0.25, -0.25, 1024.0, 1024.0]));
}

fn a_spectrum_of_another_length_is_refused(t: &Subject) {
    let (line, x) = (Line::default(), Array::from(signal::<f32>(4)).acc());
    t.fails(line.mark(x.irfft(8)), ErrorKind::ShapeMismatch, &line, &["8 real numbers has 5 values, not 4"]);
}
