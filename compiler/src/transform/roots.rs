//! The roots of unity of one transform, and the table in which a routine finds them.

use num_bigint::BigUint;

use super::Domain;
use crate::arithmetic::complex::{Complex, unit};
use crate::arithmetic::{Arithmetic, Number, Residues, bundle_type, for_transforms, unbundle};
use crate::build::Val;
use crate::field::{Modular, Prime};
use crate::ir::{Access, Memory, Op, Type};
use crate::target::Target;

/// Factors start on a line of the cache.
const LINE_BYTES: usize = 64;

/// The powers of a root of order `len`, with the arithmetic that multiplies by them.
pub struct Roots {
    pub len: u64,
    kind: Kind,
}

enum Kind {
    Complex {
        arithmetic: Complex,
        is_inverse: bool,
    },
    Field {
        arithmetic: Box<dyn Residues>,
        prime: &'static Prime,
        order: BigUint,
        /// The root to the power `k` is `low[k % n] * high[k / n]`, where `n` is the length of each table.
        low: Vec<BigUint>,
        high: Vec<BigUint>,
        inverse_len: BigUint,
    },
}

impl Roots {
    pub fn new(domain: &Domain, ty: Type, len: u64, is_inverse: bool, target: &Target) -> Self {
        let Domain::Field { prime, root, order_bits } = domain else {
            return Self {
                len,
                kind: Kind::Complex { arithmetic: Complex::new(ty.part(), target), is_inverse },
            };
        };
        let order = prime.order();
        let exponent = BigUint::from(if is_inverse { len - 1 } else { 1 }) << (order_bits - len.ilog2());
        let (root, count) = (root.modpow(&exponent, &order), 1 << len.ilog2().div_ceil(2));
        let powers = |base: BigUint| {
            Vec::from_iter(
                std::iter::successors(Some(1u32.into()), |power| Some(power * &base % &order)).take(count),
            )
        };
        let (high, low) = (powers(root.modpow(&count.into(), &order)), powers(root));
        let inverse_len = &order - (&order - 1u32) / len;
        Self {
            len,
            kind: Kind::Field {
                arithmetic: for_transforms(prime, target),
                prime,
                order,
                low,
                high,
                inverse_len,
            },
        }
    }

    pub fn arithmetic(&self) -> &dyn Arithmetic {
        match &self.kind {
            Kind::Complex { arithmetic, .. } => arithmetic,
            Kind::Field { arithmetic, .. } => &**arithmetic,
        }
    }

    /// Whether a product takes only a few instructions.
    pub fn has_cheap_products(&self) -> bool {
        matches!(self.kind, Kind::Complex { .. }) || self.arithmetic().words() == (Type::U32, 1)
    }

    /// Its arithmetic, if `op` is a product in its field.
    pub fn multiplier(&self, op: Op) -> Option<&dyn Residues> {
        match &self.kind {
            Kind::Field { arithmetic, prime, .. } if op == Op::Modular(Modular::Mul, prime) => {
                Some(&**arithmetic)
            }
            _ => None,
        }
    }

    fn complex(&self, exponent: u64, is_inverse: bool) -> [f64; 2] {
        unit(if is_inverse { exponent } else { self.len - exponent % self.len }, self.len)
    }

    fn residue(&self, exponent: u64) -> BigUint {
        let Kind::Field { order, low, high, .. } = &self.kind else { unreachable!("it is a field") };
        let exponent = (exponent % self.len) as usize;
        &low[exponent % low.len()] * &high[exponent / low.len()] % order
    }

    /// A power of the root, perhaps divided by the length, as [`Arithmetic::scale`] takes it.
    pub fn factor(&self, exponent: u64, is_divided: bool) -> Vec<u64> {
        match &self.kind {
            Kind::Complex { arithmetic, is_inverse } => {
                let divisor = if is_divided { self.len as f64 } else { 1.0 };
                arithmetic.prepare(self.complex(exponent, *is_inverse).map(|part| part / divisor))
            }
            Kind::Field { arithmetic, order, inverse_len, .. } if is_divided => {
                arithmetic.prepare(&(self.residue(exponent) * inverse_len % order))
            }
            Kind::Field { arithmetic, .. } => arithmetic.prepare(&self.residue(exponent)),
        }
    }

