//! Sums of floats stay within the documented bound, whichever operation and schedule adds them.
//!
//! Equal terms are the hard case, because every addition in a chain then errs in the same direction.

use accfuse::prelude::*;
use accfuse::{ErrorKind, Segments, f16};
use accfuse_tests::{Line, Subject, conform, noise, scaled};

conform!(folds, ordered_folds, columns_and_products, columns_of_many_blocks, filters);
conform!(compensated_scatters, a_fault_stops_a_looping_scan);
conform!(running_sums_never_fall, sampling_skips_weights_of_zero);
conform! {
    long on [gpu_tiny]:
    halves_in_folds_and_scans, halves_in_segments_and_scatters, halves_in_records, scans,
}
conform!(long on [gpu_tiny]: scatters, segments);

const TERM: f32 = 0.1;
const BOUND: f64 = 2e-5;

fn terms(len: usize) -> Acc<f32> {
    Array::from(vec![TERM; len]).acc()
}

/// Expects each sum to be that of so many terms.
#[track_caller]
fn expect(t: &Subject, sums: Acc<f32, impl accfuse::Dim>, counts: impl IntoIterator<Item = usize>) {
    let Some(sums) = t.elements(sums) else { return };
    let counts = Vec::from_iter(counts);
    assert_eq!(sums.len(), counts.len());
    for (sum, count) in sums.into_iter().zip(counts) {
        let exact = f64::from(TERM) * count as f64;
        assert!((f64::from(sum) - exact).abs() <= BOUND * exact, "{count} terms sum to {sum}, not {exact}");
    }
}

/// A length that fills several blocks, or in the long tests the greatest that the bound is for.
fn long(t: &Subject) -> usize {
    if t.is_interpreter() || t.config.is_tiny { 40_000 } else { scaled(70_000, 1 << 25) }
}

fn folds(t: &Subject) {
    let n = long(t);
    expect(t, terms(n).sum(), [n]);
    // A wide integer leaves room for one accumulator only.
    let (sum, _) = terms(n).zip(&fill(n, 1u128)).fold((0.0, 0), |(a, i), (b, j)| (a + b, i + j)).unzip();
    expect(t, sum, [n]);
}

fn ordered_folds(t: &Subject) {
    let (n, x) = (long(t), terms(long(t)));
    expect(t, x.zip(&x).fold1(|(a, first), (b, _)| (a + b, first)).unzip().0, [n]);
    expect(
        t,
        x.zip(&fill(n, 1u32)).assume_associative().fold1(|(a, i), (b, j)| (a + b, i / j)).unzip().0,
        [n],
    );
    let by_loop = |a: Exp<f32>, b: Exp<f32>| fold_range(0, 1, a, |a, _| a + b);
    expect(t, x.assume_associative().fold1(by_loop), [n]);
    expect(t, terms(5000).assume_associative().scanl1(by_loop), 1..=5000);
}

fn columns_and_products(t: &Subject) {
    let depth = if t.is_interpreter() || t.config.is_tiny { 3000 } else { 50_000 };
    expect(t, terms(depth * 5).reshape((depth, 5)).fold_along(0, |x| x.sum()), [depth; 5]);
    let (left, right) = (terms(2 * depth).reshape((2, depth)), Array::from(vec![1.0; depth * 4]).acc());
    expect(t, left.matmul(&right.reshape((depth, 4))), [depth; 8]);
}

/// One large term, and then terms that are each too small to change it.
fn filters(t: &Subject) {
    let (outputs, taps) = if t.is_interpreter() || t.config.is_tiny { (8, 1000) } else { (300, 1000) };
    let weights = tabulate(taps, |k| k.eq(0).select(1.0f32, 5.9e-8)).compute();
    let signal = Array::from(vec![1.0f32; outputs + taps]).acc();
    let filtered = tabulate((outputs, taps), |(i, k)| signal.at(i + k) * weights.at(k)).sum();
    for sum in t.elements(filtered).into_iter().flatten() {
        assert!((f64::from(sum) - (1.0 + 999.0 * 5.9e-8)).abs() <= BOUND, "{sum}");
    }
}

