//! Builds an operation of a recipe: here those on vectors, and the others by way of their modules.

use accfuse::prelude::*;
use accfuse::{Ordered, Segments};
use accfuse_tests::noise;

use super::carrier::{Carrier, with_carrier};
use super::closure::{Dynamic, Scope, Value, pick};
use super::graph::{Column, MOST_ELEMENTS, with_stored_type};
use super::operation::{Form, Operation, Segmented, Sorting};
use super::recipe::{Code, Combiner, Type};
use super::{algebra, axes, rows};

/// Where in a program an operation stands.
pub struct Site<'a> {
    pub arrays: &'a [Column],
    /// Its main operand.
    pub array: &'a Column,
    /// Whether an argument is to be a little off, which is likely to be an error.
    pub slips: bool,
}

impl Site<'_> {
    pub fn trace(&self, values: &[Value], code: &Code) -> Value {
        Scope { arrays: self.arrays, values: Vec::new(), position: None }.trace(values, code)
    }

    pub fn build(&self, form: Form, operation: &Operation) -> Column {
        match *operation {
            Operation::Rows { layout, ref operation, is_mapped } => {
                rows::build(self, layout, operation, is_mapped)
            }
            Operation::Histogram(bins, ref code) => {
                u32::store(bins, axes::indices::<Dim1>(self, self.array, &[bins], code).1.histogram(bins))
            }
            Operation::Sort(how @ (Sorting::Elements | Sorting::Indices), ty, ref code) => {
                let keys = |x| self.trace(&[x], code);
                with_stored_type!(ty, T => T::sorted(self.array, ty, how, &keys))
            }
            Operation::Search { queries, is_upper, is_sorted } => {
                let queries = pick(self.arrays, queries);
                with_stored_type!(self.array.ty, T => T::search(self.array, queries, is_upper, is_sorted))
            }
            Operation::Matmul { other, extents, ring, is_transposed } => {
                algebra::matmul(self, pick(self.arrays, other), extents, ring, is_transposed)
            }
            Operation::Transform { prime, kind, rows, bits, offset, is_reversed } => {
                algebra::transform(self, prime, kind, (rows, 1 << bits), offset, is_reversed)
            }
            Operation::Convolve { other, rows, len, is_real } => {
                algebra::convolve(self.array, pick(self.arrays, other), (rows, len), is_real)
            }
            _ => with_carrier!(form, self.array.ty, C => self.carried::<C>(operation)),
        }
    }

    fn carried<C: Carrier>(&self, operation: &Operation) -> Column {
        let (x, len) = (C::load(self.array), self.array.len);
        let apply = |code, x| self.trace(&[C::unpack(x)], code);
        match *operation {
            Operation::Axes { ref divisors, ref moves, ref ending } => {
                axes::build::<C>(self, divisors, moves, ending)
            }
            Operation::Partition(ref code) => {
                let (yes, no) = x.partition(|x| apply(code, x).to());
                C::store(len, no.concat(&yes))
            }
            Operation::Expand(ref size, ref element) => {
                let most = (MOST_ELEMENTS / len.max(1)).clamp(2, 19);
                let element = |x, k: Exp<usize>| {
                    let mixed = C::combine(Combiner::Sum, x, C::pack(Value::Usize(k)));
                    C::pack(self.trace(&[Value::Usize(k), C::unpack(mixed)], element))
                };
                Column::measured(x.expand(|x| apply(size, x).to::<usize>() % most, element), len)
            }
            Operation::FoldIntoBins(bins, ref code, combiner) => C::store(
                bins,
                axes::scatter(self, &fill(bins, C::host(5)), &[bins], self.array, code, combiner),
            ),
            Operation::Sort(Sorting::ByByte, _, ref code) => {
                C::store(len, x.sort_by_key(|x| apply(code, x).to::<u8>()))
            }
            Operation::Sort(_, _, ref code) => C::store(len, x.sort_by_key(|x| apply(code, x).to::<i64>())),
            Operation::Segments { count, seed, has_offsets, ref operation } => {
                let (count, total) = (count.max(len.min(1)), len + usize::from(self.slips));
                let segments = segments(count, total, seed, has_offsets);
                match *operation {
                    Segmented::Fold(combiner, seed) => {
                        let f = |a, b| C::combine(combiner, a, b);
                        C::store(
                            count,
                            combiner.asserted(&x).fold_segments(&segments, constant(C::host(seed)), f),
                        )
                    }
                    Segmented::Scan(combiner) => C::store(
                        len,
                        combiner.asserted(&x).scanl1_segments(&segments, |a, b| C::combine(combiner, a, b)),
                    ),
                    Segmented::Owners => Column::of_places(total, &segments.owners()),
                }
            }
            _ => unreachable!("{operation:?} has no carrier"),
        }
    }
}

pub fn segments(count: usize, total: usize, seed: u64, has_offsets: bool) -> Segments {
    let cuts = noise::<u32>(count.saturating_sub(1), seed).into_iter().map(|cut| cut as usize % (total + 1));
    let mut offsets = Vec::from_iter(cuts.chain([0, total]));
    offsets.sort();
    offsets.drain(..usize::from(count == 0));
    if has_offsets {
        return Segments::from_offsets(&Array::from(offsets).acc());
    }
    Segments::from_lengths(&Array::from_iter(offsets.windows(2).map(|pair| pair[1] - pair[0])).acc())
}

/// A stored type, and the one that it is sorted as.
trait Sortable: Dynamic {
    type Key: Dynamic + Ordered;

    fn key(value: Value) -> Exp<Self::Key> {
        value.to()
    }

    fn sorted(array: &Column, ty: Type, how: Sorting, key: &dyn Fn(Value) -> Value) -> Column {
        let keys = array.map(&|x| Self::key(key(x)));
        match how {
            Sorting::Indices => Column::of_places(array.len, &keys.argsort()),
            _ => Column::new(array.len, if ty == Type::Bool { Type::U8 } else { ty }, keys.sort()),
        }
    }

    fn search(array: &Column, queries: &Column, is_upper: bool, is_sorted: bool) -> Column {
        let (keys, sought) = (array.map(&Self::key), queries.map(&Self::key));
        let keys = if is_sorted { keys.sort() } else { keys };
        let places = if is_upper { keys.upper_bound(&sought) } else { keys.lower_bound(&sought) };
        Column::of_places(queries.len, &places)
    }
}

macro_rules! sortable {
    ($($T:ty: $Key:ty),*) => {$(
        impl Sortable for $T {
            type Key = $Key;
        }
    )*};
}
sortable!(bool: u8, u8: u8, i16: i16, u32: u32, i64: i64, accfuse::Int160: accfuse::Int160);

impl Sortable for f32 {
    type Key = f32;

    /// The sign and the payload of a NaN may differ among backends, and would show in the order.
    fn key(value: Value) -> Exp<f32> {
        let x = value.to::<f32>();
        x.is_nan().select::<f32>(f32::NAN, x)
    }
}
