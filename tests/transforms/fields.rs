//! Field transforms against the polynomials that define them.

use accfuse::prelude::*;
use accfuse::{BabyBear4, ErrorKind, FftOptions, Field, FieldParameters, Fp, Goldilocks3, parameters};
use accfuse_tests::{Line, Subject, conform, scaled};

conform!(goldilocks, baby_bear, stark, other_fields, extensions, check_values, unit_vector_on_a_coset);
conform!(both_orders, low_degree_extension, bad_arguments);

/// Elements all over the field, and at its edges.
pub fn elements<F: Field>(len: usize) -> Vec<F> {
    let next = |x: &F| Some(*x * *x * F::from(0x9e37_79b9_7f4a_7c15) + F::from(12_345));
    let mut elements: Vec<F> =
        std::iter::successors(Some(F::from(len as u64).inv() - F::from(3)), next).take(len).collect();
    elements.iter_mut().skip(1).step_by(3).take(len / 8).for_each(|x| *x = -F::ONE);
    elements
}

pub fn value<F: Field>(coefficients: &[F], point: F::Base) -> F {
    coefficients.iter().rev().fold(F::ZERO, |sum, &coefficient| sum * F::from_base(point) + coefficient)
}

pub fn root<P: FieldParameters>(len: usize) -> Fp<P> {
    Fp::root_of_unity(len as u64).unwrap()
}

pub fn reversed(k: usize, len: usize) -> usize {
    k.reverse_bits().checked_shr(usize::BITS - len.ilog2()).unwrap_or(0)
}

/// Checks some values of the first and last row, and that the inverse restores every coefficient.
fn check<P: FieldParameters, F: Field<Base = Fp<P>>>(
    t: &Subject,
    shapes: &[(usize, usize)],
    elements: fn(usize) -> Vec<F>,
) {
    let program = t.compile(|x: Acc<F, Dim2>| (x.fft(), x.fft().ifft()));
    let most_bytes = if t.has_few_bindings() {
        2048
    } else if t.is_interpreter() {
        1 << 15
    } else {
        usize::MAX
    };
    // The software driver takes a second or more to compile each pass.
    let (step, element_bytes) = (if t.is_gpu() { scaled(2, 1) } else { 1 }, size_of::<F>());
    for &(rows, len) in
        shapes.iter().rev().step_by(step).filter(|(rows, len)| rows * len * element_bytes <= most_bytes)
    {
        let x = elements(rows * len);
        let (values, restored) =
            program.call(Array::from_shape_vec((rows, len), x.clone()).unwrap()).unwrap();
        if t.executes() {
            let values = values.to_vec().unwrap();
            for (row, k) in (0..len.min(12)).map(|k| (k % 2 * (rows - 1), k * 7919 % len)) {
                let expected = value(&x[row * len..][..len], root::<P>(len).pow(k as u64));
                assert_eq!(values[row * len + k], expected, "value {k} of row {row} of {rows} by {len}");
            }
            assert!(restored.to_vec().unwrap() == x, "the inverse of {rows} by {len}");
        }
    }
}

fn goldilocks(t: &Subject) {
    check::<_, Goldilocks>(
        t,
        &[
            (3, 2),
            (19, 4),
            (1, 16),
            (2, 128),
            (33, 512),
            (1, scaled(if t.is_gpu() { 1 << 13 } else { 1 << 16 }, 1 << 24)),
        ],
        elements,
    );
}

fn baby_bear(t: &Subject) {
    check::<_, BabyBear>(
        t,
        &[(1, 1), (21, 8), (3, 64), (1, 512), (33, 256), (3, scaled(1 << 14, 1 << 25))],
        elements,
    );
}

fn stark(t: &Subject) {
    let long = if t.is_gpu() { scaled(16, 1 << 18) } else { scaled(1 << 11, 1 << 20) };
    check::<_, Stark252>(t, &[(5, 4), (1, long)], elements);
}

/// The software driver takes seconds to compile each product of these.
fn other_fields(t: &Subject) {
    let len = if t.is_gpu() { scaled(2, 1 << 12) } else { scaled(1 << 6, 1 << 20) };
    check::<_, Bn254Fr>(t, &[(1, len.min(4))], elements);
    check::<_, Bls12381Fr>(t, &[(1, len)], elements);
}

fn extensions(t: &Subject) {
    check::<parameters::BabyBear, _>(t, &[(3, 32)], |len| {
        elements(4 * len).as_chunks().0.iter().copied().map(BabyBear4::new).collect()
    });
    check::<parameters::Goldilocks, _>(t, &[(2, 8)], |len| {
        elements(3 * len).as_chunks().0.iter().copied().map(Goldilocks3::new).collect()
    });
}

