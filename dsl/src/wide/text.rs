//! Wide integers as text, and the syntax of numbers, which fields share.

use std::fmt::{self, Binary, Debug, Display, LowerHex, Octal, UpperHex};
use std::str::FromStr;

use bytemuck::Pod;
use num_bigint::BigUint;

use super::convert::{from_magnitude, out_of_range};
use super::{BigInt, BigWord};
use crate::{Error, ErrorKind, Result};

/// The most characters of a bad text that its error repeats.
const MAX_QUOTED: usize = 80;

/// The start of a text, in quotes.
pub(crate) struct Quoted<'a>(pub &'a str);

impl Debug for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0.char_indices().nth(MAX_QUOTED) {
            Some((end, _)) => write!(f, "{:?}...", &self.0[..end]),
            None => write!(f, "{:?}", self.0),
        }
    }
}

/// The text of an integer, checked and taken apart.
pub(crate) struct Numeral<'a> {
    pub is_negative: bool,
    has_prefix: bool,
    radix: u32,
    /// They may have underscores among them.
    digits: &'a str,
}

impl<'a> Numeral<'a> {
    /// Without a `radix`, the base is that of the prefix, or 10. With a `radix`, only the prefix of that base
    /// counts as a prefix, since `0b1` is also a number in base 16.
    pub fn new(text: &'a str, radix: Option<u32>) -> Result<Self> {
        let invalid = |problem: String| Err(Error::new(ErrorKind::InvalidNumber, problem));
        let malformed = |problem: &str| invalid(format!("{:?} is malformed: {problem}", Quoted(text)));
        if let Some(radix) = radix.filter(|radix| !(2..=36).contains(radix)) {
            return invalid(format!("the radix {radix} is not from 2 to 36"));
        }
        let signed = text.trim();
        if signed.is_empty() {
            return invalid("cannot parse an integer from empty text".into());
        }
        let unsigned = signed.strip_prefix(['+', '-']).unwrap_or(signed);
        let prefix = match unsigned.as_bytes() {
            [b'0', b'x' | b'X', ..] => Some(16),
            [b'0', b'o' | b'O', ..] => Some(8),
            [b'0', b'b' | b'B', ..] => Some(2),
            _ => None,
        };
        let radix = radix.or(prefix).unwrap_or(10);
        let has_prefix = prefix == Some(radix);
        let digits = if has_prefix { &unsigned[2..] } else { unsigned };
        if let Some(stray) = digits.chars().find(|&character| character != '_' && !character.is_digit(radix))
        {
            return malformed(&format!("{stray:?} is an invalid digit in base {radix}"));
        }
        if digits.bytes().all(|byte| byte == b'_') {
            return malformed("it has no digit");
        }
        if unsigned.starts_with('_') {
            return malformed("it begins with '_'");
        }
        Ok(Self { is_negative: signed.starts_with('-'), has_prefix, radix, digits })
    }

    /// The number without its sign, if the unsigned integer `T` holds it.
    pub fn magnitude<T: Pod>(&self) -> Option<T> {
        // A number has no more digits than bits. Converting a huge text would take quadratic time.
        let most = 8 * size_of::<T>();
        let significant = self.digits.trim_start_matches(['0', '_']).chars();
        let values = significant.filter_map(|digit| Some(digit.to_digit(self.radix)? as u8));
        let values = Some(Vec::from_iter(values.take(most + 1))).filter(|values| values.len() <= most)?;
        from_magnitude(&BigUint::from_radix_be(&values, self.radix)?.to_bytes_le())
    }
}

macro_rules! text {
    ($Wide:ident, $Literal:ident) => {
        impl<const N: usize> $Wide<N> {
            /// The integer that `text` spells in a base from 2 to 36. The syntax is that of
            /// [`from_str`](Self::from_str), but a prefix must be that of the base, and may be left out.
            ///
            /// # Errors
            /// `InvalidNumber` if the text is empty or malformed or there is no such base, and
            /// `OutOfRange` if the type cannot hold the number.
            pub fn from_str_radix(text: &str, radix: u32) -> Result<Self> {
                Self::parse(text, Some(radix))
            }

            fn parse(text: &str, radix: Option<u32>) -> Result<Self> {
                let numeral = Numeral::new(text, radix)?;
                let most = match numeral {
                    Numeral { is_negative: true, .. } => BigWord(Self::MIN.0),
                    Numeral { has_prefix: true, .. } => BigWord::MAX,
                    _ => BigWord(Self::MAX.0),
                };
                let size = numeral.magnitude::<BigWord<N>>().filter(|&size| size <= most);
                let size = size.ok_or_else(|| out_of_range::<Self>(&Quoted(text)))?;
                Ok(Self(if numeral.is_negative { size.wrapping_neg() } else { size }.0))
            }
        }

        /// An optional sign, then decimal digits, or those of another base after `0x`, `0o` or `0b`.
        /// Letters may have either case. Underscores may follow a digit or the prefix, and white
        /// space may surround it all. The errors are those of [`from_str_radix`](Self::from_str_radix).
        ///
        /// As in Rust, `{:#x}` prints a negative number in two's complement. So after a prefix and
        /// no minus, a [`BigInt`] takes any pattern of its bits.
        ///
        /// ```
        /// # use accfuse::prelude::*;
        #[doc = concat!("let number: ", stringify!($Wide), "<8> = \"1_000\".parse()?;")]
        /// assert_eq!(number, "0x3E8".parse()?);
        /// assert_eq!(!number, format!("{:#b}", !number).parse()?);
        /// # Ok::<(), accfuse::Error>(())
        /// ```
        impl<const N: usize> FromStr for $Wide<N> {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                Self::parse(text, None)
            }
        }

        impl<const N: usize> Display for $Wide<N> {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                let size = self.abs_diff(Self::ZERO).inner();
                f.pad_integral(*self >= Self::ZERO, "", &size.to_str_radix(10))
            }
        }

        impl<const N: usize> Debug for $Wide<N> {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                Display::fmt(self, f)
            }
        }

        text!(@bits $Wide: LowerHex UpperHex Octal Binary);
    };
    (@bits $Wide:ident: $($Format:ident)*) => {$(
        impl<const N: usize> $Format for $Wide<N> {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                $Format::fmt(&BigWord(self.0).inner(), f)
            }
        }
    )*};
}
super::for_each_wide!(text);
