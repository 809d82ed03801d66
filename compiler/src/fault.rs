//! The faults of a running program. Their messages are here, so that every backend reports them alike.

use serde::{Deserialize, Serialize};

use crate::ir::Type;
use crate::{Error, ErrorKind};

/// Why a check inside a scalar function can fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Fault {
    /// Its values are the index and the extent.
    OutOfBounds {
        /// The axis that was indexed.
        axis: u8,
    },
    /// Its first value is the dividend, cast to 64 bits.
    DivideByZero {
        /// The type of the division.
        ty: Type,
    },
}

impl Fault {
    /// The error to show for the values at fault.
    pub fn error(self, [first, second]: [u64; 2]) -> Error {
        match self {
            Fault::OutOfBounds { axis } => Error::new(
                ErrorKind::OutOfBounds,
                format!("index {first} is out of bounds for axis {axis}, whose extent is {second}"),
            ),
            Fault::DivideByZero { ty } => {
                let dividend = match ty {
                    _ if ty.bits() > 64 => format!("the {ty} whose low 64 bits are {first:#x}"),
                    _ if ty.is_signed() => (first as i64).to_string(),
                    _ => first.to_string(),
                };
                Error::new(ErrorKind::DivideByZero, format!("attempt to divide {dividend} by zero"))
            }
        }
    }
}

/// The number of elements in a shape, unless that overflows.
///
/// Even if one extent is 0, the product of the others must fit, because a fold may remove the empty axis.
#[inline]
pub fn element_count(extents: &[u64]) -> Result<u64, Error> {
    let product = extents
        .iter()
        .try_fold(1u64, |product, &extent| product.checked_mul(extent.max(1)))
        .filter(|&product| product <= isize::MAX as u64);
    match product {
        Some(product) => Ok(if extents.contains(&0) { 0 } else { product }),
        None => Err(Error::new(
            ErrorKind::InvalidSize,
            format!("the shape {extents:?} overflows: an array has at most {} elements", isize::MAX),
        )),
    }
}

/// The size in bytes of a column.
#[inline]
pub fn byte_count(ty: Type, count: u64) -> Result<usize, Error> {
    let bytes = count.checked_mul(ty.bytes().into()).filter(|&bytes| bytes <= isize::MAX as u64);
    bytes.map(|bytes| bytes as usize).ok_or_else(|| {
        Error::new(ErrorKind::InvalidSize, format!("the size in bytes of {count} elements of {ty} overflows"))
    })
}
