//! Primes below 2^31, in one 32-bit word that has room for twice the modulus.
//!
//! A number below twice the modulus is a signed one plus the modulus. The builder cancels those constants, so
//! a chain of products, which take and give signed numbers, reduces nothing on the way.

use num_bigint::BigUint;

use super::{Arithmetic, Number, Residues, digits_of, word_inverse};
use crate::build::Val;
use crate::ir::{Op, Type};
use crate::target::Isa;

pub struct Small {
    pub modulus: u32,
    /// Whether the modulus is `2^31 - 1`, and the form is plain.
    pub is_mersenne: bool,
    /// Whether the target has [`Op::MulReduce`].
    pub has_vectors: bool,
}

impl Small {
    /// The word below the modulus. If subtracting the modulus wraps, the minimum keeps the original word.
    fn reduced<'b>(&self, x: &Number<'b>) -> Val<'b> {
        let word = x.words[0];
        if x.bound == 1 { word } else { word.min(word - self.modulus) }
    }

    /// A congruent word whose magnitude, as a signed number, is at most the modulus.
    fn signed<'b>(&self, x: &Number<'b>) -> Val<'b> {
        if x.bound == 1 { x.words[0] } else { x.words[0] - self.modulus }
    }

    /// Montgomery's product: a multiple of the modulus with the same low word is taken away. Modulo `2^31 - 1`
    /// it is the sum of the product's two 31-bit digits instead, which is small enough if `y` is reduced or `x` is 1.
    fn product<'b>(&self, x: Val<'b>, y: Val<'b>) -> Number<'b> {
        if self.is_mersenne {
            return Number::of(high(x + x, y) + ((x * y) & self.modulus), 2);
        }
        let multiple = x * y * word_inverse(self.modulus.into());
        Number::of(high(x, y) - high(multiple, x.like(self.modulus)) + self.modulus, 2)
    }
}

fn high<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    x.wide_mul_add(y, 0, 0).1
}

/// Expands [`Op::MulReduce`], given how a machine widens and narrows words.
///
/// `widened` splits the lanes of a word into vectors of `u64`s, with each lane in a low half, and `high`
/// gathers their high halves again. `times` multiplies low halves, as signed numbers if its first argument
/// says so.
pub(crate) fn mul_reduce<'b>(
    args: &[Val<'b>],
    widened: impl Fn(Val<'b>) -> Vec<Val<'b>>,
    high: impl Fn(&[Val<'b>]) -> Val<'b>,
    times: impl Fn(bool, Val<'b>, Val<'b>) -> Val<'b>,
) -> Val<'b> {
    let (modulus, factors, is_signed) = (args[0], &args[2..], args.len() == 4);
    let each = |x: &[Val<'b>], y: &[Val<'b>], op: &dyn Fn(Val<'b>, Val<'b>) -> Val<'b>| {
        Vec::from_iter(x.iter().zip(y).map(|(&x, &y)| op(x, y)))
    };
    let product = |x: &[Val<'b>], y: Val<'b>| each(x, &widened(y), &|x, y| times(is_signed, x, y));
    let products = factors.chunks(2).map(|pair| product(&widened(pair[0]), pair[1]));
    let sum = products.reduce(|sum, term| each(&sum, &term, &|x, y| x + y)).expect("there is a term");
    let multiple = product(&product(&sum, args[1]), modulus);
    if factors.len() <= 4 {
        return high(&each(&sum, &multiple, &|x, y| x - y));
    }
    // The high word of up to four products is below twice the modulus.
    high(&sum).min(high(&sum) - modulus) - high(&multiple)
}

impl Arithmetic for Small {
    fn words(&self) -> (Type, usize) {
        (Type::U32, 1)
    }

    fn unpack<'b>(&self, stored: Val<'b>) -> Number<'b> {
        Number::of(stored, 1)
    }

    fn pack<'b>(&self, x: &Number<'b>) -> Val<'b> {
        self.reduced(x)
    }

    fn add<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> Number<'b> {
        Number::of(self.reduced(x) + self.reduced(y), 2)
    }

    fn sub<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> Number<'b> {
        Number::of(self.reduced(x) - self.reduced(y) + self.modulus, 2)
    }

    /// Shoup's product: the prepared quotient gives the true one, or one less, for any `x`.
    fn scale<'b>(&self, x: &Number<'b>, factor: &[Val<'b>]) -> Number<'b> {
        let x = x.words[0];
        Number::of(x * factor[0] - high(x, factor[1]) * self.modulus, 2)
    }

    fn is_for_vectors(&self, isa: Isa) -> bool {
        isa > Isa::Scalar
    }
}

