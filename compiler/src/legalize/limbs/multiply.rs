//! Schoolbook multiplication: straight-line for few limbs, and loops over blocks for many.

use super::arith::{resized, trimmed};
use super::{Limbs, Lowering, radix52};
use crate::build::Val;

/// The most products of limbs in a multiplication without loops: enough for twelve limbs.
const MAX_UNROLLED_PRODUCTS: usize = 80;

/// The low `len` limbs of `x * y + c + d`, where `c` is no longer than `x`, nor `d` than `y`.
pub(super) fn mul_add<'b>(
    x: &[Val<'b>],
    y: &[Val<'b>],
    c: &[Val<'b>],
    d: &[Val<'b>],
    len: usize,
) -> Limbs<'b> {
    let zero = x[0].like(0);
    let mut sum = resized(c, len, zero);
    for (i, &y) in y.iter().enumerate().take(len) {
        let mut carry = d.get(i).copied().unwrap_or(zero);
        for (k, &x) in (i..len).zip(x) {
            let most = |limb: Val| u128::from(limb.at_most());
            let fits = most(x) * most(y) + most(sum[k]) + most(carry) <= zero.ty().mask().into();
            (sum[k], carry) = if fits || k == len - 1 {
                (x * y + sum[k] + carry, zero)
            } else {
                x.wide_mul_add(y, sum[k], carry)
            };
        }
        if let Some(top) = sum.get_mut(i + x.len()) {
            *top = carry;
        }
    }
    sum
}

impl<'b> Lowering<'b> {
    /// `x * y`, wrapped to their length.
    pub(super) fn multiply(&self, x: &[Val<'b>], y: &[Val<'b>]) -> Limbs<'b> {
        let len = x.len();
        let (x, y) = (trimmed(x), trimmed(y));
        let (long, short) = if x.len() >= y.len() { (x, y) } else { (y, x) };
        let products: usize = (0..short.len()).map(|row| long.len().min(len - row)).sum();
        if self.target.has_ifma && short.len() > 2 && products <= MAX_UNROLLED_PRODUCTS {
            radix52::multiply(long, short, len)
        } else if products <= MAX_UNROLLED_PRODUCTS || short.len() <= 2 {
            mul_add(long, short, &[], &[], len)
        } else {
            resized(&self.multiply_blocks(long, short, len.min(x.len() + y.len())), len, self.zero())
        }
    }

    /// Schoolbook multiplication with a block of limbs for each digit. Each row writes one block more than it
    /// reads, so only the first row needs zeros.
    fn multiply_blocks(&self, x: &[Val<'b>], y: &[Val<'b>], len: usize) -> Limbs<'b> {
        let (block, zero) = (self.block_len(), self.zero());
        let [x_blocks, y_blocks, blocks] = [x.len(), y.len(), len].map(|len| len.div_ceil(block));
        let xs = self.buffer("multiplicand", x_blocks * block, &resized(x, x_blocks * block, zero));
        let ys = self.buffer("multiplier", y_blocks * block, &resized(y, y_blocks * block, zero));
        let product = self.buffer("product", (blocks + 1) * block, &vec![zero; x_blocks * block]);
        let start = |index: Val<'b>| index << block.ilog2();
        self.times(self.index(y_blocks), &[], |i, _| {
            let y = ys.load(start(i), block);
            let columns = (self.index(blocks) - i).min(self.index(x_blocks));
            let carry = self.times(columns, &vec![zero; block], |j, carry| {
                let (x, above) = (xs.load(start(j), block), product.load(start(i + j), block));
                let mut sum = mul_add(&x, &y, &above, carry, 2 * block);
                product.store(start(i + j), &sum[..block]);
                sum.split_off(block)
            });
            product.store(start(i + columns), &carry);
            Vec::new()
        });
        product.load(self.index(0), len)
    }
}
