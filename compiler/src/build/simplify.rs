//! Algebraic simplification, one instruction at a time, as it is built.
//!
//! Every rule is exact, to the bit. A rule that drops an operand would also drop its fault, so those rules
//! are kept in `absorption` and apply only to operands that cannot have one. No rule introduces an operation
//! or a type that a target might lack, so legal code stays legal.

use smallvec::SmallVec;

use super::{Builder, Val};
use crate::field::Modular;
use crate::ir::{Op, Type, eval};

/// A simpler value that equals `op(args)`, if there is one.
pub(super) fn simplify<'b>(b: &'b Builder, op: Op, ty: Type, args: &[Val<'b>]) -> Option<Val<'b>> {
    let first = *args.first()?;
    let constants: Option<SmallVec<[_; 4]>> =
        args.iter().map(|arg| Some((arg.ty(), arg.constant()?))).collect();
    if let Some(bits) = constants.and_then(|constants| eval(op, ty, &constants)) {
        return Some(b.bits(ty, bits));
    }
    if op.commutes() && first.constant().is_some() && args[1].constant().is_none() && !first.ty().is_float() {
        let mut swapped: SmallVec<[Val; 4]> = args.into();
        swapped.swap(0, 1);
        return Some(b.op(op, ty, &swapped));
    }
    let faultless = || !args.iter().any(|arg| arg.is_tainted());
    conversion(op, ty, args)
        .or_else(|| choice(op, args))
        .or_else(|| {
            if first.ty().is_float() { float_identity(op, args) } else { integer_identity(op, ty, args) }
        })
        .or_else(|| if faultless() && !first.ty().is_float() { absorption(b, op, ty, args) } else { None })
}

fn is(val: Val, bits: u64) -> bool {
    val.constant() == Some(bits)
}

fn is_ones(val: Val) -> bool {
    is(val, val.ty().mask())
}

fn conversion<'b>(op: Op, ty: Type, args: &[Val<'b>]) -> Option<Val<'b>> {
    let x = args[0];
    match (op, x.op()) {
        (Op::Cast, _) if x.ty() == ty => Some(x),
        (Op::Bitcast, Op::Bitcast) if x.arg(0).ty() == ty => Some(x.arg(0)),
        (Op::Cast, Op::Cast) if x.ty().is_int() && ty.is_int() && !x.arg(0).ty().is_float() => {
            let source = x.arg(0);
            let truncates = ty.bits() <= x.ty().bits();
            let keeps_its_value = if source.is_natural() {
                x.ty().bits() > 64 || source.at_most() <= x.ty().int_range().1 as u64
            } else {
                x.ty().bits() > source.ty().bits() && (x.ty().is_signed() || !source.ty().is_signed())
            };
            (truncates || keeps_its_value).then(|| source.cast(ty))
        }
        (Op::Part(k), Op::Compose) => {
            let is_faultless = |other: u8| other == k || !x.arg(other.into()).is_tainted();
            (0..x.ty().part_count()).all(is_faultless).then(|| x.arg(k.into()))
        }
        (Op::AtMost(limit), _) if x.at_most() <= limit => Some(x),
        _ => None,
    }
}

/// The rules of `select` and of the operations that steer faults.
fn choice<'b>(op: Op, args: &[Val<'b>]) -> Option<Val<'b>> {
    Some(match (op, args) {
        (Op::Select, &[test, yes, _]) if is(test, 1) => yes,
        (Op::Select, &[test, _, no]) if is(test, 0) => no,
        (Op::Select, &[test, yes, no]) if yes == no && !test.is_tainted() => yes,
        (Op::Select, &[test, yes, no]) if test.op() == Op::Not => test.arg(0).select(no, yes),
        (Op::Select, &[test, yes, no]) if yes.op() == Op::Select && yes.arg(0) == test => {
            test.select(yes.arg(1), no)
        }
        (Op::Select, &[test, yes, no]) if no.op() == Op::Select && no.arg(0) == test => {
            test.select(yes, no.arg(2))
        }
        (Op::Select, &[test, yes, no]) if yes.ty() == Type::Bool && !yes.is_tainted() && !no.is_tainted() => {
            match (yes.constant(), no.constant()) {
                (_, Some(0)) => test & yes,
                (_, Some(_)) => !test | yes,
                (Some(0), _) => !test & no,
                (Some(_), _) => test | no,
                _ => return None,
            }
        }
        (Op::After, &[value, other]) if !other.is_tainted() || value == other => value,
        (Op::Holds | Op::Observe, &[value, ..]) if !value.is_tainted() => value,
        (Op::NonZero(_), &[divisor, _]) if divisor.constant().is_some_and(|bits| bits != 0) => divisor,
        (Op::InBounds(_), &[index, extent])
            if extent.constant().is_some_and(|extent| index.at_most() < extent) =>
        {
            index
        }
        _ => return None,
    })
}

fn float_identity<'b>(op: Op, args: &[Val<'b>]) -> Option<Val<'b>> {
    let x = args[0];
    let is_number = |val: Val, number: f64| is(val, val.ty().float_bits(number));
    Some(match (op, args) {
        (Op::Mul | Op::Div, &[_, y]) if is_number(y, 1.0) => x,
        (Op::Add, &[_, y]) if is_number(y, -0.0) => x,
        (Op::Add, &[_, y]) if is_number(x, -0.0) => y,
        (Op::Neg, _) if x.op() == Op::Neg => x.arg(0),
        (Op::Abs, _) if matches!(x.op(), Op::Neg | Op::Abs) => x.arg(0).abs(),
        // The reciprocal of a power of two is exact, so the product rounds as the quotient does.
        (Op::Div, &[_, y]) => {
            let divisor = y.ty().float_value(y.constant()?);
            let is_power_of_two = divisor.to_bits() << 12 == 0 && (1e-30..1e30).contains(&divisor.abs());
            if is_power_of_two { x * (1.0 / divisor) } else { return None }
        }
        _ => return None,
    })
}

