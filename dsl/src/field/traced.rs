//! The elements of fields inside closures.
//!
//! An extension's arithmetic is traced as that of its coefficients, so the compiler knows only prime
//! fields. A product is a dot product for each coefficient, which may reduce once for all its terms.

use std::any::TypeId;
use std::array::from_fn;
use std::panic::Location;

use accfuse_compiler::field::{Modular, Prime};
use accfuse_compiler::ir::{Op, Type};
use accfuse_runtime::HostBuffer;
use num_bigint::BigUint;

use super::binomial::{self, Coefficient};
use super::bytes::Trusted;
use super::{Extension, ExtensionParameters, Field, FieldParameters, Fp};
use crate::elem::{Machine, Predicate};
use crate::exp::mistake::Mistake;
use crate::exp::trace::{self, Term, apply};
use crate::sealed::Sealed;
use crate::{Bits, CastFrom, Error, Exp, Fft, Integer, IntoExp, Leaf, Num, Prim, Result, Rhs};

type Caller = &'static Location<'static>;

impl<F: Field> Exp<F> {
    /// `1 / self`, and 0 for 0.
    #[track_caller]
    pub fn inv(self) -> Self {
        F::trace_inv(self)
    }

    /// An element of the base field as one of this.
    #[track_caller]
    pub fn from_base(base: impl IntoExp<F::Base>) -> Self {
        F::trace_from_base(base.into_exp())
    }

    /// This times an element of the base field, which in an extension costs less than a product.
    #[track_caller]
    pub fn scale(self, factor: impl Rhs<F::Base>) -> Self {
        F::trace_scale(self, factor.into_rhs())
    }
}

impl<E: ExtensionParameters<D>, const D: usize> Exp<Extension<E, D>> {
    /// The element with these coefficients, that of `x⁰` first.
    #[track_caller]
    pub fn from_coefficients(coefficients: [Exp<Fp<E::Base>>; D]) -> Self {
        Self::compose(coefficients, Location::caller())
    }

    /// The coefficients, that of `x⁰` first.
    #[track_caller]
    pub fn coefficients(self) -> [Exp<Fp<E::Base>>; D] {
        Extension::<E, D>::parts(&self.term(), Location::caller())
    }
}

