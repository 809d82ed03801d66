//! Functions of arrays mapped over rows, and array operations inside closures.

use accfuse::prelude::*;
use accfuse::{Dim3, ErrorKind, array_cond, array_for, array_while, vmap};
use accfuse_tests::{Line, Subject, conform, vector};

use crate::support::{SHAPES, small};

conform! {
    long on [gpu_tiny]:
    rows, two_deep, sorts_and_updates, loops_and_branches,
    inside_closures, guarded_operations, refusals, fixed_size_arrays,
}
conform!(long on [gpu gpu_tiny]: combiners_in_an_arm_that_is_not_taken, keys_that_depend_on_the_row, arms_that_no_row_takes);

fn sums(row: &[i32]) -> Vec<i32> {
    (1..=row.len()).map(|end| row[..end].iter().sum()).collect()
}

fn rows(t: &Subject) {
    for shape in SHAPES {
        let ((x, rows), weights) = (small(shape), sequence::<i32>(shape.1));
        let (dots, running, same) = vmap((&x, sequence::<i32>(shape.0)), |(row, i)| {
            (row.dot(&weights) + i, row.scanl1(|a, b| a + b).reverse(), weights.sum())
        });
        t.check(
            dots,
            rows.iter().zip(0..).map(|(row, i)| i + row.iter().zip(0..).map(|(x, j)| x * j).sum::<i32>()),
        );
        t.check(running, rows.iter().flat_map(|row| sums(row).into_iter().rev()));
        t.check(same, vec![(0..shape.1 as i32).sum(); shape.0]);
    }
}

fn two_deep(t: &Subject) {
    let ((a, left), (b, right)) = (small((7, 19)), small((34, 19)));
    let distances = a.map_rows(|p| b.map_rows(|q| (&p - q).abs().sum()));
    let distance = |p: &[i32], q: &[i32]| p.iter().zip(q).map(|(x, y)| (x - y).abs()).sum::<i32>();
    t.check(distances, left.iter().flat_map(|p| right.iter().map(|q| distance(p, q))));
    let (x, rows) = small((5, 9));
    let batch: Acc<i32, Dim3> = x.reshape((5, 3, 3));
    let entry =
        |m: &[i32], place: usize| (0..3).map(|k| m[place / 3 * 3 + k] * m[place % 3 * 3 + k]).sum::<i32>();
    t.check(
        batch.map_rows(|m| m.matmul(&m.transpose())),
        rows.iter().flat_map(|m| (0..9).map(|place| entry(m, place))),
    );
}

fn sorts_and_updates(t: &Subject) {
    let (x, rows) = small((6, 21));
    let (sorted, counts, marked, hashes) = x.map_rows(|row| {
        let hash = row.fold(1, |hash, x| hash * 31 + x);
        (row.sort(), (&row & 3).histogram(4), row.set(row.argmax(), 1000), hash)
    });
    let edited = |edit: fn(&mut Vec<i32>)| {
        let mut rows = rows.clone();
        rows.iter_mut().for_each(edit);
        rows.concat()
    };
    t.check(sorted, edited(|row| row.sort()));
    t.check(
        counts.cast::<usize>(),
        rows.iter().flat_map(|row| (0..4).map(|bin| row.iter().filter(|&x| x & 3 == bin).count())),
    );
    t.check(marked, edited(|row| *row.iter_mut().rev().max_by_key(|x| **x).unwrap() = 1000));
    t.check(
        hashes,
        rows.iter().map(|row| row.iter().fold(1i32, |hash, &x| hash.wrapping_mul(31).wrapping_add(x))),
    );
}

fn loops_and_branches(t: &Subject) {
    let (x, rows) = small((11, 5));
    let grown = x.map_rows(|row| array_while(row.abs() + 1, |row| row.sum().lt(2000), |row| row * 2));
    let grow = |row: &Vec<i32>| {
        let mut row = Vec::from_iter(row.iter().map(|x| x.abs() + 1));
        while row.iter().sum::<i32>() < 2000 {
            row.iter_mut().for_each(|x| *x *= 2);
        }
        row
    };
    t.check(grown, rows.iter().flat_map(grow));
    // The arm that a row does not take would divide by zero.
    let divided =
        vmap((&x, sequence::<i32>(11) % 3), |(row, by)| array_cond(&by.eq(0), || -&row, || &row / &by));
    t.check(
        divided,
        rows.iter().zip(0..).flat_map(|(row, i)| row.iter().map(move |x| x.checked_div(i % 3).unwrap_or(-x))),
    );
    let running =
        x.map_rows(|row| array_for(1, 5, row, |row, j| row.set_with(&j, row.part(&j - 1), |a, b| a + b)));
    t.check(running, rows.iter().flat_map(|row| sums(row)));
}

fn inside_closures(t: &Subject) {
    let (x, rows) = small((2, 45));
    let (queries, table) = (x.part((0, ..)), x.part((1, ..)));
    let ranks = queries.map(|q| table.map(|v| v.lt(q).cast::<u32>()).sum().get());
    t.check(ranks, rows[0].iter().map(|q| rows[1].iter().filter(|&v| v < q).count() as u32));
    let running = queries.imap(|i, q| (&table * q).scanl1(|a, b| a + b).at(i));
    t.check(running, rows[0].iter().zip(sums(&rows[1])).map(|(q, sum)| q * sum));
    let deep =
        queries.map(|q| table.map(|v| table.map(|w| (q * v - w).abs()).minimum().get()).maximum().get());
    let nearest = |y: i32| rows[1].iter().map(|w| (y - w).abs()).min().unwrap();
    t.check(deep, rows[0].iter().map(|q| rows[1].iter().map(|v| nearest(q * v)).max().unwrap()));
}

