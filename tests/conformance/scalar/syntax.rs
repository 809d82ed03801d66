//! The other ways to write an operation: literals on the left, compound assignment, whole arrays.

use accfuse::prelude::*;
use accfuse_tests::{Subject, conform, for_types};

conform!(literals_on_the_left, compound_assignment, operators_on_arrays, constants_work_in_any_closure);

fn literals_on_the_left(t: &Subject) {
    macro_rules! integers {
        ($($T:ident)*) => {$({
            macro_rules! formula {
                ($x:ident, $n:expr) => {
                    ((100 - $x) ^ (3 * $x), (1 + $x) ^ (99 / $x) ^ (98 % $x), (5 & $x) + (6 | $x) + (7 ^ $x), ((1 as $T) << $n) ^ ((96 as $T) >> $n))
                };
            }
            let xs: Array<$T> = (1..7).collect();
            let expected = (1..7).map(|x: $T| formula!(x, x));
            t.check::<($T, $T, $T, $T), _>(xs.acc().map(|x| formula!(x, x.cast::<u32>())), expected);
        })*};
    }
    for_types!(integers, integers,);
    macro_rules! floats {
        ($($T:ident)*) => {$(if t.has::<$T>() {
            let xs = Array::<$T>::from(vec![2.0, 4.0]).acc();
            let results = xs.map(|x| (1.0 + x, 1.0 - 3.0 * x, 1.0 / x, 7.0 % x));
            t.check(results, [(3.0, -5.0, 0.5, 1.0), (5.0, -11.0, 0.25, 3.0)]);
        })*};
    }
    for_types!(floats, floats,);
    let truths = Array::from(vec![false, true]).acc().map(|x| (true & x, false | x, true ^ x));
    t.check(truths, [(false, false, true), (true, true, false)]);
}

/// Applies every compound assignment that arrays have too.
macro_rules! assign_all {
    ($x:expr, $y:expr) => {{
        let mut x = $x;
        x += $y;
        x *= 37;
        x -= 1000;
        x /= $y;
        x ^= 0x155;
        x %= 101;
        x |= 8;
        x &= !2;
        x
    }};
}

fn compound_assignment(t: &Subject) {
    macro_rules! formula {
        ($x:ident) => {{
            let mut x = assign_all!($x, $x + 1);
            x <<= 5u32;
            x >>= 2u32;
            x
        }};
    }
    let xs = sequence::<i32>(67);
    t.check(xs.map(|x| formula!(x)), (0..67).map(|x: i32| formula!(x)));
    t.check(assign_all!(xs.clone(), &xs + 1), (0..67).map(|x: i32| assign_all!(x, x + 1)));
}

fn operators_on_arrays(t: &Subject) {
    macro_rules! formula {
        ($x:expr, $y:expr) => {
            ((($x + $y) * ($x - $y)) ^ (($x / $y) | ($x % $y))) + (-$x & !$y)
        };
    }
    let (xs, ys) = (sequence::<i32>(35) - 9, sequence::<i32>(35) + 1);
    let (last, pairs) = (ys.maximum(), || (-9..26).zip(1..36));
    t.check(formula!(&xs, &ys), pairs().map(|(x, y): (i32, i32)| formula!(x, y)));
    t.check(formula!(&xs, 4i32), pairs().map(|(x, _)| formula!(x, 4i32)));
    t.check(formula!(50i32, &ys), pairs().map(|(_, y)| formula!(50i32, y)));
    t.check(formula!(&xs, &last), pairs().map(|(x, _)| formula!(x, 35i32)));
    t.check(formula!(&last, &ys), pairs().map(|(_, y)| formula!(35i32, y)));
    t.check(formula!(&last, xs.minimum()), [formula!(35i32, -9i32)]);
    t.check((fill((2, 2), 1.5f32) * 4.0 - 1.0) / 2.0, [2.5; 4]);
    t.check(true ^ (!fill(3, false) & true), [false; 3]);
}

fn constants_work_in_any_closure(t: &Subject) {
    let six = constant(2i32) * lit::<i32>(3);
    t.check(sequence::<i32>(3).map(|x| x + six).fold(six, |a, b| a + b), [27]);
    t.check(tabulate(2, |_| (six, constant((true, 7u8)))), [(6, (true, 7)); 2]);
}