fn check_values(t: &Subject) {
    let ramp = tabulate(8, |j| j.cast::<Goldilocks>());
    let winterfell = FftOptions::new().root(Goldilocks::new(7277203076849721926));
    let second = |values: Acc<Goldilocks>| tabulate(1, |_| values.at(1));
    t.check(second(ramp.fft()), [Goldilocks::new(18445622567621360637)]);
    t.check(second(ramp.fft_with(&winterfell)), [Goldilocks::new(18445613771394122749)]);
    let values = tabulate(8, |j| j.cast::<BabyBear>()).fft();
    t.check(tabulate(1, |_| values.at(1)), [BabyBear::new(1976151680)]);
}

fn unit_vector_on_a_coset(t: &Subject) {
    let offset = BabyBear::new(3);
    let program = t.compile(|(x, offset): (Acc<BabyBear>, Scalar<BabyBear>)| {
        (x.coset_fft(&offset), x.fft_with(&FftOptions::new().coset(&offset).bit_reversed_values()))
    });
    for len in (1..=if t.has_few_bindings() { 7 } else { scaled(11, 20) }).map(|bits| 1 << bits) {
        let unit: Vec<BabyBear> = (0..len).map(|j| BabyBear::new((j == 1).into())).collect();
        let (natural, bit_reversed) = program.call((&unit, offset)).unwrap();
        if t.executes() {
            let points: Vec<BabyBear> =
                std::iter::successors(Some(offset), |&point| Some(point * root(len))).take(len).collect();
            assert!(natural.to_vec().unwrap() == points, "length {len}");
            assert!(
                bit_reversed.to_vec().unwrap() == Vec::from_iter((0..len).map(|k| points[reversed(k, len)])),
                "length {len}"
            );
        }
    }
}

fn both_orders(t: &Subject) {
    let (len, offset, other_root) = (128, Goldilocks::new(7), Goldilocks::new(7277203076849721926));
    let options =
        FftOptions::new().root(other_root).coset(offset).bit_reversed_coefficients().bit_reversed_values();
    let x = elements::<Goldilocks>(len);
    let natural: Vec<_> = (0..len).map(|j| x[reversed(j, len)]).collect();
    let values: Vec<_> =
        (0..len).map(|k| value(&natural, offset * other_root.pow((reversed(k, len) as u64) << 25))).collect();
    t.check(Array::from(x.clone()).acc().fft_with(&options), values.clone());
    t.check(Array::from(values).acc().ifft_with(&options), x);
}

fn low_degree_extension(t: &Subject) {
    let (x, offset) = (elements::<BabyBear>(2 * 16), BabyBear::new(31));
    let on = |offset: BabyBear, len: usize| -> Vec<BabyBear> {
        x.chunks(16)
            .flat_map(|row| (0..len).map(move |k| value(row, offset * root(len).pow(k as u64))))
            .collect()
    };
    let trace = Array::from_shape_vec((2, 16), on(BabyBear::ONE, 16)).unwrap().acc();
    t.check(trace.low_degree_extension(4, offset), on(offset, 64));
}

fn bad_arguments(t: &Subject) {
    use ErrorKind::{InvalidProgram, InvalidSize};
    let (line, ones) = (Line::default(), |len: usize| fill(len, BabyBear::ONE));
    let with_root = |root| FftOptions::new().root(root);
    t.fails(line.mark(ones(12).fft()), InvalidSize, &line, &["12", "no power of two"]);
    t.fails(line.mark(fill((0, 1 << 28), BabyBear::ONE).ifft()), InvalidSize, &line, &["268435456", "2^27"]);
    t.fails(line.mark(ones(16).fft_with(&with_root(root(8)))), InvalidSize, &line, &["root", "2^3"]);
    t.fails(
        line.mark(ones(16).fft_with(&with_root(BabyBear::new(31)))),
        InvalidProgram,
        &line,
        &["31", "wrong order"],
    );
    t.fails(line.mark(ones(16).coset_fft(BabyBear::ZERO)), InvalidProgram, &line, &["offset", "zero"]);
    t.fails(
        line.mark(fill(4, Stark252::ONE).coset_ifft(Stark252::ZERO)),
        InvalidProgram,
        &line,
        &["offset", "zero"],
    );
    t.fails(line.mark(ones(16).low_degree_extension(3, BabyBear::ONE)), InvalidSize, &line, &["blowup of 3"]);
}
