//! Many short rows, which a CPU runs with its lanes across them, and long folds whose order matters.

use accfuse::ErrorKind::DivideByZero;
use accfuse::prelude::*;
use accfuse_tests::{Line, Subject, assert_same, conform, noise};

conform!(folds_and_scans, the_first_fault_is_reported, long_folds_keep_their_order);
conform!(long on [gpu_tiny]: maps_and_filters);

/// Around each length at which the loops change.
const LENGTHS: [usize; 8] = [1, 2, 3, 4, 7, 13, 25, 257];

/// Enough rows to be worth a variant, and no whole number of vectors.
fn rows_of(t: &Subject, columns: usize) -> usize {
    if t.is_interpreter() || t.is_gpu() || t.config.is_tiny { 71 } else { (1 << 16) / columns + 7 }
}

fn matrices(t: &Subject) -> impl Iterator<Item = (usize, Vec<u32>, Array<u32, Dim2>)> {
    LENGTHS.into_iter().filter(|_| t.executes()).map(|columns| {
        let x = noise::<u32>(rows_of(t, columns) * columns, 23);
        (columns, x.clone(), Array::from_shape_vec((x.len() / columns, columns), x).unwrap())
    })
}

/// Composes the maps `y ↦ (x | 1)·y + x`, which do not commute.
fn composed(x: &[u32]) -> (u32, u32) {
    x.iter().fold((3, 2), |(a, b), &x| (a.wrapping_mul(x | 1), b.wrapping_mul(x | 1).wrapping_add(x)))
}

fn folds_and_scans(t: &Subject) {
    let program = t.compile(|x: Acc<u32, Dim2>| {
        let maps = x.map(|x| (x | 1, x)).fold((3, 2), |(a, b), (c, d)| (a * c, b * c + d));
        (maps, x.scanl1(|a, b| a ^ b), x.map(|x| x >> 30u32).argmax())
    });
    for (columns, x, matrix) in matrices(t) {
        let (maps, parities, peaks) = program.call(matrix).unwrap();
        let rows = || x.chunks(columns);
        assert_same(&maps.to_vec().unwrap(), &Vec::from_iter(rows().map(composed)));
        let prefixes = rows().flat_map(|row| (1..=columns).map(|len| &row[..len]));
        let expected = prefixes.map(|prefix| prefix.iter().fold(0, |a, b| a ^ b));
        assert_same(&parities.to_vec().unwrap(), &Vec::from_iter(expected));
        let expected = rows().map(|row| (0..columns).min_by_key(|&k| !row[k] >> 30).unwrap());
        assert_same(&peaks.to_vec().unwrap(), &Vec::from_iter(expected));
    }
}

fn maps_and_filters(t: &Subject) {
    let program = t.compile(|x: Acc<u32, Dim2>| {
        let (least, taps, flat) = (x.minimum(), x.extents().1, x.flatten());
        let filtered = tabulate((flat.len() - &taps, &taps), |(i, k)| flat.at(i + k) * flat.at(k)).sum();
        (x.imap(|(i, j), x| x - least.at(i) + j.cast::<u32>()), x.reverse(), filtered)
    });
    for (columns, x, matrix) in matrices(t) {
        let (shifted, reversed, filtered) = program.call(matrix).unwrap();
        let expected = x.chunks(columns).flat_map(|row| {
            let least = *row.iter().min().unwrap();
            row.iter().zip(0..).map(move |(x, j)| (x - least).wrapping_add(j))
        });
        assert_same(&shifted.to_vec().unwrap(), &Vec::from_iter(expected));
        let expected = x.chunks(columns).flat_map(|row| row.iter().rev().copied());
        assert_same(&reversed.to_vec().unwrap(), &Vec::from_iter(expected));
        let dot = |window: &[u32]| {
            window.iter().zip(&x).fold(0u32, |sum, (a, b)| sum.wrapping_add(a.wrapping_mul(*b)))
        };
        let expected = x[..x.len() - 1].windows(columns).map(dot);
        assert_same(&filtered.to_vec().unwrap(), &Vec::from_iter(expected));
    }
}

/// The later row faults in an earlier column, which a vector meets first.
fn the_first_fault_is_reported(t: &Subject) {
    for columns in [3, 9] {
        let (line, first) = (Line::default(), 41 * columns - 1);
        let quotients = tabulate((rows_of(t, columns), columns), |(i, j)| {
            let position = (i * columns + j).cast::<u32>();
            line.mark(position / (position.ne(first as u32) & position.ne(first as u32 + 1)).cast::<u32>())
        });
        t.fails(quotients.sum(), DivideByZero, &line, &[&format!("divide {first} ")]);
    }
}

fn long_folds_keep_their_order(t: &Subject) {
    let program = t.compile(|x: Acc<u32>| {
        let maps = x.map(|x| (x | 1, x)).fold((3, 2), |(a, b), (c, d)| (a * c, b * c + d));
        (maps, x.cast::<u8>().fold(0, |a, b| b.lt(250).select(a, b)))
    });
    for len in (64..140).step_by(5).chain([1111, 2112, 2113, 20_001]).filter(|_| t.executes()) {
        let x = noise::<u32>(len, 24);
        let (map, last) = program.call(&x).unwrap();
        assert_eq!(map.value().unwrap(), composed(&x), "of {len}");
        assert_eq!(last.value().unwrap(), x.iter().map(|&x| x as u8).rfind(|&x| x >= 250).unwrap_or(0));
    }
}
