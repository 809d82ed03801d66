//! Arithmetic on constants, for constant folding and for shape arithmetic on the host. The interpreter does
//! not use it, so that tests compare two independent implementations.

use super::{Op, Type};

/// The bits of `op` applied to `args`, or `None` if it is no plain arithmetic of at most 64 bits.
#[inline]
pub fn eval(op: Op, ty: Type, args: &[(Type, u64)]) -> Option<u64> {
    // A fast path for the counters of loops over arrays, which the host evaluates at every step.
    Some(match (op, args) {
        (Op::Add, &[(Type::U64, a), (_, b)]) => a.wrapping_add(b),
        (Op::Sub, &[(Type::U64, a), (_, b)]) => a.wrapping_sub(b),
        (Op::Lt, &[(Type::U64, a), (_, b)]) => (a < b).into(),
        (Op::Le, &[(Type::U64, a), (_, b)]) => (a <= b).into(),
        (Op::And, &[(Type::Bool, a), (_, b)]) => a & b,
        _ => return of_any_type(op, ty, args),
    })
}

fn of_any_type(op: Op, ty: Type, args: &[(Type, u64)]) -> Option<u64> {
    if ty.bits() > 64 || args.iter().any(|(ty, _)| ty.bits() > 64) {
        return None;
    }
    let bits = match (op, args) {
        (Op::Const(bits), []) => bits,
        (Op::Select, &[(_, test), (_, yes), (_, no)]) => {
            if test != 0 {
                yes
            } else {
                no
            }
        }
        (Op::Bitcast | Op::AtMost(_), &[(_, bits)]) => bits,
        (Op::MulWords, &[(_, x), (_, y)]) => u64::from(x as u32) * u64::from(y as u32),
        (Op::DivWide, &[(_, high), (_, low), (_, d)]) => {
            (u128::from(high) << 64 | u128::from(low)).checked_div(d.into())? as u64
        }
        (Op::FloatWord(k), &[(_, bits)]) => bits >> (32 * k),
        (Op::FloatFromWords, &[(_, low), (_, high)]) => high << 32 | low,
        (Op::Cast, &[(from, bits)]) => cast(from, ty, bits),
        (_, [(from, _), ..]) if from.is_float() => float(op, *from, args)?,
        (_, [(from, _), ..]) => integer(op, *from, args)? as u64,
        _ => return None,
    };
    Some(bits & ty.mask())
}

fn cast(from: Type, to: Type, bits: u64) -> u64 {
    match (from.is_float(), to) {
        (true, Type::F32 | Type::F64) => to.float_bits(from.float_value(bits)),
        (true, _) => {
            let (least, greatest) = to.int_range();
            (from.float_value(bits) as i128).clamp(least, greatest) as u64
        }
        // Going through `f64` would round twice.
        (false, Type::F32) => (from.int_value(bits) as f32).to_bits().into(),
        (false, Type::F64) => (from.int_value(bits) as f64).to_bits(),
        (false, _) => from.int_value(bits) as u64,
    }
}

fn integer(op: Op, ty: Type, args: &[(Type, u64)]) -> Option<i128> {
    let arg = |k: usize| args.get(k).map_or(0, |&(ty, bits)| ty.int_value(bits));
    let (a, b, c, d) = (arg(0), arg(1), arg(2), arg(3));
    let (bits, width) = (args[0].1, ty.bits());
    let divisor = if b == 0 { 1 } else { b };
    Some(match op {
        Op::Add | Op::AddCarry => a + b + c,
        Op::Sub | Op::SubBorrow => a - b - c,
        Op::Mul | Op::MulAddLow => a.wrapping_mul(b).wrapping_add(c + d),
        Op::MulAddHigh => (a.wrapping_mul(b).wrapping_add(c + d) as u128 >> width) as i128,
        Op::MulAdd52(half) => {
            let digit = |x: i128| x & ((1 << 52) - 1);
            c + digit((digit(a) * digit(b)) >> (52 * half))
        }
        Op::Carryless(half) => {
            let terms = (0..64).filter(|k| b >> k & 1 == 1).map(|k| a << k);
            terms.fold(0, |sum, term| sum ^ term) >> (64 * half)
        }
        Op::CarryOut => (a + b + c) >> width,
        Op::BorrowOut => (a < b + c).into(),
        Op::Div => a / divisor,
        Op::Rem => a % divisor,
        Op::Neg => -a,
        Op::Abs => a.abs(),
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Not => !a,
        Op::Shl => a << b.min(64),
        Op::Shr => a >> b.min(64),
        Op::Rotate => {
            let shifted = u128::from(bits) << (b as u32 % width);
            (shifted | shifted >> width) as i128
        }
        Op::CountOnes => bits.count_ones().into(),
        Op::LeadingZeros => (bits.leading_zeros() - (64 - width)).into(),
        Op::TrailingZeros => bits.trailing_zeros().min(width).into(),
        Op::SwapBytes => (bits.swap_bytes() >> (64 - width)).into(),
        Op::ReverseBits => (bits.reverse_bits() >> (64 - width)).into(),
        Op::Eq => (a == b).into(),
        Op::Ne => (a != b).into(),
        Op::Lt => (a < b).into(),
        Op::Le => (a <= b).into(),
        _ => return None,
    })
}

/// Computes in `f64`. That has more than twice the precision of `f32`, so rounding twice gives the same
/// result as rounding once.
fn float(op: Op, ty: Type, args: &[(Type, u64)]) -> Option<u64> {
    let arg = |k: usize| args.get(k).map_or(0.0, |&(ty, bits)| ty.float_value(bits));
    let (a, b) = (arg(0), arg(1));
    let sign = 1 << (ty.bits() - 1);
    let value = match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Div => a / b,
        Op::Rem => a % b,
        Op::Min => {
            if b < a || a.is_nan() {
                b
            } else {
                a
            }
        }
        Op::Max => {
            if b > a || a.is_nan() {
                b
            } else {
                a
            }
        }
        // Rust's `mul_add` calls the C library, and MinGW's rounds twice.
        Op::Fma if ty == Type::F32 => libm::fmaf(a as f32, b as f32, arg(2) as f32).into(),
        Op::Fma => libm::fma(a, b, arg(2)),
        Op::Sqrt => a.sqrt(),
        Op::Floor => a.floor(),
        Op::Ceil => a.ceil(),
        Op::Trunc => a.trunc(),
        Op::RoundEven => a.round_ties_even(),
        Op::Neg => return Some(args[0].1 ^ sign),
        Op::Abs => return Some(args[0].1 & !sign),
        Op::IsNan => return Some(a.is_nan().into()),
        Op::Eq => return Some((a == b).into()),
        Op::Ne => return Some((a != b).into()),
        Op::Lt => return Some((a < b).into()),
        Op::Le => return Some((a <= b).into()),
        _ => return None,
    };
    Some(ty.float_bits(value))
}
