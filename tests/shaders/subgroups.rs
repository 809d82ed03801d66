//! Runs what uses subgroups at the widths of real cards, with invocations and workgroups in a random order.

use std::sync::Arc;

use accfuse::Elem;
use accfuse::prelude::*;
use accfuse_compiler::ir::{Func, Op};
use accfuse_compiler::target::Machine;
use accfuse_simulator::{Counts, Shuffled, backend, target};
use accfuse_tests::{Whole, assert_same, noise, scaled, vector};

/// A simulated card.
struct Card {
    backend: Backend,
    driver: Arc<Shuffled>,
}

impl Card {
    /// With subgroups of `width`, or with none, and so many workgroups at once in slices of `slice`.
    fn new(width: Option<u32>, resident: usize, slice: u32) -> Self {
        let (driver, mut target) = (Arc::new(Shuffled::new(width.unwrap_or(1), resident)), target());
        let Machine::Gpu(gpu) = &mut target.machine else { unreachable!() };
        gpu.has_subgroups = width.is_some();
        Self { backend: backend(target, slice, driver.clone()), driver }
    }

    /// The elements of a graph, and what each of its dispatches did.
    fn run<T: Elem, D: accfuse::Dim>(&self, graph: Acc<T, D>) -> (Vec<T>, Vec<Counts>) {
        (self.backend.run(graph).unwrap().to_vec().unwrap(), self.driver.take_counts())
    }

    #[track_caller]
    fn check<T: Elem + PartialEq + std::fmt::Debug, D: accfuse::Dim>(
        &self,
        graph: Acc<T, D>,
        expected: &[T],
    ) -> Vec<Counts> {
        let (actual, counts) = self.run(graph);
        assert_same(&actual, expected);
        counts
    }
}

/// Makes a test of each function for NVIDIA's and Apple's width, for AMD's, for a narrow one, for one that leaves a
/// subgroup partly empty, and for none.
macro_rules! at_each_width {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            at_each_width!(@tests $name: of_32 = Some(32), of_64 = Some(64), of_8 = Some(8), uneven = Some(48), without = None);
        }
    )*};
    (@tests $name:ident: $($test:ident = $width:expr),*) => {$(
        #[test]
        fn $test() {
            super::$name(&super::Card::new($width, 5, u32::MAX));
        }
    )*};
}

at_each_width!(folds, scans, sorts, filters, histograms, phases);

fn matrix<T: Elem>(elements: &[T], columns: usize) -> Acc<T, Dim2> {
    Array::from_shape_vec((elements.len() / columns, columns), elements.to_vec()).unwrap().acc()
}

fn scanned<T: Copy>(elements: &[T], columns: usize, combine: impl Fn(T, T) -> T) -> Vec<T> {
    let mut totals = elements.to_vec();
    (0..totals.len()).filter(|k| k % columns > 0).for_each(|k| totals[k] = combine(totals[k - 1], totals[k]));
    totals
}

/// Composes two maps `x → a·x + b`, which does not commute.
fn compose<X: Copy + std::ops::Add<Output = X> + std::ops::Mul<Output = X>>(f: (X, X), g: (X, X)) -> (X, X) {
    (f.0 * g.0, f.1 * g.0 + g.1)
}

fn affine_maps(len: usize) -> Vec<(u32, u32)> {
    noise::<u64>(len, 2).into_iter().map(|bits| (bits as u32 | 1, (bits >> 32) as u32)).collect()
}

fn compose_natively(f: (u32, u32), g: (u32, u32)) -> (u32, u32) {
    let (a, b) = compose(
        (std::num::Wrapping(f.0), std::num::Wrapping(f.1)),
        (std::num::Wrapping(g.0), std::num::Wrapping(g.1)),
    );
    (a.0, b.0)
}

