//! Builds the matrix products and the transforms of a recipe. All their results are exact.

use accfuse::prelude::*;
use accfuse::{CastFrom, Elem, FftOptions, Field, Num};

use super::carrier::Carrier;
use super::closure::Value;
use super::collective::Site;
use super::graph::Column;
use super::operation::{Fourier, Prime, Ring};

/// A matrix of the elements of `vector`, which is cut short or repeated to fill it.
fn matrix<T: Elem>(vector: Acc<T>, len: usize, shape: (usize, usize), zero: T) -> Acc<T, Dim2> {
    let count = shape.0 * shape.1;
    match len {
        0 => fill(shape, zero),
        _ if len >= count => vector.take(count).reshape(shape),
        _ => vector.replicate(0, count.div_ceil(len)).flatten().take(count).reshape(shape),
    }
}

fn residues<F: Field + CastFrom<u64>>(column: &Column) -> Acc<F> {
    column.map(&|x| x.to::<u64>().cast::<F>())
}

fn canonical<F: Field>(len: usize, residues: Acc<F>) -> Column
where
    i64: CastFrom<F>,
{
    i64::store(len, residues.map(|x| x.cast::<i64>()))
}

pub fn matmul(
    site: &Site,
    other: &Column,
    extents: [usize; 3],
    ring: Ring,
    is_transposed: [bool; 2],
) -> Column {
    let [rows, depth, columns] = extents;
    let operands = [
        (site.array, (rows, depth), is_transposed[0]),
        (other, (depth + usize::from(site.slips), columns), is_transposed[1]),
    ];
    type Operand<'a> = (&'a Column, (usize, usize), bool);
    fn product<T: Num>(operands: [Operand; 2], load: fn(&Column) -> Acc<T>, zero: T) -> Acc<T> {
        let [a, b] = operands.map(|(column, shape, is_transposed)| match is_transposed {
            true => matrix(load(column), column.len, (shape.1, shape.0), zero).transpose(),
            false => matrix(load(column), column.len, shape, zero),
        });
        a.matmul(&b).flatten()
    }
    let len = rows * columns;
    match ring {
        Ring::U32 => u32::store(len, product(operands, u32::load, 0)),
        Ring::I16 => i16::store(len, product(operands, i16::load, 0)),
        Ring::I64 => i64::store(len, product(operands, i64::load, 0)),
        Ring::F32 => f32::store(len, product(operands, f32::load, 0.0)),
        Ring::BabyBear => canonical(len, product(operands, residues, BabyBear::ZERO)),
    }
}

pub fn transform(
    site: &Site,
    prime: Prime,
    kind: Fourier,
    (rows, len): (usize, usize),
    offset: Option<u8>,
    is_reversed: [bool; 2],
) -> Column {
    // Two axes both need a power of two, and neither field has a root of order 7.
    let rows = if matches!(kind, Fourier::Plane) { rows.next_power_of_two() } else { rows };
    let shape = (rows.min(4096 / len), if site.slips { 7 } else { len });
    let len = shape.0 * shape.1 * if matches!(kind, Fourier::Extension) { 2 } else { 1 };
    macro_rules! over {
        ($F:ident) => {{
            let x = matrix(residues(site.array), site.array.len, shape, $F::ZERO);
            let offset = offset.map(|offset| $F::new(offset.into()));
            canonical(len, in_field(&x, kind, offset, is_reversed).flatten())
        }};
    }
    match prime {
        Prime::BabyBear => over!(BabyBear),
        Prime::Goldilocks => over!(Goldilocks),
    }
}

fn in_field<F: Field<Base = F>>(
    x: &Acc<F, Dim2>,
    kind: Fourier,
    offset: Option<F>,
    is_reversed: [bool; 2],
) -> Acc<F, Dim2> {
    let mut options = offset.map_or_else(FftOptions::new, |offset| FftOptions::new().coset(offset));
    if is_reversed[0] {
        options = options.bit_reversed_coefficients();
    }
    if is_reversed[1] {
        options = options.bit_reversed_values();
    }
    match kind {
        Fourier::Forward => x.fft_with(&options),
        Fourier::Inverse => x.ifft_with(&options),
        Fourier::Extension => x.low_degree_extension(2, offset.unwrap_or(F::ONE)),
        Fourier::Convolution => (x.fft_with(&options) * x.reverse().fft_with(&options)).ifft_with(&options),
        Fourier::Columns => x.transpose().compute().along(0, |x| x.fft_with(&options)),
        Fourier::Plane => x.fft2(),
        Fourier::Inverses => x.batch_inv(),
    }
}

pub fn convolve(a: &Column, b: &Column, shape: (usize, usize), is_real: bool) -> Column {
    let small = |x: Value| (x.to::<u32>() & 3).cast::<f32>();
    let [a, b] = [a, b].map(|column| matrix(column.map(&small), column.len, shape, 0.0));
    let convolution = if is_real {
        (a.rfft() * b.rfft()).irfft(shape.1)
    } else {
        let [a, b] = [a, b].map(|x| x.map(|x| Exp::<Complex<f32>>::new(x, 3.0 - x)).fft());
        (a * b).ifft().map(|z| z.re() + 2.0 * z.im())
    };
    i16::store(shape.0 * shape.1, convolution.map(|x| x.round().cast::<i16>()).flatten())
}
