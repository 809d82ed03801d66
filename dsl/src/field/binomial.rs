//! Polynomials modulo `x^D - w`, lowest coefficient first. The host and closures share these formulas.

use std::array::from_fn;
use std::ops::{Add, Mul, Neg, Sub};

use super::{Field, power};

/// An element of the field that is extended, on the host or in a closure.
pub(super) trait Coefficient:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    /// That field on the host.
    type Value: Field;

    /// The sum of the products of some pairs.
    fn dot(pairs: &[(Self, Self)]) -> Self;

    /// This times a constant, whose zeros and ones cost nothing.
    fn times(self, constant: Self::Value) -> Self;
}

impl<F: Field> Coefficient for F {
    type Value = F;

    #[inline]
    fn dot(pairs: &[(F, F)]) -> F {
        pairs.iter().map(|&(a, b)| a * b).sum()
    }

    #[inline]
    fn times(self, constant: F) -> F {
        self * constant
    }
}

/// The factor of `a[j]` in coefficient `k` of `a·b`.
#[inline]
fn factor<T: Copy, const D: usize>([b, wrapped]: [&[T; D]; 2], j: usize, k: usize) -> T {
    if j <= k { b[k - j] } else { wrapped[k + D - j] }
}

#[inline]
pub(super) fn product<C: Coefficient, const D: usize>(a: [C; D], b: [C; D], w: C::Value) -> [C; D] {
    if C::Value::DEGREE > 1 {
        return karatsuba(a, b, w);
    }
    let wrapped: [C; D] = from_fn(|k| if k == 0 { b[0] } else { b[k].times(w) });
    from_fn(|k| C::dot(&from_fn::<_, D, _>(|j| (a[j], factor([&b, &wrapped], j, k)))))
}

/// Karatsuba's product, for coefficients whose products cost far more than their sums. It computes
/// `a[i]·b[j] + a[j]·b[i]` as `(a[i] + a[j])·(b[i] + b[j])`, less two products from the diagonal.
fn karatsuba<C: Coefficient, const D: usize>(a: [C; D], b: [C; D], w: C::Value) -> [C; D] {
    let diagonal: [C; D] = from_fn(|k| a[k] * b[k]);
    let column = |k: usize| {
        let term = |i: usize| match k - i {
            j if i == j => diagonal[i],
            j => (a[i] + a[j]) * (b[i] + b[j]) - diagonal[i] - diagonal[j],
        };
        ((k + 1).saturating_sub(D)..=k / 2).map(term).reduce(C::add)
    };
    from_fn(|k| {
        let low = column(k).expect("each of the first columns has a term");
        column(k + D).map_or(low, |high| low + high.times(w))
    })
}

/// The product of `a` and a constant.
pub(super) fn by_constant<C: Coefficient, const D: usize>(
    a: [C; D],
    b: [C::Value; D],
    w: C::Value,
) -> [C; D] {
    let wrapped = b.map(|b| b * w);
    from_fn(|k| (1..D).fold(a[0].times(b[k]), |sum, j| sum + a[j].times(factor([&b, &wrapped], j, k))))
}

/// The cofactor of `a`, which is the product of its other conjugates, and the norm `a·cofactor`. The norm
/// lies in the field of the coefficients, and is zero only for zero. The inverse of `a` is `cofactor / norm`.
pub(super) fn cofactor_and_norm<C: Coefficient, const D: usize>(a: [C; D], w: C::Value) -> ([C; D], C) {
    let with = |cofactor: &[C], norm| (from_fn(|k| cofactor[k]), norm);
    match a[..] {
        [a0, a1] => with(&[a0, -a1], C::dot(&[(a0, a0), (-a1, a1.times(w))])),
        [a0, a1, a2] => {
            let (w1, w2) = (a1.times(w), a2.times(w));
            let c = [[(a0, a0), (-a1, w2)], [(a2, w2), (-a1, a0)], [(a1, a1), (-a2, a0)]]
                .map(|pairs| C::dot(&pairs));
            with(&c, C::dot(&[(a0, c[0]), (w2, c[1]), (w1, c[2])]))
        }
        [_, _, _, _] => by_halves::<C, D, 2>(a, w),
        [_, _, _, _, _, _, _, _] => by_halves::<C, D, 4>(a, w),
        // The degree divides `q - 1`, and so each conjugate has `x` times a root of unity in the place of `x`.
        _ => {
            let root = power(w, &((C::Value::order() - 1u32) / D).to_u64_digits());
            let conjugate = |i: usize| from_fn(|k| a[k].times(root.pow((i * k % D) as u64)));
            let cofactor = (2..D).fold(conjugate(1), |all, i| product(all, conjugate(i), w));
            (cofactor, product(cofactor, a, w)[0])
        }
    }
}

/// With `y = x²`, `a` is `even + x·odd`. Its product with `even - x·odd` is a polynomial in `y` of half the degree.
fn by_halves<C: Coefficient, const D: usize, const HALF: usize>(a: [C; D], w: C::Value) -> ([C; D], C) {
    let [even, odd]: [[C; HALF]; 2] = [0, 1].map(|first| from_fn(|k| a[2 * k + first]));
    let [evens, odds] = [even, odd].map(|half| product(half, half, w));
    let half =
        from_fn::<_, HALF, _>(|k| evens[k] - if k == 0 { odds[HALF - 1].times(w) } else { odds[k - 1] });
    let (cofactor, norm) = cofactor_and_norm(half, w);
    let [even, odd] = [even, odd].map(|half| product(half, cofactor, w));
    (from_fn(|k| if k % 2 == 0 { even[k / 2] } else { -odd[k / 2] }), norm)
}
