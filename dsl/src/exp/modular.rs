//! Products of twice the width, and the modular arithmetic that stands on them.

use std::panic::Location;

use accfuse_compiler::ir::{Op, Type};

use super::power::square_and_multiply;
use super::trace::{Term, apply};
use super::{Exp, Rhs, lit};
use crate::Integer;

/// A modular product is many times the code of a plain one, so only a square or a cube is unrolled.
const MAX_UNROLLED_BITS: u32 = 2;

/// An integer of twice the width of an element, which Rust may have no type for.
struct Double {
    ty: Type,
    term: Term,
}

impl Double {
    #[track_caller]
    fn of<T: Integer>(x: Exp<T>) -> Self {
        let ty = T::MACHINE_TYPE.with_bits(2 * Exp::<T>::WIDTH);
        Self { ty, term: apply(Op::Cast, ty, &[x.term()], Location::caller()) }
    }

    #[track_caller]
    fn product<T: Integer>(a: Exp<T>, b: Exp<T>) -> Self {
        Self::of(a).apply(Op::Mul, Self::of(b).term)
    }

    #[track_caller]
    fn apply(&self, op: Op, other: Term) -> Self {
        Self { ty: self.ty, term: apply(op, self.ty, &[self.term.clone(), other], Location::caller()) }
    }

    #[track_caller]
    fn low<T: Integer>(&self) -> Exp<T> {
        Exp::apply(Op::Cast, std::slice::from_ref(&self.term))
    }

    #[track_caller]
    fn high<T: Integer>(&self) -> Exp<T> {
        self.apply(Op::Shr, Exp::of(self.ty.bits() / 2).term()).low()
    }
}

/// `a * b % modulus` for unsigned numbers, where the modulus has been checked.
#[track_caller]
fn reduced_product<U: Integer>(a: Exp<U>, b: Exp<U>, modulus: Exp<U>) -> Exp<U> {
    Double::product(a, b).apply(Op::Rem, Double::of(modulus).term).low()
}

impl<T: Integer> Exp<T> {
    /// The low and the high half of the whole product, which is `high * 2^width + low`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let products = Array::from(vec![100i8, -100]).acc().map(|x| x.widening_mul(3));
    /// assert_eq!(Backend::auto()?.run(products)?.to_vec()?, [(44u8, 1i8), (212, -2)]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn widening_mul(self, other: impl Rhs<T>) -> (Exp<T::Unsigned>, Self) {
        let other = other.into_rhs();
        if Self::WIDTH < 32 {
            let product = Double::product(self, other);
            return (product.low(), product.high());
        }
        // Zeros above the factors spare a product in limbs most of its work. Read as unsigned, a
        // negative factor is 2^width too large, which adds the other one to the high half.
        let product = Double::product(self.cast::<T::Unsigned>(), other.cast());
        (product.low(), product.high::<T>() - (self.sign_fill() & other) - (other.sign_fill() & self))
    }

    /// `self * other` modulo `modulus`, with no overflow on the way.
    ///
    /// As with [`mod_floor`](Self::mod_floor), the result has the sign of the modulus, and a
    /// modulus of 0 is a fault.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let squares = Array::from(vec![u64::MAX]).acc().map(|x| x.mul_mod(x, 1_000_000_007));
    /// assert_eq!(Backend::auto()?.run(squares)?.to_vec()?, [114_944_269]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn mul_mod(self, other: impl Rhs<T>, modulus: impl Rhs<T>) -> Self {
        let (other, modulus) = (other.into_rhs(), self.non_zero(modulus.into_rhs()));
        let size = reduced_product(self.magnitude(), other.magnitude(), modulus.magnitude());
        modulus.residue(size, (self ^ other).is_negative())
    }

    /// `self` to the power `exponent` modulo `modulus`, with no overflow on the way.
    ///
    /// As with [`mod_floor`](Self::mod_floor), the result has the sign of the modulus, and a
    /// modulus of 0 is a fault. Its time depends on the operands, so it does not suit secrets.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// // By Fermat's little theorem, these are inverses modulo the prime 2^127 - 1.
    /// let p = u128::MAX >> 1;
    /// let inverses = Array::from(vec![1u128, 2]).acc().map(|x| x.pow_mod(p - 2, p));
    /// assert_eq!(Backend::auto()?.run(inverses)?.to_vec()?, [1, 1 << 126]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn pow_mod(self, exponent: impl Rhs<T::Unsigned>, modulus: impl Rhs<T>) -> Self {
        let (exponent, modulus) = (exponent.into_rhs(), self.non_zero(modulus.into_rhs()));
        let (divisor, one) = (modulus.magnitude(), lit::<T::Unsigned>(1));
        let are_constants = self.as_constant().and(modulus.as_constant()).is_some();
        let unrolled_bits = if are_constants { u32::MAX } else { MAX_UNROLLED_BITS };
        let times = |a, b| reduced_product(a, b, divisor);
        let reduced_one = divisor.ne(one).cast();
        let size = square_and_multiply(reduced_one, self.magnitude(), exponent, unrolled_bits, times);
        // For a constant exponent of 1 no product was taken, so the base is not reduced yet.
        let size = match exponent.eq(one).as_constant() {
            Some(true) => times(size, one),
            _ => size,
        };
        modulus.residue(size, self.is_negative() & exponent.test_bit(0))
    }

    #[track_caller]
    fn magnitude(self) -> Exp<T::Unsigned> {
        self.abs().cast()
    }

    /// The number with this sign and a size less than the modulus's, modulo `self`.
    #[track_caller]
    fn residue(self, size: Exp<T::Unsigned>, is_negative: Exp<bool>) -> Self {
        let (size, zero) = (size.cast::<T>(), lit::<T>(0));
        if !Self::IS_SIGNED {
            return size;
        }
        let crosses_zero = size.ne(zero) & (is_negative ^ self.is_negative());
        is_negative.select::<T>(-size, size) + crosses_zero.select::<T>(self, zero)
    }
}
