//! Sequential folds over a range, inside a closure.

use accfuse::ErrorKind;
use accfuse::prelude::*;
use accfuse_tests::{Line, Subject, conform, noise};

conform!(indices_come_in_order, bounds_of_every_kind, ranges_nest, an_unchosen_range_does_not_run);

fn indices_come_in_order(t: &Subject) {
    let values = noise::<u32>(1100, 1);
    // Some ranges are empty, and some run backwards.
    let bounds = Vec::from_iter((0..67usize).map(|k| (1000 + k * 7 % 50, 1000 + k * k % 101)));
    let x = Array::from(values.clone()).acc();
    let hashes = Array::from(bounds.clone())
        .acc()
        .map(|(start, end)| fold_range(start, end, constant(7u32), |hash, i| hash * 31 + x.at(i)));
    let step = |hash: u32, i: usize| hash.wrapping_mul(31).wrapping_add(values[i]);
    // In lanes, every load would be a gather, and all would wait for the longest range.
    let plan = t.compile(|()| hashes.clone()).plan().to_string();
    assert!(!plan.contains("AVX2") || plan.contains("1 lane)"), "{plan}");
    t.check(hashes, bounds.iter().map(|&(start, end)| (start..end).fold(7, step)));
}

fn bounds_of_every_kind(t: &Subject) {
    let x = sequence::<u8>(10);
    let fibonacci = |(a, b): (Exp<u32>, Exp<u32>), _| (b, a + b);
    t.check(tabulate((), |()| fold_range(0, x.len(), constant((0, 1)), fibonacci)), [(55, 89)]);
    t.check(tabulate((), |()| fold_range(3, 3, constant((0, 1)), fibonacci)), [(0, 1)]);
    let last = tabulate(3, |k| fold_range(constant(usize::MAX) - k, usize::MAX, k, |_, i| i));
    t.check(last, [0, usize::MAX - 1, usize::MAX - 1]);
}

fn ranges_nest(t: &Subject) {
    let pairs = tabulate(20, |n| {
        fold_range(0, n, constant(0usize), |sum, i| fold_range(i, n, sum, |sum, j| sum + i * j))
    });
    t.check(pairs, (0..20).map(|n| (0..n).flat_map(|i| (i..n).map(move |j| i * j)).sum()));
}

fn an_unchosen_range_does_not_run(t: &Subject) {
    let ends = Array::from(vec![4, usize::MAX, 0]).acc();
    let sum_to = |end| fold_range(0, end, constant(0usize), |sum, i| sum + i);
    t.check(ends.map(|end| end.lt(100).select(sum_to(end), 99)), [6, 99, 0]);

    let (line, x) = (Line::default(), sequence::<u32>(5).compute());
    let past_the_end = ends.map(|end| fold_range(0, end, constant(0u32), |sum, i| sum + line.mark(x.at(i))));
    t.fails(past_the_end, ErrorKind::OutOfBounds, &line, &["index 5"]);
}
