//! No lane of a CPU kernel touches memory outside its arrays: each of these lies against a page
//! that cannot be touched, so a stray access ends the process.

#![cfg(unix)]

mod pages;

use std::fmt::Debug;

use accfuse::Prim;
use accfuse::prelude::*;
use accfuse_tests::Subject;
use accfuse_tests::config::shared;
use bytemuck::Pod;

use pages::{Fenced, Guarded};

#[global_allocator]
static ALLOCATOR: Guarded = Guarded;

/// Two of the widest loops, and every tail after them. The starts then have every alignment.
const LONGEST: usize = 3 * 64 + 1;

fn at_each_cap(test: impl Fn(&Subject)) {
    for subject in [shared::cpu_baseline(), shared::cpu_avx2(), shared::cpu_avx512(), shared::cpu()] {
        test(&subject.fresh());
    }
}

/// Runs `program` on inputs of each length, with the guard after them and before them.
fn check<T: Prim + Pod, U: Prim + Pod + Debug>(
    lens: impl Iterator<Item = usize> + Clone,
    element: fn(usize) -> T,
    program: impl Fn(Acc<T>) -> Acc<U>,
    expected: impl Fn(&[T]) -> Vec<U>,
) {
    at_each_cap(|t| {
        let compiled = t.compile(&program);
        for len in lens.clone() {
            let elements: Vec<T> = (0..len).map(element).collect();
            for input in [Fenced::ending_at_a_guard(&elements), Fenced::starting_at_a_guard(&elements)] {
                let result = compiled.call(input.elements()).unwrap();
                assert_eq!(
                    result.as_slice().unwrap(),
                    expected(&elements),
                    "{len} elements on {}",
                    t.backend.name()
                );
                // Results only grow, so the rest of a pooled buffer is as it was allocated.
                assert!(
                    pages::rest_of_line(&result).iter().all(|&byte| byte == 0),
                    "a store went past {len} elements"
                );
            }
        }
    });
}

macro_rules! widths {
    ($($name:ident: $T:ty),*) => {$(
        #[test]
        fn $name() {
            let (all, element) = (0..=LONGEST, |k: usize| (k % 100) as $T);
            check(all.clone(), element, |x| !x, |x| x.iter().map(|x| !x).collect());
            check(all.clone(), element, |x| x.map(|x| x.cast::<f64>() + 0.1), |x| x.iter().map(|&x| x as f64 + 0.1).collect());
            check(all.clone(), element, |x| x.map(|x| !x.cast::<u8>()), |x| x.iter().map(|&x| !(x as u8)).collect());
            check(all.clone(), element, |x| x.sum().reshape(1), |x| vec![x.iter().fold(0, |sum: $T, &x| sum.wrapping_add(x))]);
            let backward = |x: Acc<$T>| tabulate(x.len(), |k| !x.at(x.len().get() - 1 - k));
            check(all.clone(), element, backward, |x| x.iter().rev().map(|x| !x).collect());
            let spaced = |x: Acc<$T>| tabulate((x.len() + 1) / 2, |k| !x.at(2 * k));
            check(all.clone(), element, spaced, |x| x.iter().step_by(2).map(|x| !x).collect());
            let gathered = |x: Acc<$T>| x.map(|k| !x.at(k.cast::<usize>() * 7 % x.len().get()));
            check(all, element, gathered, |x| x.iter().map(|&k| !x[k as usize * 7 % x.len()]).collect());
        }
    )*};
}
widths!(bytes: u8, halves: u16, words: u32, longs: u64, two_limbs: u128);

#[test]
fn odd_limbs() {
    let not = |x: &[BigWord<3>]| x.iter().map(|&x| !x).collect();
    check(0..=LONGEST, |k| BigWord::<3>::try_from(k as u128).unwrap(), |x| !x, not);
}

