//! Plonky3's loops, on the very memory that we read: both sides store `BabyBear` in Montgomery's form.

use std::array::from_fn;
use std::ops::{Add, Mul, Neg, Sub};

use p3_baby_bear::BabyBear;
use p3_field::extension::BinomialExtensionField;
use p3_field::{
    BasedVectorSpace, ExtensionField, Field, FieldArray, PackedFieldPow2, PackedValue,
    batch_multiplicative_inverse_general, invert_packed_extension,
};

type Packed = <BabyBear as Field>::Packing;
type Quartic = BinomialExtensionField<BabyBear, 4>;
type PackedQuartic = <Quartic as ExtensionField<BabyBear>>::ExtensionPacking;

/// Writes the results for two operands, all as stored words. A unary operation ignores the second.
pub type Loop = fn(&[u32], &[u32], &mut [u32]);

/// A type of Plonky3's that is `repr(transparent)` over `u32`s, and whose safety needs no more of them.
trait Words: Field {}
impl Words for BabyBear {}
impl Words for Quartic {}

#[allow(unsafe_code)]
fn view<'a, F: Words>(xs: &'a [u32], ys: &'a [u32], out: &'a mut [u32]) -> (&'a [F], &'a [F], &'a mut [F]) {
    // SAFETY: Any `u32`s are a `Words`, and it has no padding to leave in them.
    unsafe { (xs.align_to().1, ys.align_to().1, out.align_to_mut().1) }
}

/// An operation that works word by word, in the extension too.
fn packed(
    (xs, ys, out): (&[BabyBear], &[BabyBear], &mut [BabyBear]),
    on_vectors: impl Fn(Packed, Packed) -> Packed,
    on_scalars: impl Fn(BabyBear, BabyBear) -> BabyBear,
) {
    let [(xs, last_xs), (ys, last_ys)] = [xs, ys].map(Packed::pack_slice_with_suffix);
    let (out, last_out) = Packed::pack_slice_with_suffix_mut(out);
    each((xs, ys, out), on_vectors);
    each((last_xs, last_ys, last_out), on_scalars);
}

fn each<T: Copy, R>((xs, ys, out): (&[T], &[T], &mut [R]), f: impl Fn(T, T) -> R) {
    for ((result, &x), &y) in out.iter_mut().zip(xs).zip(ys) {
        *result = f(x, y);
    }
}

pub const ADD: Loop = |xs, ys, out| packed(view(xs, ys, out), Add::add, Add::add);
pub const SUBTRACT: Loop = |xs, ys, out| packed(view(xs, ys, out), Sub::sub, Sub::sub);
pub const MULTIPLY: Loop = |xs, ys, out| packed(view(xs, ys, out), Mul::mul, Mul::mul);
pub const NEGATE: Loop = |xs, ys, out| packed(view(xs, ys, out), |x, _| x.neg(), |x, _| x.neg());
pub const INVERT: Loop = |xs, ys, out| invert_in_four_chains::<BabyBear>(view(xs, ys, out));
pub const INVERT_QUARTIC: Loop = |xs, ys, out| invert_in_four_chains::<Quartic>(view(xs, ys, out));

/// Batch inversion with a chain of products in each lane of a vector.
pub const INVERT_PACKED: Loop = |xs, ys, out| {
    let (xs, _, out) = view::<BabyBear>(xs, ys, out);
    let ((xs, last_xs), (out, last_out)) =
        (Packed::pack_slice_with_suffix(xs), Packed::pack_slice_with_suffix_mut(out));
    batch_multiplicative_inverse_general(xs, out, |x| {
        let mut inverses = x;
        batch_multiplicative_inverse_general(x.as_slice(), inverses.as_slice_mut(), |x| x.inverse());
        inverses
    });
    batch_multiplicative_inverse_general(last_xs, last_out, |x| x.inverse());
};

/// With the coefficients of one element in the lanes of a vector.
pub const MULTIPLY_QUARTIC: Loop = |xs, ys, out| each(view(xs, ys, out), Quartic::mul);

