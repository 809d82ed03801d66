//! Scatters and histograms, against loops on the host.

use std::fmt::Debug;

use accfuse::prelude::*;
use accfuse::{Elem, ErrorKind};
use accfuse_tests::{Line, Subject, assert_same, conform, noise, scaled};

use crate::support::{block_edges, has_kernels};

conform!(
    histograms_of_every_size,
    many_items_in_four_bins,
    one_crowded_bin_among_many,
    every_atomic_combiner,
    other_combiners_in_few_bins
);
conform!(the_last_source_wins_whole, indices_of_any_rank, producers_fuse);
conform!(long on [gpu_tiny]: other_combiners_in_many_bins);
conform!(long on [gpu]: faults);

fn indices(len: usize, bins: usize) -> Vec<usize> {
    // Half of them fall in a few bins, as in real data.
    noise::<u32>(len, 12)
        .into_iter()
        .map(|x| (x / 2) as usize % if x % 2 == 0 { bins } else { bins.min(3) })
        .collect()
}

/// More bins than any backend keeps copies of.
fn many(t: &Subject) -> usize {
    if t.config.is_tiny || t.is_interpreter() { 5000 } else { 70_000 }
}

fn histograms_of_every_size(t: &Subject) {
    let program = t.compile(|(x, bins): (Acc<usize>, Scalar<usize>)| x.histogram(bins));
    let sizes = block_edges(t)
        .into_iter()
        .map(|len| (len, 7))
        .chain([1, 256, 257, 4096, 4097, many(t)].map(|bins| (3000, bins)));
    for (len, bins) in sizes.chain([(0, 0), (0, many(t))]).filter(|_| t.executes()) {
        let (x, mut expected) = (indices(len, bins), vec![0; bins]);
        x.iter().for_each(|&k| expected[k] += 1);
        assert_same(&program.call((&x, bins)).unwrap().to_vec().unwrap(), &expected);
    }
}

/// A GPU's subgroups combine the values of a bin that many of their lanes have.
fn one_crowded_bin_among_many(t: &Subject) {
    let program = t.compile(|(x, values, bins): (Acc<usize>, Acc<i32>, Scalar<usize>)| {
        fill(bins, i32::MAX).scatter_with(&x, &values, |a, b| a.min(b))
    });
    let values = noise::<i32>(20_011, 3);
    for bins in [3000, many(t)].into_iter().filter(|_| t.executes()) {
        let (mut x, mut expected) = (indices(values.len(), bins), vec![i32::MAX; bins]);
        (0..x.len()).filter(|k| k % 5 != 1).for_each(|k| x[k] = k / 100);
        x.iter().zip(&values).for_each(|(&k, &value)| expected[k] = expected[k].min(value));
        assert_same(&program.call((&x, &values, bins)).unwrap().to_vec().unwrap(), &expected);
    }
}

fn many_items_in_four_bins(t: &Subject) {
    let len = if t.is_interpreter() || t.config.is_tiny { 10_000 } else { scaled(1_000_000, 10_000_000) };
    let bins = tabulate(len, |j| j * j % 4);
    t.check(bins.histogram(4), [len as u32 / 2, len as u32 / 2, 0, 0]);
    t.check(
        fill(4, 1f32).scatter_with(&bins, &fill(len, 0.5), |a, b| a + b),
        [len / 4 + 1, len / 4 + 1, 1, 1].map(|x| x as f32),
    );
}

fn check_combiner<T: Elem + PartialEq + Debug>(
    t: &Subject,
    bins: usize,
    value: impl Fn(u32) -> T,
    ours: impl FnOnce(T::Exp, T::Exp) -> T::Exp,
    theirs: impl Fn(T, T) -> T,
) {
    let [mut expected, values] =
        [bins, 700].map(|len| Vec::from_iter(noise::<u32>(len, len as u64).into_iter().map(&value)));
    let (start, places) = (Array::from(expected.clone()).acc(), indices(values.len(), bins));
    places.iter().zip(&values).for_each(|(&k, &new)| expected[k] = theirs(new, expected[k]));
    t.check(start.scatter_with(&Array::from(places).acc(), &Array::from(values).acc(), ours), expected);
}

fn every_atomic_combiner(t: &Subject) {
    for bins in [9, many(t)] {
        check_combiner(
            t,
            bins,
            |x| (x as i32, x as i32),
            |(a, b), (c, d)| (a.min(c), b.max(d)),
            |(a, b), (c, d)| (a.min(c), b.max(d)),
        );
        check_combiner(
            t,
            bins,
            |x| (x, x, x),
            |(a, b, c), (d, e, f)| (a.min(d), b + e, c ^ f),
            |(a, b, c), (d, e, f)| (a.min(d), b.wrapping_add(e), c ^ f),
        );
        check_combiner(
            t,
            bins,
            |x| (!(1 << (x % 32)), 1u32 << (x % 32)),
            |(a, b), (c, d)| (a & c, b | d),
            |(a, b): (u32, _), (c, d)| (a & c, b | d),
        );
    }
}

