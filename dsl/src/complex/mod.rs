//! Complex numbers as elements. Their arithmetic follows the formulas of `num-complex`.

mod division;
mod functions;
mod real;

use std::panic::Location;

use accfuse_compiler::ir::{MathFn, Op, Type};

use crate::elem::{Machine, primitives};
use crate::exp::trace::{Term, apply, misuse};
use crate::{Analytic, Complex, Exp, Fft, Float, IntoExp, Leaf, Num, Prim, Rhs, lit};

// One word, so that a vector or a GPU's word holds whole numbers. So is a `Complex<f16>`.
primitives!([] Complex<i16> = Type::U32 => "complex(i16)".into(),);

impl<T: Float> Leaf for Complex<T> {}
impl<T: Float> Prim for Complex<T> {}
impl<T: Float> Analytic for Complex<T> {}
impl<T: Float> Fft for Complex<T> {
    type Coefficient = Self;
}

impl<T: Float> Num for Complex<T> {
    type Exponent = u32;
    type Accumulator = Complex<T::Working>;
}

impl<T: Float> Machine for Complex<T> {
    const MACHINE_TYPE: Type =
        if T::MACHINE_TYPE.is_float() { Type::record(T::MACHINE_TYPE, 2) } else { Type::U32 };
    const ACCUMULATOR_TYPE: Type = Type::record(T::ACCUMULATOR_TYPE, 2);

    fn stored_name() -> String {
        format!("complex({})", T::stored_name())
    }

    fn operate(op: Op, _: Type, args: &[Term], caller: &'static Location) -> Term {
        if let Some(mistake) = misuse(args, caller) {
            return mistake;
        }
        let parts = |term: &Term| Exp::<Self>::from_term(term.clone()).components(caller).map(Exp::working);
        let ([a, b], [c, d]) = (parts(&args[0]), parts(&args[args.len() - 1]));
        let result = match op {
            Op::Add => [a + c, b + d],
            Op::Sub => [a - c, b - d],
            Op::Neg => [-a, -b],
            Op::Mul => [a * c - b * d, a * d + b * c],
            Op::Div => division::quotient::<T>([a, b], [c, d]),
            Op::Sqrt => functions::sqrt(a, b),
            Op::Math(MathFn::Exp) => functions::polar(a.exp(), b),
            Op::Math(MathFn::Ln) => [a.hypot(b).ln(), b.atan2(a)],
            Op::Eq => return (a.eq(c) & b.eq(d)).term(),
            Op::Ne => return (a.ne(c) | b.ne(d)).term(),
            _ => unreachable!("complex numbers have no {op:?}"),
        };
        Exp::<Self>::from_components(result.map(Exp::narrowed), caller).term()
    }

    fn widen(term: Term, caller: &'static Location) -> Term {
        if T::MACHINE_TYPE.is_float() {
            return term;
        }
        let parts = Exp::<Self>::from_term(term).components(caller);
        Exp::<Complex<T::Working>>::from_components(parts.map(Exp::working), caller).term()
    }

    fn narrow(term: Term, caller: &'static Location) -> Term {
        if T::MACHINE_TYPE.is_float() {
            return term;
        }
        let parts = Exp::<Complex<T::Working>>::from_term(term).components(caller);
        Exp::<Self>::from_components(parts.map(Exp::narrowed), caller).term()
    }

    fn literal(value: f64, caller: &'static Location) -> Term {
        Exp::<Self>::from_components([Exp::from_term(T::literal(value, caller)), lit::<T>(0)], caller).term()
    }
}

/// The parts of a complex float or a `Complex<i16>`.
impl<T: Prim> Exp<Complex<T>>
where
    Complex<T>: Prim,
{
    /// The number `re + im·i`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let xs = Array::from(vec![3.0f32]).acc();
    /// let squares = xs.map(|x| Exp::<Complex<f32>>::new(x, 1.0).pow(2));
    /// assert_eq!(Backend::auto()?.run(squares)?.to_vec()?, [Complex::new(8.0, 6.0)]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn new(re: impl IntoExp<T>, im: impl IntoExp<T>) -> Self {
        Self::from_components([re.into_exp(), im.into_exp()], Location::caller())
    }

    fn from_components(parts: [Exp<T>; 2], caller: &'static Location) -> Self {
        if T::MACHINE_TYPE.is_float() {
            return Self::compose(parts, caller);
        }
        let [low, high] = parts.map(|part| {
            Exp::<u16>::from_term(apply(Op::Cast, Type::uint(16), &[part.term()], caller)).cast::<u32>()
        });
        Self::from_term((low | high << 16).term())
    }

    /// The real part.
    #[track_caller]
    pub fn re(self) -> Exp<T> {
        self.component(0, Location::caller())
    }

    /// The imaginary part.
    #[track_caller]
    pub fn im(self) -> Exp<T> {
        self.component(1, Location::caller())
    }

    fn components(self, caller: &'static Location) -> [Exp<T>; 2] {
        [0, 1].map(|k| self.component(k, caller))
    }

    fn component(self, k: usize, caller: &'static Location) -> Exp<T> {
        if T::MACHINE_TYPE.is_float() {
            return self.part(k, caller);
        }
        let word = Exp::<u32>::from_term(self.term());
        word.binary_at::<u32, u32>(Op::Shr, Exp::of(16 * k as u32), caller).unary(Op::Cast)
    }
}

impl<T: Float> Exp<Complex<T>> {
    /// The conjugate, `re - im·i`.
    #[track_caller]
    pub fn conj(self) -> Self {
        Self::new(self.re(), -self.im())
    }

    /// This times a real number.
    #[track_caller]
    pub fn scale(self, factor: impl Rhs<T>) -> Self {
        let factor = factor.into_rhs();
        Self::new(self.re() * factor, self.im() * factor)
    }

    /// The square of the magnitude.
    #[track_caller]
    pub fn norm_sqr(self) -> Exp<T> {
        self.re() * self.re() + self.im() * self.im()
    }

    /// The magnitude, with no overflow on the way.
    #[track_caller]
    pub fn norm(self) -> Exp<T> {
        self.re().hypot(self.im())
    }
}
