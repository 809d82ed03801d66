//! The DFT of a few terms as straight-line code, by Cooley and Tukey's recursion. Its roots are constants, so
//! the trivial ones cost nothing.

use super::layout::prime_factors;
use super::roots::Roots;
use crate::arithmetic::Number;
use crate::build::Val;

/// The transform of `term(0)`, `term(1)`... Each term is asked for just before it is needed, which
/// keeps few of them in registers.
pub fn butterfly<'b>(roots: &Roots, radix: u64, term: &dyn Fn(u64) -> Number<'b>) -> Vec<Number<'b>> {
    let Some(&prime) = prime_factors(radix).first() else { return vec![term(0)] };
    let (len, arithmetic) = (radix / prime, roots.arithmetic());
    let parts: Vec<Vec<Number>> =
        (0..prime).map(|j| butterfly(roots, len, &|k| term(j + prime * k))).collect();
    let combine = |k: u64| {
        let turned =
            (0..).zip(&parts).map(|(j, part)| roots.times(&part[k as usize], j * k * (roots.len / radix)));
        let (terms, negated): (Vec<Number>, Vec<bool>) = turned.unzip();
        let [x, y] = &terms[..] else { return roots.odd_transform(&terms) };
        let (sum, difference) = (arithmetic.add(x, y), arithmetic.sub(x, y));
        if negated[1] { vec![difference, sum] } else { vec![sum, difference] }
    };
    let combined: Vec<Vec<Number>> = (0..len).map(combine).collect();
    (0..radix).map(|k| combined[(k % len) as usize][(k / len) as usize].clone()).collect()
}

/// `number` with its digits in the opposite order. Their radices are given from its least on.
pub fn reversed<'b>(mut number: Val<'b>, radices: impl Iterator<Item = u64>) -> Val<'b> {
    radices.fold(number.like(0), |reversed, radix| {
        let digit = number % radix;
        number = number / radix;
        reversed * radix + digit
    })
}
