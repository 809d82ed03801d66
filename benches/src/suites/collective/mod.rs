//! Scans, scatters, stencils and sorts, and programs that are made of them.

mod dense;
mod irregular;

use accfuse::Backend;

use crate::{Contest, Mean, Result, Row, Suite};

/// Each against hand-written Rust, but for the sort.
pub const SUITE: Suite = Suite::new(
    "collective",
    rows,
    &[Mean::of_all("Collective operations", "Hand-written Rust, and radix sorts")],
);

const LARGE: usize = 1 << 24;

type Setup = fn(&Backend, usize) -> Result<Contest>;

fn rows() -> Vec<Row> {
    let row = |group, case: &str, elements, bytes_each: usize, setup: Setup| Row {
        group,
        case: case.into(),
        peer: "rust",
        elements,
        bytes: elements * bytes_each,
        goal: Some(1.1),
        setup: Box::new(setup),
    };
    vec![
        row("scan", "u32/2^24", LARGE, 8, irregular::scan),
        row("filter", "u32/2^24", LARGE, 6, irregular::filter),
        row("histogram", "u8/2^24", LARGE, 1, irregular::histogram_of_bytes),
        row("histogram", "10^7 in 4 bins", 10_000_000, 4, irregular::histogram::<4>),
        row("histogram", "10^7 in 4096 bins", 10_000_000, 4, irregular::histogram::<4096>),
        row("blur", "f32/4096x4096", LARGE, 8, dense::blur),
        row("transpose", "f32/4096x4096", LARGE, 8, dense::transpose),
        row("sparse", "f32/2^24 in 2^20 rows", LARGE, 8, irregular::sparse),
        row("nbody", "f32/4096", LARGE, 0, dense::n_body),
        Row {
            peer: "rdst, voracious",
            goal: Some(1.0),
            ..row("sort", "u32/2^24", LARGE, 8, irregular::sort)
        },
    ]
}
