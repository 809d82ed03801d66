//! Multi-scalar multiplication by Pippenger's method.
//!
//! The scalars are cut into windows of signed digits, and the points are sorted into a bucket for each window
//! and each magnitude of a digit. A bucket is summed as a binary tree, so the work stays parallel even if one
//! bucket holds most of the points. The additions of one level share a batch inversion, and so take six
//! products each. The buckets are then reduced in the same way to one point for each bit of the scalars, and
//! Horner's rule combines those.

use accfuse::prelude::*;
use accfuse::{CastFrom, Field, FieldParameters, Fp, Segments, array_cond, array_for, array_while};

use crate::curve::PointExp;
use crate::{Curve, Point};

/// With few scalars, one step takes several windows, up to about this many digits.
const DIGITS_AT_ONCE: usize = 1 << 17;
/// With many scalars, a window is split into batches, to bound the memory. This is their greatest number, and
/// each has at least `DIGITS_AT_ONCE` scalars.
const MOST_BATCHES: usize = 8;
/// A window has this many bits fewer than the binary logarithm of the number of points. Signed digits halve
/// the number of buckets, so an average bucket gets about `2^(BUCKET_BITS + 1)` points.
const BUCKET_BITS: u32 = 5;
const MOST_WINDOW_BITS: u32 = 20;

type Word<C> = <<C as Curve>::Scalar as FieldParameters>::Word;

/// The sum of each point times its scalar. Unequal lengths are `ShapeMismatch`.
///
/// Any points will do: the identity, repeated ones and opposite ones. Its time depends on the scalars.
///
/// ```no_run
/// use accfuse::prelude::*;
/// use accfuse_crypto::{Bn254, Point, msm};
///
/// let g = Point::<Bn254>::generator();
/// let (points, scalars) = (Array::from(vec![g, g + g]), Array::from(vec![Bn254Fr::new(5), -Bn254Fr::new(2)]));
/// let program = Backend::auto()?.run1(|(points, scalars)| msm(&points, &scalars))?;
/// assert_eq!(program.call((&points, &scalars))?.value()?, g);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[track_caller]
pub fn msm<C: Curve>(points: &Acc<Point<C>>, scalars: &Acc<Fp<C::Scalar>>) -> Scalar<Point<C>>
where
    u32: CastFrom<Word<C>>,
{
    // The sum is linear, so each process of a cluster takes its own terms and sends one point.
    let sums = points.zip(scalars).map_shards(|terms| by_buckets(&terms).reshape(1));
    tabulate((), |()| {
        fold_range(1, sums.len().get(), sums.at(0), |sum, k| {
            let pair = (sum, sums.at(k));
            point_sum(pair, slope_denominator(pair).inv())
        })
    })
}

/// Pippenger's method, on the terms that one process holds.
#[track_caller]
fn by_buckets<C: Curve>(terms: &Acc<(Point<C>, Fp<C::Scalar>)>) -> Scalar<Point<C>>
where
    u32: CastFrom<Word<C>>,
{
    let (points, scalars) = terms.unzip();
    let (len, scalar_bits) = (points.len(), 8 * size_of::<Word<C>>());
    let bits = len.map(|len| {
        ((len | 1).leading_zeros() ^ 63).clamp(BUCKET_BITS + 2, BUCKET_BITS + MOST_WINDOW_BITS) - BUCKET_BITS
    });
    let (width, buckets) = (bits.cast::<usize>(), bits.map(|bits| lit::<usize>(1) << (bits - 1)));
    let windows = significant_bits::<C::Scalar>() / &width + 1;

    // A digit reads the bit below its window, and the last window may reach past the scalar. So the limbs are
    // padded with zeros at both ends.
    let integers = scalars.map(|scalar| scalar.cast::<Word<C>>()).compute();
    let limbs = tabulate((scalar_bits / 32 + 3, &len), |(k, i)| {
        (k - 1)
            .lt(scalar_bits / 32)
            .select::<u32>((integers.at(i) >> ((k - 1) * 32).cast::<u32>()).cast::<u32>(), 0)
    });
    let limbs = limbs.compute();
    let together = (DIGITS_AT_ONCE / len.max(1)).max(1).min(&windows);
    let batches = (&len / DIGITS_AT_ONCE).max(1).min(MOST_BATCHES);
    let empty = fill(&windows * &buckets, Point::<C>::IDENTITY);
    let sums = array_for(0, (&windows + &together - 1) / &together * &batches, empty, |sums, step| {
        let (first, batch) = (&step / &batches * &together, &step % &batches);
        let count = (&windows - &first).min(&together);
        let (start, end) = (&len * &batch / &batches, &len * (&batch + 1) / &batches);
        let entries = tabulate((&count, end - &start), |(k, i)| {
            let i = i + &start;
            let digit = signed_digit(|limb| limbs.at((limb, i)), (k + &first) * &width, bits.get());
            let bucket = (k * &buckets).cast::<u32>() + digit.abs().cast::<u32>() - 1;
            (digit.eq(0).select::<u32>(u32::MAX, bucket), i << 1u32 | digit.lt(0).cast::<usize>())
        });
        let (keys, places) =
            entries.filter(|(bucket, _)| bucket.ne(u32::MAX)).sort_by_key(|entry| entry.0).unzip();
        let signed = places.map(|place| negated_if((place & 1).eq(1), points.at(place >> 1u32)));
        let (part, new) = (
            &first * &buckets..(&first + &count) * &buckets,
            segment_sums(signed, keys.histogram(count * &buckets).cast()),
        );
        let merged = || pair_sums(&sums.part(part.clone()).zip(&new).compute());
        sums.set(part.clone(), array_cond(&batch.eq(0), || new.clone(), merged))
    });
    by_horner(&sums_of_bits(sums, &windows, &width))
}

