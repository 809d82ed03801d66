//! Every cheap operation on every shape and width, against a copy of its input. It finds cliffs.

mod operations;

use accfuse::{Acc, Array, Backend, Dim, Dim2, Ordered, Prim};
use bytemuck::Pod;
use num_traits::AsPrimitive;

use crate::peer::Threads;
use crate::suites::{host, random};
use crate::timing::timer;
use crate::{Contest, Mean, Result, Row, Suite, check_elements};

/// No row may take over four times as long as a copy.
pub const SUITE: Suite =
    Suite::new("sweep", rows, &[Mean { goal: Some(1.5), ..Mean::of_all("Sweep", "A copy of the input") }]);

const ELEMENTS: usize = 1 << 22;

/// The rows and the columns for about so many elements. The longer side is a multiple of 4.
type Shape = fn(usize) -> (usize, usize);

const SHAPES: [(&str, Shape); 4] = [
    ("square", |n| (n.isqrt() / 4 * 4, n.isqrt() / 4 * 4)),
    ("nx3", |n| (n / 12 * 4, 3)),
    ("3xn", |n| (3, n / 12 * 4)),
    ("nx40", |n| (n / 160 * 4, 40)),
];

/// An element of the sweep. Its values are small whole numbers, so that even a sum of floats is exact.
trait Element: Ordered + Pod + From<u8> + FromWhole {}
impl<T: Ordered + Pod + From<u8> + FromWhole> Element for T {}

/// A result of the sweep, which wraps if it is an integer.
trait FromWhole: Prim {
    fn from_whole(value: u64) -> Self;
}

impl<T: Prim> FromWhole for T
where
    u64: AsPrimitive<T>,
{
    fn from_whole(value: u64) -> Self {
        value.as_()
    }
}

fn rows() -> Vec<Row> {
    [rows_of::<u8>(), rows_of::<u16>(), rows_of::<f32>(), rows_of::<f64>()].into_iter().flatten().collect()
}

fn rows_of<T: Element>() -> Vec<Row> {
    let row = |(group, prepare): operations::Operation, (name, shape): (&str, Shape)| Row {
        group,
        case: format!("{}/{name}", std::any::type_name::<T>()),
        peer: "copy",
        elements: ELEMENTS,
        bytes: 2 * ELEMENTS * size_of::<T>(),
        goal: Some(4.0),
        setup: Box::new(move |backend, n| prepare(&Grid::new(backend, shape(n)))),
    };
    operations::all::<T>()
        .into_iter()
        .flat_map(|operation| SHAPES.map(|shape| row(operation, shape)))
        .collect()
}

/// The input of a row, and the backend that is to run it.
struct Grid<'b> {
    backend: &'b Backend,
    rows: usize,
    columns: usize,
    values: Vec<u8>,
}

impl<'b> Grid<'b> {
    fn new(backend: &'b Backend, (rows, columns): (usize, usize)) -> Self {
        // A very long row has more zeros, so that its sum stays under 2^24, which an `f32` holds exactly.
        let sparsity = 1 + (rows.max(columns) >> 22) as u32;
        // A few values are larger, so that the greatest of a long row lies anywhere in it.
        let value = |&bits: &u32| match (bits / 4096 % sparsity, bits % 4096) {
            (0, 0) => (bits >> 24) as u8,
            (0, _) => (bits >> 30) as u8,
            _ => 0,
        };
        Self { backend, rows, columns, values: host(&random(rows * columns, 1)).iter().map(value).collect() }
    }

    fn at(&self, i: usize, j: usize) -> u64 {
        self.values[i * self.columns + j].into()
    }

    /// Our `program`, once it has given what its definition says, against a copy.
    fn contest<T: Element, R: FromWhole, D: Dim>(
        &self,
        program: impl FnOnce(Acc<T, Dim2>) -> Acc<R, D>,
        definition: Vec<u64>,
    ) -> Result<Contest> {
        let x = Array::from_shape_vec(
            (self.rows, self.columns),
            self.values.iter().map(|&x| T::from(x)).collect(),
        )?;
        let (program, expected) =
            (self.backend.run1(program)?, Vec::from_iter(definition.into_iter().map(R::from_whole)));
        check_elements(program.call(&x)?.as_slice()?, &expected, |a, b| a == b)?;
        let peers = copies(&x)?;
        Ok(Contest { ours: timer(move || Ok(program.call(&x)?.wait()?)), peers })
    }
}

fn copies<T: Element>(x: &Array<T, Dim2>) -> Result<Vec<(&'static str, crate::timing::Timer)>> {
    let source = x.clone();
    let copy = move |threads: Threads, out: &mut [T]| {
        let source = source.as_slice().expect("an input is made on the host");
        threads.fill(out, |part, out| out.copy_from_slice(&source[part]))
    };
    Contest::peers(x.len(), Box::new(copy), &|out| check_elements(x.as_slice()?, out, |a, b| a == b))
}
