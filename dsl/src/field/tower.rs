//! The elements of extensions inside closures.
//!
//! An element is a record of its numbers in the prime field, and its arithmetic is traced as that of its
//! coefficients. So the compiler knows only prime fields.

use std::array::from_fn;
use std::panic::Location;

use accfuse_compiler::field::Prime;
use accfuse_compiler::ir::{Op, Type};
use accfuse_runtime::HostBuffer;
use bytemuck::CheckedBitPattern;
use num_bigint::BigUint;
use smallvec::{SmallVec, smallvec};

use super::binomial;
use super::bytes::Trusted;
use super::traced::{Caller, require, trusted_reads};
use super::{Field, FieldParameters, Fp, Tower, TowerParameters};
use crate::elem::{Machine, Predicate};
use crate::exp::trace::{Term, apply};
use crate::sealed::Sealed;
use crate::{Exp, Fft, Result, Rhs, Scalar};

type Base<T, const D: usize> = <<T as TowerParameters<D>>::Coefficient as Field>::Base;

/// The numbers in the prime field that an element is made of.
fn numbers<F: Field>(x: Exp<F>, caller: Caller) -> SmallVec<[Term; 4]> {
    match F::DEGREE {
        1 => smallvec![x.term()],
        _ => (0..F::DEGREE).map(|k| x.part::<F::Base>(k, caller).term()).collect(),
    }
}

/// The element that is made of these numbers in the prime field.
fn of_numbers<F: Field>(numbers: &[Term], caller: Caller) -> Exp<F> {
    Exp::from_term(match numbers {
        [number] => number.clone(),
        _ => apply(Op::Compose, F::MACHINE_TYPE, numbers, caller),
    })
}

impl<T: TowerParameters<D>, const D: usize> Exp<Tower<T, D>> {
    /// The element with these coefficients, that of `x⁰` first.
    #[track_caller]
    pub fn from_coefficients(coefficients: [Exp<T::Coefficient>; D]) -> Self {
        Tower::join(coefficients, Location::caller())
    }

    /// The coefficients, that of `x⁰` first.
    #[track_caller]
    pub fn coefficients(self) -> [Exp<T::Coefficient>; D] {
        Tower::split(self, Location::caller())
    }
}

impl<T: TowerParameters<D>, const D: usize> Tower<T, D> {
    fn split(x: Exp<Self>, caller: Caller) -> [Exp<T::Coefficient>; D] {
        require::<Self>(caller);
        let (numbers, each) = (numbers(x, caller), T::Coefficient::DEGREE);
        from_fn(|k| of_numbers(&numbers[k * each..][..each], caller))
    }

    fn join(coefficients: [Exp<T::Coefficient>; D], caller: Caller) -> Exp<Self> {
        let all = coefficients.into_iter().flat_map(|coefficient| numbers(coefficient, caller));
        of_numbers(&SmallVec::<[Term; 4]>::from_iter(all), caller)
    }

    fn embed(first: Exp<T::Coefficient>, caller: Caller) -> Exp<Self> {
        Self::join(from_fn(|k| if k == 0 { first } else { Exp::of(T::Coefficient::ZERO) }), caller)
    }
}

impl<T: TowerParameters<D>, const D: usize> Machine for Tower<T, D> {
    const MACHINE_TYPE: Type = Type::record(Base::<T, D>::MACHINE_TYPE, Self::WHOLE_DEGREE);
    const REDUCTION_TEST: Option<Predicate<Self>> = Some(|x, caller| {
        let is_reduced = T::Coefficient::REDUCTION_TEST.expect("every field has one");
        Self::split(x, caller).into_iter().fold(Exp::of(true), |all, part| all & is_reduced(part, caller))
    });

    trusted_reads!();

    fn stored_name() -> String {
        format!("{}, x^{D} = {})", T::Coefficient::stored_name().trim_end_matches(')'), T::W)
    }

    fn operate(op: Op, _: Type, args: &[Term], caller: Caller) -> Term {
        let [x, y] = [&args[0], &args[args.len() - 1]].map(|arg| Exp::<Self>::from_term(arg.clone()));
        let [a, b] = [x, y].map(|x| Self::split(x, caller));
        let equal = || (1..D).fold(a[0].eq(b[0]), |equal, k| equal & a[k].eq(b[k]));
        let result = match op {
            Op::Add | Op::Sub => from_fn(|k| a[k].binary(op, b[k])),
            Op::Neg => a.map(|coefficient| -coefficient),
            Op::Mul => binomial::product(a, b, T::W),
            Op::Div => {
                let dividend = Exp::from_term(numbers(x, caller).swap_remove(0));
                binomial::product(
                    a,
                    Self::split(Self::trace_reciprocal(y, Some(dividend), caller), caller),
                    T::W,
                )
            }
            Op::Eq => return equal().term(),
            Op::Ne => return (!equal()).term(),
            _ => unreachable!("a field has no {op:?}"),
        };
        Self::join(result, caller).term()
    }

