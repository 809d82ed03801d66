//! Spells out the operations that a CPU has no instruction for, from those that it has.
//!
//! Cranelift knows how to do nearly all of them, so little is expanded for the baseline. From AVX2
//! on, what is left is one instruction for each register, with two exceptions that go lane by
//! lane: dividing 64-bit integers, and under AVX2 converting them to and from floats. A float that
//! is out of range may then be cast to any integer.

use crate::arithmetic::small;
use crate::build::Val;
use crate::ir::{Op, Type};
use crate::legalize::machine::long_mul_add;
use crate::legalize::pairs;
use crate::target::Isa;

/// Expands operations for one instruction set.
#[derive(Clone, Copy)]
pub struct Expander(pub Isa);

impl Expander {
    /// `op` on scalars or vectors.
    pub fn apply<'b>(self, op: Op, ty: Type, args: &[Val<'b>]) -> Val<'b> {
        let (is_vector, is_wide) = (args.iter().any(|arg| arg.lanes() > 1), self.0 >= Isa::Avx2);
        let expanded = match (is_vector, is_wide) {
            (false, false) => (op == Op::MulWords).then(|| words(args[0], args[1])),
            (false, true) => self
                .of_any(op, ty, args)
                .or_else(|| of_scalars(op, ty, args))
                .or_else(|| pairs::expand(op, args)),
            (true, false) => self.carries(op, args).or_else(|| self.products(op, ty, args)),
            (true, true) => (self.of_any(op, ty, args))
                .or_else(|| self.carries(op, args))
                .or_else(|| self.products(op, ty, args))
                .or_else(|| self.comparisons(op, ty, args))
                .or_else(|| self.shifts(op, ty, args))
                .or_else(|| self.counts(op, args[0])),
        };
        expanded.unwrap_or_else(|| args[0].builder.op(op, ty, args))
    }

    /// The product of two integers.
    pub fn times<'b>(self, x: Val<'b>, y: Val<'b>) -> Val<'b> {
        match y.constant().filter(|factor| factor.is_power_of_two()) {
            Some(factor) => {
                self.apply(Op::Shl, x.ty(), &[x, x.builder.int(Type::U32, factor.ilog2().into())])
            }
            None => self.apply(Op::Mul, x.ty(), &[x, y]),
        }
    }

    /// `op`, computed in a wider type.
    fn by_way_of<'b>(self, wider: Type, op: Op, ty: Type, args: &[Val<'b>]) -> Val<'b> {
        let widen = |(k, &arg): (usize, &Val<'b>)| if op.takes_scalar(k) { arg } else { arg.cast(wider) };
        self.apply(op, wider, &args.iter().enumerate().map(widen).collect::<Vec<_>>()).cast(ty)
    }

    /// The expansions that scalars and vectors share from AVX2 on.
    fn of_any<'b>(self, op: Op, ty: Type, args: &[Val<'b>]) -> Option<Val<'b>> {
        let (x, from) = (args[0], args[0].ty());
        Some(match op {
            Op::Cast if from.is_float() && ty.is_int() => {
                let (least, greatest) = ty.int_range();
                let bounded =
                    x.ge((greatest + 1) as f64).select(x.builder.int(ty, greatest), self.truncate(x, ty));
                let is_above_least = x.gt(least as f64);
                match ty.is_signed() {
                    true => is_above_least.select(bounded, x.equals(x).select(bounded.like(least), 0)),
                    false => is_above_least.select(bounded, 0),
                }
            }
            Op::Cast if from.is_int() && ty.is_float() => self.float_of(x, ty),
            Op::MulReduce => mul_reduce(args),
            Op::FloatWord(k) => (x.to_bits() >> (32 * u32::from(k))).cast(ty),
            Op::FloatFromWords => (args[1].cast(Type::U64) << 32 | x.cast(Type::U64)).bitcast(ty),
            Op::Rotate if ty.bits() < 32 || !self.rotates(x, args[1]) => {
                let shifted = |op, amount| self.apply(op, ty.unsigned(), &[x.cast(ty.unsigned()), amount]);
                (shifted(Op::Shl, args[1]) | shifted(Op::Shr, -args[1] & (ty.bits() - 1))).cast(ty)
            }
            Op::ReverseBits => {
                let swap = |bits: Val<'b>, distance: u32| {
                    let lower = u64::MAX / ((1 << distance) + 1);
                    (bits & lower) << distance | (bits >> distance) & lower
                };
                let bytes = x.cast(ty.unsigned()).swap_bytes().cast(Type::uint(ty.bits().max(16)));
                [1, 2, 4].into_iter().fold(bytes, swap).cast(ty)
            }
            _ => return None,
        })
    }

    /// Whether one instruction rotates. A scalar rotates by a variable amount only from one particular register.
    /// AVX2 has no rotation, but can shuffle whole bytes.
    fn rotates(self, x: Val, amount: Val) -> bool {
        match x.lanes().max(amount.lanes()) {
            1 => amount.constant().is_some(),
            _ => self.0 >= Isa::Avx512 || amount.constant().is_some_and(|bits| bits % 8 == 0),
        }
    }

    /// A float that is in the range of `ty`, rounded toward zero. AVX2 has only signed conversions.
    fn truncate(self, x: Val, ty: Type) -> Val {
        if ty.is_signed() || self.0 >= Isa::Avx512 {
            return x.cast(ty);
        }
        let top_bit = 1u64 << (ty.bits() - 1);
        let is_low = x.lt(top_bit as f64);
        let rest = is_low.select(x, x - top_bit as f64).cast(ty.signed()).cast(ty);
        is_low.select(rest, rest ^ top_bit)
    }

    fn float_of(self, x: Val, ty: Type) -> Val {
        let (from, signed) = (x.ty(), x.ty().signed());
        if from.bits() < 32 {
            return x.cast(Type::I32).cast(ty);
        }
        if from.bits() == 64 && ty == Type::F64 && x.lanes() > 1 && self.0 < Isa::Avx512 {
            // Each half becomes the low bits of a float, and only their sum is inexact.
            let (bits, bias) = (x.cast(Type::U64), if from.is_signed() { 1u64 << 31 } else { 0 });
            let high = ((bits >> 32) ^ (2f64.powi(84).to_bits() | bias)).bitcast(ty);
            let low = (bits & u32::MAX | 2f64.powi(52).to_bits()).bitcast(ty);
            return (high - (2f64.powi(84) + (bias << 32) as f64 + 2f64.powi(52))) + low;
        }
        if from.is_signed() || self.0 >= Isa::Avx512 {
            return x.cast(ty);
        }
        if from.bits() < ty.bits() {
            return (x ^ (1u32 << 31)).cast(signed).cast(ty) + (1u32 << 31);
        }
        // Half of a large number rounds as the whole does, if it keeps a trace of the lowest bit.
        let is_large = x.cast(signed).lt(0);
        let converted = is_large.select(x >> 1 | x & 1, x).cast(signed).cast(ty);
        is_large.select(converted + converted, converted)
    }

    /// Vectors have no carry flag.
    fn carries<'b>(self, op: Op, args: &[Val<'b>]) -> Option<Val<'b>> {
        let &[x, y, c] = args else { return None };
        let top =
            |bits| self.apply(Op::Shr, x.ty(), &[bits, x.builder.int(Type::U32, (x.ty().bits() - 1).into())]);
        let compares = self.0 >= Isa::Neon && c.constant() == Some(0);
        let less = |x, y| self.apply(Op::Lt, Type::Bool, &[x, y]).cast(c.ty());
        Some(match op {
            Op::AddCarry => x + y + c,
            Op::SubBorrow => x - y - c,
            Op::CarryOut if compares => less(x + y, x),
            Op::BorrowOut if compares => less(x, y),
            // What leaves the top bit follows from the top bits of the operands and of the result.
            Op::CarryOut => top((x & y) | ((x | y) & !(x + y + c))),
            Op::BorrowOut => top((!x & y) | (!(x ^ y) & (x - y - c))),
            _ => return None,
        })
    }

    fn products<'b>(self, op: Op, ty: Type, args: &[Val<'b>]) -> Option<Val<'b>> {
        let times = |x: Val<'b>, y: Val<'b>| {
            if x.lanes().max(y.lanes()) == 1 {
                return words(x, y);
            }
            let is_masked = |x: Val| x.op() == Op::And && x.arg(1).splatted() == Some(u32::MAX.into());
            let operands = [x, y].map(|x| if is_masked(x) { x.arg(0) } else { x }.cast(Type::U64));
            x.builder.op(Op::MulWords, Type::U64, &operands)
        };
        let is_word = |x: Val| x.at_most() <= u32::MAX.into();
        Some(match (op, args) {
            _ if !ty.is_int() => return None,
            (Op::Mul, _) if ty.bits() == 8 && self.0 >= Isa::Avx2 => {
                self.by_way_of(Type::uint(16), op, ty, args)
            }
            (Op::Mul, &[x, y]) if ty.bits() == 64 && is_word(x) && is_word(y) => times(x, y).cast(ty),
            (Op::Mul, &[x, y]) if ty.bits() == 64 && self.0 == Isa::Avx2 => {
                let [x, y] = [x, y].map(|x| x.cast(Type::U64));
                (times(x, y) + ((times(x >> 32, y) + times(x, y >> 32)) << 32)).cast(ty)
            }
            (Op::MulAddLow, &[x, y, c, d]) if ty.bits() == 64 => long_mul_add([x, y, c, d], times).0,
            (Op::MulAddHigh, &[x, y, c, d]) if ty.bits() == 64 => long_mul_add([x, y, c, d], times).1,
            (Op::MulAddLow, &[x, y, c, d]) => self.times(x, y) + c + d,
            (Op::MulAddHigh, &[_, _, c, d])
                if (ty.bits() == 32 || ty == Type::uint(16) && self.0 >= Isa::Avx2)
                    && [c, d].iter().all(|x| x.constant() == Some(0)) =>
            {
                return None;
            }
            (Op::MulAddHigh, _) => {
                let double = Type::uint(2 * ty.bits());
                let [x, y, c, d] = [0, 1, 2, 3].map(|k| args[k].cast(double));
                ((self.times(x, y) + c + d) >> ty.bits()).cast(ty)
            }
            // The float has at least twice the bits of the integers, so rounding never takes the quotient
            // across a whole number.
            (Op::Div, &[x, y]) if ty.bits() <= 32 => {
                let (float, whole) = if ty.bits() == 32 { (Type::F64, ty) } else { (Type::F32, Type::I32) };
                self.truncate(self.float_of(x, float) / self.float_of(y, float), whole).cast(ty)
            }
            _ => return None,
        })
    }

    /// AVX2 compares only signed integers, and has no 64-bit minimum.
    fn comparisons<'b>(self, op: Op, ty: Type, args: &[Val<'b>]) -> Option<Val<'b>> {
        let (x, from) = (args[0], args[0].ty());
        // `test ? x + y : x` becomes `x + (test ? y : 0)`, since a mask costs less than a blend.
        if let (Op::Select, &[test, yes, no]) = (op, args)
            && self.0 < Isa::Avx512
            && ty.is_int()
            && yes.op() == Op::Add
            && yes.arg(0) == no
        {
            return Some(no + test.select(yes.arg(1), 0));
        }
        if self.0 >= Isa::Avx512 || !from.is_int() {
            return None;
        }
        let less = |x, y| self.apply(Op::Lt, Type::Bool, &[x, y]);
        Some(match (op, args) {
            (Op::Lt | Op::Le, &[_, y]) if !from.is_signed() => {
                let top = (x.at_most() | y.at_most()) & 1 << (from.bits() - 1);
                let flipped = [x, y].map(|x| (x ^ top).cast(from.signed()));
                x.builder.op(op, ty, &flipped)
            }
            (Op::Min, &[_, y]) if ty.bits() == 64 => less(y, x).select(y, x),
            (Op::Max, &[_, y]) if ty.bits() == 64 => less(x, y).select(y, x),
            (Op::Abs, _) if ty == Type::I64 => x.lt(0).select(-x, x),
            _ => return None,
        })
    }

    fn shifts<'b>(self, op: Op, ty: Type, args: &[Val<'b>]) -> Option<Val<'b>> {
        let &[x, amount] = args else { return None };
        let has_all = self.0 >= Isa::Avx512;
        Some(match op {
            Op::Shl | Op::Shr if ty.bits() < 32 && amount.lanes() > 1 && !has_all => {
                self.by_way_of(ty.with_bits(32), op, ty, args)
            }
            Op::Shl | Op::Shr if ty.bits() == 8 => self.by_way_of(ty.with_bits(16), op, ty, args),
            Op::Shr if ty == Type::I64 && !has_all => {
                let sign = x.lt(0).select(x.like(-1), 0);
                if amount.constant() == Some(63) {
                    sign
                } else {
                    ((x ^ sign).cast(Type::U64) >> amount).cast(ty) ^ sign
                }
            }
            _ => return None,
        })
    }

    fn counts(self, op: Op, x: Val) -> Option<Val> {
        if !matches!(op, Op::CountOnes | Op::LeadingZeros | Op::TrailingZeros) {
            return None;
        }
        let (bits, x) = (x.ty().bits(), x.cast(x.ty().unsigned()));
        let word = x.cast(Type::uint(bits.max(32)));
        let (width, count) = (word.ty().bits(), |op, x| self.apply(op, Type::U32, &[x]));
        Some(match op {
            Op::CountOnes if self.0 >= Isa::Avx512Ifma => word.count_ones(),
            Op::CountOnes => {
                const ONES_OF_DIGITS: u64 = 0x4332_3221_3221_2110;
                let apply = |op, x| word.builder.op_with_lanes(op, word.ty(), word.lanes(), &[x]);
                let [low, high] =
                    [word, word >> 4].map(|x| apply(Op::LookUp(ONES_OF_DIGITS), x & (u64::MAX / 17)));
                match bits {
                    64 => apply(Op::SumBytes, low + high).cast(Type::U32),
                    _ => ((low + high) * 0x0101_0101) >> 24,
                }
            }
            Op::LeadingZeros if self.0 >= Isa::Avx512 => word.leading_zeros() - (width - bits),
            Op::LeadingZeros => -self.significant_bits(word) + bits,
            _ if self.0 == Isa::Avx512 => -count(Op::LeadingZeros, !x & (x - 1)) + bits,
            _ => count(Op::CountOnes, !x & (x - 1)),
        })
    }

    /// The number of bits up to the leading one, read from the exponent of a float. Clearing the bit after
    /// the leading one keeps rounding from carrying into the exponent. Adding a half gives 0 the right
    /// exponent too.
    fn significant_bits(self, x: Val) -> Val {
        let sparse = x & !(x >> 1);
        if x.ty().bits() == 64 {
            return ((self.float_of(sparse, Type::F64) + 0.5).to_bits() >> 52).cast(Type::U32) - 1022;
        }
        // If the top bit is set the float is negative, and its sign makes this too large. The `min` gives 32
        // then.
        (((sparse.cast(Type::I32).cast(Type::F32) + 0.5).to_bits() >> 23) - 126).min(32)
    }
}

