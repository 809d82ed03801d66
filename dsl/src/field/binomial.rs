//! Polynomials modulo `x^D - w`, lowest coefficient first. The host and closures share these formulas.

use std::array::from_fn;
use std::ops::{Add, Mul, Neg, Sub};

/// An element of the base field, on the host or in a closure.
pub(super) trait Coefficient:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    /// The sum of the products of up to four pairs.
    fn dot<const N: usize>(pairs: [(Self, Self); N]) -> Self;
}

#[inline]
pub(super) fn product<C: Coefficient, const D: usize>(a: [C; D], b: [C; D], w: C) -> [C; D] {
    let wrapped: [C; D] = from_fn(|k| if k == 0 { b[0] } else { b[k] * w });
    from_fn(|k| C::dot::<D>(from_fn(|j| (a[j], if j <= k { b[k - j] } else { wrapped[k + D - j] }))))
}

/// The product of the conjugates of `a`, and its product with `a`: the norm, which lies in the base
/// field and is zero only for zero. Their quotient is the inverse.
pub(super) fn cofactor_and_norm<C: Coefficient, const D: usize>(a: [C; D], w: C) -> ([C; D], C) {
    let with = |cofactor: &[C], norm| (from_fn(|k| cofactor[k]), norm);
    match a[..] {
        [a0, a1] => with(&[a0, -a1], C::dot([(a0, a0), (-a1, a1 * w)])),
        [a0, a1, a2] => {
            let (w1, w2) = (a1 * w, a2 * w);
            let c =
                [C::dot([(a0, a0), (-a1, w2)]), C::dot([(a2, w2), (-a1, a0)]), C::dot([(a1, a1), (-a2, a0)])];
            with(&c, C::dot([(a0, c[0]), (w2, c[1]), (w1, c[2])]))
        }
        // `a(x)·a(-x)` is `b0 + b1·x²`, which is then inverted as in degree 2.
        [a0, a1, a2, a3] => {
            let (n1, n3, w2, w3) = (-a1, -a3, a2 * w, a3 * w);
            let b =
                [C::dot([(a0, a0), (a2, w2), (n1 + n1, w3)]), C::dot([(a0 + a0, a2), (n1, a1), (n3, w3)])];
            let ([c0, c1], norm) = cofactor_and_norm(b, w);
            let even = [C::dot([(a0, c0), (w2, c1)]), C::dot([(a2, c0), (a0, c1)])];
            let odd = [C::dot([(n1, c0), (w3, b[1])]), C::dot([(n3, c0), (n1, c1)])];
            with(&[even[0], odd[0], even[1], odd[1]], norm)
        }
        _ => unreachable!("the degree is from 2 to 4"),
    }
}
