//! Fourier transforms over prime fields and complex numbers, generated for one length and one machine.
//!
//! A transform is a few *passes* in Stockham's order, so nothing is ever sorted afterwards. A pass
//! cuts its array into columns, and takes a *tile* of neighbouring ones through all the stages of a
//! short transform in scratch space. Vector lanes run across the columns, so they never meet. The
//! first pass reads from the kernel before the transform, and the last writes to the kernel after it.
//! Down the columns of a matrix, the lanes run across the matrix, and each does what a scalar transform does.
//!
//! - `layout` factors the length into passes and stages.
//! - `roots` has the roots of unity on the host, and `butterfly` the transform of one stage.
//! - `ends` has the first loads and last stores, and `chain` gives each pass its two.
//! - `thread` moves the terms of butterflies through a CPU's caches, and `workgroup` through a GPU's memories.
//! - `chirp` is Bluestein's way with lengths that have a large prime factor, and `spectrum` makes its table.
//! - `real` makes a transform of real rows from a complex one, of half the length if that is even.
//! - `recipe` is all that a transform of one length takes.

mod butterfly;
mod chain;
mod chirp;
mod ends;
mod layout;
mod real;
mod recipe;
mod roots;
mod spectrum;
mod thread;
mod workgroup;

use std::fmt;

use num_bigint::BigUint;
use serde::{Deserialize, Serialize};

pub use recipe::{Recipe, Request, Step};

use crate::field::Prime;
use crate::ir::Type;
use crate::kernel::Kernel;
use crate::{Error, ErrorKind, Result};

/// A transform along the last axis, of any length that its domain allows.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Transform {
    /// What is transformed.
    pub domain: Domain,
    /// If so it uses the inverse root, and divides by the length.
    pub is_inverse: bool,
    /// Whether its input, and whether its output, is in bit-reversed order. Only a field's may be.
    pub is_reversed: [bool; 2],
    /// Whether it runs down the columns of a matrix instead. The rest of this module then calls each of those
    /// columns a row. Only an FFT over a field may, and only on a CPU.
    pub is_down_columns: bool,
}

/// The elements of a [`Transform`], and their roots of unity.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Domain {
    /// Records of two floats. The root for the length `n` is `exp(-2πi / n)`.
    Complex,
    /// Rows of `n` floats of this type, and the first `n / 2 + 1` values of their complex spectra.
    Real(Type),
    /// The root for each power of two is a power of `root`.
    Field {
        /// The field.
        prime: &'static Prime,
        /// An integer below the modulus.
        root: BigUint,
        /// The binary logarithm of its order.
        order_bits: u32,
    },
}

impl Domain {
    /// A prime field with this root of unity, or else with the one that follows from its generator.
    pub fn field(prime: &'static Prime, root: Option<BigUint>) -> Result<Self> {
        let (order, most) = (prime.order(), prime.two_adicity());
        let root = root.unwrap_or_else(|| BigUint::from(prime.generator).modpow(&(&order >> most), &order));
        let squares = std::iter::successors(Some(root.clone()), |power| Some(power * power % &order));
        match squares.take(most as usize + 1).position(|power| power == BigUint::from(1u32)) {
            Some(order_bits) => Ok(Self::Field { prime, root, order_bits: order_bits as u32 }),
            None => {
                let message =
                    format!("the root {root} has the wrong order for a transform: it is no power of two");
                Err(Error::new(ErrorKind::InvalidProgram, message))
            }
        }
    }
}

impl Transform {
    /// The length of its rows and their number, given the first two arguments of a kernel beside it.
    #[inline]
    pub fn grid(&self, arguments: &[u64]) -> [u64; 2] {
        let [columns, rows] = [Kernel::COLUMNS, Kernel::ROWS].map(|k| arguments[k]);
        if self.is_down_columns { [rows, columns] } else { [columns, rows] }
    }

    /// Whether its results differ from its elements in type and number.
    #[inline]
    pub fn is_real(&self) -> bool {
        matches!(self.domain, Domain::Real(_))
    }

    /// The type of its results, unless it is that of its elements.
    #[inline]
    pub fn result_type(&self) -> Option<Type> {
        let Domain::Real(float) = self.domain else { return None };
        Some(if self.is_inverse { float } else { Type::record(float, 2) })
    }

    /// The type that it computes in, if its elements or its results have the type `ty`.
    #[inline]
    pub fn number_type(&self, ty: Type) -> Type {
        if let Domain::Real(float) = self.domain { Type::record(float, 2) } else { ty }
    }

    /// The lengths of the rows that it takes and gives. The greater is `len`, its own length.
    #[inline]
    pub fn row_lens(&self, len: u64) -> [u64; 2] {
        let other = if self.is_real() { (len / 2 + 1).min(len) } else { len };
        if self.is_inverse { [other, len] } else { [len, other] }
    }

    /// Whether a row of this length stays as it is.
    #[inline]
    pub fn is_identity(&self, len: u64) -> bool {
        len == 0 || len == 1 && !self.is_real()
    }

    /// Fails unless it can take rows of this length.
    #[inline]
    pub fn check(&self, len: u64) -> Result<()> {
        let Domain::Field { prime, ref root, order_bits } = self.domain else { return Ok(()) };
        match len {
            0 => Ok(()),
            _ if !len.is_power_of_two() => Err(refusal(len, NO_POWER_OF_TWO)),
            _ if len.ilog2() <= order_bits => Ok(()),
            _ if len.ilog2() > prime.two_adicity() => Err(refusal(len, &too_long_for(prime))),
            _ => Err(refusal(len, &too_long_for_root(root, order_bits))),
        }
    }

    /// What [`check`](Self::check) asks of a length that is not 0, in order: that it is a power of two, and that
    /// its logarithm is at most some number. Each has a message with a `{}` for the length.
    pub(crate) fn conditions(&self) -> Vec<(u32, String)> {
        let Domain::Field { prime, ref root, order_bits } = self.domain else { return Vec::new() };
        let problems = [
            (u32::MAX, NO_POWER_OF_TWO.into()),
            (prime.two_adicity(), too_long_for(prime)),
            (order_bits, too_long_for_root(root, order_bits)),
        ];
        problems.map(|(most_bits, problem)| (most_bits, refusal("{}", &problem).to_string())).into()
    }
}

const NO_POWER_OF_TWO: &str = "it is no power of two";

fn too_long_for(prime: &Prime) -> String {
    format!("its longest is 2^{}", prime.two_adicity())
}

fn too_long_for_root(root: &BigUint, order_bits: u32) -> String {
    format!("the root {root} has the order 2^{order_bits}, which is too low")
}

#[cold]
fn refusal(len: impl fmt::Display, problem: &str) -> Error {
    Error::new(ErrorKind::InvalidSize, format!("a field cannot transform a length of {len}: {problem}"))
}

impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} transform", if self.is_inverse { "inverse" } else { "forward" })?;
        match self.domain {
            Domain::Complex => {}
            Domain::Real(_) => write!(f, " of real rows")?,
            Domain::Field { prime, .. } => write!(f, " {prime:?}")?,
        }
        if self.is_down_columns {
            write!(f, " down the columns")?;
        }
        let sides = ["from", "to"].into_iter().zip(self.is_reversed).filter(|side| side.1);
        sides.into_iter().try_for_each(|(side, _)| write!(f, ", {side} bit-reversed order"))
    }
}
