//! The elements of prime fields inside closures, and what all fields have there.

use std::any::TypeId;
use std::panic::Location;

use accfuse_compiler::field::{Modular, Prime};
use accfuse_compiler::ir::{Op, Type};
use accfuse_runtime::HostBuffer;
use num_bigint::BigUint;

use super::binomial::Coefficient;
use super::bytes::Trusted;
use super::{Field, FieldParameters, Fp, Tower, TowerParameters};
use crate::elem::{Machine, Predicate};
use crate::exp::mistake::Mistake;
use crate::exp::trace::{self, Term, apply};
use crate::sealed::Sealed;
use crate::{Bits, CastFrom, Error, Exp, Fft, Integer, IntoExp, Leaf, Num, Prim, Result, Rhs};

pub(super) type Caller = &'static Location<'static>;

impl<F: Field> Exp<F> {
    /// `1 / self`, and 0 for 0.
    #[track_caller]
    pub fn inv(self) -> Self {
        F::trace_reciprocal(self, None, Location::caller())
    }

    /// An element of the base field as one of this.
    #[track_caller]
    pub fn from_base(base: impl IntoExp<F::Base>) -> Self {
        F::trace_from_base(base.into_exp())
    }

    /// This times an element of the base field, which in an extension costs less than a product. Where the
    /// types are known, `*` does the same.
    #[track_caller]
    pub fn scale(self, factor: impl Rhs<F::Base>) -> Self {
        F::trace_scale(self, factor.into_rhs())
    }
}

pub(super) fn require<F: Fft>(caller: Caller) {
    trace::require_field(TypeId::of::<F>(), F::check_parameters, caller);
}

impl<P: FieldParameters> Fp<P> {
    fn modular(op: Modular, args: &[Term], caller: Caller) -> Term {
        require::<Self>(caller);
        apply(Op::Modular(op, Self::DESCRIPTION), Self::MACHINE_TYPE, args, caller)
    }

    fn is_reduced(x: Exp<Self>) -> Exp<bool> {
        Exp::<P::Word>::from_term(x.term()).lt(Self::MODULUS)
    }
}

/// The methods of [`Machine`] that read the library's own bytes.
macro_rules! trusted_reads {
    () => {
        fn read_constant(bytes: &[u8]) -> Self {
            Trusted::read(bytes)
        }

        fn view_column(bytes: &[u8]) -> &[Self] {
            Trusted::view(bytes)
        }

        fn view_column_mut(buffer: &mut HostBuffer) -> Option<&mut [Self]> {
            Trusted::view_mut(buffer)
        }
    };
}
pub(super) use trusted_reads;

impl<P: FieldParameters> Machine for Fp<P> {
    const MACHINE_TYPE: Type = Self::DESCRIPTION.ty();
    const REDUCTION_TEST: Option<Predicate<Self>> = Some(|x, _| Self::is_reduced(x));

    trusted_reads!();

    fn stored_name() -> String {
        format!("field({})", Self::MODULUS)
    }

    fn operate(op: Op, result: Type, args: &[Term], caller: Caller) -> Term {
        let modular = |op, args: &[Term]| Self::modular(op, args, caller);
        match op {
            Op::Add => modular(Modular::Add, args),
            Op::Sub => modular(Modular::Sub, args),
            Op::Mul => modular(Modular::Mul, args),
            Op::Neg => modular(Modular::Sub, &[Exp::of(Self::ZERO).term(), args[0].clone()]),
            Op::Div => {
                let [dividend, divisor] = [0, 1].map(|k| Exp::from_term(args[k].clone()));
                modular(
                    Modular::Mul,
                    &[dividend.term(), Self::trace_reciprocal(divisor, Some(dividend), caller).term()],
                )
            }
            Op::Eq | Op::Ne => apply(op, result, args, caller),
            _ => unreachable!("a field has no {op:?}"),
        }
    }

    fn cast_to_number(term: Term, caller: Caller) -> (Type, Term) {
        (Self::MACHINE_TYPE, Self::modular(Modular::ToInteger, &[term], caller))
    }

