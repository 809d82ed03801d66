//! The arithmetic of many fields, on every backend and on the host, against their definition.

use accfuse::prelude::*;
use accfuse::{BabyBear4, Goldilocks2, Goldilocks3, Int96, Mersenne31, RiscZeroBabyBear4};
use accfuse_tests::{Subject, assert_same, conform, noise, scaled};

use super::oracle::{Defined, Element, Oracle, text};
use super::parameters::*;

/// Makes the tests `test::field::configuration`. After some fields come the GPUs that only the long tests run them on.
macro_rules! for_fields {
    ($name:ident: $($($F:ident)* => $long:tt;)*) => {
        #[allow(non_snake_case)]
        mod $name {
            $($(mod $F {
                accfuse_tests::for_configs!(super::super::conform, @tests $long (super::super::$name::<super::super::$F>));
            })*)*
        }
    };
}

for_fields! {
    operators:
    Goldilocks BabyBear P32 P64 => [];
    Stark252 P2 P33 P96 P768 BabyBear4 P31Squared => [gpu_tiny];
    Mersenne31 BabyBear5 => [gpu_tiny];
    KoalaBear8 => [gpu gpu_tiny];
    P31 P61 P160 P256 Goldilocks2 P31Cubed => [gpu];
    Bn254Fr Bls12381Fr P255 P381 RiscZeroBabyBear4 Goldilocks3 P96Squared => [gpu gpu_tiny];
}
for_fields!(folds: Goldilocks BabyBear => []; BabyBear4 => [gpu_tiny]; P96Squared => [gpu gpu_tiny];);
for_fields!(casts_and_powers: Goldilocks BabyBear => []; Mersenne31 P96 => [gpu_tiny]; P31Cubed => [gpu];);

type Binary<T> = fn(T, T) -> T;

fn texts<F: Defined>(elements: &[F]) -> Vec<String> {
    elements.iter().map(F::to_string).collect()
}

#[track_caller]
fn expect(actual: Vec<String>, expected: &[Element]) {
    assert_same(&actual, &Vec::from_iter(expected.iter().map(text)));
}

#[track_caller]
fn check<F: Defined>(t: &Subject, graph: Acc<F>, expected: &[Element]) {
    if let Some(actual) = t.elements(graph) {
        expect(texts(&actual), expected);
    }
}

/// The results of the operations of [`operators`], in its order.
fn definitions(o: &Oracle, lefts: &[Element], rights: &[Element]) -> [Vec<Element>; 5] {
    let each =
        |f: &dyn Fn(&Element, &Element) -> Element| lefts.iter().zip(rights).map(|(a, b)| f(a, b)).collect();
    [
        each(&|a, b| o.add(a, b)),
        each(&|a, b| o.sub(a, b)),
        each(&|a, b| if a == b { o.number(2) } else { o.sub(&o.number(0), a) }),
        each(&|a, b| o.mul(a, b)),
        // Inverses are slow, so the long run of pairs is left out.
        lefts[lefts.len() - 79..].iter().map(|a| o.inv(a)).collect(),
    ]
}

fn operators<F: Defined>(t: &Subject) {
    let o = F::oracle();
    let [lefts, rights] = o.operands();
    let expected = definitions(&o, &lefts, &rights);
    let (lefts, rights) = (F::all_of(&lefts), F::all_of(&rights));
    let traced: [Binary<Exp<F>>; 5] = [
        |a, b| a + b,
        |a, b| a - b,
        |a, b| a.eq(b).select::<F>(lit::<F>(2), -a),
        |a, b| a * b,
        |a, _| a.inv(),
    ];
    let on_host: [Binary<F>; 5] = [
        |a, b| a + b,
        |a, b| a - b,
        |a, b| if a == b { F::from(2) } else { -a },
        |a, b| a * b,
        |a, _| a.inv(),
    ];
    // A software driver takes seconds to compile a wide product, and an inverse holds two.
    let quick_count = match o.p.bits() {
        _ if !t.is_gpu() => 5,
        ..=160 => 5,
        161..=384 => 4,
        _ => 3,
    };
    for k in 0..scaled(quick_count, expected.len()) {
        let start = lefts.len() - expected[k].len();
        let (lefts, rights) = (&lefts[start..], &rights[start..]);
        let [a, b] = [lefts, rights].map(|operands| Array::from(operands.to_vec()).acc());
        check(t, a.zip_with(&b, traced[k]), &expected[k]);
        if t.is_interpreter() {
            expect(
                (0..lefts.len()).map(|j| on_host[k](lefts[j], rights[j]).to_string()).collect(),
                &expected[k],
            );
        }
    }
}

/// Rows that are empty, short and of several blocks, with a scalar argument for a seed.
fn folds<F: Defined>(t: &Subject) {
    let o = F::oracle();
    let compiled =
        t.compile(|(seed, rows): (Scalar<F>, Acc<F, Dim2>)| (rows.fold(seed, |a, b| b + a), rows.product()));
    for len in [0, 1, 7, 2051].into_iter().filter(|_| t.executes()) {
        let (elements, seed) = (o.random(2 * len, 3), o.random(1, 4).remove(0));
        assert!(!elements.iter().any(|element| o.is_zero(element)));
        let rows = Array::from_shape_vec((2, len), F::all_of(&elements)).unwrap();
        let (sums, products) = compiled.call((F::of(&seed), rows)).unwrap();
        let rows = [&elements[..len], &elements[len..]];
        expect(
            texts(&sums.to_vec().unwrap()),
            &rows.map(|row| row.iter().fold(seed.clone(), |a, b| o.add(&a, b))),
        );
        expect(
            texts(&products.to_vec().unwrap()),
            &rows.map(|row| row.iter().fold(o.number(1), |a, b| o.mul(&a, b))),
        );
    }
}

fn casts_and_powers<F: Defined + accfuse::CastFrom<i8> + accfuse::CastFrom<Int96>>(t: &Subject) {
    let o = F::oracle();
    let words = [vec![0, 1, 128, u64::MAX, 0xffff_ffff_0000_0001], noise(32, 5)].concat();
    let each = |f: &dyn Fn(u64) -> Element| Vec::from_iter(words.iter().map(|&word| f(word)));
    let xs = Array::from(words.clone()).acc();
    let map = |f: &dyn Fn(Exp<u64>) -> Exp<F>| xs.map(f);
    check(t, map(&|x| x.cast()), &each(&|x| o.number(x)));
    check(t, map(&|x| x.cast::<i8>().cast()), &each(&|x| o.number(x as i8)));
    check(t, map(&|x| (x.cast::<Int96>() << 32).cast()), &each(&|x| o.number(i128::from(x as i64) << 32)));

    let base = o.random(1, 6).remove(0);
    check(t, map(&|x| constant(F::of(&base)).pow(x)), &each(&|x| o.pow(&base, x)));
    let expected = |x| o.mul(&o.pow(&o.add(&o.number(x), &base), 7), &o.inv(&o.sub(&o.number(3), &base)));
    check(
        t,
        map(&|x| (x.cast::<F>() + F::of(&base)).pow(7) / (3 - constant(F::of(&base)))),
        &each(&expected),
    );
}
