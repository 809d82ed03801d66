//! Recurrences along an axis, and counted loops over arrays.

use accfuse::prelude::*;
use accfuse::{ErrorKind, array_for, array_scan};
use accfuse_tests::{Line, Subject, conform};

use crate::support::{SHAPES, matrix, small, transposed};

conform!(
    states_of_another_type,
    down_columns,
    a_first_state_for_each_row,
    faults,
    counted_loops,
    stacked_steps
);
conform!(but the interpreter: neighbours_fuse);

fn step((sum, count): (Exp<i32>, Exp<u8>), x: Exp<i16>) -> ((Exp<i32>, Exp<u8>), Exp<i32>) {
    ((sum * 3 - x.cast::<i32>(), count + x.gt(0).cast::<u8>()), sum ^ count.cast::<i32>())
}

fn host(row: &[i16], (mut sum, mut count): (i32, u8)) -> ((i32, u8), Vec<i32>) {
    let mut results = Vec::new();
    for &x in row {
        results.push(sum ^ i32::from(count));
        (sum, count) = (sum.wrapping_mul(3).wrapping_sub(x.into()), count.wrapping_add((x > 0).into()));
    }
    ((sum, count), results)
}

fn states_of_another_type(t: &Subject) {
    for shape in SHAPES {
        let (x, rows) = matrix(shape, |x| x as i16);
        let (states, results): (Vec<_>, Vec<_>) = rows.iter().map(|row| host(row, (5, 1))).unzip();
        t.check(x.scan_in_order((5, 1u8), step), results.concat());
        t.check(x.fold_in_order((5, 1u8), |state, x| step(state, x).0), states);
    }
}

fn down_columns(t: &Subject) {
    for shape in SHAPES {
        let (x, rows) = matrix(shape, |x| x as i16);
        let columns = Vec::from_iter(transposed(&rows, shape.1).iter().map(|column| host(column, (5, 1)).1));
        t.check(x.along(0, |x| x.scan_in_order((5, 1u8), step)), transposed(&columns, shape.0).concat());
    }
}

fn a_first_state_for_each_row(t: &Subject) {
    let (x, rows) = matrix((19, 45), |x| x as i16);
    let (states, results): (Vec<_>, Vec<_>) = rows.iter().zip(0..).map(|(row, i)| host(row, (i, 2))).unzip();
    let first = tabulate(19, |i| (i.cast::<i32>(), constant(2u8)));
    let (middle, front) = x.part((.., ..20)).scan_with_state(first, step);
    let (last, back) = x.part((.., 20..)).scan_with_state(middle, step);
    t.check(front.concat(&back), results.concat());
    t.check(last, states);
}

fn neighbours_fuse(t: &Subject) {
    let program =
        t.compile(|x: Acc<f32, Dim2>| (x * 2.0).scan_in_order(0.0f32, |s, x| (s * 0.5 + x, s)) + 1.0);
    // A GPU stores the results before it maps them.
    assert!(
        !t.fuses_fully() || program.plan().kernel_count() == 1 + usize::from(t.is_gpu()),
        "{}",
        program.plan()
    );
}

fn faults(t: &Subject) {
    let line = Line::default();
    let counts = sequence::<i32>(60).reshape((3, 20));
    t.fails(counts.fold_in_order(1, |s, x| line.mark(s / (x - 47))), ErrorKind::DivideByZero, &line, &[]);
    let past = array_for(0, 9, fill(8, 1), |x, i| line.mark(x.set(&i, 2)));
    t.fails(past, ErrorKind::OutOfBounds, &line, &["8"]);
    let (table, far) = (small((3, 4)).0, Array::from(vec![1usize << 40]).acc());
    let inner =
        |x: Acc<i32>, i: Scalar<usize>| array_for(0, 4, x, |x, j| x.set(&j, line.mark(table.part((&i, &j)))));
    t.fails(array_for(0, 4, fill(4, 0), inner), ErrorKind::OutOfBounds, &line, &["3"]);
    let stray = array_for(0, 4, fill(4, 0), |x, j| x.set(&j, line.mark(table.part((0, far.part(0))))));
    t.fails(stray, ErrorKind::OutOfBounds, &line, &[]);
    let unchosen =
        array_for(0, 3, fill(3, 1), |x, i| x.set(&i, i.map(|i| i.gt(0).select::<i32>(x.at(i - 1) * 2, 5))));
    t.check(unchosen, [5, 10, 20]);
}

fn counted_loops(t: &Subject) {
    for (start, end) in [(0, 0), (5, 2), (2, 9)] {
        let result = array_for(start, end, sequence::<i32>(3), |x, i| x * 2 + i.cast::<i32>());
        t.check(result, (0..3).map(|x| (start..end).fold(x, |x, i| x * 2 + i as i32)));
    }
    let nested = array_for(0, 4, fill((), 0usize), |sum, i| array_for(0, &i, sum, |sum, j| sum + &i * j));
    t.check(nested, [(0..4).flat_map(|i| (0..i).map(move |j| i * j)).sum()]);
}

fn stacked_steps(t: &Subject) {
    for shape in [(0, 3), (1, 1), (6, 70), (30, 2)] {
        let (x, rows) = small(shape);
        let (last, (sums, totals)) = array_scan(0, shape.0, fill(shape.1, 0), |sum, i| {
            let sum = sum + x.part((&i, ..));
            (sum.clone(), (sum.clone(), sum.sum()))
        });
        let through = |end: usize| {
            Vec::from_iter((0..shape.1).map(|j| rows[..end].iter().map(|row| row[j]).sum::<i32>()))
        };
        t.check(last, through(shape.0));
        t.check(sums, (1..=shape.0).flat_map(through));
        t.check(totals, (1..=shape.0).map(|end| through(end).iter().sum::<i32>()));
    }
}
