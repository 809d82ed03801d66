//! `#[derive(Elem)]`.

#![forbid(unsafe_code)]
#![deny(missing_docs, missing_debug_implementations, warnings)]

use accfuse::prelude::*;
use accfuse::{Elem, FieldParameters, Float, Fp, Num, f16};
use accfuse_tests::{Subject, assert_same, conform, noise};

conform!(are_read_and_built, are_chosen_and_looped_over, are_folded_and_scanned);
conform!(may_be_generic);
conform!(long on [gpu_tiny]: may_have_any_form, are_arguments);

/// A struct with every kind of field.
#[derive(Elem, Clone, Copy, Debug, PartialEq)]
pub struct Particle {
    /// An array.
    pub position: [i32; 3],
    /// A nested struct.
    pub step: Affine,
    tag: (bool, u8),
    secret: Private,
}

/// The map `x ↦ self.0 * x + self.1`. Maps compose associatively, and do not commute.
#[derive(Elem, Clone, Copy, Debug, PartialEq)]
pub struct Affine(pub u32, pub u32);

#[derive(Elem, Clone, Copy, Debug, PartialEq)]
struct Private {
    r#type: u128,
}

impl Affine {
    fn then(self, next: Self) -> Self {
        Self(next.0.wrapping_mul(self.0), next.0.wrapping_mul(self.1).wrapping_add(next.1))
    }
}

impl AffineExp {
    fn then(self, next: Self) -> Self {
        Self(next.0 * self.0, next.0 * self.1 + next.1)
    }
}

fn maps(len: usize) -> Vec<Affine> {
    noise::<u32>(len, 1)
        .into_iter()
        .zip(noise(len, 2))
        .map(|(factor, offset)| Affine(factor | 1, offset))
        .collect()
}