    fn cast_from_number(ty: Type, number: Term, caller: Caller) -> Term {
        Self::embed(Exp::from_term(T::Coefficient::cast_from_number(ty, number, caller)), caller).term()
    }

    fn literal(value: f64, caller: Caller) -> Term {
        Self::embed(Exp::from_term(T::Coefficient::literal(value, caller)), caller).term()
    }
}

impl<T: TowerParameters<D>, const D: usize> Fft for Tower<T, D> {
    type Coefficient = Base<T, D>;
    const PRIME: Option<&Prime> = Base::<T, D>::PRIME;

    fn check_parameters() -> Result<()> {
        Self::check_polynomial()
    }
}

impl<T: TowerParameters<D>, const D: usize> Field for Tower<T, D> {
    type Base = Base<T, D>;
    const ZERO: Self = Self::ZERO;
    const ONE: Self = Self::ONE;
    const DEGREE: usize = Self::WHOLE_DEGREE;
    type Words = [<T::Coefficient as Field>::Words; D];

    fn from_base(base: Self::Base) -> Self {
        Self::from_coefficient(T::Coefficient::from_base(base))
    }

    fn inv(self) -> Self {
        self.inv()
    }

    fn order() -> BigUint {
        T::Coefficient::order().pow(D as u32)
    }

    fn generic_element() -> Self {
        Self::new(from_fn(|k| {
            [T::Coefficient::generic_element(), T::Coefficient::ONE, T::Coefficient::ZERO][k.min(2)]
        }))
    }

    #[inline]
    fn are_reduced(words: &Self::Words) -> bool {
        Self::is_valid_bit_pattern(words)
    }

    #[inline]
    fn scaled(self, factor: Self::Base) -> Self {
        self.scale(factor)
    }

    fn canonical(base: Self::Base) -> BigUint {
        T::Coefficient::canonical(base)
    }

    fn trace_from_base(base: Exp<Self::Base>) -> Exp<Self> {
        Self::embed(T::Coefficient::trace_from_base(base), Location::caller())
    }

    fn trace_scale(x: Exp<Self>, factor: Exp<Self::Base>) -> Exp<Self> {
        Exp::from_coefficients(
            x.coefficients().map(|coefficient| T::Coefficient::trace_scale(coefficient, factor)),
        )
    }

    fn trace_times(x: Exp<Self>, constant: Self) -> Exp<Self> {
        Exp::from_coefficients(binomial::by_constant(x.coefficients(), constant.0, T::W))
    }

    fn trace_dot(pairs: &[(Exp<Self>, Exp<Self>)]) -> Exp<Self> {
        pairs.iter().map(|&(a, b)| a * b).reduce(|sum, term| sum + term).expect("there is a pair")
    }

    fn trace_reciprocal(x: Exp<Self>, dividend: Option<Exp<Self::Base>>, caller: Caller) -> Exp<Self> {
        let (cofactor, norm) = binomial::cofactor_and_norm(Self::split(x, caller), T::W);
        let factor = T::Coefficient::trace_reciprocal(norm, dividend, caller);
        Self::join(cofactor.map(|coefficient| coefficient * factor), caller)
    }
}

/// An element of the prime field as the right operand. A product or a quotient costs no work on its zeros.
macro_rules! bases {
    ($($Operand:ty),*) => {$(
        impl<P: FieldParameters, T: TowerParameters<D>, const D: usize> Sealed<(Exp<Tower<T, D>>,)> for $Operand {}

        impl<P, T, const D: usize> Rhs<Tower<T, D>> for $Operand
        where
            P: FieldParameters,
            T: TowerParameters<D, Coefficient: Field<Base = Fp<P>>>,
        {
            fn into_rhs(self) -> Exp<Tower<T, D>> {
                Tower::<T, D>::trace_from_base(Rhs::<Fp<P>>::into_rhs(self))
            }

            fn operate(self, op: Op, left: Exp<Tower<T, D>>, caller: Caller) -> Exp<Tower<T, D>> {
                let base = Rhs::<Fp<P>>::into_rhs(self);
                match op {
                    Op::Mul => left.scale(base),
                    Op::Div => {
                        let dividend = Exp::from_term(numbers(left, caller).swap_remove(0));
                        left.scale(Fp::trace_reciprocal(base, Some(dividend), caller))
                    }
                    _ => left.binary_at(op, Tower::<T, D>::trace_from_base(base), caller),
                }
            }
        }
    )*};
}
bases!(Fp<P>, Exp<Fp<P>>, Scalar<Fp<P>>, &Scalar<Fp<P>>);
