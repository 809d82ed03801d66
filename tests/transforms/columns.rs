//! Transforms down the columns of a matrix, which a CPU runs where they lie.

use accfuse::prelude::*;
use accfuse::{FftOptions, FieldParameters, Fp, View, parameters};
use accfuse_tests::{Subject, assert_same, conform, job};

use crate::fields::{elements, reversed, root, value};

conform!(long on [gpu_tiny]: a_trace_is_extended);
conform!(long on [gpu gpu_tiny]: in_wider_fields, orders_along_two_axes_do_not_cancel);

fn check<P: FieldParameters>(t: &Subject, shapes: &[(usize, usize)]) {
    let offset = Fp::<P>::new(7);
    let options = FftOptions::new().coset(offset).bit_reversed_values();
    let program = t.compile(|x: Acc<Fp<P>, Dim2>| {
        let coefficients = x.transpose().pad(0, x.extents().0, Fp::ZERO);
        coefficients.fft_with(&options).transpose()
    });
    let inverse = t.compile(|y: Acc<Fp<P>, Dim2>| y.transpose().ifft_with(&options).transpose());
    let is_cpu = !t.is_gpu() && !t.is_interpreter();
    assert!(
        !is_cpu
            || job::is_mpi()
            || [&program, &inverse]
                .iter()
                .all(|program| program.plan().to_string().contains("down the columns"))
    );
    let most = if t.has_few_bindings() {
        64
    } else if is_cpu {
        usize::MAX
    } else {
        400
    };
    for &(len, width) in shapes.iter().filter(|(len, width)| t.executes() && len * width <= most) {
        let mut x = elements::<Fp<P>>(len * width);
        let values = program.call(View::new((len, width), &x).unwrap()).unwrap();
        let all = values.to_vec().unwrap();
        for (column, k) in (0..width).map(|column| (column, column * 7919 % (2 * len))) {
            let coefficients = Vec::from_iter(x.iter().copied().skip(column).step_by(width));
            let expected = value(&coefficients, offset * root::<P>(2 * len).pow(k as u64));
            assert_eq!(
                all[reversed(k, 2 * len) * width + column],
                expected,
                "column {column} of {len} by {width}"
            );
        }
        x.resize(2 * len * width, Fp::ZERO);
        assert_same(&inverse.call(values).unwrap().to_vec().unwrap(), &x);
    }
}

fn a_trace_is_extended(t: &Subject) {
    check::<parameters::BabyBear>(
        t,
        &[(4, 0), (8, 5), (2048, 1), (1, 500), (4096, 4), (1024, 70), (16_384, 67)],
    );
}

fn in_wider_fields(t: &Subject) {
    check::<parameters::Goldilocks>(t, &[(2, 3), (1024, 33)]);
    check::<parameters::Bn254Fr>(t, &[(512, 9)]);
}

fn orders_along_two_axes_do_not_cancel(t: &Subject) {
    let (x, options) = (elements::<BabyBear>(64), FftOptions::new().bit_reversed_values());
    let down =
        Array::from_shape_vec((8, 8), x.clone()).unwrap().acc().transpose().fft_with(&options).transpose();
    let w = root::<parameters::BabyBear>(8);
    let down_at =
        |i, j| value(&Vec::from_iter(x.iter().copied().skip(j).step_by(8)), w.pow(reversed(i, 8) as u64));
    let expected = |k: usize| {
        value(&Vec::from_iter((0..8).map(|j| down_at(k / 8, reversed(j, 8)))), w.inv().pow(k as u64 % 8))
            / BabyBear::new(8)
    };
    t.check(down.ifft_with(&options), (0..64).map(expected));
}