/// [`Op::MulWords`] on scalars.
fn words<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    (x.cast(Type::U64) & u32::MAX) * (y.cast(Type::U64) & u32::MAX)
}

/// [`Op::MulReduce`]. The vector multiplier reads only the even 32-bit lanes, so the odd ones are shifted
/// there for a second product.
fn mul_reduce<'b>(args: &[Val<'b>]) -> Val<'b> {
    let (b, lanes) = (args[0].builder, args.iter().map(|arg| arg.lanes()).max().unwrap_or(1));
    let times =
        |is_signed, x: Val<'b>, y| x.binary(if is_signed { Op::MulSignedWords } else { Op::MulWords }, y);
    match lanes {
        1 => return small::scalar_mul_reduce(args),
        // Two words fill a vector once they are widened, so they need no second product.
        2 => {
            let widened = |x: Val<'b>| {
                vec![if x.lanes() == 1 { x.cast(Type::U64).splat(2) } else { x.cast(Type::U64) }]
            };
            return small::mul_reduce(args, widened, |x| (x[0] >> 32).cast(Type::U32), times);
        }
        _ => {}
    }
    let words = |x: Val<'b>, k| match x.lanes() {
        1 => x.cast(Type::U64).splat(lanes / 2),
        _ if x.op() == Op::Splat => x.arg(0).cast(Type::U64).splat(lanes / 2),
        _ => b.op_with_lanes(Op::Words(k), Type::U64, lanes / 2, &[x]),
    };
    small::mul_reduce(
        args,
        |x| vec![words(x, 0), words(x, 1)],
        |halves| b.op_with_lanes(Op::HighWords, Type::U32, lanes, halves),
        times,
    )
}

/// Scalar carries and wide products have 64 bits, and there is no scalar IFMA.
fn of_scalars<'b>(op: Op, ty: Type, args: &[Val<'b>]) -> Option<Val<'b>> {
    let long = |k: usize| args[k].cast(Type::U64);
    let (total, is_high) = match op {
        Op::MulAdd52(half) => {
            let digit = |x: Val<'b>| x & ((1u64 << 52) - 1);
            let (low, high) = digit(args[0]).wide_mul_add(digit(args[1]), 0, 0);
            return Some(args[2] + if half == 0 { digit(low) } else { high << 12 | low >> 52 });
        }
        Op::MulWords => return Some(words(args[0], args[1])),
        _ if ty.bits() == 64 => return None,
        Op::MulAddLow | Op::MulAddHigh => (long(0) * long(1) + long(2) + long(3), op == Op::MulAddHigh),
        Op::AddCarry | Op::CarryOut => (long(0) + long(1) + long(2), op == Op::CarryOut),
        Op::SubBorrow => (long(0) - long(1) - long(2), false),
        Op::BorrowOut => ((long(0) - long(1) - long(2)) >> 63, false),
        _ => return None,
    };
    Some(if is_high { total >> ty.bits() } else { total }.cast(ty))
}
