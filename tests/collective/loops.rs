//! Loops and branches over whole arrays.

use accfuse::prelude::*;
use accfuse::{ErrorKind, array_cond, array_while};
use accfuse_tests::{Line, Subject, conform};

use crate::support::has_kernels;

conform!(a_loop_is_compiled_once, shapes_may_change, a_test_of_the_data, state_of_every_kind);
conform!(only_the_chosen_arm_runs, producers_fuse_into_the_arms, faults_and_misuse);
conform!(long on [gpu]: loops_and_branches_nest);

fn times<T: accfuse::Elem>(steps: &Scalar<u32>, x: Acc<T>, step: impl FnOnce(Acc<T>) -> Acc<T>) -> Acc<T> {
    array_while((x, steps.clone()), |(_, left)| left.map(|left| left.gt(0)), |(x, left)| (step(x), left - 1))
        .0
}

fn a_loop_is_compiled_once(t: &Subject) {
    let t = t.fresh();
    let program =
        t.compile(|(x, y, steps): (Acc<u32>, Acc<u32>, Scalar<u32>)| times(&steps, x, |x| x * 3 + &y));
    has_kernels(&t, &program, 1);
    let before = t.backend.stats();
    for (len, steps) in [(3, 0), (0, 2), (1, 1), (1500, 20)] {
        let (x, y) = (Vec::from_iter(0..len), vec![7; len as usize]);
        let expected = x.iter().map(|&x| (0..steps).fold(x, |x: u32, _| x.wrapping_mul(3).wrapping_add(7)));
        let result = program.call((&x, &y, steps)).unwrap().to_vec().unwrap();
        assert!(!t.executes() || result == Vec::from_iter(expected));
    }
    let after = t.backend.stats();
    assert_eq!(after.kernels_compiled, before.kernels_compiled);
    assert!(after.bytes_uploaded - before.bytes_uploaded <= 2 * 4 * 1504, "an operand was sent at each step");
}

/// The sieve of Eratosthenes, as it is told.
fn shapes_may_change(t: &Subject) {
    let (primes, _) = array_while(
        (fill(0, 0u32), sequence::<u32>(60).drop(2)),
        |(_, left)| left.len().map(|len| len.gt(0)),
        |(primes, left)| (primes.concat(&left.take(1)), left.filter(|x| (x % left.at(0)).ne(0))),
    );
    t.check(primes, (2..60).filter(|n| (2..*n).all(|d| n % d != 0)));
}

fn a_test_of_the_data(t: &Subject) {
    let collatz = |x: Exp<u32>| x.eq(1).select::<u32>(x, (x % 2).eq(0).select::<u32>(x / 2, 3 * x + 1));
    let start = (sequence::<u32>(27) + 1, fill((), 0u8));
    let (_, steps) =
        array_while(start, |(x, _)| x.map(|x| x.gt(1)).any(), |(x, steps)| (x.map(collatz), steps + 1));
    t.check(steps, [111]);
}

fn state_of_every_kind(t: &Subject) {
    let start = (
        fill((), (true, Word256::from(1))),
        sequence::<i8>(6).reshape((2, 3)),
        (fill((), 0.5f32), fill(2, 0u8), fill(2, 9u8)),
    );
    let (pair, matrix, (half, left, right)) = array_while(
        start,
        |(pair, _, _)| pair.map(|(_, power)| power.lt(constant(Word256::from(1)) << 200)),
        |(pair, matrix, (half, left, right))| {
            (pair.map(|(flag, power)| (!flag, power << 70)), matrix.transpose(), (half * 2.0, right, left))
        },
    );
    t.check(pair, [(false, Word256::from(1) << 210)]);
    t.check(matrix.sum(), [3, 5, 7]);
    t.check(left.concat(&right).map(|x| x.cast::<f32>() * &half), [36.0, 36.0, 0.0, 0.0]);
}

fn loops_and_branches_nest(t: &Subject) {
    let (outer, x) = (sequence::<u32>(3) + 1, fill(3, 0u32));
    let result = times(&fill((), 4), x, |x| {
        let is_even = x.sum().map(|sum| (sum % 4).eq(0));
        array_cond(&is_even, || times(&fill((), 3), x.clone(), |x| x + &outer), || (&x + 1).reverse().sort())
    });
    let step = |x: [u32; 3], _| {
        if x.iter().sum::<u32>() % 4 == 0 { [x[0] + 3, x[1] + 6, x[2] + 9] } else { x.map(|x| x + 1) }
    };
    t.check(result, (0..4).fold([0; 3], step));
}

fn only_the_chosen_arm_runs(t: &Subject) {
    let t = t.fresh();
    let program = t.compile(|(x, divisor): (Acc<i32>, Scalar<i32>)| {
        array_cond(
            &divisor.map(|d| d.ne(0)),
            || (&x / &divisor, x.maximum()),
            || (x.reshape((2, 2)).sum(), x.sum()),
        )
    });
    let compiled = t.backend.stats().kernels_compiled;
    for (x, divisor, expected) in
        [(vec![6, 9, 3], 3, (vec![2, 3, 1], 9)), (vec![1, 2, 3, 4], 0, (vec![3, 7], 10))]
    {
        let (vector, scalar) = program.call((&x, divisor)).unwrap();
        assert!(!t.executes() || (vector.to_vec().unwrap(), scalar.value().unwrap()) == expected);
    }
    assert_eq!(t.backend.stats().kernels_compiled, compiled);
}

fn producers_fuse_into_the_arms(t: &Subject) {
    let chosen = |squares: &Acc<u32>, is_sum: Scalar<bool>| {
        array_cond(&is_sum, || squares.sum(), || squares.fold(0, |a, b| a.max(b)))
    };
    has_kernels(t, &t.compile(|(x, is_sum): (Acc<u32>, _)| chosen(&(&x * &x), is_sum)), 1);
    let squares = sequence::<u32>(5).map(|x| x * x);
    t.check(chosen(&squares, fill((), true)), [30]);
    t.check(&squares + chosen(&squares, fill((), false)), [16, 17, 20, 25, 32]);
}

fn faults_and_misuse(t: &Subject) {
    let line = Line::default();
    let falling = times(&fill((), 9), fill(3, 4i32), |x| x.map(|x| x - 1 + line.mark(12 / x) / 100));
    t.fails(falling, ErrorKind::DivideByZero, &line, &["12"]);
    let shrinking = times(&fill((), 9), fill(3, 4i32), |x| line.mark(x.drop(1) + fill(2, 1)));
    t.fails(shrinking, ErrorKind::ShapeMismatch, &line, &["[1]", "[2]"]);

    let mut leaked = None;
    let test = |x: &Acc<u8>| leaked.insert(x.clone()).len().map(|len| len.eq(0));
    let _ = line.mark(array_while(fill(2, 0), test, |x| x));
    t.fails(leaked.unwrap(), ErrorKind::InvalidProgram, &line, &["array_while"]);

    fn nested(depth: u32, line: &Line) -> Acc<u32> {
        let inner = || if depth == 1 { fill(1, 5) } else { nested(depth - 1, line) };
        line.mark(array_cond(&fill((), true), inner, || fill(1, 0)))
    }
    t.check(nested(32, &line), [5]);
    t.fails(nested(33, &line), ErrorKind::InvalidProgram, &line, &["32 deep"]);
}
