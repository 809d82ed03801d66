//! Helpers that write the small maps and folds which the derivative rules share.

use super::partials::plus;
use crate::build::Val;
use crate::expand::writer::{Scope, Writer, array};
use crate::graph::{Closure, Column, Node, View};
use crate::ir::{Op, Type};
use crate::laws::Laws;

/// Some single values as an array of rank 0.
pub(super) fn scalars(columns: &[Column]) -> View {
    array(&[], &[columns])
}

/// A function of some single values.
pub(super) fn scalar(
    w: &mut Writer,
    args: &[Column],
    f: impl for<'b> FnOnce(&Scope<'b>, &[Val<'b>]) -> Val<'b>,
) -> Column {
    w.map(&scalars(args), None, |s, x| vec![f(s, x)]).columns[0]
}

/// A constant extent.
pub(super) fn constant(w: &mut Writer, value: u64) -> Column {
    scalar(w, &[], |s, _| s.b.bits(Type::U64, value))
}

/// [`Op::UpperBound`].
pub(super) fn upper_bound(w: &mut Writer, size: Column) -> Column {
    scalar(w, &[size], |s, x| s.b.op(Op::UpperBound, Type::U64, x))
}

/// An array whose elements are a function of their coordinates.
pub(super) fn tabulate(
    w: &mut Writer,
    shape: &[Column],
    element: impl for<'b> FnOnce(&Scope<'b>, &[Val<'b>]) -> Vec<Val<'b>>,
) -> View {
    check_size(w, shape);
    w.map(&array(shape, &[]), None, |s, _| element(s, &s.coords(0..shape.len())))
}

/// Has the host check that a new shape does not overflow.
pub(super) fn check_size(w: &mut Writer, shape: &[Column]) {
    if !shape.is_empty() {
        w.add(Node::Count(shape.into()));
    }
}

pub(super) fn zeros(w: &mut Writer, shape: &[Column], types: &[Type]) -> View {
    tabulate(w, shape, |s, _| types.iter().map(|&ty| s.b.int(ty, 0)).collect())
}

/// The row-major position of each element of a shape. Reading this array turns an index into a position, and
/// checks its bounds.
pub(super) fn positions(w: &mut Writer, shape: &[Column]) -> View {
    let count = w.count(shape);
    array(shape, &[&tabulate(w, &[count], |_, at| at.to_vec()).columns])
}

/// The combiner that adds.
pub(super) fn adder(w: &Writer, types: &[Type]) -> Closure {
    w.closure(&types.repeat(2), None, |_, x| {
        (0..types.len()).map(|k| plus(x[k], x[types.len() + k])).collect()
    })
}

/// The element-wise sum of the columns of an array.
pub(super) fn added(w: &mut Writer, terms: &View) -> View {
    w.map(terms, None, |_, x| Vec::from_iter(x.iter().copied().reduce(plus)))
}

/// A sort key for `elements`, which have more columns than `key` takes. It ignores the extra ones.
pub(super) fn widened_key(w: &Writer, key: &Closure, elements: &View) -> Closure {
    w.closure(&w.types(&elements.columns), Some(key), |s, x| s.apply(&[&x[..key.func.params.len()]]))
}

/// The sums along all axes but the first `rank`.
pub(super) fn sums(w: &mut Writer, terms: &View, rank: usize) -> View {
    if terms.shape.len() == rank {
        return terms.clone();
    }
    let (types, rows) = (w.types(&terms.columns), &terms.shape[..rank]);
    check_size(w, rows);
    let input = array(&[rows, &[w.count(&terms.shape[rank..])]].concat(), &[&terms.columns]);
    let (combine, seed) = (adder(w, &types), Some(w.zeros(&types)));
    array(rows, &[&w.add(Node::Fold { input, combine, seed, laws: Laws::BOTH })])
}

/// The sums along all axes but the `kept` ones, which are put in that order.
pub(super) fn summed(w: &mut Writer, values: &View, kept: &[usize]) -> View {
    let rank = values.shape.len();
    let order = Vec::from_iter(kept.iter().copied().chain((0..rank).filter(|axis| !kept.contains(axis))));
    if order.is_sorted() {
        return sums(w, values, kept.len());
    }
    let permuted = tabulate(w, &Vec::from_iter(order.iter().map(|&axis| values.shape[axis])), |s, at| {
        s.at(
            values,
            &Vec::from_iter(
                (0..rank)
                    .map(|axis| at[order.iter().position(|&own| own == axis).expect("it has each axis")]),
            ),
        )
    });
    sums(w, &permuted, kept.len())
}

/// Each row in reverse order.
pub(super) fn reversed(w: &mut Writer, rows: &View) -> View {
    let last = rows.shape.len() - 1;
    tabulate(w, &rows.shape, |s, at| {
        s.at(rows, &[&at[..last], &[s.scalar(rows.shape[last]) - 1 - at[last]]].concat())
    })
}

/// `index` clamped to an axis, so that its bounds check can be proved. The read must be used only where
/// `index < len`. A second derivative still sees the plain index, which it can invert.
pub(super) fn clamped<'b>(index: Val<'b>, len: Val<'b>) -> Val<'b> {
    index.min(len - 1).binary(Op::Surrogate, index)
}

/// The items whose flag is set.
pub(super) fn picked<T: Clone>(items: &[T], flags: &[bool]) -> Vec<T> {
    items.iter().zip(flags).filter(|(_, is_picked)| **is_picked).map(|(item, _)| item.clone()).collect()
}

/// The inverse of [`picked`]: an item for each flag that is set, and `None` for the others.
pub(super) fn with_gaps<T>(items: impl IntoIterator<Item = T>, flags: &[bool]) -> Vec<Option<T>> {
    let mut items = items.into_iter();
    flags.iter().map(|&is_picked| if is_picked { items.next() } else { None }).collect()
}

/// The inverse of [`with_gaps`]: the items that are present, and their flags.
pub(super) fn present<T: Copy>(items: &[Option<T>]) -> (Vec<T>, Vec<bool>) {
    (items.iter().flatten().copied().collect(), items.iter().map(Option::is_some).collect())
}