fn other_combiners(t: &Subject, bins: usize) {
    check_combiner(t, bins, |x| (x % 64) as f32, |a, b| a + b, |a, b| a + b);
    check_combiner(
        t,
        bins,
        |x| (x as u8, x % 50 == 0),
        |(a, p), (b, q)| (a + b, p | q),
        |(a, p), (b, q)| (a.wrapping_add(b), p | q),
    );
    check_combiner(t, bins, |x| u128::from(x).pow(3) | 1, |a, b| a * b, u128::wrapping_mul);
    // The pair with the lesser first field: no operation that the compiler knows.
    check_combiner(
        t,
        bins,
        |x| (x, !x),
        |(a, p), (b, q)| a.lt(b).select::<(u32, u32)>((a, p), (b, q)),
        Ord::min,
    );
}

fn other_combiners_in_few_bins(t: &Subject) {
    other_combiners(t, 5);
    check_combiner(t, 300, |x| BabyBear::new(x.into()), |a, b| a * b, |a, b| a * b);
    let gcd = |a: Exp<u32>, b: Exp<u32>| while_loop((a, b), |(_, b)| b.ne(0), |(a, b)| (b, a % b)).0;
    check_combiner(t, 200, |x| 1 << (x % 31), gcd, Ord::min);
}

fn other_combiners_in_many_bins(t: &Subject) {
    other_combiners(t, 4097);
}

fn the_last_source_wins_whole(t: &Subject) {
    type Pairs = Acc<(u8, u64)>;
    let program =
        t.compile(|(start, places, values): (Pairs, Acc<usize>, Pairs)| start.scatter(&places, &values));
    for (len, bins) in
        [(0, 0), (0, 3), (1, 1), (1200, 10), (1200, many(t))].into_iter().filter(|_| t.executes())
    {
        let (places, values) =
            (indices(len, bins), Vec::from_iter(noise::<u64>(len, 13).into_iter().map(|x| (x as u8, x))));
        let mut expected = vec![(7, 7); bins];
        let result = program.call((&expected, &places, &values)).unwrap();
        places.iter().zip(&values).for_each(|(&k, &value)| expected[k] = value);
        assert_same(&result.to_vec().unwrap(), &expected);
    }
}

fn indices_of_any_rank(t: &Subject) {
    let places = tabulate((2, 2), |(i, j)| (j, 2 * i));
    let values = sequence::<i32>(4).reshape((2, 2)) + 1;
    t.check(fill((2, 3), 0).scatter(&places, &values), [1, 0, 3, 2, 0, 4]);
    t.check(fill((2, 3), 10).scatter_with(&places, &values, |a, b| a * b), [10, 10, 30, 20, 10, 40]);
}

fn producers_fuse(t: &Subject) {
    has_kernels(t, &t.compile(|x: Acc<u32>| x.map(|x| ((x * x) >> 24).cast::<usize>()).histogram(256)), 1);
    let weighted = |(x, w): (Acc<u8>, Acc<f32>)| fill(256, 0.0).scatter_with(&x, &(&w * &w), |a, b| a + b);
    has_kernels(t, &t.compile(weighted), 2);
}

fn faults(t: &Subject) {
    let line = Line::default();
    let (six, seven) = (sequence::<usize>(6), fill(7, 1u32));
    t.fails(line.mark(fill(9, 0).scatter(&six, &seven)), ErrorKind::ShapeMismatch, &line, &["[6]", "[7]"]);
    t.fails(
        line.mark(fill(9, 0).scatter_with(&six, &seven, |a, b| a + b)),
        ErrorKind::ShapeMismatch,
        &line,
        &["[6]", "[7]"],
    );
    for bins in [0, 100, many(t)] {
        let places = tabulate(900, |j| j.lt(500).select::<usize>(0, j + bins)).compute();
        let index = &format!("index {} ", if bins == 0 { 0 } else { 500 + bins });
        let phrases = [index, &*format!("extent is {bins}")];
        t.fails(line.mark(places.histogram(bins)), ErrorKind::OutOfBounds, &line, &phrases);
        t.fails(
            line.mark(fill(bins, 0u8).scatter(&places, &fill(900, 1))),
            ErrorKind::OutOfBounds,
            &line,
            &phrases,
        );
        t.fails(
            line.mark(fill(bins, 0f32).scatter_with(&places, &fill(900, 1.0), |a, b| a + b)),
            ErrorKind::OutOfBounds,
            &line,
            &phrases,
        );
    }
    let divided = fill(2, 5u32).scatter_with(&fill(300, 1), &fill(300, 0), |a, b| line.mark(a / b));
    t.fails(divided, ErrorKind::DivideByZero, &line, &[]);
    if !t.is_interpreter() {
        t.fails(line.mark(fill(1 << 32, 0).histogram(1)), ErrorKind::InvalidSize, &line, &["4294967296"]);
    }
}

#[test]
fn floats_have_the_same_bits_on_any_number_of_threads() {
    let (places, values) =
        (Array::from(indices(300_000, 50)).acc(), tabulate(300_000, |j| (j.cast::<f32>() + 1.0).sqrt()));
    let [one, three] = [1, 3].map(|threads| {
        let backend = Backend::builder().threads(threads).cpu().unwrap();
        backend.run(fill(50, 0.0).scatter_with(&places, &values, |a, b| a + b)).unwrap().to_vec().unwrap()
    });
    assert_same(&one, &three);
}
