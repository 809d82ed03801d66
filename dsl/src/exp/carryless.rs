//! Products of integers as polynomials over GF(2).

use accfuse_compiler::ir::Op;

use super::{Exp, Rhs, lit};
use crate::Integer;

type Word = Exp<u64>;

impl<T: Integer> Exp<T> {
    /// The carry-less product, cut to the width: the low half of
    /// [`widening_carryless_mul`](Self::widening_carryless_mul).
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let squares = Array::from(vec![0b11u8, 0b111]).acc().map(|x| x.carryless_mul(x));
    /// assert_eq!(Backend::auto()?.run(squares)?.to_vec()?, [0b101, 0b10101]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn carryless_mul(self, other: impl Rhs<T>) -> Self {
        self.widening_carryless_mul(other).0.cast()
    }

    /// The low and the high half of the carry-less product, which is long multiplication with `^` in place of
    /// `+`. A sign bit counts as any other bit.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let products = Array::from(vec![0xffu8]).acc().map(|x| x.widening_carryless_mul(3));
    /// assert_eq!(Backend::auto()?.run(products)?.to_vec()?, [(1, 1)]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn widening_carryless_mul(self, other: impl Rhs<T>) -> (Exp<T::Unsigned>, Exp<T::Unsigned>) {
        let words = |x: Self| {
            Vec::from_iter(
                (0..Self::WIDTH).step_by(64).map(|shift| (x.cast::<T::Unsigned>() >> shift).cast::<u64>()),
            )
        };
        let product = product(&words(self), &words(other.into_rhs()));
        // The bits from `start` on, as far as they fit.
        let from = |start: u32| {
            let parts = (0u32..)
                .step_by(64)
                .zip(&product)
                .filter(|(place, _)| start < place + 64 && *place < start + Self::WIDTH);
            parts.fold(lit::<T::Unsigned>(0), |whole, (place, &word)| {
                whole
                    | (word >> start.saturating_sub(place)).cast::<T::Unsigned>()
                        << place.saturating_sub(start)
            })
        };
        (from(0), from(Self::WIDTH))
    }
}

/// The whole product, by Karatsuba's method. The factors must have the same number of words.
fn product(x: &[Word], y: &[Word]) -> Vec<Word> {
    if let (&[x], &[y]) = (x, y) {
        return vec![x.binary(Op::Carryless(0), y), x.binary(Op::Carryless(1), y)];
    }
    let half = x.len().div_ceil(2);
    let add =
        |sum: &mut [Word], term: &[Word]| sum.iter_mut().zip(term).for_each(|(sum, &word)| *sum ^= word);
    let [x_sum, y_sum] = [x, y].map(|x| {
        let mut sum = x[..half].to_vec();
        add(&mut sum, &x[half..]);
        sum
    });
    let (low, high, mut middle) =
        (product(&x[..half], &y[..half]), product(&x[half..], &y[half..]), product(&x_sum, &y_sum));
    add(&mut middle, &low);
    add(&mut middle, &high);
    let mut whole = [low, high].concat();
    add(&mut whole[half..], &middle);
    whole
}
