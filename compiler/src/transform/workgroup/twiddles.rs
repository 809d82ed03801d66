//! The twiddle factors of one stage on a GPU. A large table is split in two, of which each term takes the
//! product.

use crate::arithmetic::{Arithmetic, Number};
use crate::build::Val;
use crate::transform::roots::{Factors, Roots, Table};

/// The most bytes of a table that is not split: if products are cheap, and if they are not.
const WHOLE_BYTES: [u64; 2] = [64 << 10, 8 << 20];

/// Term `k` of the butterfly that joins results number `place` of its transforms takes `root^(k * place)`.
/// Neighbouring places lie side by side.
pub struct Twiddles {
    /// The first term that has a factor.
    first: u64,
    /// By `place % period`.
    near: Factors,
    period: u64,
    /// By `place / period`.
    far: Option<Factors>,
}

impl Twiddles {
    /// The twiddles of the last stage of `radices`, which may also divide by the length. `None` if all are 1.
    pub fn new(roots: &Roots, radices: &[u64], divides: bool, table: &mut Table) -> Option<Self> {
        let (&radix, earlier) = radices.split_last()?;
        let (span, first) = (earlier.iter().product::<u64>(), u64::from(!divides));
        let most_bytes = WHOLE_BYTES[usize::from(!roots.has_cheap_products())];
        let is_whole = span * radix * u64::from(table.ty.bytes()) <= most_bytes;
        let grow =
            |period: u64, radix| if is_whole || period * period < span { period * radix } else { period };
        let (period, step) = (earlier.iter().fold(1, grow), roots.len / (span * radix));
        (span > 1 || divides).then(|| Self {
            first,
            near: table
                .add(radix - first, period, |row, place| roots.factor((row + first) * place * step, divides)),
            period,
            far: (period < span).then(|| {
                table.add(radix - 1, span / period, |row, place| {
                    roots.factor((row + 1) * place * period * step, false)
                })
            }),
        })
    }

    pub fn apply<'b>(
        &self,
        arithmetic: &dyn Arithmetic,
        mut term: Number<'b>,
        k: u64,
        place: Val<'b>,
    ) -> Number<'b> {
        if k >= self.first {
            term =
                arithmetic.scale(&term, &self.near.load(place.like(0), k - self.first, place % self.period));
        }
        match self.far.filter(|_| k > 0) {
            Some(far) => arithmetic.scale(&term, &far.load(place.like(0), k - 1, place / self.period)),
            None => term,
        }
    }
}
