//! Fourier transforms by the plainest Cooley-Tukey recursion, on the least factor of the length. A length
//! with a large prime factor uses Bluestein's algorithm.

use std::cmp::Ordering;
use std::f64::consts::TAU;

use accfuse_compiler::ir::Type;
use accfuse_compiler::transform::{Domain, Transform};
use num_bigint::BigInt;

use crate::datum::Datum;
use crate::field::Field;

/// The greatest prime factor whose DFT is summed directly, which takes quadratic time.
const GREATEST_RADIX: usize = 64;

type Complex = [f64; 2];

/// At most what [`row`] takes from the heap for `len` elements of type `ty`. It holds up to eight
/// lists of them, and a number there may be an allocation of its own, with room for a product.
/// A convolution holds fewer bytes than that, in six lists of up to four times the length.
pub fn working_bytes(ty: Type, len: u64) -> u64 {
    len.saturating_mul(8 * (size_of::<BigInt>() as u64 + 16 + 2 * u64::from(ty.bytes())))
}

/// Transforms one row of elements of type `ty`, from bytes to bytes.
pub fn row(transform: &Transform, ty: Type, input: &[u8], output: &mut [u8]) {
    let (size, part) = (ty.bytes() as usize, ty.part());
    let len = input.len() / size;
    let place = |k: usize, side: usize| match transform.is_reversed[side] && len > 1 {
        true => k.reverse_bits() >> (usize::BITS - len.ilog2()),
        false => k,
    };
    let elements = (0..len).map(|k| &input[place(k, 0) * size..][..size]);
    let exponent = |k: usize| if transform.is_inverse { (len - k) % len } else { k };
    match &transform.domain {
        Domain::Complex => {
            let read = |bytes: &[u8]| {
                [0, size / 2].map(|start| part.float_value(Datum::read(part, &bytes[start..]).low_bits()))
            };
            let forward = complex_dft(&Vec::from_iter(elements.map(read)), &mul_add);
            let results = Vec::from_iter((0..len).map(|k| forward[exponent(k)]));
            let divisor = if transform.is_inverse { len as f64 } else { 1.0 };
            for (cell, result) in output.chunks_mut(size / 2).zip(results.as_flattened()) {
                Datum::from_bits(part, part.float_bits(result / divisor)).write(cell);
            }
        }
        &Domain::Real(float) => real_row(float, transform.is_inverse, input, output),
        Domain::Field { prime, root, order_bits } => {
            let (field, order) = (Field::new(prime), BigInt::from(prime.order()));
            let root = BigInt::from(root.clone()).modpow(&((BigInt::from(1) << *order_bits) / len), &order);
            let powers: Vec<BigInt> =
                std::iter::successors(Some(1.into()), |power| Some(power * &root % &order))
                    .take(len)
                    .collect();
            let roots: Vec<BigInt> = (0..len).map(|k| powers[exponent(k)].clone()).collect();
            let terms =
                elements.map(|bytes| field.number(&BigInt::from_bytes_le(num_bigint::Sign::Plus, bytes)));
            let results = dft(&Vec::from_iter(terms), &roots, &|x, y, z| (x * y + z) % &order);
            let scale = BigInt::from(if transform.is_inverse { len } else { 1 })
                .modinv(&order)
                .expect("the modulus is odd");
            for (k, result) in results.into_iter().enumerate() {
                Datum::integer(ty, field.stored(result * &scale))
                    .write(&mut output[place(k, 1) * size..][..size]);
            }
        }
    }
}

/// A real transform by way of a full complex one. The real row is its real parts, and the spectrum its
/// first half.
fn real_row(float: Type, is_inverse: bool, input: &[u8], output: &mut [u8]) {
    let size = float.bytes() as usize;
    let floats = Vec::from_iter(
        input.chunks(size).map(|bytes| float.float_value(Datum::read(float, bytes).low_bits())),
    );
    let results: Vec<f64> = if is_inverse {
        let len = output.len() / size;
        // The real parts of an inverse transform are those of the forward transform of the conjugates.
        let conjugate = |k: usize| match k.cmp(&(len - k)) {
            Ordering::Less if k > 0 => [floats[2 * k], -floats[2 * k + 1]],
            Ordering::Greater => [floats[2 * (len - k)], floats[2 * (len - k) + 1]],
            _ => [floats[2 * k], 0.0],
        };
        complex_dft(&Vec::from_iter((0..len).map(conjugate)), &mul_add)
            .iter()
            .map(|z| z[0] / len as f64)
            .collect()
    } else {
        let len = floats.len();
        let spectrum = complex_dft(&Vec::from_iter(floats.iter().map(|&re| [re, 0.0])), &mul_add);
        // A value that is its own conjugate is real, however the sums have rounded.
        let value = |k: usize| if (2 * k).is_multiple_of(len) { [spectrum[k][0], 0.0] } else { spectrum[k] };
        (0..=len / 2).flat_map(value).collect()
    };
    for (cell, result) in output.chunks_mut(size).zip(results) {
        Datum::from_bits(float, float.float_bits(result)).write(cell);
    }
}