/// Reduces the buckets to one point for each bit of each window. The result is the sum of each point times
/// the value of its bit.
///
/// Of `n` buckets, bucket `k` holds the digit `k + 1`, which is `n - (n - 1 - k)`. So the highest bit, of
/// value `n`, gets the sum of all buckets. Each lower bit gets minus the sum of the buckets in whose `k` it
/// is clear. Each of these sums is a run of points. A step adds the two halves of every run, and starts the
/// run of the next bit from the lower half of the first.
fn sums_of_bits<C: Curve>(
    buckets: Acc<Point<C>>,
    windows: &Scalar<usize>,
    width: &Scalar<usize>,
) -> Acc<Point<C>> {
    let sums = array_for(1, width, buckets, |sums, runs| {
        let half = (width - &runs).map(|bits| lit::<usize>(1) << (bits - 1).cast::<u32>());
        let pairs = tabulate((windows, &runs + 1, &half), |(window, run, k)| {
            let is_new = run.eq(&runs);
            let place = (window * &runs + is_new.select::<usize>(0, run)) * &half * 2 + k;
            let other = is_new.select::<Point<C>>(Point::IDENTITY, sums.at(place + &half));
            (negated_if(is_new, sums.at(place)), other)
        });
        pair_sums(&pairs.flatten().compute())
    });
    sums.reshape((windows, width)).reverse().flatten().compute()
}

fn negated_if<C: Curve>(test: Exp<bool>, PointExp { x, y }: PointExp<C>) -> PointExp<C> {
    PointExp { x, y: test.select::<C::Base>(-y, y) }
}

/// The length of the modulus, in bits.
fn significant_bits<P: FieldParameters>() -> usize {
    let modulus = Fp::<P>::MODULUS;
    let (place, top) =
        bytemuck::bytes_of(&modulus).iter().enumerate().rfind(|byte| *byte.1 != 0).expect("it is not 0");
    8 * place + top.ilog2() as usize + 1
}

/// The Booth digit of the window of `bits` bits at `start`: the window as a signed number, plus the bit below
/// it. With this recoding no carry passes from one window to the next.
fn signed_digit(limb: impl Fn(Exp<usize>) -> Exp<u32>, start: Exp<usize>, bits: Exp<u32>) -> Exp<i32> {
    let (first, shift) = ((start + 31) / 32, ((start + 31) % 32).cast::<u32>());
    let window = limb(first) >> shift | limb(first + 1) << 1u32 << (31 - shift);
    ((window << (31 - bits)).cast::<i32>() >> (32 - bits)) + (window & 1).cast::<i32>()
}

fn is_identity<C: Curve>(point: PointExp<C>) -> Exp<bool> {
    point.x.eq(C::Base::ZERO) & point.y.eq(C::Base::ZERO)
}