/// The totals of a block's spans, and those of the blocks, are each too small to change the first term.
fn columns_of_many_blocks(t: &Subject) {
    if t.is_gpu() || t.is_interpreter() || t.config.is_tiny {
        return;
    }
    let (columns, rows) = (256, 1 << 22);
    let is_small = |k: usize| k < 128 || k < 16_384 && k.is_multiple_of(128) || k.is_multiple_of(16_384);
    let weights =
        Vec::from_iter((0..rows).map(|k| if k == 0 { 1.0 } else { 5.9e-8 * f32::from(is_small(k)) }));
    let exact = weights.iter().copied().map(f64::from).sum::<f64>();
    let (weights, ones) = (Array::from(weights).acc(), Array::from(vec![1.0f32; 2 * columns]).acc());
    let table = tabulate((columns, rows), |(j, k)| weights.at(k) * ones.at((k & 1) * columns + j));
    for sum in
        t.elements(table.assume_associative().fold1(|a, b| b.is_nan().select(a, a + b))).into_iter().flatten()
    {
        assert!((f64::from(sum) - exact).abs() <= BOUND * exact, "{sum}, not {exact}");
    }
}

/// A combiner that finds its own rounding errors needs them to be those of `f32`.
fn compensated_scatters(t: &Subject) {
    let sums =
        fill(1, (0.0f32, 0.0f32)).scatter_with(&fill(1000, 0), &fill(1000, (TERM, 0.0)), |(a, x), (b, y)| {
            let (sum, share) = (a + b, (a + b) - a);
            let error = (a - (sum - share)) + (b - share) + (x + y);
            (sum + error, error - ((sum + error) - sum))
        });
    for (high, low) in t.elements(sums).into_iter().flatten() {
        assert!((f64::from(high) + f64::from(low) - 1000.0 * f64::from(TERM)).abs() < 1e-9, "{high} + {low}");
    }
}

fn scans(t: &Subject) {
    let n = long(t);
    expect(t, terms(n).scanl1(|a, b| a + b), 1..=n);
    let down = terms(2 * 17_000).reshape((17_000, 2)).along(0, |x| x.scanl1(|a, b| a + b));
    expect(t, down, (2..2 * 17_001).map(|k| k / 2));
}

fn segments(t: &Subject) {
    for lengths in [[256, 0, 1], [4096, 0, 257], [if t.has_few_bindings() { 4097 } else { 20_000 }, 0, 3]] {
        let (x, segments) =
            (terms(lengths.iter().sum()), Segments::from_lengths(&Array::from(lengths.to_vec()).acc()));
        expect(t, x.sum_segments(&segments), lengths);
        expect(t, x.scanl1_segments(&segments, |a, b| a + b), lengths.into_iter().flat_map(|len| 1..=len));
    }
}

fn scatters(t: &Subject) {
    let n = if t.has_few_bindings() { 3000 } else { long(t) };
    for bins in [2, 4096, 5000] {
        let (base, counts) = (fill(bins, 0.0f32), (0..bins).map(|bin| if bin == 1 { n } else { 0 }));
        expect(t, base.scatter_with(&fill(n, 1), &terms(n), |a, b| a + b), counts);
    }
    let skipping_nan = |a: Exp<f32>, b: Exp<f32>| a.is_nan().select(b, a + b);
    let counts = (0..4096).map(|bin| if bin == 1 { n } else { 0 });
    expect(
        t,
        fill(4096, 0.0f32).assume_associative().assume_commutative().scatter_with(
            &fill(n, 1),
            &terms(n),
            skipping_nan,
        ),
        counts,
    );
    let (zero, complex) = (Complex::new(0.0f32, 0.0), terms(n).map(|x| Exp::<Complex<f32>>::new(0.0, x)));
    expect(t, fill(2, zero).scatter_with(&fill(n, 0), &complex, |a, b| a + b).map(|z| z.im()), [n, 0]);
}

