//! Wide integers as text.

use std::fmt::{self, Binary, Debug, Display, LowerHex, Octal, UpperHex};
use std::str::FromStr;

use bnum::BUintD32;

use super::convert::out_of_range;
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

/// Whether a number is negative, and its digits with no zeros in front.
pub(crate) fn split(text: &str, radix: u32, is_signed: bool) -> Result<(bool, &str)> {
    let invalid = |problem: String| Err(Error::new(ErrorKind::InvalidNumber, problem));
    if !(2..=36).contains(&radix) {
        return invalid(format!("the radix {radix} is not from 2 to 36"));
    }
    if text.is_empty() {
        return invalid("cannot parse an integer from empty text".into());
    }
    let is_negative = is_signed && text.starts_with('-');
    let digits = if is_negative || text.starts_with('+') { &text[1..] } else { text };
    if digits.is_empty() {
        return invalid(format!("{text:?} is malformed: it has a sign and no digit"));
    }
    if let Some(stray) = digits.chars().find(|character| !character.is_digit(radix)) {
        return invalid(format!(
            "{:?} is malformed: {stray:?} is an invalid digit in base {radix}",
            Quoted(text)
        ));
    }
    let significant = digits.trim_start_matches('0');
    Ok((is_negative, if significant.is_empty() { "0" } else { significant }))
}

macro_rules! text {
    ($Wide:ident, $Literal:ident) => {
        impl<const N: usize> $Wide<N> {
            /// The integer that `text` spells: an optional sign, then digits in a base from 2 to 36.
            ///
            /// # Errors
            /// `InvalidNumber` if the text is empty or malformed or there is no such base, and
            /// `OutOfRange` if the type cannot hold the number.
            pub fn from_str_radix(text: &str, radix: u32) -> Result<Self> {
                let (is_negative, digits) = split(text, radix, $Literal::MIN != 0)?;
                let most = BigWord(if is_negative { Self::MIN } else { Self::MAX }.0);
                match BUintD32::from_str_radix(digits, radix).map(BigWord::outer) {
                    Ok(size) if size <= most => Ok(Self(if is_negative { size.wrapping_neg() } else { size }.0)),
                    _ => Err(out_of_range::<Self>(&Quoted(text))),
                }
            }
        }

        /// In base 10: see [`from_str_radix`](Self::from_str_radix).
        impl<const N: usize> FromStr for $Wide<N> {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                Self::from_str_radix(text, 10)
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
