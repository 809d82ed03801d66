//! The text of NaNs and infinities, and the changes of width that keep a NaN's sign and payload.

use crate::f16;

const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const FRACTION: u64 = (1 << FRACTION_BITS) - 1;
/// The fraction of the usual NaN: quiet, with no payload.
const QUIET: u64 = 1 << (FRACTION_BITS - 1);

/// `Infinity` and `NaN`, which Python and JavaScript can convert, or as in C `NaN(0x…)` with the
/// fraction of a NaN that has a payload.
pub fn non_finite_text(x: f64) -> String {
    let sign = if x.is_sign_negative() { "-" } else { "" };
    match x.to_bits() & FRACTION {
        0 => format!("{sign}Infinity"),
        QUIET => format!("{sign}NaN"),
        fraction => format!("{sign}NaN({fraction:#x})"),
    }
}

/// Parses the text of [`non_finite_text`]. It also takes `inf`, and either case.
pub fn parse_non_finite(text: &str) -> Option<f64> {
    let fraction = match text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_lowercase().as_str() {
        "inf" | "infinity" => 0,
        "nan" => QUIET,
        other => {
            let digits = other.strip_prefix("nan(0x")?.strip_suffix(')')?;
            u64::from_str_radix(digits, 16).ok().filter(|fraction| (1..=FRACTION).contains(fraction))?
        }
    };
    Some(non_finite(text.starts_with('-'), fraction))
}

fn non_finite(is_negative: bool, fraction: u64) -> f64 {
    f64::from_bits(u64::from(is_negative) << 63 | f64::INFINITY.to_bits() | fraction & FRACTION)
}

/// A float that an `f64` holds exactly. A cast would change the bits of some NaNs, so these move them.
pub trait Narrow: Sized {
    fn widen(self) -> f64;

    /// The nearest value, or `None` if a finite `x` would overflow.
    fn narrow(x: f64) -> Option<Self>;
}

macro_rules! narrow {
    ($($T:ident $Bits:ident $nearest:path;)*) => {$(
        impl Narrow for $T {
            fn widen(self) -> f64 {
                let fraction = u64::from(self.to_bits()) << (f64::MANTISSA_DIGITS - $T::MANTISSA_DIGITS);
                if self.is_nan() { non_finite(self.is_sign_negative(), fraction) } else { self.into() }
            }

            fn narrow(x: f64) -> Option<Self> {
                if !x.is_nan() {
                    return Some($nearest(x)).filter(|nearest| nearest.is_finite() == x.is_finite());
                }
                let fraction = (x.to_bits() & FRACTION) >> (f64::MANTISSA_DIGITS - $T::MANTISSA_DIGITS);
                let infinity = if x.is_sign_negative() { $T::NEG_INFINITY } else { $T::INFINITY };
                // With no bit of its fraction left, it would be that infinity.
                Some($T::from_bits(infinity.to_bits() | fraction.max(1) as $Bits))
            }
        }
    )*};
}

narrow! {
    f16 u16 f16::from_f64;
    f32 u32 nearest_single;
}

/// The `f32` nearest to the decimal number that was read as `x`.
///
/// Reading it may have rounded it to the middle of two `f32`s, as happens to `7.038531e-26`. Its
/// digits then tell which side it came from.
fn nearest_single(x: f64) -> f32 {
    const HALF_ULP: u64 = 1 << (f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS - 1);
    let is_tie = x.to_bits() % (2 * HALF_ULP) == HALF_ULP;
    if is_tie { format!("{x:e}").parse().expect("Rust parses what it prints") } else { x as f32 }
}
