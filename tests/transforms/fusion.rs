//! Transforms with the operations around them.

use accfuse::prelude::*;
use accfuse::{ErrorKind, FftOptions};
use accfuse_tests::{Line, Subject, conform, job};

use crate::fields::elements;

conform!(maps_join_the_outer_passes, convolution, a_slice_is_like_a_copy, neighbours_that_run_apart);
conform!(chains_of_transforms, chains_of_nothing);
conform!(faults_on_either_side, an_input_that_is_given_up, a_result_is_overwritten_where_it_is);
conform!(reversals_cancel_where_nothing_sees_them, the_powers_of_an_offset_are_kept_until_it_changes);

fn by_definition(x: &[BabyBear]) -> Vec<BabyBear> {
    let root = BabyBear::root_of_unity(x.len() as u64).unwrap();
    let value = |k| {
        x.iter()
            .rev()
            .fold(BabyBear::ZERO, |sum, &coefficient| sum * accfuse::Field::pow(root, k) + coefficient)
    };
    (0..x.len() as u64).map(value).collect()
}

fn maps_join_the_outer_passes(t: &Subject) {
    let program = t.compile(|(x, y, a): (Acc<BabyBear>, Acc<BabyBear>, Scalar<BabyBear>)| {
        let values = (&x * &y + &a).fft();
        (&values * &a - &y, values.map(|value| value.cast::<u64>()))
    });
    assert!(!t.fuses_fully() || program.plan().kernel_count() == 1, "{}", program.plan());
    let (x, a) = (elements::<BabyBear>(256), BabyBear::new(5));
    let y: Vec<BabyBear> = x.iter().rev().copied().collect();
    let (scaled, integers) = program.call((&x, &y, a)).unwrap();
    if t.executes() {
        let values = by_definition(&Vec::from_iter(x.iter().zip(&y).map(|(&x, &y)| x * y + a)));
        assert_eq!(
            scaled.to_vec().unwrap(),
            Vec::from_iter(values.iter().zip(&y).map(|(&value, &y)| value * a - y))
        );
        assert_eq!(
            integers.to_vec().unwrap(),
            Vec::from_iter(values.iter().map(|value| u64::from(value.to_integer())))
        );
    }
}

/// The second forward transform hands its results straight to the inverse.
fn convolution(t: &Subject) {
    let t = t.fresh();
    let program = t.compile(|(x, y): (Acc<BabyBear, Dim2>, Acc<BabyBear, Dim2>)| (x.fft() * y.fft()).ifft());
    assert!(job::is_mpi() || program.plan().kernel_count() == 2, "{}", program.plan());
    // More would not fit the bindings of a tiny GPU.
    let (many, long) = if t.config.is_tiny { (9, 1024) } else { (33, 2048) };
    for (rows, len) in [(3, 2), (5, 16), (many, 256), (1, long)] {
        let (all, before) = (elements::<BabyBear>(2 * rows * len), t.backend.stats().kernels_launched);
        let (x, y) = all.split_at(rows * len);
        let [a, b] = [x, y].map(|half| Array::from_shape_vec((rows, len), half.to_vec()).unwrap());
        let product = program.call((a, b)).unwrap().to_vec().unwrap();
        let term = |k: usize, j: usize| x[k / len * len + j] * y[k / len * len + (k + len - j) % len];
        let expected = (0..rows * len).map(|k| (0..len).map(|j| term(k, j)).sum::<BabyBear>());
        assert!(!t.executes() || product.into_iter().eq(expected), "{rows} × {len}");
        let launches = t.backend.stats().kernels_launched - before;
        assert!(t.is_interpreter() || !t.fuses_fully() || len != 256 || launches == 2, "{launches}");
    }
}

/// What lies between two transforms may see positions, fault, or read what the first reads.
fn chains_of_transforms(t: &Subject) {
    let (len, line) = (256, Line::default());
    let x = elements::<BabyBear>(len);
    let (whole, once) = (Array::from(x.clone()).acc(), by_definition(&x));
    let twice = by_definition(&once);
    t.check(whole.fft().fft().fft(), by_definition(&twice));
    let weighed = Vec::from_iter((0..len).map(|k| once[k] * BabyBear::new(k as u64) + x[k]));
    let program =
        t.compile(|x: Acc<BabyBear>| (x.fft() * tabulate(x.len(), |k| k.cast::<BabyBear>()) + &x).fft());
    let given_up = program.call(Array::from(x.clone())).unwrap().to_vec().unwrap();
    assert!(!t.executes() || given_up == by_definition(&weighed));
    let reversed = Vec::from_iter((0..len).map(|k| once[usize::from((k as u8).reverse_bits())]));
    t.check(whole.fft_with(&FftOptions::new().bit_reversed_values()).fft(), by_definition(&reversed));
    t.check(
        whole.fft().fft().map(|value| value.cast::<u8>()),
        twice.iter().map(|value| value.to_integer() as u8),
    );
    let quotients = fill(len, BabyBear::ONE).fft().map(|value| line.mark(constant(BabyBear::ONE) / value));
    t.fails(quotients.ifft(), ErrorKind::DivideByZero, &line, &[]);
}

fn a_slice_is_like_a_copy(t: &Subject) {
    let x = elements::<BabyBear>(300);
    let whole = Array::from(x.clone()).acc();
    t.check(tabulate(256, |j| whole.at(j + 3)).fft(), by_definition(&x[3..259]));
}