fn mul_add([a, b]: &Complex, [c, d]: &Complex, [e, f]: Complex) -> Complex {
    [e + (a * c - b * d), f + (a * d + b * c)]
}

/// The forward transform of any number of terms.
fn complex_dft(terms: &[Complex], mul_add: &impl Fn(&Complex, &Complex, Complex) -> Complex) -> Vec<Complex> {
    let (len, roots) = (terms.len(), |len: usize| Vec::from_iter((0..len).map(|k| clockwise(k, len))));
    let mut rest = len;
    while let Some(radix) = (2..=GREATEST_RADIX.min(rest)).find(|&radix| rest.is_multiple_of(radix)) {
        rest /= radix;
    }
    if rest <= 1 {
        return dft(terms, &roots(len), mul_add);
    }
    // With `c[j] = exp(-πi j² / len)`, result `k` is `c[k] Σ (terms[j] c[j]) / c[k - j]`. That sum
    // is a convolution, which is a product of transforms at any length that keeps its ends apart.
    let chirp =
        Vec::from_iter((0..len as u128).map(|j| clockwise((j * j % (2 * len as u128)) as usize, 2 * len)));
    let (padded, times) = ((2 * len).next_power_of_two(), |x: &Complex, y: &Complex| mul_add(x, y, [0.0; 2]));
    let roots = roots(padded);
    let spectrum = |term: &dyn Fn(usize) -> Option<Complex>| {
        dft(&Vec::from_iter((0..padded).map(|j| term(j).unwrap_or_default())), &roots, mul_add)
    };
    let signal = spectrum(&|j| Some(times(terms.get(j)?, &chirp[j])));
    let filter = spectrum(&|j| chirp.get(j.min(padded - j)).map(|&[re, im]| [re, -im]));
    // A forward transform is the inverse one, read backwards and not divided by its length.
    let sums = spectrum(&|k| Some(times(&signal[k], &filter[k])));
    (0..len)
        .map(|k| times(&sums[(padded - k) % padded], &chirp[k]).map(|part| part / padded as f64))
        .collect()
}

/// `exp(-2πi k / len)`, from the angle in the first eighth of the circle that mirrors it.
fn clockwise(k: usize, len: usize) -> [f64; 2] {
    let (eighth, rest) = (8 * k / len, 8 * k % len);
    let (sin, cos) =
        libm::sincos(TAU / 8.0 * (if eighth % 2 == 0 { rest } else { len - rest } as f64 / len as f64));
    let [x, y] = if matches!(eighth, 1 | 2 | 5 | 6) { [sin, cos] } else { [cos, sin] };
    [if (2..6).contains(&eighth) { -x } else { x }, if eighth < 4 { -y } else { y }]
}

/// `Σ terms[j] * w^(jk)` for each `k`, where `roots` are the powers of a root of `w`.
fn dft<T: Clone + Default>(terms: &[T], roots: &[T], mul_add: &impl Fn(&T, &T, T) -> T) -> Vec<T> {
    let len = terms.len();
    let Some(radix) = (2..=len).find(|&radix| len.is_multiple_of(radix)) else { return terms.to_vec() };
    let part =
        |first: usize| dft(&Vec::from_iter(terms[first..].iter().step_by(radix).cloned()), roots, mul_add);
    let parts: Vec<Vec<T>> = (0..radix).map(part).collect();
    let result = |k: usize| {
        let term = |j: usize, sum| {
            mul_add(&parts[j][k % (len / radix)], &roots[j * k % len * (roots.len() / len)], sum)
        };
        // Short runs keep the error of a long sum of floats low.
        let runs = (0..radix)
            .step_by(16)
            .map(|start| (start..radix.min(start + 16)).fold(T::default(), |sum, j| term(j, sum)));
        runs.reduce(|sum, run| mul_add(&run, &roots[0], sum)).unwrap_or_default()
    };
    (0..len).map(result).collect()
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_large_prime_factor_takes_n_log_n_products() {
        for len in [4099, 2 * 2053] {
            let products = Cell::new(0);
            complex_dft(&vec![[1.0, 0.0]; len], &|x, y, z| {
                products.set(products.get() + 1);
                mul_add(x, y, z)
            });
            // Three transforms of at most four times the length, with two products a term at each level.
            assert!(products.get() <= 3 * 4 * len * 2 * (len.ilog2() as usize + 3), "{products:?} at {len}");
        }
    }
}