fn folds(card: &Card) {
    for (rows, columns) in [(1, 9001), (3, 700), (9, 130), (20, 37)] {
        let last = |totals: Vec<_>| Vec::from_iter(totals.chunks(columns).map(|row: &[_]| row[columns - 1]));
        let (x, maps) = (noise::<u64>(rows * columns, 1), affine_maps(rows * columns));
        let sums =
            Vec::from_iter(x.chunks(columns).map(|row| row.iter().copied().fold(0, u64::wrapping_add)));
        card.check(matrix(&x, columns).sum(), &sums);
        let first_greatest = |row: &[u64]| (0..columns).rev().max_by_key(|&k| row[k] as u8).unwrap();
        card.check(
            matrix(&x, columns).map(|x| x.cast::<u8>()).argmax(),
            &Vec::from_iter(x.chunks(columns).map(first_greatest)),
        );
        card.check(matrix(&maps, columns).fold1(compose), &last(scanned(&maps, columns, compose_natively)));
    }
}

fn scans(card: &Card) {
    fn sums<T: Whole>(card: &Card, (rows, columns): (usize, usize), add: fn(T, T) -> T) {
        let x = noise::<T>(rows * columns, 3);
        card.check(matrix(&x, columns).scanl1(|a, b| a + b), &scanned(&x, columns, add));
    }
    sums(card, (1, 21_000), u32::wrapping_add);
    sums(card, (2, 8209), u8::wrapping_add);
    sums(card, (5, 300), i64::wrapping_add);
    let maps = affine_maps(9001);
    card.check(vector(&maps).scanl1(compose), &scanned(&maps, maps.len(), compose_natively));
    // Sums of these are exact in any order.
    let x = Vec::from_iter(noise::<i8>(5000, 4).into_iter().map(f32::from));
    card.check(vector(&x).scanl1(|a, b| a + b), &scanned(&x, x.len(), |a, b| a + b));
}

/// A subwarp may have one key, a few, or as many as it has lanes.
fn sorts(card: &Card) {
    for mask in [0x80, 0x11, 0xff] {
        let mut x = Vec::from_iter(
            (0..).zip(noise::<u32>(5003, 9)).map(|(k, noise): (u32, _)| k << 8 | noise & mask),
        );
        let graph = vector(&x).sort_by_key(|x| x.cast::<u8>());
        x.sort_by_key(|&x| x as u8);
        card.check(graph, &x);
    }
    let mut wide = Vec::from_iter(
        noise::<u8>(4500, 1).into_iter().zip(noise::<u64>(4500, 2).into_iter().map(|x| u128::from(x).pow(2))),
    );
    let graph = vector(&wide).sort_by_key(|(key, _)| key);
    wide.sort_by_key(|element| element.0);
    card.check(graph, &wide);
}

fn filters(card: &Card) {
    let x = noise::<u32>(10_007, 5);
    card.check(
        vector(&x).filter(|x| (x % 3).eq(0)),
        &Vec::from_iter(x.iter().copied().filter(|x| x % 3 == 0)),
    );
}

/// Keys of which `crowded` in 8 are the same, and their counts.
fn keys(len: usize, bins: usize, crowded: u32) -> (Acc<usize>, Vec<u32>) {
    let keys = Vec::from_iter(
        noise::<u32>(len, 6).into_iter().map(|x| if x >> 8 & 7 < crowded { 5 } else { x % bins as u32 }),
    );
    let mut counts = vec![0; bins];
    keys.iter().for_each(|&key| counts[key as usize] += 1);
    (vector(&keys).map(|key| key.cast::<usize>()), counts)
}

fn histograms(card: &Card) {
    for (bins, crowded) in [(100, 4), (3000, 0), (3000, 6), (20_000, 6)] {
        let (keys, counts) = keys(9001, bins, crowded);
        card.check(keys.histogram(bins), &counts);
    }
}