    /// `x` times a power of the root, and whether that came out negated.
    pub fn times<'b>(&self, x: &Number<'b>, exponent: u64) -> (Number<'b>, bool) {
        match &self.kind {
            _ if exponent == 0 => (x.clone(), false),
            Kind::Complex { arithmetic, is_inverse } => {
                (arithmetic.times(x, self.complex(exponent, *is_inverse)), false)
            }
            Kind::Field { arithmetic, .. } => arithmetic.times(x, &self.residue(exponent)),
        }
    }

    /// The transform of an odd number of terms, which only complex numbers have.
    pub fn odd_transform<'b>(&self, terms: &[Number<'b>]) -> Vec<Number<'b>> {
        let Kind::Complex { arithmetic, is_inverse } = &self.kind else {
            unreachable!("its lengths are powers of two")
        };
        arithmetic
            .odd_transform(terms, |k| self.complex(k as u64 * (self.len / terms.len() as u64), *is_inverse))
    }
}

/// All the factors of a recipe, which are the first input of its routines.
pub struct Table {
    /// The type of its elements: words on a CPU, and whole factors on a GPU.
    pub ty: Type,
    pub bytes: Vec<u8>,
}

/// Some factors of a [`Table`], in *rows*. A row has each element of one factor for each lane.
#[derive(Clone, Copy)]
pub struct Factors {
    ty: Type,
    start: u64,
    /// The elements of a factor.
    elements: u64,
    lanes: u64,
}

impl Table {
    pub const INPUT: u32 = 0;

    pub fn new(roots: &Roots, target: &Target) -> Self {
        let words = if target.gpu().is_some() { roots.factor(0, false).len() } else { 1 };
        Self { ty: bundle_type(roots.arithmetic().words().0, words), bytes: Vec::new() }
    }

    /// Adds `factor(row, lane)` for each.
    pub fn add<F: AsRef<[u64]>>(&mut self, rows: u64, lanes: u64, factor: impl Fn(u64, u64) -> F) -> Factors {
        let (ty, words) = (self.ty, usize::from(self.ty.part_count()));
        let (size, word_size) = (ty.bytes() as usize, ty.part().bytes() as usize);
        let start = (self.bytes.len() / size).next_multiple_of(LINE_BYTES.div_ceil(size));
        let elements = factor(0, 0).as_ref().len() / words;
        // The bytes of one element of every lane, and of a row.
        let (plane_bytes, row_bytes) = (lanes as usize * size, lanes as usize * size * elements);
        let end = start * size + rows as usize * row_bytes;
        self.bytes.reserve_exact(end - self.bytes.len());
        self.bytes.resize(end, 0);
        for row in 0..rows {
            for lane in 0..lanes {
                let (factor, first) =
                    (factor(row, lane), (start + lane as usize) * size + row as usize * row_bytes);
                for k in 0..elements {
                    for part in 0..words {
                        let word = factor.as_ref()[k * words + part];
                        let cell = &mut self.bytes[first + k * plane_bytes + part * word_size..];
                        // A copy of a constant length is one store.
                        match word_size {
                            4 => {
                                *cell.first_chunk_mut().expect("there is room") = (word as u32).to_le_bytes()
                            }
                            _ => *cell.first_chunk_mut().expect("there is room") = word.to_le_bytes(),
                        }
                    }
                }
            }
        }
        Factors { ty, start: start as u64, elements: elements as u64, lanes }
    }
}

impl Factors {
    /// The factor of one lane, in the row `further` after `row`.
    pub fn load<'b>(self, row: Val<'b>, further: u64, lane: Val<'b>) -> Vec<Val<'b>> {
        let Self { ty, start, elements, lanes } = self;
        let (access, first) = (Access::of(Memory::Input(Table::INPUT), ty), row * (elements * lanes) + lane);
        let element =
            |k: u64| row.builder.load(access, ty, first + (start + (further * elements + k) * lanes));
        (0..elements).map(element).flat_map(unbundle).collect()
    }
}
