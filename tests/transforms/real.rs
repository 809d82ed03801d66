//! Transforms of real rows, by each route that their lengths and their neighbours can take.

use accfuse::f16;
use accfuse::prelude::*;
use accfuse_tests::config::shared;
use accfuse_tests::{Subject, conform, scaled};

use crate::complex::{Part, check_row, signal};

conform!(for floats: each_kind_of_real_length);
conform!(real_rows_are_apart, kernels_join_real_transforms, real_transforms_meet_others);

/// All `len` values of the spectrum that begins with `half`.
fn mirrored<T: Part>(half: &[Complex<T>], len: usize) -> Vec<Complex<T>> {
    let value = |k: usize| match (k, len - k) {
        (_, mirror) if k == 0 || k == mirror => Complex::new(half[k].re, T::of(0.0)),
        (_, mirror) if k < mirror => half[k],
        (_, mirror) => Complex::new(half[mirror].re, T::of(-half[mirror].im.into())),
    };
    (0..len).map(value).collect()
}

/// Holds both directions to the bound of a complex transform.
fn check_lengths<T: Part>(t: &Subject, rows: usize, lens: impl IntoIterator<Item = usize>) {
    let forward = t.compile(|x: Acc<T, Dim2>| x.rfft());
    let inverse = t.compile(|(x, len): (Acc<Complex<T>, Dim2>, Scalar<usize>)| x.irfft(len));
    let as_complex = |x: &[T]| Vec::from_iter(x.iter().map(|&re| Complex::new(re, T::of(0.0))));
    for len in lens.into_iter().filter(|_| t.executes()) {
        let (x, kept) = (Vec::from_iter(signal::<T>(rows * len).iter().map(|z| z.re)), len / 2 + 1);
        let mut spectra = forward.call(Array::from_shape_vec((rows, len), x.clone()).unwrap()).unwrap();
        assert_eq!(spectra.shape(), (rows, kept));
        for row in spectra.as_mut_slice().unwrap().chunks_mut(kept) {
            for end in (0..kept).filter(|k| 2 * k % len == 0) {
                assert_eq!(std::mem::replace(&mut row[end].im, T::of(f64::NAN)).into(), 0.0);
            }
        }
        let restored = inverse.call((&spectra, len)).unwrap().to_vec().unwrap();
        for row in [0, rows / 2, rows - 1].into_iter().take(rows) {
            let spectrum = mirrored(&spectra.as_slice().unwrap()[row * kept..], len);
            check_row(&as_complex(&x[row * len..][..len]), &spectrum, false);
            check_row(&spectrum, &as_complex(&restored[row * len..][..len]), true);
        }
        // The sums above sample a long row. A wrong value anywhere shows here.
        let bound = 4.0 * T::EPSILON * (len as f64).log2();
        assert!(x.iter().zip(restored).all(|(&a, b)| (a.into() - b.into()).abs() <= bound), "at {len}");
    }
}

fn each_kind_of_real_length<T: Part>(t: &Subject) {
    // The software driver takes a second or more to compile each pass.
    let step = if t.is_gpu() { scaled(3, 1) } else { 1 };
    if t.has::<T>() {
        check_lengths::<T>(t, 2, [34, 17, 26, 1, 8, 77, 200].into_iter().step_by(step));
    }
    if t.has::<T>() && !t.has_few_bindings() {
        check_lengths::<T>(t, 1, [6 * 4096, 1001, 1024, 2000, 2018].into_iter().step_by(step));
    }
}

fn real_rows_are_apart(t: &Subject) {
    check_lengths::<f32>(t, 37, [2, 12]);
    if !t.is_gpu() || scaled(false, !t.config.is_tiny) {
        check_lengths::<f32>(t, 37, [9, 512, 38, 360, 375]);
    }
    t.check(fill((0, 6), 1.0f32).rfft(), []);
    t.check(fill((3, 0), 1.0f32).rfft().irfft(0).map(|x| x + 1.0), []);
}

/// Small whole numbers, whose transforms can be rounded to what they should be.
fn digits(len: usize) -> Vec<f32> {
    (0..len).map(|k| (k * k % 7) as f32).collect()
}

fn kernels_join_real_transforms(t: &Subject) {
    let program = t.compile(|(x, y): (Acc<f32, Dim2>, Acc<f32, Dim2>)| {
        let spectra = (x.reverse() + &y).rfft().map(|z| z.scale(3.0));
        spectra.irfft(x.extents().1).zip(&y).imap(|(_, j), (v, y)| {
            let v = v.round();
            (
                v - y,
                (v.cast::<u8>(), v.gt(9.0), v.cast::<f16>()),
                Exp::<Complex<f32>>::new(v, j.cast::<f32>()),
            )
        })
    });
    if !t.is_interpreter() && !t.config.is_tiny {
        assert_eq!(program.plan().kernel_count(), 1);
    }
    let lens = if t.is_gpu() { scaled(vec![6], vec![1, 6, 15, 512]) } else { vec![1, 6, 15, 512] };
    for len in lens.into_iter().filter(|_| t.executes()) {
        let (x, y) = (digits(3 * len), digits(3 * len + 2).split_off(2));
        let expected = (0..3 * len).map(|k| {
            let v = 3.0 * (x[k / len * len + len - 1 - k % len] + y[k]);
            (v - y[k], (v as u8, v > 9.0, f16::from_f32(v)), Complex::new(v, (k % len) as f32))
        });
        let [x, y] = [&x, &y].map(|values| Array::from_shape_vec((3, len), values.clone()).unwrap());
        assert_eq!(program.call((&x, &y)).unwrap().to_vec().unwrap(), Vec::from_iter(expected));
    }
}

fn real_transforms_meet_others(t: &Subject) {
    let x = Array::from(digits(8)).acc();
    let rounded = |z: Exp<Complex<f32>>| [z.re(), z.im()].map(|part| part.round().cast::<i32>());
    // A stored array of the results' type cannot lend them its memory, since it has another size.
    let stored = x.map(|x| Exp::<Complex<f32>>::new(x, 1.0)).compute();
    t.check(stored.map(|z| z.im()).rfft().map(rounded), [[8, 0], [0; 2], [0; 2], [0; 2], [0; 2]]);
    t.check(stored.map(|z| z.im()).rfft().slice(0, 1), [Complex::new(8.0, 0.0)]);
    // The transform over the field has 8 elements, which is not the length of the spectrum.
    let through_field = x.cast::<u32>().cast::<BabyBear>().ifft().fft().cast::<u32>().cast::<f32>();
    t.check(through_field.rfft().irfft(8).map(|v| v.round().abs()), digits(8));
    let spike = fill(5, Complex::new(1.0f32, 0.0)).irfft(8).map(|v| v.round().cast::<u32>());
    t.check(spike.cast::<BabyBear>().fft(), [BabyBear::new(1); 8]);
}

#[test]
fn every_real_length_to_300_meets_the_bound() {
    check_lengths::<f32>(shared::cpu(), 1, (1..=300).step_by(scaled(5, 1)));
}

#[test]
fn long_real_rows_meet_the_bound() {
    let lens = [1 << 17, 2 * 16_411, 100_000, 3 * 5 * 7 * 11 * 13, scaled(30_030, 1 << 24)];
    for t in [shared::cpu(), shared::cpu_tiny()] {
        check_lengths::<f32>(t, 2, lens);
    }
}
