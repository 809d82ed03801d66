//! Builds the recurrences, updates, selections and nested operations of a recipe, on a matrix of `u32`s.

use accfuse::prelude::*;
use accfuse::{Edge, array_cond, array_for, array_scan, einsum, linspace, stack};

use super::carrier::Carrier;
use super::closure::Value;
use super::collective::Site;
use super::graph::{Column, factors};
use super::operation::RowOperation;
use super::recipe::{Code, Combiner};

type Matrix = Acc<u32, Dim2>;

/// The most steps of a loop over arrays, and the most elements that a nested closure reads.
const MOST_STEPS: usize = 9;

pub fn build(
    site: &Site,
    (divisor, is_transposed): (usize, bool),
    operation: &RowOperation,
    is_mapped: bool,
) -> Column {
    let (len, shape) = (site.array.len, factors(site.array.len, divisor));
    let x = u32::load(site.array);
    let x = if is_transposed { x.reshape((shape.1, shape.0)).transpose() } else { x.reshape(shape) };
    let apply = |x: Matrix| apply(site, x, shape, operation);
    // The number of distinct elements differs between the matrices, which `vmap` refuses.
    if !is_mapped || matches!(operation, RowOperation::Unique(_)) {
        return u32::store(len, apply(x).flatten());
    }
    let (mapped, apart) = (stack(0, [&x, &!&x]).map_rows(apply), stack(0, [&apply(x.clone()), &apply(!x)]));
    // All backends share the lifting, so the interpreter alone would not show a mistake in it.
    if let Ok((mapped, apart)) = Backend::interpreter().run((mapped.clone(), apart)) {
        assert_eq!(mapped.to_vec().unwrap(), apart.to_vec().unwrap(), "mapping changes the result");
    }
    u32::store(len, mapped.fold_along(0, Acc::sum).flatten())
}

/// Each operation keeps the shape.
fn apply(site: &Site, x: Matrix, (height, width): (usize, usize), operation: &RowOperation) -> Matrix {
    use RowOperation::*;
    let mix = |code: &Code, a: Exp<u32>, b: Exp<u32>| {
        site.trace(&[Value::U32(a), Value::U32(b)], code).to::<u32>() + (a ^ b)
    };
    let combine = |combiner| move |a, b| u32::combine(combiner, a, b);
    let within = |place: usize, extent: usize| place % (extent + 1);
    let corner = || (..height.min(MOST_STEPS), ..width.min(2 * MOST_STEPS));
    let floats = (x.part(corner()) & 7).cast::<f32>();
    let with_rounded =
        |floats: Acc<f32, Dim2>| x.set(corner(), floats.map(|x| x.round().cast::<i32>().cast::<u32>()));
    match *operation {
        _ if height * width == 0 => x,
        Recurrence(ref code) => {
            let first = x.part((.., 0)).map(|x| (x, x.cast::<u8>()));
            let (last, results) = x.scan_with_state(first, |(word, byte), x| {
                ((mix(code, word, x), byte + word.cast::<u8>()), word + byte.cast::<u32>())
            });
            results ^ last.unzip().0.insert_axis(1)
        }
        Set([top, left], combiner) => {
            let (top, left) = (within(top, height), within(left, width));
            let (part, values) = ((top.., left..), x.part((..height - top, ..width - left)) + 1);
            match combiner {
                Some(combiner) => x.set_with(part, values, combine(combiner)),
                None => x.set(part, values),
            }
        }
        LoopOverRows(combiner) => array_for(1, height.min(MOST_STEPS), x, |x, i| {
            x.set_with((&i, ..), x.part((&i - 1, ..)).reverse(), combine(combiner))
        }),
        LoopOverElements(ref code) => array_for(0, width.min(MOST_STEPS), x, |x, j| {
            let old = x.part((0, &j));
            let (i, new) = (
                old.cast::<usize>() % height,
                old.zip_with(&x.part((height - 1, 0)), |a, b| mix(code, a, b)),
            );
            array_cond(&(&new & 3).ne(0), || x.set((&i, width - 1 - &j), &new), || x.clone())
        }),
        StackedSteps(combiner) => {
            let count = height.min(MOST_STEPS);
            let step = |row: Acc<u32>, i| (row.zip_with(&x.part((i, ..)), combine(combiner)), row);
            x.set((..count, ..), array_scan(0, count, fill(width, 1u32), step).1)
        }
        Sort(shift) => x.gather_in_rows(&(&x >> shift).argsort()) ^ x.sort(),
        Extremes(k, is_top) => {
            let (values, places) = if is_top { x.top_k(k) } else { x.bottom_k(k) };
            x.set((.., ..k.min(width)), values + places.cast::<u32>())
        }
        Rank(k) => &x - x.kth(k % width).insert_axis(1),
        Nested(ref code, combiner) => {
            let others = x.flatten().take(MOST_STEPS);
            x.map(|a| others.map(|b| mix(code, a, b)).fold(0, combine(combiner)).get())
        }
        Picks => x.map(|x| {
            let place = |x: Exp<u32>| (x % 3).cast::<usize>();
            place(x >> 8u32).pick(place(x).put([x, !x, x >> 3u32], 7u32))
        }),
        Shifts(shift) => {
            let kept = x
                .roll(shift)
                .stencil(Edge::Keep, |w| u32::combine(Combiner::Affine, w.at((-1, 1)), w.at((0, -2))));
            kept.stencil(Edge::Mirror, |w| w.at((0, w.at((0, 0)).cast::<i32>() % 5)))
        }
        OwnPart([top, left], column) => {
            let (part, column) = (|| (within(top, height).., within(left, width)..), column % width);
            x.set((.., column), 5).set(part(), x.part(part()) * 3 + 1)
        }
        Unique(shift) => {
            (&x >> shift).unique().pad(0, height * width, 1).take(height * width).reshape((height, width))
        }
        Packing => {
            x.map(|x| [x, !x, x >> 5u32]).unpack().reverse().pack::<3>().map(|[a, b, c]| a * 3 + (b ^ c))
        }
        Statistics => {
            let count = floats.extents().1.cast::<f32>();
            let totals = floats.median() * 2.0 + (floats.mean() + floats.variance() * &count) * &count;
            with_rounded(
                totals.insert_axis(1) + &floats + linspace(1.0, &count, floats.extents().1).insert_axis(0),
            )
        }
        Cosines => with_rounded((floats.dct() * 2.0 - floats.reverse().dct()).idct()),
        PlaneConvolution => {
            with_rounded((floats.rfft2() * floats.reverse().rfft2()).irfft2(floats.extents().1))
        }
        ComplexFunctions => with_rounded(floats.map(|x| {
            let z = Exp::<Complex<f32>>::new(x - 4.0, 9.0 - 2.0 * x);
            let thrice = z.sqrt() * z.sqrt() + Exp::<Complex<f32>>::new(z.norm().ln(), z.arg()).exp() * 2.0;
            thrice.re() + 10.0 * thrice.im()
        })),
        Products => {
            let weights: Acc<u32> = einsum("ij,i->j", (&x, &x.dot(&x)));
            x.gt(weights.insert_axis(0)).select(&x, x.matmul(&weights).outer(&weights))
        }
    }
}
