//! Complex elements against `num-complex`.

use accfuse::prelude::*;
use accfuse_tests::{Real, Subject, conform, noise, samples};

conform!(for floats: operators_follow_num_complex, small_whole_numbers_are_exact);
conform!(pairs_of_i16_stay_packed);

type Traced<T> = fn(Exp<Complex<T>>, Exp<Complex<T>>) -> Exp<Complex<T>>;
type Native<T> = fn(Complex<T>, Complex<T>) -> Complex<T>;

/// A CPU agrees to the bit, on any operands. A GPU may contract and flush, so it gets ordinary ones.
fn operators_follow_num_complex<T: Real>(t: &Subject) {
    if !t.has::<T>() {
        return;
    }
    let ordinary = |seed| {
        noise::<u16>(131, seed).into_iter().map(|k| T::nearest((f64::from(k % 4001) - 2000.5) / 300.0))
    };
    let parts = |seed| {
        let mut parts = if t.is_gpu() { ordinary(seed).collect() } else { samples::<T>(100, seed) };
        parts.rotate_left(7 * seed as usize);
        parts
    };
    let numbers = |seed| {
        Vec::from_iter(parts(seed).into_iter().zip(parts(seed + 2)).map(|(re, im)| Complex::new(re, im)))
    };
    let (lefts, rights) = (numbers(0), numbers(1));
    let operations: [(&str, Traced<T>, Native<T>, bool); 7] = [
        ("add", |a, b| a + b, |a, b| a + b, true),
        ("sub", |a, b| a - b, |a, b| a - b, true),
        ("mul", |a, b| a * b, |a, b| a * b, true),
        ("neg and conj", |a, _| -a.conj(), |a, _| -a.conj(), true),
        ("scale", |a, b| a.scale(b.im()), |a, b| a.scale(b.im), true),
        (
            "norm_sqr",
            |a, b| Exp::<Complex<T>>::new(a.norm_sqr(), b.re()),
            |a, b| Complex::new(a.norm_sqr(), b.re),
            true,
        ),
        ("norm", |a, _| Exp::<Complex<T>>::new(a.norm(), lit::<T>(0)), |a, _| Complex::from(a.norm()), false),
    ];
    let [a, b] = [&lefts, &rights].map(|numbers| Array::from(numbers.clone()).acc());
    for (name, traced, native, is_exact) in operations {
        for (k, actual) in t.elements(a.zip_with(&b, traced)).into_iter().flatten().enumerate() {
            let expected = native(lefts[k], rights[k]);
            let is_same = actual.re.is_same(expected.re) && actual.im.is_same(expected.im);
            let is_close = (actual - expected).norm()
                <= expected.norm().max(T::min_positive_value()) * T::epsilon() * T::nearest(20.0);
            assert!(
                is_same || (is_close && (t.is_gpu() || !is_exact)),
                "`{name}` of {:?} and {:?} is {actual:?}, not {expected:?}",
                lefts[k],
                rights[k]
            );
        }
    }
}

fn small_whole_numbers_are_exact<T: Real>(t: &Subject) {
    if !t.has::<T>() {
        return;
    }
    let number = |re: i32, im: i32| Complex::new(T::nearest(re.into()), T::nearest(im.into()));
    let numbers = Vec::from_iter((0..5001).map(|k| number(k % 7 - 2, k % 3 - 2)));
    let xs = Array::from(numbers.clone()).acc();
    t.check(xs.sum(), [numbers.iter().sum()]);
    t.check(Array::from(numbers[3..9].to_vec()).acc().product(), [numbers[3..9].iter().product()]);
    t.check(
        xs.map(|x| (x.eq(number(1, 0)), x.ne(number(1, 0)))),
        numbers.iter().map(|&x| (x == number(1, 0), x != number(1, 0))),
    );
    let compiled = t.compile(|(xs, c): (Acc<Complex<T>>, Scalar<Complex<T>>)| {
        xs.map(|x| x.pow(3) * lit::<Complex<T>>(2)) + c
    });
    if t.executes() {
        let expected = numbers[..99].iter().map(|x| x.powu(3) * number(2, 0) + number(5, -9));
        assert_eq!(
            compiled.call((&numbers[..99], number(5, -9))).unwrap().to_vec().unwrap(),
            Vec::from_iter(expected)
        );
    }
}

fn pairs_of_i16_stay_packed(t: &Subject) {
    let numbers = Vec::from_iter(
        samples::<i16>(100, 1).into_iter().zip(noise(999, 2)).map(|(re, im)| Complex::new(re, im)),
    );
    let xs = Array::from(numbers.clone()).acc();
    let turned = xs.map(|x| Exp::<Complex<i16>>::new(-x.im(), x.re()));
    t.check(turned, numbers.iter().map(|x| Complex::new(x.im.wrapping_neg(), x.re)));
    let widened = xs.map(|x| (x.re().cast::<i32>() - x.im().cast::<i32>(), x.eq(numbers[3])));
    t.check(widened, numbers.iter().map(|&x| (i32::from(x.re) - i32::from(x.im), x == numbers[3])));
}
