//! Lowers a function for each kind of target, and runs it on big integers.

use accfuse_compiler::build::{Builder, Val};
use accfuse_compiler::ir::{Func, Stage, Type, verify};
use accfuse_compiler::legalize::limbs;
use num_bigint::BigInt;
use num_traits::ToPrimitive;
use rand::{RngExt, rngs::SmallRng, seq::IndexedRandom};

pub use crate::common::targets;

pub const WIDTHS: [u32; 7] = [64, 96, 128, 160, 256, 512, 1248];

pub fn types() -> impl Iterator<Item = Type> {
    WIDTHS.into_iter().flat_map(|bits| [Type::uint(bits), Type::sint(bits)])
}

pub fn power(exponent: u32) -> BigInt {
    BigInt::from(1) << exponent
}

/// The value of `ty` that has the low bits of `x`. A float stands for its bits.
pub fn wrap(x: &BigInt, ty: Type) -> BigInt {
    let low: BigInt = x & (power(ty.bits()) - 1);
    if ty.is_signed() && low.bit(u64::from(ty.bits()) - 1) { low - power(ty.bits()) } else { low }
}

/// A number below `2^bits`. Half of them are made of the words that provoke carries and corrections.
pub fn number(bits: u32, rng: &mut SmallRng) -> BigInt {
    const HALF: u64 = 1 << 63;
    const EDGES: [u64; 12] = [0, 0, 1, 2, HALF - 1, HALF, HALF + 1, !1, !0, !0, !0 << 32, !0 >> 32];
    let edge_share = *[0.0, 0.0, 0.6, 1.0].choose(rng).unwrap();
    let mut word = || if rng.random_bool(edge_share) { *EDGES.choose(rng).unwrap() } else { rng.random() };
    let words = bits.div_ceil(64);
    (0..words).fold(BigInt::ZERO, |high, _| (high << 64) + word()) >> (64 * words - bits)
}

/// A value of `ty`: an extreme, or one of full or of any length.
pub fn sample(ty: Type, rng: &mut SmallRng) -> BigInt {
    let bits = ty.bits();
    let size = match rng.random_range(0..8) {
        0 => BigInt::from(rng.random_range(0..3)),
        1 => power(bits - 1) - rng.random_range(0..2),
        2..5 => number(bits, rng),
        _ => number(rng.random_range(0..=bits), rng),
    };
    wrap(&if rng.random_ratio(1, 4) { -size } else { size }, ty)
}

pub fn constant<'b>(b: &'b Builder, ty: Type, x: &BigInt) -> Val<'b> {
    b.words(ty, |k| wrap(&(x >> (64 * k)), Type::U64).to_u64().unwrap())
}

/// A function, lowered for each of the [`targets`].
pub struct Lowered {
    original: Func,
    pub funcs: [Func; 3],
}

impl Lowered {
    pub fn new(params: &[Type], build: impl for<'b> Fn(&'b Builder, &[Val<'b>]) -> Vec<Val<'b>>) -> Self {
        let b = Builder::new(Stage::Total);
        let params: Vec<Val> = params.iter().map(|&ty| b.param(ty)).collect();
        let original = b.finish(&build(&b, &params));
        verify(&original).unwrap();
        let funcs = targets().map(|target| {
            let func = limbs::lower(&original, &target);
            verify(&func).unwrap();
            assert!(!func.any(|inst| inst.ty.is_int() && inst.ty.bits() > target.int_bits), "{func}");
            func
        });
        Self { original, funcs }
    }

    /// Asserts that every target computes `expected`, wrapped to the types of the results.
    pub fn check(&self, args: &[&BigInt], expected: &[BigInt]) {
        assert_eq!(expected.len(), self.original.body.results.len());
        for (target, func) in targets().iter().zip(&self.funcs) {
            let split = |(x, ty): (&BigInt, Type)| {
                let parts =
                    limbs::part_types(ty, target).into_iter().zip((0..).step_by(target.limb_bits as usize));
                parts
                    .map(|(part, start)| wrap(&(x >> start), part.unsigned()).to_u64().unwrap())
                    .collect::<Vec<_>>()
            };
            let types = self.original.params.iter().map(|&param| self.original.ty(param));
            let words: Vec<u64> = args.iter().copied().zip(types).flat_map(split).collect();
            let mut results = crate::common::run(func, &words).into_iter();
            for (k, (x, ty)) in expected.iter().zip(self.original.result_types()).enumerate() {
                let wanted = split((x, ty));
                let found: Vec<u64> = results.by_ref().take(wanted.len()).collect();
                let machine = (target.int_bits, target.limb_bits);
                assert!(
                    found == wanted,
                    "result {k} ({ty}) of {args:x?} on {machine:?}: {found:x?}, not {wanted:x?}"
                );
            }
        }
    }
}
