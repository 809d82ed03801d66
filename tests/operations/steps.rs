//! Loops over arrays of many steps, which reuse their buffers, proofs and code from one step to the next.

use accfuse::prelude::*;
use accfuse::{ErrorKind, array_cond, array_for, array_scan};
use accfuse_tests::{Line, Subject, conform, vector};

use crate::support::small;

conform! {
    long on [gpu gpu_tiny]:
    states_that_trade_places, sizes_that_change_late, faults_at_a_late_step, branches_and_inner_loops, viterbi,
    each_arm_checks_its_own_reads,
}

/// More than a launch takes to be worth code of its own.
const STEPS: usize = 300;

fn states_that_trade_places(t: &Subject) {
    let start = (sequence::<u32>(5), fill(5, 1u32), fill(5, 7u32));
    let ((a, b, c), history) = array_scan(0, STEPS, start, |(a, b, c), i| {
        let next = (&a * 3 + b.reverse()).scanl1(|x, y| x ^ y).set(&i % 5, c.sum());
        ((b, next.clone(), next), a)
    });
    let (mut state, mut rows) = ([[0u32, 1, 2, 3, 4], [1; 5], [7; 5]], Vec::new());
    for i in 0..STEPS {
        let ([a, b, c], mut total) = (state, 0);
        let mut next = std::array::from_fn(|k| {
            total ^= a[k].wrapping_mul(3).wrapping_add(b[4 - k]);
            total
        });
        next[i % 5] = c.into_iter().fold(0, u32::wrapping_add);
        state = [b, next, next];
        rows.extend(a);
    }
    t.check(history.flatten().concat(&a).concat(&b).concat(&c), [rows, state.concat()].concat());
}

/// The vector grows at some steps, is empty at others, and outgrows a block of a fold under tiny limits.
fn sizes_that_change_late(t: &Subject) {
    let len = |i: usize| if i % 97 == 96 { 0 } else { 3 + i / 140 * 40 };
    let (x, total) = array_for(0, STEPS, (fill(3, 1u32), fill((), 0u32)), |(x, total), i| {
        let len = i.map(|i| (i % 97).eq(96).select(0, 3 + i / 140 * 40));
        let sum = x.sum();
        (sequence::<u32>(len) + &sum, total ^ sum)
    });
    let (expected, sums) = (0..STEPS).fold((vec![1u32; 3], 0), |(x, total), i| {
        let sum = x.into_iter().fold(0, u32::wrapping_add);
        ((0..len(i) as u32).map(|k| k.wrapping_add(sum)).collect(), total ^ sum)
    });
    t.check(x.concat(&total.reshape(1)), [expected, vec![sums]].concat());
}

/// Each is proved not to happen for the earlier steps.
fn faults_at_a_late_step(t: &Subject) {
    let (line, table) = (Line::default(), sequence::<i32>(290).compute());
    let fails = |step: &dyn Fn(Acc<i32>, Scalar<usize>) -> Acc<i32>, kind, words: &[&str]| {
        t.fails(array_for(0, STEPS, fill(4, 0), step), kind, &line, words)
    };
    fails(&|x, i| x.imap(|k, x| x + line.mark(table.at(k + &i))), ErrorKind::OutOfBounds, &["290"]);
    fails(&|x, i| x.imap(|k, x| x + line.mark(table.at(k + 280 - &i))), ErrorKind::OutOfBounds, &["290"]);
    // Here the kernel's own argument falls, to below all that its proofs have covered.
    let falling = array_for(0, STEPS, (fill(4, 0), fill((), STEPS - 1)), |(x, left), _| {
        (x.imap(|k, x| x + line.mark(table.at(k + &left - 20))), left - 1)
    });
    t.fails(falling.0, ErrorKind::OutOfBounds, &line, &["290"]);
    fails(
        &|x, i| x.map(|x| x + line.mark(1000 / (277 - i.get().cast::<i32>()))),
        ErrorKind::DivideByZero,
        &[],
    );
    fails(&|x, i| line.mark(x + fill(4 + &i / 299, 1)), ErrorKind::ShapeMismatch, &["4", "5"]);
    let rows = array_for(0, STEPS, fill((299, 2), 0), |x, i| line.mark(x.set((&i, ..), 1)));
    t.fails(rows, ErrorKind::OutOfBounds, &line, &["299"]);
}

/// A CPU compiles this loop whole, and checks an index only once on each path.
fn each_arm_checks_its_own_reads(t: &Subject) {
    let (line, table) = (Line::default(), sequence::<i32>(5).compute());
    for parity in [0usize, 1] {
        let walked = array_for(0, 6, fill(6, 0), |x, i| {
            let read = || line.mark(table.part(&i));
            let turns = (&i % 2).eq(parity);
            array_cond(&turns, || x.set(0, read()), || x.set(1, read() + 1))
        });
        t.fails(walked, ErrorKind::OutOfBounds, &line, &["5"]);
    }
}

fn branches_and_inner_loops(t: &Subject) {
    let x = array_for(0, 40, sequence::<u32>(6), |x, i| {
        let inner = || array_for(0, &i % 4, x.clone(), |y, j| &y * 5 + x.roll(1) + j.cast::<u32>());
        array_cond(&(x.part(0) % 3).eq(0), || x.set(1.., x.sum()) + 1, inner) + i.cast::<u32>()
    });
    let expected = (0..40).fold([0u32, 1, 2, 3, 4, 5], |x, i| {
        let (sum, each) =
            (x.into_iter().fold(0, u32::wrapping_add), |f: &dyn Fn(usize) -> u32| std::array::from_fn(f));
        let inner =
            |y: [u32; 6], j| each(&|k| y[k].wrapping_mul(5).wrapping_add(x[(k + 5) % 6]).wrapping_add(j));
        match x[0] % 3 {
            0 => each(&|k| if k == 0 { x[0] } else { sum }.wrapping_add(1)),
            _ => (0..i % 4).fold(x, inner),
        }
        .map(|x| x.wrapping_add(i))
    });
    t.check(x, expected);
}

/// Its `maximum` is taken from its `argmax`.
fn viterbi(t: &Subject) {
    let (moves, rows) = small((7, 7));
    let (last, back) = array_scan(0, STEPS, vector(&[0; 7]), |scores, i| {
        let all = (scores.insert_axis(1) + &moves).transpose();
        (all.maximum() - moves.part((&i % 7, ..)), all.argmax())
    });
    let (mut scores, mut places) = (vec![0; 7], Vec::new());
    for i in 0..STEPS {
        let best = |j: usize| (0..7).rev().max_by_key(|&k| scores[k] + rows[k][j]).unwrap();
        places.extend((0..7).map(best));
        scores = (0..7).map(|j| scores[best(j)] + rows[best(j)][j] - rows[i % 7][j]).collect();
    }
    t.check(back, places);
    t.check(last, scores);
}

#[test]
fn a_maximum_and_its_place_are_one_kernel() {
    let program = Backend::cpu().unwrap().run1(|x: Acc<f32>| (x.maximum(), x.argmax(), x.minimum())).unwrap();
    assert_eq!(program.plan().kernel_count(), 2);
    let (most, place, least) = program.call(&[f32::NAN, 2.0, 5.0, f32::NAN, 5.0]).unwrap();
    assert_eq!((most.value().unwrap(), place.value().unwrap(), least.value().unwrap()), (5.0, 2, 2.0));
}