/// Weights of many sizes, with runs of zeros that are longer than a share, a chain or a block.
fn weights(len: usize) -> Vec<f32> {
    let weight = |(k, bits): (usize, u32)| {
        let is_zero = bits % 4 == 0 || [16, 512, 16_384].iter().any(|run| k / run % 3 == 1);
        if is_zero { 0.0 } else { (bits >> 8) as f32 / (1 << (bits % 23 + 8)) as f32 }
    };
    noise::<u32>(len, 1).into_iter().enumerate().map(weight).collect()
}

#[track_caller]
fn expect_rising<T: Into<f64> + accfuse::Elem>(
    t: &Subject,
    sums: Acc<T, impl accfuse::Dim>,
    terms: &[f32],
    len: usize,
) {
    let Some(sums) = t.elements(sums) else { return };
    for k in (0..terms.len()).filter(|k| k % len != 0) {
        let [before, after]: [f64; 2] = [sums[k - 1].into(), sums[k].into()];
        assert!(
            if terms[k] == 0.0 { after == before } else { after >= before },
            "{before} then {after} at {k}"
        );
    }
}

fn running_sums_never_fall(t: &Subject) {
    let mut equal = vec![TERM; 16_385];
    equal[16_384] = 0.0;
    expect_rising(t, Array::from(equal.clone()).acc().scanl1(|a, b| a + b), &equal, equal.len());
    // So many blocks take two tiers of carries, and tiny ones three.
    let len = match (t.is_interpreter(), t.config.is_tiny, t.is_gpu()) {
        (true, ..) => 20_000,
        (_, true, true) => 70_000,
        (_, true, _) | (_, _, true) => 300_000,
        _ => 1_200_000,
    };
    let weights = weights(len);
    let x = Array::from(weights.clone()).acc();
    expect_rising(t, x.scanl1(|a, b| a + b), &weights, len);
    expect_rising(t, x.reshape((2, len / 2)).scanl1(|a, b| a + b), &weights, len / 2);
    let (few, x) = (&weights[..20_000], x.take(20_000));
    expect_rising(t, x.reverse().scanr1(|a, b| a + b).reverse(), few, few.len());
    expect_rising(t, x.scanl1_segments(&Segments::from_lengths(&fill(2, 10_000)), |a, b| a + b), few, 10_000);
    let by_loop = |a: Exp<f32>, b: Exp<f32>| fold_range(0, 1, a, |a, _| a + b);
    expect_rising(t, x.take(3000).assume_associative().scanl1(by_loop), &few[..3000], 3000);
    let bytes = Vec::from_iter(few.iter().map(|&weight| weight as u8));
    let thirds = Array::from(bytes.clone()).acc().map(|byte| byte.cast::<f32>() / 3.0);
    expect_rising(
        t,
        thirds.scanl1(|a, b| a + b),
        &Vec::from_iter(bytes.into_iter().map(f32::from)),
        few.len(),
    );
    if t.has::<f64>() {
        expect_rising(t, x.map(|x| x.cast::<f64>() / 3.0).scanl1(|a, b| a + b), few, few.len());
    }
}

/// What stands in for the element that faults is 0, on which this combiner would never end.
fn a_fault_stops_a_looping_scan(t: &Subject) {
    let (line, table) = (Line::default(), Array::from(vec![0.0f32, 2.0]).acc());
    let climb = |x: Exp<f32>| while_loop(x, |x| x.lt(8.0), |x| x * 2.0);
    for len in [9, 999] {
        let twos = tabulate(len, |i| line.mark(table.at(i.eq(len - 3).select::<usize>(2, 1))));
        t.fails(twos.scanl1(|a, b| climb(a).max(climb(b))), ErrorKind::OutOfBounds, &line, &["index 2 "]);
    }
}

