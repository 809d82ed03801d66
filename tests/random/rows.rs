//! Builds the recurrences, updates, selections and nested operations of a recipe, on a matrix of `u32`s.

use accfuse::prelude::*;
use accfuse::{
    Edge, Segments, array_cond, array_for, array_scan, array_while, einsum, linspace, stack, vmap,
};

use super::carrier::Carrier;
use super::closure::Value;
use super::collective::Site;
use super::graph::{Column, factors};
use super::judge::INTERPRETER;
use super::operation::RowOperation;
use super::recipe::{Code, Combiner};

pub type Matrix = Acc<u32, Dim2>;

/// The most steps of a loop over arrays, and the most elements that a nested closure reads.
const MOST_STEPS: usize = 9;

/// The elements of a vector as a matrix, which may be stored transposed.
pub fn laid_out(x: &Acc<u32>, len: usize, (divisor, is_transposed): (usize, bool)) -> Matrix {
    let (height, width) = factors(len, divisor);
    if is_transposed { x.reshape((width, height)).transpose() } else { x.reshape((height, width)) }
}

pub fn build(site: &Site, layout: (usize, bool), operation: &RowOperation, is_mapped: bool) -> Column {
    let len = site.array.len;
    let x = laid_out(&u32::load(site.array), len, layout);
    let apply = |x: Matrix| if len == 0 { x } else { apply(site, x, operation) };
    if !is_mapped || !operation.can_be_mapped() {
        return u32::store(len, apply(x).flatten());
    }
    let (mapped, apart) = (stack(0, [&x, &!&x]).map_rows(apply), stack(0, [&apply(x.clone()), &apply(!x)]));
    // All backends share the lifting, so the interpreter alone would not show a mistake in it.
    if let Ok((mapped, apart)) = INTERPRETER.run((mapped.clone(), apart)) {
        assert_eq!(mapped.to_vec().unwrap(), apart.to_vec().unwrap(), "mapping changes the result");
    }
    u32::store(len, mapped.fold_along(0, Acc::sum).flatten())
}

