//! Powers, by squaring and multiplying.

use accfuse_compiler::ir::LoopKind;

use super::{Exp, Rhs, Traced, lit, repeat};
use crate::{Integer, Num};

/// A constant exponent needs no loop while its bits times the words of the base are at most this.
const MAX_UNROLLED_WORDS: u32 = 32;

/// `base` to an unsigned power under `times`, from the lowest bit of the exponent up.
///
/// A constant exponent of at most `unrolled_bits` needs no loop. For an exponent of 0 the base is
/// not needed, so its fault is no fault.
#[track_caller]
pub(crate) fn square_and_multiply<S: Traced, E: Integer>(
    one: S,
    base: S,
    exponent: Exp<E>,
    unrolled_bits: u32,
    times: impl Fn(S, S) -> S,
) -> S {
    let zero = lit::<E>(0);
    let step = |(product, square, bits): (S, S, Exp<E>)| {
        (bits.test_bit(0).choose(times(product, square), product), times(square, square), bits >> 1)
    };
    let start = (one, base, exponent);
    match exponent.as_constant().and_then(|_| (Exp::<E>::WIDTH - exponent.leading_zeros()).as_constant()) {
        Some(length) if length <= unrolled_bits => {
            let mut state = (None, base);
            for bit in 0..length {
                let square = if bit == 0 { base } else { times(state.1, state.1) };
                let include = || state.0.map_or(square, |product| times(product, square));
                let is_set = exponent.test_bit(bit).as_constant() == Some(true);
                state = (if is_set { Some(include()) } else { state.0 }, square);
            }
            state.0.unwrap_or(one)
        }
        _ => {
            let product = repeat(LoopKind::Bounded, start, |(_, _, bits)| bits.ne(zero), step).0;
            exponent.eq(zero).choose(one, product)
        }
    }
}

impl<T: Num> Exp<T> {
    /// `self` to a power. An integer wraps, and 0 to the power 0 is 1.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let powers = sequence::<u32>(3).map(|n| constant(10u128).pow(n * 15));
    /// assert_eq!(Backend::auto()?.run(powers)?.to_vec()?, [0, 15, 30].map(|n| 10u128.pow(n)));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn pow(self, exponent: impl Rhs<T::Exponent>) -> Self {
        let base = self.widened::<T::Accumulator>();
        square_and_multiply(lit(1), base, exponent.into_rhs(), base.unrolled_bits(), |a, b| a * b).narrowed()
    }

    /// The longest exponent that gives a power of this with no loop. There is no limit for a
    /// constant, whose power must be a constant too.
    pub(crate) fn unrolled_bits(self) -> u32 {
        let words = T::MACHINE_TYPE.words() as u32;
        if self.as_constant().is_some() { u32::MAX } else { (MAX_UNROLLED_WORDS / words).max(2) }
    }
}
