//! Sorts of rows and their ranks, against Rust's stable sort.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use accfuse::ErrorKind;
use accfuse::prelude::*;
use accfuse_tests::{Line, Subject, conform, vector};

use crate::support::{matrix, small, transposed};

conform!(long on [gpu_tiny]: sorts_of_rows);
conform!(long on [gpu gpu_tiny]: ranks, least_and_greatest, special_floats);
conform! {
    long on [gpu_tiny]:
    distinct_values, missing_ranks,
}

/// Lengths on both sides of each change of method.
fn shapes(t: &Subject) -> Vec<(usize, usize)> {
    let long =
        [(2, 1025), (3, 5003), (1, 40_001)].into_iter().filter(|_| !t.is_interpreter() && !t.config.is_tiny);
    let between = [(19, 33), (2, 255), (9, 255), (1, 1100)].into_iter().filter(|_| !t.has_few_bindings());
    [(0, 3), (4, 1), (3, 2), (37, 5)].into_iter().chain(between).chain(long).collect()
}

fn order<K: Ord>(row: &[i32], key: impl Fn(i32) -> K) -> Vec<usize> {
    let mut places = Vec::from_iter(0..row.len());
    places.sort_by_key(|&place| key(row[place]));
    places
}

fn sorted(row: &[i32]) -> Vec<i32> {
    order(row, |x| x).into_iter().map(|place| row[place]).collect()
}

fn sorts_of_rows(t: &Subject) {
    for shape in shapes(t).into_iter().chain([(2, 0)]) {
        let (x, rows) = small(shape);
        t.check(x.sort(), rows.iter().flat_map(|row| sorted(row)));
        t.check(x.argsort(), rows.iter().flat_map(|row| order(row, |x| x)));
    }
    let (x, rows) = small((21, 18));
    let columns = Vec::from_iter(transposed(&rows, 18).iter().map(|column| sorted(column)));
    t.check(x.along(0, Acc::sort), transposed(&columns, 21).concat());
}

fn least_and_greatest(t: &Subject) {
    for (shape, k) in shapes(t).into_iter().flat_map(|shape| [0, 1, 7].map(|k| (shape, k))) {
        let (x, rows) = matrix(shape, |x| x % 1000);
        let first = |row: &Vec<i32>, places: Vec<usize>| {
            Vec::from_iter(places.into_iter().take(k).map(|j| (row[j], j)))
        };
        let (least, greatest) = (x.bottom_k(k), x.top_k(k));
        t.check(least.0.zip(&least.1), rows.iter().flat_map(|row| first(row, order(row, |x| x))));
        t.check(greatest.0.zip(&greatest.1), rows.iter().flat_map(|row| first(row, order(row, Reverse))));
    }
    // The greatest key also pads the last block.
    let ties = fill(2021, u32::MAX).set(2019, 5).bottom_k(4);
    t.check(ties.1, [2019, 0, 1, 2]);
}

fn ranks(t: &Subject) {
    for shape @ (_, len) in shapes(t) {
        let (x, rows) = matrix(shape, |x| if x & 1 == 0 { x >> 10 } else { x % 3 });
        let rows = Vec::from_iter(rows.iter().map(|row| sorted(row)));
        for k in [0, len / 3, len - 1] {
            t.check(x.kth(k), rows.iter().map(|row| row[k]));
        }
        t.check(
            x.cast::<f32>().median(),
            rows.iter().map(|row| (row[(len - 1) / 2] + row[len / 2]) as f32 / 2.0),
        );
    }
}

fn special_floats(t: &Subject) {
    for len in [6, 1200] {
        let ramp = sequence::<i32>(len).cast::<f32>();
        let x = ramp.set(1, f32::NAN).set(2, f32::NEG_INFINITY).set(3, f32::INFINITY);
        t.check(x.top_k(3).1, [1, 3, len - 1]);
        t.check(x.kth(0), [f32::NEG_INFINITY]);
        t.check(x.median().is_nan(), [true]);
        t.check(fill(len, f32::MAX).median(), [f32::MAX]);
    }
}

fn distinct_values(t: &Subject) {
    for len in [0, 1, 150] {
        let x = small((1, len)).1.concat();
        t.check(vector(&x).unique(), BTreeSet::from_iter(x));
    }
}

fn missing_ranks(t: &Subject) {
    let line = Line::default();
    t.fails(line.mark(fill(3, 1).kth(3)), ErrorKind::OutOfBounds, &line, &["3 elements", "rank 3"]);
    t.fails(line.mark(fill(0, 1.0f32).median()), ErrorKind::InvalidSize, &line, &["empty"]);
}