fn require<F: Fft>(caller: Caller) {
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

    /// `1 / divisor`, with a fault that names `dividend` where there is none.
    fn reciprocal(divisor: Term, dividend: Term, caller: Caller) -> Term {
        let (ty, dividend) = Self::cast_to_number(dividend, caller);
        Self::modular(Modular::Inverse, &[trace::non_zero(ty, divisor, dividend, caller)], caller)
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
            Op::Div => modular(
                Modular::Mul,
                &[args[0].clone(), Self::reciprocal(args[1].clone(), args[0].clone(), caller)],
            ),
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

    fn trace_inv(x: Exp<Self>) -> Exp<Self> {
        Exp::from_term(Self::modular(Modular::Inverse, &[x.term()], Location::caller()))
    }
}

impl<P: FieldParameters> Coefficient for Exp<Fp<P>> {
    fn dot<const N: usize>(pairs: [(Self, Self); N]) -> Self {
        let factors = pairs.map(|(a, b)| [a.term(), b.term()]);
        Exp::from_term(Fp::<P>::modular(Modular::Dot(N as u8), factors.as_flattened(), Location::caller()))
    }
}

impl<E: ExtensionParameters<D>, const D: usize> Extension<E, D> {
    fn parts(term: &Term, caller: Caller) -> [Exp<Fp<E::Base>>; D] {
        require::<Self>(caller);
        from_fn(|k| Exp::<Self>::from_term(term.clone()).part(k, caller))
    }

    fn embed(base: Term, caller: Caller) -> Term {
        let coefficient =
            |k| if k == 0 { Exp::from_term(base.clone()) } else { Exp::of(Fp::<E::Base>::ZERO) };
        Exp::<Self>::compose(from_fn::<_, D, _>(coefficient), caller).term()
    }
}

impl<E: ExtensionParameters<D>, const D: usize> Machine for Extension<E, D> {
    const MACHINE_TYPE: Type = Type::record(Fp::<E::Base>::MACHINE_TYPE, Self::DEGREE);
    const REDUCTION_TEST: Option<Predicate<Self>> = Some(|x, caller| {
        Self::parts(&x.term(), caller).into_iter().fold(Exp::of(true), |all, part| all & Fp::is_reduced(part))
    });

    trusted_reads!();

    fn stored_name() -> String {
        format!("field({}, x^{D} = {})", Fp::<E::Base>::MODULUS, Self::W)
    }

    fn operate(op: Op, _: Type, args: &[Term], caller: Caller) -> Term {
        let (a, b) = (Self::parts(&args[0], caller), Self::parts(&args[args.len() - 1], caller));
        let w = Exp::of(Self::W);
        let equal = || (1..D).fold(a[0].eq(b[0]), |equal, k| equal & a[k].eq(b[k]));
        let result = match op {
            Op::Add | Op::Sub => from_fn(|k| a[k].binary(op, b[k])),
            Op::Neg => a.map(|coefficient| -coefficient),
            Op::Mul => binomial::product(a, b, w),
            Op::Div => {
                let (cofactor, norm) = binomial::cofactor_and_norm(b, w);
                let factor = Exp::<Fp<E::Base>>::from_term(Fp::<E::Base>::reciprocal(
                    norm.term(),
                    a[0].term(),
                    caller,
                ));
                binomial::product(a, cofactor, w).map(|coefficient| coefficient * factor)
            }
            Op::Eq => return equal().term(),
            Op::Ne => return (!equal()).term(),
            _ => unreachable!("a field has no {op:?}"),
        };
        Exp::<Self>::compose(result, caller).term()
    }

    fn cast_from_number(ty: Type, number: Term, caller: Caller) -> Term {
        Self::embed(Fp::<E::Base>::cast_from_number(ty, number, caller), caller)
    }

    fn literal(value: f64, caller: Caller) -> Term {
        Self::embed(Fp::<E::Base>::literal(value, caller), caller)
    }
}

impl<E: ExtensionParameters<D>, const D: usize> Fft for Extension<E, D> {
    type Coefficient = Fp<E::Base>;
    const PRIME: Option<&Prime> = Fp::<E::Base>::PRIME;

    fn check_parameters() -> Result<()> {
        Self::check_polynomial()
    }
}

impl<E: ExtensionParameters<D>, const D: usize> Field for Extension<E, D> {
    type Base = Fp<E::Base>;
    const ZERO: Self = Self::ZERO;
    const ONE: Self = Self::ONE;

    fn from_base(base: Self::Base) -> Self {
        Self::from_base(base)
    }

    fn inv(self) -> Self {
        self.inv()
    }

    fn canonical(base: Self::Base) -> BigUint {
        base.big()
    }

    fn trace_from_base(base: Exp<Self::Base>) -> Exp<Self> {
        Exp::from_term(Self::embed(base.term(), Location::caller()))
    }

    fn trace_scale(x: Exp<Self>, factor: Exp<Self::Base>) -> Exp<Self> {
        let caller = Location::caller();
        Exp::from_coefficients(
            x.coefficients().map(|coefficient| coefficient.binary_at(Op::Mul, factor, caller)),
        )
    }

    fn trace_inv(x: Exp<Self>) -> Exp<Self> {
        let (cofactor, norm) = binomial::cofactor_and_norm(x.coefficients(), Exp::of(Self::W));
        Exp::<Self>::from_coefficients(cofactor).scale(norm.inv())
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
element!([E: ExtensionParameters<D>, const D: usize] Extension<E, D>);

impl<P: FieldParameters, U: Integer> CastFrom<Fp<P>> for U {}
impl<P: FieldParameters, U: Integer> Sealed<fn(Fp<P>)> for U {}