    /// Horner's rule, in digits of the stored width.
    fn cast_from_number(ty: Type, number: Term, caller: Caller) -> Term {
        let plain = |op, ty, args: &[Term]| apply(op, ty, args, caller);
        if ty.is_signed() {
            let size = plain(Op::Cast, ty.unsigned(), &[plain(Op::Abs, ty, std::slice::from_ref(&number))]);
            let size = Exp::<Self>::from_term(Self::cast_from_number(ty.unsigned(), size, caller));
            let is_negative = plain(Op::Lt, Type::Bool, &[number, trace::literal(0.0, ty, caller)]);
            return plain(Op::Select, Self::MACHINE_TYPE, &[is_negative, (-size).term(), size.term()]);
        }
        let width = Self::MACHINE_TYPE.bits();
        let digit = |start: u32| {
            let shifted = if start == 0 {
                number.clone()
            } else {
                plain(Op::Shr, ty, &[number.clone(), Exp::of(start).term()])
            };
            Exp::<Self>::from_term(Self::modular(
                Modular::FromInteger,
                &[plain(Op::Cast, Self::MACHINE_TYPE, &[shifted])],
                caller,
            ))
        };
        let (digits, radix) =
            ((0..ty.bits()).step_by(width as usize).rev().map(digit), Self::new(2).pow(width.into()));
        digits.reduce(|high, low| high * radix + low).expect("there is a digit").term()
    }

    fn literal(value: f64, caller: Caller) -> Term {
        if value.fract() != 0.0 || value.abs() >= 2f64.powi(64) {
            return Mistake::Fraction(value).at(caller);
        }
        Exp::of(Self::signed(value.abs() as u64, value < 0.0)).term()
    }
}

impl<P: FieldParameters> Fft for Fp<P> {
    type Coefficient = Self;
    const PRIME: Option<&Prime> = Some(Self::DESCRIPTION);

    fn check_parameters() -> Result<()> {
        if P::TRUST.0 { Ok(()) } else { Self::DESCRIPTION.check().map_err(Error) }
    }
}

impl<P: FieldParameters> Field for Fp<P> {
    type Base = Self;
    const ZERO: Self = Self::ZERO;
    const ONE: Self = Self::ONE;
    const DEGREE: usize = 1;
    type Words = P::Word;

    fn from_base(base: Self) -> Self {
        base
    }

    fn inv(self) -> Self {
        self.inv()
    }

    fn canonical(base: Self) -> BigUint {
        base.big()
    }

    fn trace_from_base(base: Exp<Self>) -> Exp<Self> {
        base
    }

    fn trace_scale(x: Exp<Self>, factor: Exp<Self>) -> Exp<Self> {
        x * factor
    }

    fn order() -> BigUint {
        Self::DESCRIPTION.order()
    }

    fn generic_element() -> Self {
        Self::GENERATOR
    }

    #[inline]
    fn are_reduced(word: &P::Word) -> bool {
        *word < Self::MODULUS
    }

    #[inline]
    fn scaled(self, factor: Self) -> Self {
        self * factor
    }

    fn trace_times(x: Exp<Self>, constant: Self) -> Exp<Self> {
        match constant {
            _ if constant == Self::ZERO => Exp::of(constant),
            _ if constant == Self::ONE => x,
            _ => x * constant,
        }
    }

    fn trace_dot(pairs: &[(Exp<Self>, Exp<Self>)]) -> Exp<Self> {
        let dot = |pairs: &[(Exp<Self>, Exp<Self>)]| {
            let factors = Vec::from_iter(pairs.iter().flat_map(|(a, b)| [a.term(), b.term()]));
            Exp::<Self>::from_term(Self::modular(
                Modular::Dot(pairs.len() as u8),
                &factors,
                Location::caller(),
            ))
        };
        pairs.chunks(4).map(dot).reduce(|sum, term| sum + term).expect("there is a pair")
    }

    fn trace_reciprocal(x: Exp<Self>, dividend: Option<Exp<Self>>, caller: Caller) -> Exp<Self> {
        let checked = dividend.map(|dividend| {
            let (ty, dividend) = Self::cast_to_number(dividend.term(), caller);
            trace::non_zero(ty, x.term(), dividend, caller)
        });
        Exp::from_term(Self::modular(Modular::Inverse, &[checked.unwrap_or(x.term())], caller))
    }
}

impl<F: Field> Coefficient for Exp<F> {
    type Value = F;

    fn dot(pairs: &[(Self, Self)]) -> Self {
        F::trace_dot(pairs)
    }

    fn times(self, constant: F) -> Self {
        F::trace_times(self, constant)
    }
}

macro_rules! element {
    ([$($generics:tt)*] $T:ty) => {
        impl<$($generics)*> Leaf for $T {}
        impl<$($generics)*> Prim for $T {}
        impl<B: Bits, $($generics)*> CastFrom<B> for $T {}
        impl<B: Bits, $($generics)*> Sealed<fn(B)> for $T {}

        impl<$($generics)*> Num for $T {
            type Exponent = u64;
            type Accumulator = Self;
        }
    };
}
element!([P: FieldParameters] Fp<P>);
element!([T: TowerParameters<D>, const D: usize] Tower<T, D>);

impl<P: FieldParameters, U: Integer> CastFrom<Fp<P>> for U {}
impl<P: FieldParameters, U: Integer> Sealed<fn(Fp<P>)> for U {}
