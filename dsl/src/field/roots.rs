//! Powers with wide exponents, and square roots.
//!
//! A root is found by Tonelli and Shanks's method, in the form whose steps do not depend on the element. The host
//! and closures take the same steps, and so give the same one of the two roots.

use num_bigint::BigUint;

use super::{Field, power};
use crate::exp::power::square_and_multiply;
use crate::{Exp, Integer, cond, constant, fold_range};

/// The multiplicative group of a field, whose order is `odd·2^twos`.
struct Units<F> {
    twos: usize,
    /// `(odd - 1) / 2`.
    half: BigUint,
    /// A root of unity of order `2^twos`.
    root: F,
}

impl<F: Field> Units<F> {
    fn new() -> Self {
        let units = F::order() - 1u32;
        let twos = units.trailing_zeros().unwrap_or(0) as usize;
        let odd = units >> twos;
        // Any non-square to the power `odd` is such a root. The search fails only if the parameters define no
        // field.
        let has_full_order = |root: &F| (1..twos).fold(*root, |x, _| x * x) == -F::ONE;
        let mut powers =
            (0..SEARCHED).map(|k| power(F::generic_element() + F::from(k), &odd.to_u64_digits()));
        Self { twos, root: powers.find(has_full_order).unwrap_or(F::ONE), half: odd >> 1 }
    }
}

/// How many elements are tried in the search for a non-square. Half of all elements are.
const SEARCHED: u64 = 200;

pub(super) fn checked_sqrt<F: Field>(x: F) -> Option<F> {
    let Units { twos, half, root: unity } = Units::<F>::new();
    let start = power(x, &half.to_u64_digits());
    // `root² = x·error` throughout, and each step halves the order that the error may have.
    let (root, ..) = (1..twos).fold((start * x, start * start * x, unity), |(root, error, unity), step| {
        let (is_done, next) = ((step + 1..twos).fold(error, |x, _| x * x) == F::ONE, unity * unity);
        if is_done { (root, error, next) } else { (root * unity, error * next, next) }
    });
    (root * root == x).then_some(root)
}

impl<F: Field> Exp<F> {
    /// [`pow`](Self::pow) with an unsigned exponent of any width.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let order = (-Stark252::ONE).to_integer();
    /// let ones = fill(2, Stark252::new(5)).map(|x| x.pow_wide(constant(order)));
    /// assert_eq!(Backend::auto()?.run(ones)?.to_vec()?, [Stark252::ONE; 2]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn pow_wide<E: Integer<Unsigned = E>>(self, exponent: Exp<E>) -> Self {
        square_and_multiply(constant(F::ONE), self, exponent, self.unrolled_bits(), |a, b| a * b)
    }

    /// `(root, true)` for a square, and else `(0, false)`. The root is the one that [`Field::checked_sqrt`]
    /// gives.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from([9, 31].map(BabyBear::new).to_vec()).acc();
    /// let squares = x.map(|x| x.checked_sqrt()).map(|(root, exists)| (root * root, exists));
    /// assert_eq!(Backend::auto()?.run(squares)?.to_vec()?, [(BabyBear::new(9), true), (BabyBear::ZERO, false)]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn checked_sqrt(self) -> (Self, Exp<bool>) {
        let Units { twos, half, root: unity } = Units::<F>::new();
        let start = self.pow_constant(&half);
        let first = (start * self, start * start * self, constant(unity));
        let (root, ..) = fold_range(1, twos, first, |(root, error, unity), step| {
            let (is_done, next) = (fold_range(step + 1, twos, error, |x, _| x * x).eq(F::ONE), unity * unity);
            is_done.choose((root, error, next), (root * unity, error * next, next))
        });
        let exists = (root * root).eq(self);
        (exists.choose(root, constant(F::ZERO)), exists)
    }

    /// `self` to a constant power, by one loop over the bits of the exponent from the highest down.
    #[track_caller]
    fn pow_constant(self, exponent: &BigUint) -> Self {
        let (bits, words) = (exponent.bits() as usize, exponent.to_u32_digits());
        fold_range(0, bits, constant(F::ONE), |power, step| {
            let (place, square) = (bits.saturating_sub(1) - step, power * power);
            let pick = |found, (k, &word): (usize, &u32)| (place / 32).eq(k).choose(constant(word), found);
            let word = words.iter().enumerate().fold(constant(0u32), pick);
            cond(word.test_bit((place % 32).cast::<u32>()), || square * self, || square)
        })
    }
}