/// The sum of each segment of `points`. Each round adds neighbours, until no segment has more than one point.
fn segment_sums<C: Curve>(points: Acc<Point<C>>, lengths: Acc<usize>) -> Acc<Point<C>> {
    // Reads a point, or the identity past the end of its segment.
    let read = |points: &Acc<Point<C>>, place: Exp<usize>, end: Exp<usize>| {
        cond(place.lt(end), || points.at(place), || constant(Point::<C>::IDENTITY))
    };
    let halve = |(points, lengths): (Acc<Point<C>>, Acc<usize>)| {
        let halves = (&lengths + 1) / 2;
        let (old, new) = (Segments::from_lengths(&lengths).offsets(), Segments::from_lengths(&halves));
        let starts = new.offsets();
        let pairs = new.owners().imap(|k, run| {
            let (left, end) = (old.at(run) + (k - starts.at(run)) * 2, old.at(run + 1));
            (points.at(left), read(&points, left + 1, end))
        });
        (pair_sums(&pairs.compute()), halves)
    };
    let (points, lengths) = array_while((points, lengths), |(_, lengths)| lengths.gt(1).any(), halve);
    let offsets = Segments::from_lengths(&lengths).offsets();
    tabulate(lengths.len(), |run| read(&points, offsets.at(run), offsets.at(run + 1)))
}

/// The sum of each pair of points, with one inversion for all.
fn pair_sums<C: Curve>(pairs: &Acc<(Point<C>, Point<C>)>) -> Acc<Point<C>> {
    pairs.zip_with(&pairs.map(slope_denominator).batch_inv(), point_sum)
}

/// The denominator of the slope of the chord or of the tangent through two points.
fn slope_denominator<C: Curve>((p, q): (PointExp<C>, PointExp<C>)) -> Exp<C::Base> {
    p.x.eq(q.x).select::<C::Base>(p.y + q.y, q.x - p.x)
}

/// The sum of two points, given the inverse of their [`slope_denominator`].
fn point_sum<C: Curve>((p, q): (PointExp<C>, PointExp<C>), inverse: Exp<C::Base>) -> PointExp<C> {
    let rise = cond(p.x.eq(q.x), || p.x * p.x * 3 + C::A, || q.y - p.y);
    let slope = rise * inverse;
    let x = slope * slope - p.x - q.x;
    let sum = PointExp::<C> { x, y: slope * (p.x - x) - p.y };
    // Only opposite points have no slope.
    let sum = inverse.eq(C::Base::ZERO).select::<Point<C>>(Point::IDENTITY, sum);
    is_identity(p).select::<Point<C>>(q, is_identity(q).select::<Point<C>>(p, sum))
}

/// The sum of each point times 2 to the power of its index, by Horner's rule. The sum is kept in XYZZ
/// coordinates, `(x·z², y·z³, z², z³)` with `z = 0` for the identity, so that only the last step needs an
/// inversion.
fn by_horner<C: Curve>(points: &Acc<Point<C>>) -> Scalar<Point<C>> {
    let [zero, one] = [C::Base::ZERO, C::Base::ONE].map(constant);
    tabulate((), |()| {
        // Each point takes two steps, a doubling and an addition. Both are one formula, whose slope differs.
        let steps = points.len().get() * 2;
        let [x, y, zz, zzz] = fold_range(0, steps, [zero; 4], |sum @ [x, y, zz, zzz], step| {
            let (point, only_doubles) = (points.at((steps - 1 - step) / 2), (step % 2).eq(0));
            let other = only_doubles.select::<[C::Base; 2]>([x, y], [point.x * zz, point.y * zzz]);
            let is_tangent = other[0].eq(x) & other[1].eq(y);
            let tangent = || [x * x * 3 + if C::A == C::Base::ZERO { zero } else { zz * zz * C::A }, y + y];
            let [rise, run] = cond(is_tangent, tangent, || [other[1] - y, other[0] - x]);
            let (square, cube) = (run * run, run * run * run);
            let next = rise * rise - (x + other[0]) * square;
            let usual = [next, rise * (x * square - next) - y * cube, zz * square, zzz * cube];
            let usual = zz.eq(zero).select::<[C::Base; 4]>([point.x, point.y, one, one], usual);
            only_doubles.select::<bool>(zz.eq(zero), is_identity(point)).select::<[C::Base; 4]>(sum, usual)
        });
        let inverse = (zz * zzz).inv();
        PointExp::<C> { x: x * zzz * inverse, y: y * zz * inverse }
    })
}
