//! Comparisons of whole arrays, against Rust's own.

use accfuse::prelude::*;
use accfuse::{ErrorKind, f16};
use accfuse_tests::{Line, Subject, conform};

conform!(arrays_compare_element_by_element, every_kind_of_operand_compares);

fn arrays_compare_element_by_element(t: &Subject) {
    let pairs = [(1, 2), (2, 2), (3, -2)];
    let (x, y) = Array::from(pairs.to_vec()).acc().unzip();
    t.check(x.eq(&y).zip(&x.ne(&y)), pairs.map(|(x, y)| (x == y, x != y)));
    t.check(x.lt(&y).zip(&x.le(&y)), pairs.map(|(x, y)| (x < y, x <= y)));
    t.check(x.gt(&y).zip(&x.ge(&y)), pairs.map(|(x, y)| (x > y, x >= y)));
    t.check(x.min(&y).zip(&x.max(&y)), pairs.map(|(x, y): (i32, i32)| (x.min(y), x.max(y))));
    let line = Line::default();
    t.fails(line.mark(x.lt(y.take(2))), ErrorKind::ShapeMismatch, &line, &["[3]", "[2]"]);
}

fn every_kind_of_operand_compares(t: &Subject) {
    let x = Array::from(vec![-1.5f32, 0.0, 2.0]).acc();
    t.check(x.gt(0.0), [false, false, true]);
    t.check(x.lt(x.maximum()), [true, true, false]);
    t.check(x.sum().lt(&x), [false, false, true]);
    t.check(x.len().max(7), [7]);
    t.check(x.cast::<f16>().ge(0.0), [false, true, true]);
    t.check(sequence::<Word256>(2).gt(0), [false, true]);
    t.check(sequence::<u32>(2).cast::<BabyBear>().eq(0), [true, false]);
}