fn guarded_operations(t: &Subject) {
    let table = vector(&[12, 24]);
    t.check(
        vector(&[3, 0, 4]).map(|by| cond(by.eq(0), || constant(-1), || (&table / by).sum().get())),
        [12, -1, 9],
    );
}

fn combiners_in_an_arm_that_is_not_taken(t: &Subject) {
    let x = vector(&[8, 2, 2, 0, 0, 0]).reshape((2, 3));
    let guarded = |arm: fn(&Acc<i32>) -> Acc<i32>| {
        x.map_rows(|row| array_cond(&row.part(0).gt(0), || arm(&row), || row.clone()))
    };
    t.check(guarded(|row| row.scanl1(|a, b| a / b)), [8, 4, 2, 0, 0, 0]);
    t.check(guarded(|row| row + row.fold1(|a, b| a / b)), [10, 4, 4, 0, 0, 0]);
    t.check(guarded(|row| row.set_with(1.., 6, |new, old| new / old)), [8, 3, 3, 0, 0, 0]);
    t.check(
        guarded(|row| row.scatter_with(&fill(2, 0), &fill(2, 16), |new, old| new / old)),
        [8, 2, 2, 0, 0, 0],
    );
    t.check(guarded(|row| row.sort_by_key(|x| -16 / x)), [2, 2, 8, 0, 0, 0]);
}

fn arms_that_no_row_takes(t: &Subject) {
    let (x, none, two) = (sequence::<i32>(12).reshape((2, 2, 3)), fill(0, 0), vector(&[1, 2]));
    type Arm<'a> = &'a dyn Fn(&Acc<i32>) -> Acc<i32>;
    let arms: [Arm; 6] = [
        &|row| row + none.maximum(),
        &|row| row + &two,
        &|_| fill(5, 1),
        &|row| row + fill(1usize << 62, 1).scanl1(|a, b| a + b).sum(),
        &|row| row + two.part(2),
        &|row| row + fill(two.len() - 3, 1).sum(),
    ];
    for arm in arms {
        let unless = |row: Acc<i32>| array_cond(&row.part(0).lt(0), || arm(&row), || -&row);
        let when = |row: Acc<i32>| array_cond(&row.part(0).ge(0), || &row + 1, || arm(&row));
        t.check(x.reshape((4, 3)).map_rows(unless), (0..12).map(|k| -k));
        t.check(vmap(&x, |matrix| matrix.map_rows(when)), 1..13);
    }
    let mixed = |row: Acc<i32>| array_cond(&row.part(0).lt(9), || &row + two.maximum(), || -&row);
    t.check(vmap(&x, |matrix| matrix.map_rows(mixed)), (2..11).chain([-9, -10, -11]));
    t.check(fill((0, 3), 0).map_rows(mixed).extents().1, [3]);
    let line = Line::default();
    let taken = |row: Acc<i32>| array_cond(&row.part(0).eq(9), || line.mark(&row + &two), || -&row);
    t.fails(x.reshape((4, 3)).map_rows(taken), ErrorKind::ShapeMismatch, &line, &["2", "3"]);
}

/// Keys so wide go through the radix sort, which moves elements between rows.
fn keys_that_depend_on_the_row(t: &Subject) {
    let (x, mut rows) = small((3, 9));
    let sorted =
        vmap((&x, vector(&[1, -1, 1])), |(row, sign)| row.sort_by_key(|x| (x * &sign).cast::<i128>()));
    rows.iter_mut().zip([1, -1, 1]).for_each(|(row, sign)| row.sort_by_key(|x| x * sign));
    t.check(sorted, rows.concat());
}

fn refusals(t: &Subject) {
    let (line, x) = (Line::default(), small((3, 4)).0);
    t.fails(
        x.map_rows(|row| line.mark(row.filter(|x| x.gt(0))).sum()),
        ErrorKind::InvalidProgram,
        &line,
        &["Segments"],
    );
    let uneven = sequence::<usize>(3).map(|len| line.mark(sequence::<i32>(len)).sum().get());
    t.fails(uneven, ErrorKind::InvalidProgram, &line, &["Segments"]);
    t.fails(
        line.mark(vmap((&x, fill(4, 1)), |(row, by)| row * by)),
        ErrorKind::ShapeMismatch,
        &line,
        &["3", "4"],
    );
}

fn fixed_size_arrays(t: &Subject) {
    let x = tabulate(7, |i| (i % 3, [1, 2, 3].map(|k| i.cast::<i32>() * k)));
    t.check(x.map(|(k, row)| k.pick(row)), (0..7).map(|i| i * (i % 3 + 1)));
    t.check(
        x.map(|(k, row)| k.put(row, -1)),
        (0..7).map(|i| [1, 2, 3].map(|k| if k == i % 3 + 1 { -1 } else { i * k })),
    );
    let line = Line::default();
    t.fails(x.map(|(k, row)| line.mark((k + 1).pick(row))), ErrorKind::OutOfBounds, &line, &["3"]);
}