/// Each operation keeps the shape, which the host need not know. Some fault if that is empty.
pub fn apply(site: &Site, x: Matrix, operation: &RowOperation) -> Matrix {
    use RowOperation as Op;
    let (height, width) = &x.extents();
    let mix = |code: &Code, a: Exp<u32>, b: Exp<u32>| {
        site.trace(&[Value::U32(a), Value::U32(b)], code).to::<u32>() + (a ^ b)
    };
    let combine = |combiner| move |a, b| u32::combine(combiner, a, b);
    let within = |place: usize, extent: &Scalar<usize>| place % (extent + 1);
    let refilled = |some: Acc<u32>| some.pad(0, x.len(), 1).take(x.len()).reshape(x.shape());
    let corner = || (..height.min(MOST_STEPS), ..width.min(2 * MOST_STEPS));
    let floats = (x.part(corner()) & 7).cast::<f32>();
    let with_rounded =
        |floats: Acc<f32, Dim2>| x.set(corner(), floats.map(|x| x.round().cast::<i32>().cast::<u32>()));
    match *operation {
        Op::Recurrence(ref code) => {
            let first = x.part((.., 0)).map(|x| (x, x.cast::<u8>()));
            let (last, results) = x.scan_with_state(first, |(word, byte), x| {
                ((mix(code, word, x), byte + word.cast::<u8>()), word + byte.cast::<u32>())
            });
            results ^ last.unzip().0.insert_axis(1)
        }
        Op::InOrder(ref code) => {
            let hash = |hash: Exp<u64>, x: Exp<u32>| hash * 31 + (hash >> 32u32) + x.cast::<u64>();
            let hashes: Acc<u64> = x.fold_along(0, |columns| columns.fold_in_order(7u64, hash));
            x.scan_in_order(1u32, |state, x| (mix(code, state, x), state ^ x))
                + hashes.cast::<u32>().insert_axis(0)
        }
        Op::Set([top, left], combiner) => {
            let (top, left) = (within(top, height), within(left, width));
            let (values, part) = (x.part((..height - &top, ..width - &left)) + 1, (top.., left..));
            match combiner {
                Some(combiner) => x.set_with(part, values, combine(combiner)),
                None => x.set(part, values),
            }
        }
        Op::OwnPart([top, left], column) => {
            let (part, column) = (|| (within(top, height).., within(left, width)..), column % width.max(1));
            x.set((.., column), 5).set(part(), x.part(part()) * 3 + 1)
        }
        Op::LoopOverRows(combiner) => array_for(1, height.min(MOST_STEPS), x, |x, i| {
            x.set_with((&i, ..), x.part((&i - 1, ..)).reverse(), combine(combiner))
        }),
        Op::LoopOverElements(ref code) => array_for(0, width.min(MOST_STEPS), x, |x, j| {
            let old = x.part((0, &j));
            let (i, new) = (
                old.cast::<usize>() % height,
                old.zip_with(&x.part((height - 1, 0)), |a, b| mix(code, a, b)),
            );
            array_cond(&(&new & 3).ne(0), || x.set((&i, width - 1 - &j), &new), || x.clone())
        }),
        Op::StackedSteps(combiner) => {
            let count = height.min(MOST_STEPS);
            let step = |row: Acc<u32>, i| (row.zip_with(&x.part((i, ..)), combine(combiner)), row);
            x.set((..&count, ..), array_scan(0, &count, fill(width, 1u32), step).1)
        }
        Op::UnevenLoops(combiner) => vmap((&x, x.sum()), |(row, sum)| {
            let step = |(row, left): (Acc<u32>, Scalar<u32>)| {
                (row.roll(1).zip_with(&row, combine(combiner)), left - 1)
            };
            let row = array_while((row, &sum & 3), |(_, left)| left.ne(0), step).0;
            array_cond(&(&sum & 4).ne(0), || row.scanl1(combine(combiner)), || row.reverse())
        }),
        Op::Sort(shift) => x.gather_in_rows(&(&x >> shift).argsort()) ^ x.sort(),
        Op::Extremes(k, is_top) => {
            let (values, places) = if is_top { x.top_k(k) } else { x.bottom_k(k) };
            x.set((.., ..width.min(k)), values + places.cast::<u32>())
        }
        Op::Rank(k) => &x - x.kth(k % width.max(1)).insert_axis(1),
        Op::Unique(shift) => refilled((&x >> shift).unique()),
        Op::Filter(bit) => refilled(x.filter(|x| x.test_bit(bit))),
        Op::LeastOfParts(k) => refilled(x.map_shards(|part| part.flatten().bottom_k(k).0).bottom_k(k).0) + &x,
        Op::Segments(count, combiner) => {
            let all = x.flatten();
            let segments =
                Segments::from_offsets(&tabulate(count + 1, |k| k * k * all.len().get() / (count * count)));
            let affine = combine(Combiner::Affine);
            let totals = all.sum_segments(&segments)
                + all.fold_reduce_segments::<u32>(&segments, 0, |total, x| affine(total, !x), affine)
                + combiner.asserted(&all).fold_segments(&segments, 3, combine(combiner));
            let running = combiner.asserted(&all).scanl1_segments(&segments, combine(combiner));
            (running + totals.gather(&segments.owners())).reshape(x.shape())
        }
        Op::Bins(bins, combiner) => {
            let places = (&x >> 2u32).cast::<usize>() % bins;
            let totals = combiner.asserted(&fill(bins, 5u32)).scatter_with(&places, &x, combine(combiner));
            (totals + places.histogram(bins)).gather(&places)
        }
        Op::Nested(ref code, combiner) => {
            let others = x.flatten().take(MOST_STEPS);
            x.map(|a| others.map(|b| mix(code, a, b)).fold(0, combine(combiner)).get())
        }
        Op::Picks => x.map(|x| {
            let place = |x: Exp<u32>| (x % 3).cast::<usize>();
            place(x >> 8u32).pick(place(x).put([x, !x, x >> 3u32], 7u32))
        }),
        Op::Shifts(shift) => {
            let kept = x.roll(shift).stencil(Edge::Keep, |w| {
                u32::combine(Combiner::Affine, w.at((-1, 1)), w.at((0, -2))) + w.index().1.cast::<u32>()
            });
            kept.stencil(Edge::Mirror, |w| w.at((0, w.at((0, 0)).cast::<i32>() % 5)))
        }
        Op::Packing => {
            x.map(|x| [x, !x, x >> 5u32]).unpack().reverse().pack::<3>().map(|[a, b, c]| a * 3 + (b ^ c))
        }
        Op::Products => {
            let weights: Acc<u32> = einsum("ij,i->j", (&x, &x.dot(&x)));
            x.gt(weights.insert_axis(0)).select(&x, x.matmul(&weights).outer(&weights))
        }
        Op::Einsum(flags) => {
            let letter = |k: usize| [["j", "l"], ["i", "k"]][usize::from(k >= 2)][usize::from(flags[k])];
            let specification = format!("i{},{}{},{}j->ij", letter(0), letter(2), letter(1), letter(3));
            let block = x.part(corner());
            let product: Matrix = einsum(&specification, (&block, &!&block, &block.reverse()));
            x.set(corner(), product)
        }
        Op::FieldRoots => x.set_with((..height.min(3), ..width.min(MOST_STEPS)), 0, |_, x| {
            let (root, exists) = x.cast::<BabyBear>().checked_sqrt();
            exists.select::<BabyBear>(root, x.cast::<BabyBear>().pow_wide(x)).cast()
        }),
        Op::Statistics => {
            let count = floats.extents().1.cast::<f32>();
            let totals = floats.median() * 2.0 + (floats.mean() + floats.variance() * &count) * &count;
            with_rounded(
                totals.insert_axis(1) + &floats + linspace(1.0, &count, floats.extents().1).insert_axis(0),
            )
        }
        Op::Moments => {
            let few = floats.take(4);
            let (count, all) = (few.extents().1.cast::<f32>(), few.len().cast::<f32>());
            let spreads = few.sample_variance() * &count * (&count - 1.0);
            let whole = (few.mean_all() + few.variance_all() * &all) * &all;
            with_rounded(spreads.insert_axis(1) + &floats + whole)
        }
        Op::Cosines => with_rounded((floats.dct() * 2.0 - floats.reverse().dct()).idct()),
        Op::PlaneConvolution => {
            with_rounded((floats.rfft2() * floats.reverse().rfft2()).irfft2(floats.extents().1))
        }
        Op::ComplexFunctions => with_rounded(floats.map(|x| {
            type Z = Exp<Complex<f32>>;
            let z = Z::new(x - 4.0, 9.0 - 2.0 * x);
            let thrice =
                z.sqrt() * z.sqrt() + Z::new(z.norm().ln(), z.arg()).exp() + Z::from_polar(z.norm(), z.arg());
            thrice.re() + 10.0 * thrice.im()
        })),
    }
}
