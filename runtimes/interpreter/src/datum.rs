//! The values of the interpreter, and conversions between them.

use std::rc::Rc;
use std::str::FromStr;

use accfuse_compiler::Error;
use accfuse_compiler::field::Modular;
use accfuse_compiler::ir::{Op, Type, Value};
use half::f16;
use num_bigint::BigInt;
use num_traits::{FromPrimitive, ToPrimitive};

use crate::field::Field;
use crate::integer::Exact;
use crate::{float, integer};

/// A scalar, or the reason that there is none.
#[derive(Clone)]
pub enum Datum {
    /// A `bool`, or an integer of up to 64 bits, as its mathematical value.
    Int(i128),
    /// A wider integer, likewise.
    Wide(Rc<BigInt>),
    F32(f32),
    F64(f64),
    /// The parts of a record, which are all values.
    Record(Rc<[Datum]>),
    /// A failed check, which is reported only if it reaches a result.
    Fault(Error),
    /// It depends on the loop with this first output, which runs only if this reaches a result.
    Waiting(Value),
}

impl Datum {
    /// The value whose little-endian bytes begin `bytes`.
    pub fn read(ty: Type, bytes: &[u8]) -> Self {
        let bytes = &bytes[..ty.bytes() as usize];
        if ty.is_record() {
            let parts = bytes.chunks(ty.part().bytes() as usize);
            return Datum::Record(parts.map(|bytes| Self::read(ty.part(), bytes)).collect());
        }
        if ty.bits() > 64 {
            return Self::integer(ty, BigInt::from_signed_bytes_le(bytes));
        }
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        Self::from_bits(ty, u64::from_le_bytes(word))
    }

    pub fn from_bits(ty: Type, bits: u64) -> Self {
        match ty {
            Type::F32 => Datum::F32(f32::from_bits(bits as u32)),
            Type::F64 => Datum::F64(f64::from_bits(bits)),
            _ => Datum::Int(i128::from(bits).wrap(ty)),
        }
    }

    /// Fills `bytes` with the value, little-endian.
    pub fn write(&self, bytes: &mut [u8]) {
        match self {
            Datum::Wide(value) => {
                let digits = (**value).clone().wrap(Type::uint(8 * bytes.len() as u32)).to_bytes_le().1;
                bytes.fill(0);
                bytes[..digits.len()].copy_from_slice(&digits);
            }
            Datum::Record(parts) => {
                let size = bytes.len() / parts.len();
                parts.iter().zip(bytes.chunks_mut(size)).for_each(|(part, bytes)| part.write(bytes));
            }
            _ => bytes.copy_from_slice(&self.low_bits().to_le_bytes()[..bytes.len()]),
        }
    }

    /// The low 64 bits of a value.
    pub fn low_bits(&self) -> u64 {
        match self {
            Datum::Int(value) => *value as u64,
            Datum::Wide(_) => self.big().wrap(Type::U64).to_u64().expect("it was wrapped"),
            Datum::F32(value) => value.to_bits().into(),
            Datum::F64(value) => value.to_bits(),
            Datum::Record(_) | Datum::Fault(_) | Datum::Waiting(_) => unreachable!("only numbers have bits"),
        }
    }

    pub fn is_value(&self) -> bool {
        !matches!(self, Datum::Fault(_) | Datum::Waiting(_))
    }

    pub fn is_zero(&self) -> bool {
        match self {
            Datum::Wide(value) => **value == BigInt::ZERO,
            _ => self.low_bits() == 0,
        }
    }

    fn big(&self) -> BigInt {
        match self {
            Datum::Wide(value) => (**value).clone(),
            _ => self.small().into(),
        }
    }

    fn small(&self) -> i128 {
        let Datum::Int(value) = self else { unreachable!("the operand is an integer") };
        *value
    }

    pub fn integer(ty: Type, value: BigInt) -> Self {
        let value = value.wrap(ty);
        if ty.bits() > 64 {
            Datum::Wide(Rc::new(value))
        } else {
            Datum::Int(value.to_i128().expect("it was wrapped"))
        }
    }

