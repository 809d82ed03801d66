//! Modular arithmetic on the host. All of it is `const`, so a field's constants are derived at
//! compile time, and its loops have known lengths once they are inlined.

use accfuse_compiler::field::Prime;

/// The most words in a modulus.
const MAX_WORDS: usize = 12;

/// A number, least significant word first.
pub(super) type Words = [u64; MAX_WORDS];

pub(super) const fn words_of(value: u64) -> Words {
    let mut words = [0; MAX_WORDS];
    words[0] = value;
    words
}

/// The 32-bit limbs of a modulus in decimal, or in hexadecimal after `0x`, that must fit `count` of them.
pub(super) const fn parse_modulus(text: &str, count: usize) -> [u32; 2 * MAX_WORDS] {
    assert!(count <= 2 * MAX_WORDS, "the `Word` of a field has at most 768 bits");
    let (radix, mut digits) = match text.as_bytes() {
        [b'0', b'x', digits @ ..] => (16, digits),
        digits => (10, digits),
    };
    let mut limbs = [0; 2 * MAX_WORDS];
    while let [digit, rest @ ..] = digits {
        let Some(digit) = (*digit as char).to_digit(radix) else {
            panic!("the `MODULUS` of a field is in decimal digits, or in hexadecimal ones after `0x`")
        };
        let (mut carry, mut k) = (digit as u64, 0);
        while k < count {
            carry += limbs[k] as u64 * radix as u64;
            (limbs[k], carry, k) = (carry as u32, carry >> 32, k + 1);
        }
        assert!(carry == 0, "the `MODULUS` of a field does not fit its `Word`");
        digits = rest;
    }
    assert!(limbs[0] % 2 == 1, "the `MODULUS` of a field must be an odd prime");
    assert!(
        limbs[count - 1] > (count == 1) as u32,
        "the `Word` of a field must be the narrowest that holds its `MODULUS`, which is at least 3"
    );
    limbs
}

/// The arithmetic of the stored form that [`Prime`] describes, with Montgomery's product in whole words.
pub(super) struct Modulus {
    pub words: Words,
    len: usize,
    /// The stored form's `R` is `2^radix_bits`.
    radix_bits: u32,
    /// `-1 / p` modulo `2^64`.
    clearing: u64,
    /// `R·2^(64·len)`, whose product with an integer is its stored form.
    entry: Words,
    /// `2^(128·len)`, whose product with a product undoes its division.
    square: Words,
}

/// `a * b + c + d`, as its low and high word.
#[inline(always)]
const fn mul_add(a: u64, b: u64, c: u64, d: u64) -> (u64, u64) {
    let whole = a as u128 * b as u128 + c as u128 + d as u128;
    (whole as u64, (whole >> 64) as u64)
}

impl Modulus {
    pub const fn new(prime: &Prime) -> Self {
        let (mut words, mut k) = ([0; MAX_WORDS], 0);
        while k < prime.modulus.len() {
            words[k / 2] |= (prime.modulus[k] as u64) << (32 * (k % 2));
            k += 1;
        }
        // Each of Newton's steps doubles the bits that are right.
        let mut inverse = 1u64;
        while inverse.wrapping_mul(words[0]) != 1 {
            inverse = inverse.wrapping_mul(2u64.wrapping_sub(inverse.wrapping_mul(words[0])));
        }
        let (len, radix_bits) = (k.div_ceil(2), prime.radix_bits());
        let zero = words_of(0);
        let mut modulus =
            Self { words, len, radix_bits, clearing: inverse.wrapping_neg(), entry: zero, square: zero };
        let word_bits = 64 * len as u32;
        modulus.entry = modulus.doubled(words_of(1), radix_bits + word_bits);
        modulus.square = modulus.doubled(modulus.entry, word_bits - radix_bits);
        modulus
    }

    const fn doubled(&self, mut x: Words, mut times: u32) -> Words {
        while times > 0 {
            (x, times) = (self.add(&x, &x), times - 1);
        }
        x
    }

    /// The wrapped `x + y` and its carry, or `x - y` and its borrow.
    #[inline(always)]
    pub const fn combine(&self, x: &Words, y: &Words, subtracts: bool) -> (Words, bool) {
        let (mut result, mut carry, mut k) = ([0; MAX_WORDS], subtracts as u64, 0);
        while k < self.len {
            (result[k], carry) = mul_add(x[k], 1, if subtracts { !y[k] } else { y[k] }, carry);
            k += 1;
        }
        (result, (carry == 1) != subtracts)
    }

    /// A number below twice the modulus, which may have a bit above its words.
    #[inline(always)]
    const fn reduced(&self, x: Words, overflows: bool) -> Words {
        let (less, borrows) = self.combine(&x, &self.words, true);
        if borrows && !overflows { x } else { less }
    }

    #[inline(always)]
    pub const fn add(&self, x: &Words, y: &Words) -> Words {
        let (sum, carries) = self.combine(x, y, false);
        self.reduced(sum, carries)
    }

    #[inline(always)]
    pub const fn sub(&self, x: &Words, y: &Words) -> Words {
        let (difference, borrows) = self.combine(x, y, true);
        if borrows { self.combine(&difference, &self.words, false).0 } else { difference }
    }

    /// `x * y / 2^(64·len)`. The total stays below twice the modulus if `x` is below it.
    #[inline(always)]
    const fn product(&self, x: &Words, y: &Words) -> Words {
        let (mut total, mut top, mut row) = ([0; MAX_WORDS], 0, 0);
        while row < self.len {
            let (low, mut carry) = mul_add(x[0], y[row], total[0], 0);
            let multiple = low.wrapping_mul(self.clearing);
            let (mut more, mut k) = (mul_add(multiple, self.words[0], low, 0).1, 1);
            while k < self.len {
                let sum;
                (sum, carry) = mul_add(x[k], y[row], total[k], carry);
                (total[k - 1], more) = mul_add(multiple, self.words[k], sum, more);
                k += 1;
            }
            (total[k - 1], top) = mul_add(carry, 1, more, top);
            row += 1;
        }
        self.reduced(total, top != 0)
    }

    /// The stored form of any integer of `len` words.
    #[inline(always)]
    pub const fn stored(&self, integer: &Words) -> Words {
        self.product(&self.entry, integer)
    }

    /// `x * y / R`. [`product`](Self::product) divides by `2^(64·len)`, so this corrects for an `R` that is
    /// `2^32` times smaller, and for an `R` of 1.
    #[inline(always)]
    pub const fn mul(&self, x: &Words, y: &Words) -> Words {
        if self.radix_bits == 0 {
            return self.product(&self.square, &self.product(x, y));
        }
        let (mut shifted, mut k) = (*y, 0);
        while !self.radix_bits.is_multiple_of(64) && k < self.len {
            shifted[k] = y[k] << 32 | if k > 0 { y[k - 1] >> 32 } else { 0 };
            k += 1;
        }
        self.product(x, &shifted)
    }
}
