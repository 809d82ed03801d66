//! Filters and partitions, against Rust's iterators.

use accfuse::ErrorKind;
use accfuse::prelude::*;
use accfuse_tests::{Line, Subject, assert_same, conform, noise};

use crate::support::{block_edges, has_kernels};

conform!(every_density_and_length, whole_elements_of_any_width, producers_fuse);
conform!(long on [gpu]: faults, what_follows_sees_the_new_length);

fn every_density_and_length(t: &Subject) {
    let program = t.compile(|(x, limit): (Acc<u32>, Scalar<u32>)| x.filter(|x| (x % 100).lt(&limit)));
    for len in block_edges(t).into_iter().filter(|_| t.executes()) {
        let x = noise::<u32>(len, 1);
        for limit in [0, 1, 50, 100] {
            let expected = Vec::from_iter(x.iter().copied().filter(|x| x % 100 < limit));
            assert_same(&program.call((&x, limit)).unwrap().to_vec().unwrap(), &expected);
        }
    }
}

fn whole_elements_of_any_width(t: &Subject) {
    let element = |x: u32| {
        (x as u8, x.is_multiple_of(3), Word256::from(u128::from(x).pow(4)), Complex::new(x as f32, 1.0))
    };
    let x = Vec::from_iter(noise::<u32>(777, 2).into_iter().map(element));
    let (kept, others) = Array::from(x.clone()).acc().partition(|(_, flag, _, _)| flag);
    let expected: (Vec<_>, Vec<_>) = x.into_iter().partition(|element| element.1);
    t.check(kept, expected.0);
    t.check(others, expected.1);
    let units = sequence::<u32>(10).filter(|x| x.lt(4)).map(|_| ()).filter(|()| constant(true));
    t.check(units.len(), [4]);
    t.check(sequence::<u8>(12).reshape((3, 4)).transpose().filter(|x| x.gt(6)), [8, 9, 10, 7, 11]);
}

fn what_follows_sees_the_new_length(t: &Subject) {
    let odd = sequence::<u32>(3000).filter(|x| (x % 2).eq(1));
    t.check(odd.sum(), [1500 * 1500]);
    t.check(odd.reverse().filter(|x| (x % 3).eq(0)).take(2), [2997, 2991]);
    t.check(&odd - sequence::<u32>(1500), 1..1501);
    let line = Line::default();
    t.fails(line.mark(&odd + sequence::<u32>(3000)), ErrorKind::ShapeMismatch, &line, &["1500", "3000"]);
}

fn producers_fuse(t: &Subject) {
    let program = t.compile(|(x, y): (Acc<f32>, Acc<f32>)| (x * y + 1.0).filter(|v| v.gt(10.0)));
    has_kernels(t, &program, 1);
    has_kernels(t, &t.compile(|x: Acc<i32>| x.filter(|x| x.gt(0)).drop(1).map(|x| x * 2).sum()), 2);
    if t.executes() {
        let x = Vec::from_iter((0..2000).map(|k| (k % 7) as f32));
        let expected = Vec::from_iter(x.iter().map(|x| x * x + 1.0).filter(|&v| v > 10.0));
        assert_same(&program.call((&x, &x)).unwrap().to_vec().unwrap(), &expected);
    }
}

fn faults(t: &Subject) {
    let (line, x) = (Line::default(), sequence::<u32>(3000).compute());
    t.fails(x.filter(|x| line.mark(9 / (x - 2500)).gt(1)), ErrorKind::DivideByZero, &line, &["9"]);
    let shifted = tabulate(3000, |j| (j, line.mark(x.at(j + 7))));
    t.fails(shifted.filter(|(j, _)| j.gt(5)), ErrorKind::OutOfBounds, &line, &["index 3000"]);
}
