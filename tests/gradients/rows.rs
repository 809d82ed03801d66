//! Folds, scans, recurrences, sorts, scatters, segments and transforms.

use accfuse::Segments;
use accfuse::prelude::*;

use crate::differences::{Matrix, differentiable};

fn places() -> Acc<usize> {
    Array::from(vec![2, 0, 2, 4, 2]).acc()
}

fn segments() -> Segments {
    Segments::from_lengths(&Array::from(vec![4, 0, 1, 10]).acc())
}

fn complex(x: &Matrix) -> Acc<Complex<f64>, Dim2> {
    x.zip_with(&x.reverse(), |a, b| Exp::<Complex<f64>>::new(a, b * b))
}

fn parts(z: &Acc<Complex<f64>, Dim2>) -> Acc<f64, accfuse::Dim3> {
    z.map(|z| [z.re(), z.im()]).unpack()
}

differentiable! {
    sums in [(0, 2), (2, 0)]: |x| x.fold(x.sum_all(), |a, b| a + b);
    extremes in [(1, 1)]: |x| x.maximum() * x.minimum() + x.fold(0.8, |a, b| a.max(b)) + x.fold1(|a, b| b.min(a));
    extremes_with_places: |x| x.zip(&x.exp()).fold1(|a, b| b.0.gt(a.0).select::<(f64, f64)>(b, a)).map(|(a, b)| a * b);
    nearest_neighbours in [(1, 1)]: |x| {
        let gaps = x.insert_axis(1) - (x.reverse() * 1.1).insert_axis(0);
        (&gaps * &gaps).sum().sqrt().minimum() + x.matmul(&x.exp().transpose()).maximum()
    };
    statistics: |x| x.variance() + x.mean() * x.median() + x.kth(1);
    products in [(2, 0), (1, 1)]: |x| (&x + 0.5).product();
    log_sums: |x| x.assume_associative().fold1(|a, b| (a.exp() + b.exp()).ln());
    complex_products: |x| complex(&x).product().map(|z| z.re() + z.im());
    matrix_products: |x| {
        let factors = x.map(|a| [a, a * a, constant(0.5), a.cos()]);
        factors.fold1(|a, b| [a[0] * b[0] + a[1] * b[2], a[0] * b[1] + a[1] * b[3], a[2] * b[0] + a[3] * b[2], a[2] * b[1] + a[3] * b[3]]).unpack()
    };
    folds_in_order in [(2, 0)]: |x| x.fold(0.5, |a, b| (a * b).sin() + a);
    combiners_that_read: |x| {
        let weight = x.part((0, 0));
        x.fold1(|a, b| a * weight.get() + b) + x.assume_associative().fold1(|a, b| a + b + a * b * weight.get())
    };
    running_sums in [(2, 0)]: |x| x.scanl1(|a, b| a + b).concat(&x.scanr(0.5, |a, b| a + b));
    running_products in [(1, 1), (2, 0)]: |x| x.scanl(2.0, |a, b| a * b).concat(&x.scanl1(|a, b| a.max(b)));
    affine_scans: |x| x.zip(&x.reverse()).scanl1(|(a, b), (c, d)| (a * c, b * c + d)).unzip().1;
    scans_in_order: |x| x.scanl1(|a, b| (a - b).cos());
    recurrences in [(2, 0), (1, 1)]: |x| {
        let (gain, first) = (x.sum_all() * 0.1, x.sum().map(|sum| (sum, constant(0u32))));
        let (last, all) = x.scan_with_state(&first, |(y, count), a| (((y * gain.get() + a).tanh(), count + 1), y * a + count.cast::<f64>()));
        all.flatten().concat(&last.unzip().0)
    };
    recurrences_with_loops: |x| x.scan_in_order(0.5, |y: Exp<f64>, a| {
        let next = fold_range(0, x.extents().0.get(), y, |y, i| (y * a + x.at((i, 0))).sin());
        (next, next * y)
    });
    sorts in [(2, 0)]: |x| x.sort() * x.zip(&x.exp()).sort_by_key(|(a, _)| (a * 9.0).sin()).unzip().1;
    top: |x| x.top_k(2).0 * x.bottom_k(2).0;
    filters in [(0, 2)]: |x| x.filter(|a| a.gt(0.4)).map(|a| a * a).concat(&x.partition(|a| a.gt(0.7)).1);
    scatters: |x| x.part((0, ..)).scatter(&places(), &x.part((1, ..)).exp());
    scattered_sums: |x| x.part((0, ..)).scatter_with(&places(), &x.part((1, ..)).exp(), |new, old| new + old);
    scattered_maxima: |x| x.part((0, ..)).scatter_with(&places(), &x.part((1, ..)), |new, old| new.max(old));
    scatters_in_order: |x| x.part((0, ..)).scatter_with(&places(), &x.part((1, ..)), |new, old| (new * old).sin() + old);
    updates: |x| x.set((1, ..), x.part((0, ..)).exp()).set((2, 2), x.sum_all()).set_with((.., 1), x.part((.., 4)), |new, old| new * old);
    segment_sums: |x| x.flatten().sum_segments(&segments()) * x.flatten().fold_segments(&segments(), 1.0, |a, b| a * b);
    segment_scans: |x| x.flatten().scanl1_segments(&segments(), |a, b| a + b).concat(&x.flatten().fold_segments(&segments(), 0.5, |a, b| a.max(b)));
    segment_reductions: |x| x.flatten().fold_reduce_segments::<f64>(&segments(), 0.0, |sum, a| sum + a * a, |a, b| a + b);
    transforms in [(2, 4), (1, 1)]: |x| parts(&(complex(&x).fft() + complex(&x).ifft() * complex(&x).fft2()));
    real_transforms in [(2, 4), (1, 1), (1, 2)]: |x| parts(&x.rfft());
    inverse_real_transforms in [(2, 4), (1, 2)]: |x| complex(&x).irfft(x.extents().1 * 2 - 1).concat(&complex(&x).irfft(x.extents().1 * 2 - 2));
    cosine_transforms in [(2, 4)]: |x| x.dct() * 0.1 + x.idct();
    stored: |x| x.exp().compute().sum();
}