/// Loads that are sorted out of whole vectors, and windows that are staged, end with their last element.
#[test]
fn strides_and_windows() {
    fn filter<T: Prim + Pod + Debug + accfuse::Num>(element: fn(usize) -> T, add: fn(T, T) -> T) {
        for (step, taps) in [(2, 1), (3, 2), (3, 11), (5, 5), (8, 7), (40, 37)] {
            let program = |x: Acc<T>| {
                let output =
                    |i: Exp<usize>| (0..taps).map(|k| x.at(step * i + k)).reduce(|a, b| a + b).unwrap();
                tabulate((x.len() - taps) / step + 1, output)
            };
            let sums = |x: &[T]| {
                x.windows(taps).step_by(step).map(|near| near.iter().copied().reduce(add).unwrap()).collect()
            };
            let lens = [0, 1, 31, 64, 99, 600.min(15_000 / step)].map(|more| more * step + taps);
            check(lens.into_iter(), element, program, sums);
        }
    }
    filter(|k| k as u8, u8::wrapping_add);
    filter(|k| k as u32, u32::wrapping_add);
}

#[test]
fn quotients_of_the_index() {
    fn repeated<T: Prim + Pod + Debug>(element: fn(usize) -> T) {
        for (times, skipped) in [(2, 0), (2, 1), (4, 0), (4, 3), (8, 5)] {
            let program = |x: Acc<T>| tabulate(x.len() * times - skipped, |i| x.at((i + skipped) / times));
            let each = |x: &[T]| x.iter().flat_map(|&x| vec![x; times]).skip(skipped).collect();
            check([1, 7, 8, 33, 511, 512, 513, 1100].into_iter(), element, program, each);
        }
    }
    repeated(|k| k as u8);
    repeated(|k| k as u32);
}

/// A band of scratch space stands in for a whole array, so any stray load is far outside it.
#[test]
fn phases() {
    for columns in [3, 37, 1001] {
        let program = |x: Acc<u32>| {
            let x = x.reshape((x.len() / columns, columns));
            let running = (&x - x.minimum().replicate(1, columns)).scanl1(|a, b| a + b);
            x.imap(|(i, _), x| running.at((i, x.cast::<usize>() % columns))).maximum()
        };
        let most = |row: &[u32]| {
            let least = row.iter().min().unwrap();
            let last = row.iter().map(|&x| x as usize % columns).max().unwrap();
            row[..=last].iter().map(|x| x - least).sum()
        };
        let element = |k: usize| (k * k % 1009) as u32;
        check([(1 << 20) / columns * columns].into_iter(), element, program, |x| {
            x.chunks(columns).map(most).collect()
        });
    }
}

#[test]
fn transforms() {
    // The transform of an impulse is flat, to within its rounding.
    let impulse = |k: usize| Complex::new(if k == 0 { 1.0f32 } else { 0.0 }, 0.0);
    let rounded = |x: Acc<Complex<f32>>| x.fft().map(|z| (z.re() + 0.5).cast::<i32>());
    check([2, 7, 17, 60, 135, 1000].into_iter(), impulse, rounded, |x| vec![1; x.len()]);
}

#[test]
fn real_transforms() {
    let (lens, impulse) = ([1, 2, 7, 34, 60, 135, 270, 1000].into_iter(), |k: usize| f32::from(k == 0));
    let spectrum = |x: Acc<f32>| x.rfft().map(|z| (z.re() + 0.5).cast::<i32>());
    check(lens, impulse, spectrum, |x| vec![1; x.len() / 2 + 1]);
    for shortfall in [1, 2] {
        let restored =
            |x: Acc<Complex<f32>>| x.irfft(x.len() * 2 - shortfall).map(|x| (x + 0.5).cast::<u8>());
        let impulse = |x: &[_]| Vec::from_iter((0..2 * x.len() - shortfall).map(|k| u8::from(k == 0)));
        check([2, 4, 18, 31, 68, 136, 501].into_iter(), |_| Complex::new(1.0, 0.0), restored, impulse);
    }
}