impl Residues for Small {
    fn prepare(&self, factor: &BigUint) -> Vec<u64> {
        let factor = digits_of(factor, 32, 1)[0];
        vec![factor, (factor << 32) / u64::from(self.modulus)]
    }

    fn multiply<'b>(&self, x: Val<'b>, y: Val<'b>) -> Val<'b> {
        self.reduced(&self.product(x, y))
    }

    fn by_element<'b>(&self, x: &Number<'b>, y: Val<'b>) -> Number<'b> {
        self.sum_of_products(&[[x.clone(), self.unpack(y)]])
    }

    fn sum_of_products<'b>(&self, pairs: &[[Number<'b>; 2]]) -> Number<'b> {
        let (like, factors) = (pairs[0][0].words[0], pairs.as_flattened().iter());
        if self.is_mersenne || pairs.len() == 1 && !self.has_vectors {
            let products = pairs.iter().map(|[x, y]| self.product(self.reduced(x), self.reduced(y)));
            return products.reduce(|sum, term| self.add(&sum, &term)).expect("there is a term");
        }
        let constants = [self.modulus.into(), word_inverse(self.modulus.into())].map(|word| like.like(word));
        let factors = factors.map(|x| if pairs.len() == 1 { self.signed(x) } else { self.reduced(x) });
        let args = Vec::from_iter(constants.into_iter().chain(factors));
        let signed = match self.has_vectors {
            true => like.builder.op(Op::MulReduce, Type::U32, &args),
            false => scalar_mul_reduce(&args),
        };
        Number::of(signed + self.modulus, 2)
    }

    /// Modulo `2^31 - 1` it is a rotation. Else, where `2^k` divides `p - 1`, its inverse is `-(p - 1) / 2^k`.
    fn by_power_of_two<'b>(&self, x: &Number<'b>, factor: &BigUint) -> Option<(Number<'b>, bool)> {
        let (factor, modulus) = (digits_of(factor, 32, 1)[0] as u32, self.modulus);
        [(factor, false), (modulus - factor, true)].into_iter().find_map(|(factor, is_negated)| {
            let number = if self.is_mersenne {
                let (word, k) =
                    (self.reduced(x), Some(factor).filter(|factor| factor.is_power_of_two())?.ilog2());
                Number::of(word << k & modulus | word >> (31 - k), 1)
            } else {
                let k = (1..=(modulus - 1).trailing_zeros())
                    .find(|k| modulus - ((modulus - 1) >> k) == factor)?;
                let (above, below) = (x.words[0] >> k, x.words[0] & ((1u32 << k) - 1));
                Number::of(above - below * (modulus - factor) + modulus, 2)
            };
            Some((number, is_negated))
        })
    }
}

/// [`Op::MulReduce`] with a `u64` for each word.
pub(crate) fn scalar_mul_reduce<'b>(args: &[Val<'b>]) -> Val<'b> {
    let times = |is_signed, x: Val<'b>, y: Val<'b>| {
        let low = |x: Val<'b>| x.cast(if is_signed { Type::I32 } else { Type::U32 }).cast(Type::U64);
        low(x) * low(y)
    };
    mul_reduce(args, |x| vec![x.cast(Type::U64)], |x| (x[0] >> 32).cast(Type::U32), times)
}