fn particles(len: usize) -> Vec<Particle> {
    let particle = |(k, step): (i32, Affine)| Particle {
        position: [k, -k, k * k],
        step,
        tag: (k % 3 == 0, k as u8),
        secret: Private { r#type: u128::from(step.1) << 90 },
    };
    (0..).zip(maps(len)).map(particle).collect()
}

fn are_read_and_built(t: &Subject) {
    for len in [0, 1, 1031] {
        let all = particles(len);
        let array = Array::from(all.clone());
        assert_same(&array.to_vec().unwrap(), &all);
        let changed = array.acc().map(|p| ParticleExp {
            position: p.position.map(|x| x + p.tag.1.cast::<i32>()),
            secret: PrivateExp { r#type: p.secret.r#type + 1 },
            ..p
        });
        let expected = all.iter().map(|&p| Particle {
            position: p.position.map(|x| x + i32::from(p.tag.1)),
            secret: Private { r#type: p.secret.r#type + 1 },
            ..p
        });
        t.check(changed.reverse(), expected.rev());
    }
}

fn are_chosen_and_looped_over(t: &Subject) {
    let (all, fixed) = (particles(67), Affine(3, 4));
    let results = Array::from(all.clone()).acc().map(|p| {
        let start = (constant(fixed), p.tag.1 % 5);
        (
            p.tag.0.select(p.step, fixed),
            cond(p.tag.0, || p, || constant(all[1])),
            while_loop(start, |(_, left)| left.gt(0), |(map, left)| (map.then(p.step), left - 1)).0,
        )
    });
    let expected = all.iter().map(|&p| {
        let repeated = (0..p.tag.1 % 5).fold(fixed, |map, _| map.then(p.step));
        if p.tag.0 { (p.step, p, repeated) } else { (fixed, all[1], repeated) }
    });
    t.check(results, expected);
}

fn are_folded_and_scanned(t: &Subject) {
    let (all, seed) = (maps(5003), Affine(5, 7));
    let array = Array::from(all.clone()).acc();
    let mut prefixes = vec![seed];
    all.iter().for_each(|&map| prefixes.push(prefixes[prefixes.len() - 1].then(map)));
    t.check(array.fold(seed, AffineExp::then), [prefixes[all.len()]]);
    t.check(array.scanl(seed, AffineExp::then), prefixes);
}

fn are_arguments(t: &Subject) {
    let compose = t.compile(|(first, rest): (Scalar<Particle>, Acc<Affine>)| {
        rest.map(|map| ParticleExp { step: first.get().step.then(map), ..first.get() })
    });
    let (firsts, rest) = (particles(4), maps(33));
    for &first in firsts.iter().filter(|_| t.executes()) {
        let expected =
            Vec::from_iter(rest.iter().map(|&map| Particle { step: first.step.then(map), ..first }));
        assert_same(&compose.call((first, &rest)).unwrap().to_vec().unwrap(), &expected);
    }
    t.check(fill(2, firsts[3]), [firsts[3]; 2]);
}

#[derive(Elem, Clone, Copy, Debug, PartialEq)]
struct Interval<T = f32> {
    low: T,
    high: T,
}

#[derive(Elem, Clone, Copy, Debug, PartialEq)]
struct Signal<T: Float, const N: usize>([Complex<T>; N], Interval<T>)
where
    Self: Sized;

/// Its parameter is no element.
#[derive(Elem)]
struct Share<P: FieldParameters> {
    value: Fp<P>,
}

impl<P: FieldParameters> Copy for Share<P> {}

impl<P: FieldParameters> Clone for Share<P> {
    fn clone(&self) -> Self {
        *self
    }
}

/// Its parameter is only a way to name types.
#[derive(Elem, Clone, Copy)]
struct Word<P: FieldParameters + Copy> {
    words: [P::Word; 1],
}

#[derive(Clone, Copy)]
struct Five;

impl FieldParameters for Five {
    type Word = u32;
    const MODULUS: &str = "5";
    const GENERATOR: u64 = 2;
}

fn width<T: Num>(interval: IntervalExp<T>) -> Exp<T> {
    interval.high - interval.low
}

fn may_be_generic(t: &Subject) {
    // No closure here says what the parameters are.
    let intervals = sequence::<i16>(3).map(|x| IntervalExp { low: -x, high: x * x });
    t.check(intervals.map(|i| (i, width(i))), (0..3).map(|x| (Interval { low: -x, high: x * x }, x * x + x)));
    let signal =
        Signal([Complex::new(1.0f32, 2.0), Complex::new(3.0, 4.0)], Interval { low: 5.0, high: 6.0 });
    t.check(fill(1, signal).map(|s| SignalExp([s.0[1]], s.1)), [Signal([signal.0[1]], signal.1)]);
    let shares = fill(1, Share { value: BabyBear::new(7) }).map(|s| ShareExp { value: s.value * s.value });
    t.check(shares.map(|s| s.value), [BabyBear::new(49)]);
    t.check(fill(1, Word::<Five> { words: [7] }).map(|word| word.words[0] + 1), [8]);
}

#[derive(Elem, Clone, Copy, Debug, PartialEq)]
struct Nothing;

#[derive(Elem, Clone, Copy, Debug, PartialEq)]
#[repr(C, packed)]
struct Packed {
    small: u8,
    large: [u64; Self::LEN],
}

impl Packed {
    const LEN: usize = 2;
}

#[derive(Elem, Clone, Copy, Debug, PartialEq, Default)]
struct Long(u8, i8, u16, i16, u32, i32, u64, i64, usize, f16, f32, bool, (), [u8; 0], i128, u8);

/// The generated code must not depend on what names mean where it is expanded.
#[allow(dead_code)]
mod shadowed {
    struct Result;
    struct Vec;
    trait Copy {}

    #[derive(accfuse::Elem, Clone, Copy)]
    pub struct Braces {}

    macro_rules! wrapper {
        ($T:ty) => {
            #[derive(accfuse::Elem, Clone, Copy)]
            pub(super) struct Wrapper(pub(super) $T);
        };
    }
    wrapper!(Braces);
}

fn may_have_any_form(t: &Subject) {
    t.check(tabulate(3, |_| NothingExp), [Nothing; 3]);
    let packed = Array::from(vec![Packed { small: 1, large: [2, u64::MAX] }]).acc();
    let swapped = packed.map(|p| PackedExp { large: [p.large[1], p.large[0]], ..p });
    t.check(swapped, [Packed { small: 1, large: [u64::MAX, 2] }]);
    let long = Long(1, -2, 3, -4, 5, -6, 7, -8, 9, f16::PI, 11.0, true, (), [], -15, 16);
    let changed = Array::from(vec![long, Long::default()]).acc().map(|x| LongExp { 15: x.15 + x.0, ..x });
    t.check(changed, [Long { 15: 17, ..long }, Long::default()]);
}

#[test]
fn what_a_closure_sees_can_be_printed() {
    assert_eq!(format!("{:?}", constant(Affine(1, 2))), "AffineExp(Exp(1), Exp(2))");
    assert_eq!(format!("{:?}", constant(Private { r#type: 3 })), "PrivateExp { type: Exp(3) }");
}