fn sampling_skips_weights_of_zero(t: &Subject) {
    let weights = Vec::from_iter(
        (0..if t.has_few_bindings() { 2000 } else { 20_000 }).map(|k| if k % 128 == 0 { 0.0 } else { TERM }),
    );
    let sums = Array::from(weights.clone()).acc().scanl1(|a, b| a + b);
    // A draw that equals a running sum lies just on the edge between two items.
    let draws = sums.step_by(128);
    for item in t.elements(sums.upper_bound(&draws)).into_iter().flatten() {
        assert_eq!(item % 128, 1);
    }
}

fn half(count: usize) -> f16 {
    f16::from_f32(count as f32)
}

fn ones(len: usize) -> Acc<f16> {
    Array::from(vec![f16::ONE; len]).acc()
}

fn halves_in_folds_and_scans(t: &Subject) {
    t.check(ones(3000).scanl1(|a, b| a + b), (1..=3000).map(half));
    t.check(ones(3000).scanr(half(1), |a, b| a + b), (1..=3001).rev().map(half));
    t.check(ones(3000 * 4).reshape((3000, 4)).fold_along(0, |x| x.fold1(|a, b| a + b)), [half(3000); 4]);
    // Rounded before the seed is added, the total would be 2048, and the sum too.
    t.check(ones(2049).fold(half(1), |a, b| a - -b), [half(2050)]);
    let factors = Array::from([1024.0, 1024.0, 0.125, 0.125].map(f16::from_f32).to_vec()).acc();
    t.check(factors.scanl1(|a, b| a * b), [1024.0, f32::INFINITY, f32::INFINITY, 16384.0].map(f16::from_f32));
    let lengths = ones(3000).scanl1(|a, b| (a * a + b * b).sqrt() / ones(1).at(0));
    for (length, count) in t.elements(lengths).into_iter().flatten().zip(1..) {
        // Within half a unit of the last place, and the bound.
        let exact = f64::from(count).sqrt();
        let unit = 2f64.powi(exact.log2().floor() as i32 - 10);
        assert!((length.to_f64() - exact).abs() <= unit / 2.0 + BOUND * exact, "{length} for {count}");
    }
    // A closure that is no combiner still rounds at each step.
    t.check(fill(1, half(2048)).map(|x| x + 1.0 + 1.0), [half(2048)]);
    t.check(fill(1, f16::ZERO).map(|x| fold_range(0, 3000, x, |sum, _| sum + 1.0)), [half(2048)]);
}

fn halves_in_segments_and_scatters(t: &Subject) {
    for lengths in [[2049, 0], [4099, 2]] {
        let (x, segments) =
            (ones(lengths.iter().sum()), Segments::from_lengths(&Array::from(lengths.to_vec()).acc()));
        t.check(x.fold_segments(&segments, half(3), |a, b| a + b), lengths.map(|len| half(len + 3)));
        t.check(
            x.scanl1_segments(&segments, |a, b| a + b),
            lengths.into_iter().flat_map(|len| 1..=len).map(half),
        );
    }
    for bins in [2, 5000] {
        let sums = ones(bins).scatter_with(&fill(2049, 1), &ones(2049), |a, b| a + b);
        t.check(sums, (0..bins).map(|bin| half(if bin == 1 { 2050 } else { 1 })));
    }
}

#[derive(Debug, Clone, Copy, PartialEq, accfuse::Elem)]
struct Tally {
    count: u16,
    sum: f16,
}

fn halves_in_records(t: &Subject) {
    let tallies = fill(3000, Tally { count: 11, sum: f16::ONE });
    let total = tallies.fold1(|a, b| TallyExp { count: a.count + b.count, sum: a.sum + b.sum });
    t.check(total, [Tally { count: 33_000, sum: half(3000) }]);
    let z = |count| Complex::new(half(count), -half(2 * count));
    t.check(fill(3000, z(1)).scanl1(|a, b| a + b), (1..=3000).map(z));
    t.check(fill(2, z(0)).scatter_with(&fill(3000, 0), &fill(3000, z(1)), |a, b| a + b), [z(3000), z(0)]);
}