/// With an element in each lane.
pub const MULTIPLY_PACKED_QUARTICS: Loop = |xs, ys, out| {
    let whole = xs.len() - xs.len() % (4 * Packed::WIDTH);
    each(groups(&xs[..whole], &ys[..whole], &mut out[..whole]), |x, y| unpack(pack(x) * pack(y)));
    MULTIPLY_QUARTIC(&xs[whole..], &ys[whole..], &mut out[whole..]);
};

/// Batch inversion with a chain of products in each lane, over blocks that stay in the cache.
pub const INVERT_PACKED_QUARTICS: Loop = |xs, ys, out| {
    const BLOCK: usize = 512;
    let whole = xs.len() - xs.len() % (4 * Packed::WIDTH);
    INVERT_QUARTIC(&xs[whole..], &ys[whole..], &mut out[whole..]);
    let (xs, _, out) = groups(&xs[..whole], &ys[..whole], &mut out[..whole]);
    let [mut packed, mut inverses] = [(); 2].map(|()| vec![PackedQuartic::default(); BLOCK.min(xs.len())]);
    for (xs, out) in xs.chunks(BLOCK).zip(out.chunks_mut(BLOCK)) {
        let (packed, inverses) = (&mut packed[..xs.len()], &mut inverses[..xs.len()]);
        each((xs, xs, packed), |x, _| pack(x));
        batch_multiplicative_inverse_general(packed, inverses, invert_packed_extension::<BabyBear, Quartic>);
        each((inverses, inverses, out), |x, _| unpack(x));
    }
};

/// As many quartics as a vector has lanes, as they lie in memory.
type Group = [Packed; 4];

fn groups<'a>(
    xs: &'a [u32],
    ys: &'a [u32],
    out: &'a mut [u32],
) -> (&'a [Group], &'a [Group], &'a mut [Group]) {
    let (xs, ys, out) = view::<BabyBear>(xs, ys, out);
    let [xs, ys] = [xs, ys].map(|words| Packed::pack_slice(words).as_chunks().0);
    (xs, ys, Packed::pack_slice_mut(out).as_chunks_mut().0)
}

/// Plonky3's `from_ext_slice` moves word by word, which with AVX-512 takes several times as long as a product.
#[inline(always)]
fn pack(group: Group) -> PackedQuartic {
    let coefficients = transposed(group);
    BasedVectorSpace::<Packed>::from_basis_coefficients_fn(|k| coefficients[k])
}

#[inline(always)]
fn unpack(quartics: PackedQuartic) -> Group {
    transposed(from_fn(|k| BasedVectorSpace::<Packed>::as_basis_coefficients_slice(&quartics)[k]))
}

/// Transposes each square of four vectors by four lanes. A build without vectors has one quartic in a group.
#[inline(always)]
fn transposed([a, b, c, d]: Group) -> Group {
    if Packed::WIDTH == 1 {
        return [a, b, c, d];
    }
    let ((a, b), (c, d)) = (a.interleave(b, 1), c.interleave(d, 1));
    let ((a, c), (b, d)) = (a.interleave(c, 2), b.interleave(d, 2));
    [a, b, c, d]
}

/// Plonky3's `batch_multiplicative_inverse`, by its form that writes into a buffer.
fn invert_in_four_chains<F: Field>((xs, _, out): (&[F], &[F], &mut [F])) {
    let (xs, last_xs) = FieldArray::<F, 4>::pack_slice_with_suffix(xs);
    let (out, last_out) = FieldArray::<F, 4>::pack_slice_with_suffix_mut(out);
    batch_multiplicative_inverse_general(xs, out, |x| {
        let mut inverses = x;
        batch_multiplicative_inverse_general(&x.0, &mut inverses.0, |x| x.inverse());
        inverses
    });
    batch_multiplicative_inverse_general(last_xs, last_out, |x| x.inverse());
}