fn phases(card: &Card) {
    for columns in [5, 100, 1000] {
        let x = noise::<u32>(70 * columns, 7);
        let rows = matrix(&x, columns);
        let from_least = |row: &[u32]| Vec::from_iter(row.iter().map(|x| x - row.iter().min().unwrap()));
        let graph = &rows - rows.minimum().replicate(1, rows.extents().1);
        card.check(graph, &Vec::from_iter(x.chunks(columns).take(70).flat_map(from_least)));
    }
}

#[test]
fn floats_have_the_same_bits_at_each_width() {
    let x = Vec::from_iter(noise::<i32>(6000, 5).into_iter().map(|x| x as f32 / 7.0));
    let [first, others @ ..] = [None, Some(32), Some(64)].map(|width| {
        let card = Card::new(width, 5, u32::MAX);
        let ((sums, counts), x) = (card.run(matrix(&x, 3000).sum()), matrix(&x, 3000));
        assert_eq!(counts[0].subgroup_operations > 0, width.is_some());
        [sums, card.run(x.scanl1(|a, b| a + b)).0].concat()
    });
    others.iter().for_each(|other| assert_same(other, &first));
}

#[test]
fn a_scan_of_integers_loads_and_stores_each_element_once() {
    let x = noise::<u32>(1 << 16, 1);
    let counts = Card::new(Some(32), 1, u32::MAX)
        .check(vector(&x).scanl1(|a, b| a + b), &scanned(&x, x.len(), u32::wrapping_add));
    let ([clearing, scan], bytes) = (&counts[..], 4 * x.len() as u64) else { panic!("{counts:?}") };
    assert_eq!([scan.loaded, scan.stored], [bytes; 2]);
    assert!(100 * (clearing.stored + scan.revisited) < bytes, "{counts:?}");
}

/// No workgroup here goes on while another waits for it, so a scan that only waited would never end.
#[test]
fn a_scan_ends_whichever_workgroups_starve() {
    let maps = affine_maps(scaled(45, 300) * 2048 + 77);
    let expected = scanned(&maps, maps.len(), compose_natively);
    for (width, resident, slice) in [(32, 50, u32::MAX), (64, 7, 9)] {
        let counts = Card::new(Some(width), resident, slice).check(vector(&maps).scanl1(compose), &expected);
        let loaded: u64 = counts.iter().map(|counts| counts.loaded).sum();
        assert!(loaded > 8 * maps.len() as u64, "no block was totalled again");
    }
}

/// Keys that differ in one byte take one pass, and one workgroup places these in two tiles.
#[test]
fn a_pass_of_a_sort_has_at_most_16_barriers() {
    let x = vector(&Vec::from_iter(noise::<u8>(8192, 1).into_iter().map(u32::from)));
    for (width, in_a_tile) in [(64, 10), (32, 11), (16, 13), (8, 16)] {
        let counts = Card::new(Some(width), 1, u32::MAX).run(x.sort()).1;
        let placing = counts.iter().max_by_key(|counts| counts.barriers_written).unwrap();
        assert_eq!((placing.barriers_passed, placing.barriers_written), (2 * in_a_tile, 9), "{width}");
    }
}

#[test]
fn a_crowded_bin_gets_one_atomic_from_each_subwarp() {
    for bins in [4096, 1 << 16] {
        let (keys, counts) = keys(1 << 15, bins, 8);
        let counts = Card::new(Some(32), 1, u32::MAX).check(keys.histogram(bins), &counts);
        assert_eq!(counts.iter().map(|counts| counts.atomics).sum::<u64>(), (1 << 15) / 32, "{bins}");
    }
}

/// Shows that the simulator can fail.
#[test]
#[should_panic(expected = "a race")]
fn a_missing_barrier_is_a_race() {
    use accfuse_compiler::build::rewrite;
    let without_barriers =
        |func: &Func| rewrite(func, func.stage, |b, inst, _| (inst.op == Op::Barrier).then(|| b.bool(false)));
    let driver = Arc::new(Shuffled::new(32, 1).with_bug(without_barriers));
    backend(target(), u32::MAX, driver).run(vector(&noise::<u32>(5000, 1)).sum()).unwrap();
}