fn integer_identity<'b>(op: Op, ty: Type, args: &[Val<'b>]) -> Option<Val<'b>> {
    let x = args[0];
    let continues_chain = |y: Val| x.op() == op && y.constant().is_some() && x.arg(1).constant().is_some();
    Some(match (op, args) {
        (Op::Add | Op::Sub | Op::Or | Op::Xor | Op::Shl | Op::Shr | Op::Rotate, &[_, y]) if is(y, 0) => x,
        (Op::Modular(Modular::Add | Modular::Sub, _), &[_, y]) if is(y, 0) => x,
        (Op::Modular(Modular::Add, _), &[_, y]) if is(x, 0) => y,
        (Op::Mul | Op::Div, &[_, y]) if is(y, 1) => x,
        (Op::And | Op::Or | Op::Min | Op::Max, &[_, y]) if x == y => x,
        (Op::And, &[_, y])
            if y.constant().is_some_and(|mask| x.at_most() <= mask && mask & mask.wrapping_add(1) == 0) =>
        {
            x
        }
        (Op::Xor, &[_, y]) if is_ones(y) => !x,
        (Op::Sub, &[_, y]) if y.constant().is_some() => x + -y,
        (Op::Sub, &[_, y]) if is(x, 0) => -y,
        (Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor, &[_, y]) if continues_chain(y) => {
            x.arg(0).binary(op, x.arg(1).binary(op, y))
        }
        (Op::Neg | Op::Not, _) if x.op() == op => x.arg(0),
        (Op::Abs, _) if !ty.is_signed() || x.is_natural() => x,
        (Op::Ne, &[_, y]) => !x.equals(y),
        // Swapping the operands would change whose fault is reported, if both have one.
        (Op::Le, &[_, y]) if !(x.is_tainted() && y.is_tainted()) => !y.lt(x),
        (Op::Eq, &[_, y]) if x.ty() == Type::Bool => !(x ^ y),
        (Op::Min, &[_, y]) if x.is_natural() && y.is_natural() && x.at_most() <= y.constant()? => x,
        (Op::MulAddLow, &[_, y, c, d]) if is(y, 0) => c.add_carry(d, 0).0,
        (Op::MulAddHigh, &[_, y, c, d]) if is(y, 0) => c.add_carry(d, 0).1,
        (Op::MulAdd52(_), &[_, y, c]) if is(x, 0) || is(y, 0) => c,
        (Op::AddCarry | Op::SubBorrow, &[_, y, c]) if is(y, 0) && is(c, 0) => x,
        _ => return None,
    })
}

/// Rules whose result ignores an operand.
fn absorption<'b>(b: &'b Builder, op: Op, ty: Type, args: &[Val<'b>]) -> Option<Val<'b>> {
    let x = args[0];
    let complementary = |y: Val| (x.op() == Op::Not && x.arg(0) == y) || (y.op() == Op::Not && y.arg(0) == x);
    let naturals = |y: Val| x.is_natural() && y.is_natural();
    let value = match (op, args) {
        (Op::Add, &[_, y]) if x.op() == Op::Mul && y.op() == Op::Rem && x.arg(0).op() == Op::Div => {
            let (n, d) = (y.arg(0), y.arg(1));
            let is_alike = [x.arg(0).arg(0), x.arg(0).arg(1), x.arg(1)] == [n, d, d];
            // `n / d * d + n % d` is `n`, except where `d` is 0. The sum is 0 there, and index analysis
            // relies on that.
            return (is_alike && d.constant().is_some_and(|d| d != 0)).then_some(n);
        }
        (Op::Mul | Op::MulWords | Op::And, &[_, y]) if is(x, 0) || is(y, 0) => 0,
        (Op::Or, &[_, y]) if is_ones(y) => -1,
        (Op::And, &[_, y]) if complementary(y) => 0,
        (Op::Or, &[_, y]) if complementary(y) => -1,
        (Op::Sub | Op::Xor | Op::Lt, &[_, y]) if x == y => 0,
        (Op::Eq, &[_, y]) if x == y => 1,
        (Op::Shl | Op::Shr | Op::Rotate, _) if is(x, 0) => 0,
        (Op::Shl, &[_, y]) if y.constant()? >= ty.bits().into() => 0,
        (Op::Shr, &[_, y])
            if x.is_natural() && x.at_most().checked_shr(y.constant()? as u32).unwrap_or(0) == 0 =>
        {
            0
        }
        (Op::Lt, &[_, y]) if naturals(y) && y.constant().is_some_and(|limit| x.at_most() < limit) => 1,
        (Op::Lt, &[_, y]) if naturals(y) && y.at_most() <= x.constant().unwrap_or(0) => 0,
        (Op::Eq, &[_, y]) if x.at_most() < y.constant()? => 0,
        (Op::CarryOut, _)
            if ty.bits() <= 64
                && args.iter().map(|arg| u128::from(arg.at_most())).sum::<u128>() <= ty.mask().into() =>
        {
            0
        }
        (Op::BorrowOut, &[_, y, c]) if is(y, 0) && is(c, 0) => 0,
        _ => return None,
    };
    Some(b.int(ty, value))
}
