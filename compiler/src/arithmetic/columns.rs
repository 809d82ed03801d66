//! One column of a sum of long multiplications: the products of digits whose places add up to the same number.

use std::ops::Range;

use crate::build::Val;

/// Column `k`. Its *row* `i` has digit `i` of the first of each pair of factors.
pub struct ProductColumn<'a, 'b> {
    /// A first factor may lack its last digits, which count as zeros.
    pub factors: Vec<[&'a [Val<'b>]; 2]>,
    pub times: &'a dyn Fn(Val<'b>, Val<'b>) -> Val<'b>,
    pub zero: Val<'b>,
    pub k: usize,
}

impl<'b> ProductColumn<'_, 'b> {
    /// The sum of these rows.
    pub fn sum(&self, rows: impl Iterator<Item = usize> + Clone) -> Val<'b> {
        self.factors.iter().fold(self.zero, |sum, &[x, y]| {
            let rows = rows.clone().filter(|&i| i < x.len());
            rows.fold(sum, |sum, i| sum + (self.times)(x[i], y[self.k - i]))
        })
    }

    /// The sum of all its rows, by Karatsuba's trick of one product for two:
    /// `xᵢyⱼ + xⱼyᵢ = (xᵢ + xⱼ)(yᵢ + yⱼ) - xᵢyᵢ - xⱼyⱼ`. All columns share the sums of the `xᵢyᵢ`, through
    /// the builder's CSE. Rows 0 and `k` are plain products, since a Montgomery reduction finds its digit `k`
    /// from this very column. Sums may wrap on the way.
    pub fn by_karatsuba(&self, rows: Range<usize>) -> Val<'b> {
        let inner = rows.start.max(1)..rows.end.min(self.k);
        let mut sum = self.sum(rows.filter(|i| !inner.contains(i)));
        let diagonal = |i| self.factors.iter().fold(self.zero, |sum, &[x, y]| sum + (self.times)(x[i], y[i]));
        let diagonals = |end| (1..end).fold(self.zero, |sum, i| sum + diagonal(i));
        if inner.len() < 2 {
            return inner.fold(sum, |sum, i| sum + diagonal(i));
        }
        for (i, j) in inner.clone().zip(inner.clone().rev()).take(inner.len() / 2) {
            sum = self.factors.iter().fold(sum, |sum, &[x, y]| sum + (self.times)(x[i] + x[j], y[i] + y[j]));
        }
        let middle = if self.k.is_multiple_of(2) { diagonal(self.k / 2) << 1 } else { self.zero };
        sum + middle - (diagonals(inner.end) - diagonals(inner.start))
    }
}
