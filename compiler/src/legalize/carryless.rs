//! Spells out carry-less products in ordinary ones, where the target has none.

use crate::build::{Val, rewrite};
use crate::ir::{Func, Op, Type};
use crate::target::Target;

/// `func` without [`Op::Carryless`], unless `target` has it. The two halves of a product share their work.
pub fn lower(func: &Func, target: &Target) -> Func {
    if target.has_carryless || !func.any(|inst| matches!(inst.op, Op::Carryless(_))) {
        return func.clone();
    }
    rewrite(func, func.stage, |_, inst, args| {
        let (Op::Carryless(half), &[x, y]) = (inst.op, args) else { return None };
        let [x, y] = [x, y].map(|x| [x, x >> 32].map(|word| word.cast(Type::U32)));
        // Karatsuba's three products.
        let [low, high] = [0, 1].map(|k| of_words(x[k], y[k]));
        let middle = of_words(x[0] ^ x[1], y[0] ^ y[1]) ^ low ^ high;
        Some(if half == 0 { low ^ middle << 32 } else { high ^ middle >> 32 })
    })
}

/// With every fourth bit of each factor, at most eight terms meet in one place of a product. Their carries
/// stay within the three bits above it, which are masked away.
fn of_words<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    let spaced = |x: Val<'b>, k: u32| (x & 0x1111_1111u32 << (k % 4)).cast(Type::U64);
    let part = |k: u32| {
        let [a, b, c, d] = [0, 1, 2, 3].map(|j| spaced(x, j) * spaced(y, 4 + k - j));
        (a ^ b ^ c ^ d) & 0x1111_1111_1111_1111u64 << k
    };
    part(0) | part(1) | part(2) | part(3)
}