fn neighbours_that_run_apart(t: &Subject) {
    let x = elements::<BabyBear>(128);
    let (whole, values) = (Array::from(x.clone()).acc(), by_definition(&x));
    t.check(whole.fft().sum(), [values.iter().copied().sum()]);
    t.check(whole.fft().map(|value| value.cast::<u8>()), values.iter().map(|value| value.to_integer() as u8));
    t.check(whole.map(|x| x.inv()).fft().ifft().map(|x| x.inv()), x.clone());
    let places: Array<usize> = (0..128).map(|j| j * 5 % 128).collect();
    t.check(
        places.acc().map(|j| whole.at(j)).fft(),
        by_definition(&Vec::from_iter((0..128).map(|j| x[j * 5 % 128]))),
    );
}

fn faults_on_either_side(t: &Subject) {
    let (line, x) = (Line::default(), Array::from(elements::<BabyBear>(64)).acc());
    t.fails(tabulate(64, |j| line.mark(x.at(j + 2))).fft(), ErrorKind::OutOfBounds, &line, &["64"]);
    let spike = fill(64, BabyBear::ONE).fft();
    t.fails(
        spike.map(|value| line.mark(constant(BabyBear::ONE) / value)),
        ErrorKind::DivideByZero,
        &line,
        &[],
    );
}

fn an_input_that_is_given_up(t: &Subject) {
    let program = t.compile(|x: Acc<BabyBear, Dim2>| x.fft());
    for (rows, len) in [(3, 4), (2, 256), (1, 1 << 15)]
        .into_iter()
        .take(if t.is_interpreter() || t.is_gpu() { 2 } else { 3 })
    {
        let array = || Array::from_shape_vec((rows, len), elements::<BabyBear>(rows * len)).unwrap();
        let (kept, given) = (array(), array());
        let (place, expected) = (given.as_slice().unwrap().as_ptr(), program.call(kept.clone()).unwrap());
        let result = program.call(given).unwrap();
        assert!(kept.to_vec().unwrap() == array().to_vec().unwrap(), "a shared input has changed");
        assert!(!t.executes() || result.to_vec().unwrap() == expected.to_vec().unwrap());
        assert!(t.is_interpreter() || t.is_gpu() || result.as_slice().unwrap().as_ptr() == place);
    }
}

/// The budget has no room for a second array.
fn a_result_is_overwritten_where_it_is(t: &Subject) {
    if t.is_interpreter() {
        return;
    }
    for (rows, len) in [(256, 4), (4, 256)] {
        let t = t.with(|builder| builder.memory_budget(if t.config.is_tiny { 1 << 20 } else { 8000 }));
        let make = t.compile(|()| tabulate((rows, len), |(row, j)| (row * j).cast::<BabyBear>()));
        let program = t.compile(|x: Acc<BabyBear, Dim2>| x.fft());
        let values = program.call(make.call(()).unwrap()).unwrap().to_vec().unwrap();
        let row =
            |row: usize| by_definition(&Vec::from_iter((0..len).map(|j| BabyBear::new((row * j) as u64))));
        assert!(!t.executes() || values == Vec::from_iter((0..rows).flat_map(row)));
    }
}

fn reversals_cancel_where_nothing_sees_them(t: &Subject) {
    let (options, x) = (&FftOptions::new().bit_reversed_values(), elements::<BabyBear>(16));
    let is_reversed =
        |graph: &Acc<BabyBear>| t.compile(|()| graph.clone()).plan().to_string().contains("bit-reversed");
    let values = Array::from(x.clone()).acc().fft_with(options);
    let square = (&values * &values * BabyBear::new(3)).ifft_with(options);
    assert!(!is_reversed(&square));
    let term = |k: usize, j: usize| x[j] * x[(16 + k - j) % 16] * BabyBear::new(3);
    t.check(square, (0..16).map(|k| (0..16).map(|j| term(k, j)).sum()));

    // Each of these depends on the order, and keeps the values with an even number.
    let is_even = tabulate(16, |k| k.lt(8).cast::<BabyBear>());
    let halves = Vec::from_iter((0..8).map(|j| x[j] + x[j + 8]));
    for mask in [is_even.clone(), t.run(is_even).map_or(values.clone(), |mask| mask.acc())] {
        t.check((&values * mask).ifft_with(options) * BabyBear::new(2), halves.repeat(2));
    }
    let rows = values.reshape((2, 8)).ifft_with(options).flatten();
    assert!(is_reversed(&rows) && is_reversed(&(values.ifft_with(options) + &values)));
    t.check(rows.slice(0, 8), halves);
}

fn the_powers_of_an_offset_are_kept_until_it_changes(t: &Subject) {
    let t = t.fresh();
    let program = t.compile(|(x, offset): (Acc<BabyBear>, Scalar<BabyBear>)| x.coset_fft(offset));
    let launches = [(8, 3), (8, 3), (8, 5), (16, 5), (8, 3)].map(|(len, offset)| {
        let (x, offset, before) = (elements::<BabyBear>(len), BabyBear::new(offset), t.backend.stats());
        let values = program.call((&x, offset)).unwrap().to_vec().unwrap();
        let scaled = Vec::from_iter((0..).zip(x).map(|(j, x)| x * accfuse::Field::pow(offset, j)));
        assert!(!t.executes() || values == by_definition(&scaled));
        t.backend.stats().kernels_launched - before.kernels_launched
    });
    assert!(t.is_interpreter() || job::is_mpi() || launches[1] < launches[0], "{launches:?}");
}

fn chains_of_nothing(t: &Subject) {
    for shape in [(4, 0), (0, 4)] {
        let x = fill(shape, BabyBear::ONE).compute();
        t.check((x.fft() * x.fft()).ifft(), []);
        t.check(x.transpose().fft().ifft().transpose(), []);
        t.check(fill(shape, Complex::new(1.0f32, 0.0)).fft().ifft(), []);
    }
}
