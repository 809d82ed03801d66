//! Arrays made from their indices: `out[i] = i`, and `out[i] = in[i + 1] − in[i]`.

use std::any::type_name;
use std::ops::Range;
use std::sync::Arc;

use accfuse::{Acc, Backend, Integer, Scalar, sequence, tabulate};
use bytemuck::Pod;
use num_traits::{AsPrimitive, One, WrappingAdd, WrappingSub};
use rand::distr::{Distribution, StandardUniform};

use super::{host, random};
use crate::isa::for_this_cpu;
use crate::{Contest, Mean, Result, Row, Suite, size_label};

/// Both programs, on four widths of integer and at four sizes.
pub const SUITE: Suite = Suite {
    name: "tabulate",
    rows,
    is_large: |row| row.elements > 1 << 24,
    means: &[Mean::of_all("Tabulate", "Hand-written Rust")],
};

const SIZES_AND_GOALS: [(usize, f64); 4] =
    [(1 << 16, 1.25), (1 << 20, 1.05), (1 << 24, 1.05), (1 << 28, 1.05)];

fn rows() -> Vec<Row> {
    let mut rows: Vec<_> = [rows_of::<i8>(), rows_of::<i16>(), rows_of::<i32>(), rows_of::<i64>()]
        .into_iter()
        .flatten()
        .collect();
    rows.sort_by_key(|row| row.group);
    rows
}

fn rows_of<T: Integer + Pod + One + WrappingAdd + WrappingSub>() -> Vec<Row>
where
    usize: AsPrimitive<T>,
    StandardUniform: Distribution<T>,
{
    let at_size = |(n, goal): (usize, f64)| {
        let row = |group, arrays: usize, setup: fn(&Backend, usize) -> Result<Contest>| Row {
            group,
            case: format!("{}/{}", type_name::<T>(), size_label(n)),
            peer: "rust",
            elements: n,
            bytes: arrays * n * size_of::<T>(),
            goal: Some(goal),
            setup: Box::new(setup),
        };
        [row("sequence", 1, sequence_contest::<T>), row("seg_size", 2, seg_size_contest::<T>)]
    };
    SIZES_AND_GOALS.into_iter().flat_map(at_size).collect()
}

fn sequence_contest<T: Integer + Pod + One + WrappingAdd>(backend: &Backend, n: usize) -> Result<Contest>
where
    usize: AsPrimitive<T>,
{
    let program = backend.run1(|n: Scalar<usize>| sequence::<T>(n))?;
    let peer = |part: Range<usize>, out: &mut [T]| count_from(part.start.as_(), out);
    Contest::by_parts(n, move || program.call(n), Arc::new(peer), |a, b| a == b)
}

fn seg_size_contest<T: Integer + Pod + WrappingSub>(backend: &Backend, n: usize) -> Result<Contest>
where
    StandardUniform: Distribution<T>,
{
    let program =
        backend.run1(|offsets: Acc<T>| tabulate(offsets.len() - 1, |i| offsets.at(i + 1) - offsets.at(i)))?;
    let offsets = random::<T>(n + 1, 1);
    let shared = offsets.clone();
    let peer =
        move |part: Range<usize>, out: &mut [T]| differences(&host(&shared)[part.start..=part.end], out);
    Contest::by_parts(n, move || program.call(&offsets), Arc::new(peer), |a, b| a == b)
}

for_this_cpu! {
    // The counter has the element's width, so no lanes are narrowed.
    fn count_from<T: Copy + One + WrappingAdd>(first: T, out: &mut [T]) {
        let mut next = first;
        for element in out {
            *element = next;
            next = next.wrapping_add(&T::one());
        }
    }

    fn differences<T: WrappingSub>(offsets: &[T], out: &mut [T]) {
        for ((size, start), end) in out.iter_mut().zip(offsets).zip(&offsets[1..]) {
            *size = end.wrapping_sub(start);
        }
    }
}
