//! Primes below 2^31, in one 32-bit word that has room for twice the modulus.

use num_bigint::BigUint;

use super::{Arithmetic, Number, Residues, by_constant, digits_of, word_inverse};
use crate::build::Val;
use crate::ir::Type;
use crate::target::Isa;

pub struct Small {
    pub modulus: u32,
}

impl Small {
    /// Where taking the modulus away wraps, it gives more than was there.
    fn reduced<'b>(&self, x: &Number<'b>) -> Val<'b> {
        let word = x.words[0];
        if x.bound == 1 { word } else { word.min(word - self.modulus) }
    }
}

fn high<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    x.wide_mul_add(y, 0, 0).1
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
        isa >= Isa::Avx2
    }
}

impl Residues for Small {
    fn prepare(&self, factor: &BigUint) -> Vec<u64> {
        let factor = digits_of(factor, 32, 1)[0];
        vec![factor, (factor << 32) / u64::from(self.modulus)]
    }

    /// Montgomery's product: a multiple of the modulus with the same low word is taken away.
    /// Shoup's is shorter where `y` is a constant.
    fn multiply<'b>(&self, x: Val<'b>, y: Val<'b>) -> Val<'b> {
        if let Some(stored) = y.constant() {
            let modulus = BigUint::from(self.modulus);
            let radix_inverse = BigUint::from(1u64 << 32).modinv(&modulus).expect("the modulus is odd");
            return self.pack(&by_constant(self, &self.unpack(x), &(radix_inverse * stored % modulus)));
        }
        let multiple = x * y * word_inverse(self.modulus.into());
        let difference = high(x, y) - high(multiple, x.like(self.modulus));
        difference.min(difference + self.modulus)
    }

    /// Four products fit 64 bits, and the high word of their sum is below twice the modulus.
    fn dot<'b>(&self, factors: &[Val<'b>]) -> Val<'b> {
        let products = factors.chunks(2).map(|pair| pair[0].cast(Type::U64) * pair[1].cast(Type::U64));
        let sum = products.reduce(|sum, product| sum + product).expect("there is a term");
        let top = Number::of((sum >> 32).cast(Type::U32), factors.len().div_ceil(4) as u32);
        let multiple = sum.cast(Type::U32) * word_inverse(self.modulus.into());
        let difference = self.reduced(&top) - high(multiple, multiple.like(self.modulus));
        difference.min(difference + self.modulus)
    }
}
