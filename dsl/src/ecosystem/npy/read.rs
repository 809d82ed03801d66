//! Reads one array. Memory grows with the data that are read, whatever size the header claims.

use std::io::Read;

use accfuse_compiler::fault::element_count;
use npyz::{AutoSerialize, DType, NpyFile, NpyHeader, Order, TypeChar};

use super::{NpyElem, failure, invalid};
use crate::elem::layout::{try_reserve, try_tabulate};
use crate::{Array, Dim, Error, Result};

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself reads no longer header unless it is told to.
const MOST_HEADER_BYTES: u32 = 10_000;
/// The deepest nesting of brackets in a header. A plain array needs 2, and an array of records a few more.
const MOST_NESTING: i32 = 6;
/// The most elements that are allocated before any is read.
const FIRST_ELEMENTS: usize = 1 << 20;

pub(super) fn array<T: NpyElem, D: Dim>(mut reader: impl Read) -> Result<Array<T, D>> {
    let header = header(&mut reader)?;
    let (shape, order) = (header.shape().to_vec(), header.order());
    let [stored, wanted] = [header.dtype(), T::Stored::default_dtype()].map(|dtype| numpy_name(&dtype));
    if stored != wanted || shape.len() != D::RANK {
        let ranks = (shape.len(), D::RANK);
        return Err(invalid(format!(
            "the array is {stored} of rank {}, but {wanted} of rank {} was asked for",
            ranks.0, ranks.1
        )));
    }
    let (count, mut elements) = (element_count(&shape).map_err(Error)? as usize, Vec::new());
    let data = NpyFile::with_header(header, reader).data::<T::Stored>();
    for element in data.map_err(|error| invalid(error.to_string()))? {
        if elements.len() == elements.capacity() {
            let more = elements.len().max(FIRST_ELEMENTS).min(count - elements.len());
            try_reserve(&mut elements, more)?;
        }
        elements.push(T::from_stored(element.map_err(failure)?));
    }
    if order == Order::Fortran && shape.len() > 1 {
        elements = row_major(&elements, &shape)?;
    }
    Array::adopt(shape.into(), elements)
}

/// `npyz` trusts the length of a header, its nesting and the product of its extents, so these are bounded first.
fn header(reader: &mut impl Read) -> Result<NpyHeader> {
    let mut bytes = Vec::new();
    let mut more =
        |bytes: &mut Vec<u8>, len: u32| reader.take(len.into()).read_to_end(bytes).map_err(failure);
    more(&mut bytes, 10)?;
    match bytes.strip_prefix(MAGIC) {
        Some([1, ..]) => {}
        Some(_) => _ = more(&mut bytes, 2)?,
        None if bytes.starts_with(b"PK") => return Err(invalid("it is an archive, which `NpzReader` opens")),
        None => return Err(invalid("it is no .npy file")),
    }
    let (start, len) =
        (bytes.len(), bytes.iter().skip(8).rev().fold(0, |len, &byte| len << 8 | u32::from(byte)));
    if len > MOST_HEADER_BYTES {
        return Err(invalid(format!("its header has {len} bytes, and the most is {MOST_HEADER_BYTES}")));
    }
    more(&mut bytes, len)?;
    let (text, mut depth) = (String::from_utf8_lossy(&bytes[start..]), 0);
    for letter in text.chars() {
        depth += i32::from("([{".contains(letter)) - i32::from(depth > 0 && ")]}".contains(letter));
        if depth > MOST_NESTING {
            return Err(invalid(format!("its header nests more than {MOST_NESTING} deep")));
        }
    }
    let shape = text.split_once("shape").map_or("", |(_, rest)| rest.split(')').next().unwrap_or(rest));
    let numbers = shape.split(|letter: char| !letter.is_ascii_digit()).filter(|number| !number.is_empty());
    element_count(&Vec::from_iter(numbers.map(|number| number.parse().unwrap_or(u64::MAX))))
        .map_err(|error| invalid(error.to_string()))?;
    // Python 2 wrote an `L` after each extent, which NumPy still reads.
    for k in start + 1..bytes.len() {
        if bytes[k] == b'L' && bytes[k - 1].is_ascii_digit() {
            bytes[k] = b' ';
        }
    }
    NpyHeader::from_reader(&bytes[..]).map_err(failure)
}

/// What NumPy calls a type, whatever its byte order is.
fn numpy_name(dtype: &DType) -> String {
    let DType::Plain(ty) = dtype else { return dtype.descr() };
    let kind = match ty.type_char() {
        TypeChar::Bool => return "bool".into(),
        TypeChar::Object => return "object".into(),
        TypeChar::Int => "int",
        TypeChar::Uint => "uint",
        TypeChar::Float => "float",
        TypeChar::Complex => "complex",
        _ => return dtype.descr(),
    };
    format!("{kind}{}", ty.size_field().saturating_mul(8))
}

/// Reorders the elements of an array from Fortran's order, in which the first axis varies fastest.
fn row_major<T: Copy>(elements: &[T], shape: &[u64]) -> Result<Vec<T>> {
    let strides = Vec::from_iter((0..shape.len()).map(|axis| shape[..axis].iter().product::<u64>()));
    let (mut index, mut position) = (vec![0; shape.len()], 0);
    try_tabulate(elements.len(), |_| {
        let element = elements[position as usize];
        for axis in (0..shape.len()).rev() {
            (index[axis], position) = (index[axis] + 1, position + strides[axis]);
            if index[axis] < shape[axis] {
                break;
            }
            (index[axis], position) = (0, position - shape[axis] * strides[axis]);
        }
        element
    })
}