    fn double(&self) -> f64 {
        match self {
            Datum::Int(value) => *value as f64,
            Datum::Wide(value) => nearest(value),
            Datum::F32(value) => (*value).into(),
            _ => f64::from_bits(self.low_bits()),
        }
    }

    fn single(&self) -> f32 {
        match self {
            Datum::Int(value) => *value as f32,
            Datum::Wide(value) => nearest(value),
            Datum::F32(value) => *value,
            _ => self.double() as f32,
        }
    }

    fn cast(&self, ty: Type) -> Self {
        match (self, ty) {
            (_, Type::F32) => Datum::F32(self.single()),
            (_, Type::F64) => Datum::F64(self.double()),
            (Datum::F32(_) | Datum::F64(_), _) => Self::integer(ty, saturate(self.double(), ty)),
            (Datum::Int(value), _) if ty.bits() <= 64 => Datum::Int(value.wrap(ty)),
            _ => Self::integer(ty, self.big()),
        }
    }

    /// Arithmetic on the stored elements of a field, which have type `ty`.
    pub fn modular(op: Modular, field: &Field, ty: Type, args: &[&Datum]) -> Self {
        Self::integer(ty, field.apply(op, &Vec::from_iter(args.iter().map(|arg| arg.big()))))
    }

    /// Arithmetic on values. `from` is the type of the first operand and `ty` that of the result.
    pub fn apply(op: Op, ty: Type, from: Type, args: &[&Datum]) -> Self {
        let arg = |k: usize| args[k.min(args.len() - 1)];
        match (op, from) {
            (Op::Select, _) => args[if args[0].is_zero() { 2 } else { 1 }].clone(),
            (Op::Part(k), _) => {
                let Datum::Record(parts) = args[0] else { unreachable!("the operand is a record") };
                parts[usize::from(k)].clone()
            }
            (Op::Compose, _) => Datum::Record(args.iter().copied().cloned().collect()),
            (Op::Modular(op, prime), _) => Self::modular(op, &Field::new(prime), ty, args),
            (Op::Cast, _) => args[0].cast(ty),
            (Op::FromHalf, _) => Datum::F32(f16::from_bits(args[0].low_bits() as u16).to_f32()),
            (Op::ToHalf, _) => Datum::Int(f16::from_f32(args[0].single()).to_bits().into()),
            (Op::Bitcast, _) => Self::from_bits(ty, args[0].low_bits()),
            (Op::Concat, _) => Self::integer(
                ty,
                args.iter().rev().fold(BigInt::ZERO, |high, word| (high << 64) + word.big()),
            ),
            (_, Type::F32 | Type::F64) if ty == Type::Bool => {
                Datum::Int(float::test(op, arg(0).double(), arg(1).double()).into())
            }
            (_, Type::F32) => Datum::F32(float::apply(op, [0, 1, 2].map(|k| arg(k).single()))),
            (_, Type::F64) => Datum::F64(float::apply(op, [0, 1, 2].map(|k| arg(k).double()))),
            _ if from.bits() > 64 => Self::integer(ty, integer::apply(op, from, arg(0).big(), arg(1).big())),
            _ => Datum::Int(integer::apply(op, from, arg(0).small(), arg(1).small()).wrap(ty)),
        }
    }
}

/// The nearest float, by way of text. `num-bigint`'s own conversion overlooks some of the low bits
/// that break a tie.
fn nearest<F: FromStr>(value: &BigInt) -> F {
    value.to_string().parse().ok().expect("any integer parses, if only as infinity")
}

/// A float rounded toward zero and clamped to an integer type; 0 for NaN.
fn saturate(value: f64, ty: Type) -> BigInt {
    let limit = BigInt::from(1) << (ty.bits() - u32::from(ty.is_signed()));
    let (least, greatest) = (if ty.is_signed() { -&limit } else { BigInt::ZERO }, limit - 1);
    match BigInt::from_f64(value) {
        Some(whole) => whole.clamp(least, greatest),
        None if value.is_nan() => BigInt::ZERO,
        None if value < 0.0 => least,
        None => greatest,
    }
}
