//! Whole programs, spelt as a newcomer would spell them, against hand-written and vectorised Rust.
//!
//! Each program takes its sizes from a number of elements, so that tests can run it small. One that
//! has several natural spellings has a row for each, and the mean counts them all.

mod algebra;
mod factors;
mod graphs;
mod images;
pub(super) mod learning;
mod monte_carlo;
mod recurrences;
mod selection;
mod signals;
pub(super) mod simd;
mod simulations;
pub(super) mod support;

use accfuse::Backend;

use crate::{Contest, Mean, Result, Row, Suite};

/// No spelling may take over one and a half times as long as its peer.
pub const SUITE: Suite = Suite::new(
    "applications",
    rows,
    &[Mean {
        goal: Some(0.8),
        ..Mean::of_all("Applications", "Hand-written, vectorised Rust with rayon; `faer`, RustFFT")
    }],
);

type Setup = fn(&Backend, usize) -> Result<Contest>;

struct Program {
    name: &'static str,
    peer: &'static str,
    /// What it takes its sizes from.
    elements: usize,
    /// The least that it reads and writes.
    bytes: usize,
    spellings: &'static [(&'static str, Setup)],
}

/// A program whose peer is hand-written.
const fn program(
    name: &'static str,
    elements: usize,
    bytes: usize,
    spellings: &'static [(&'static str, Setup)],
) -> Program {
    Program { name, peer: "rust", elements, bytes, spellings }
}

const fn against(peer: &'static str, program: Program) -> Program {
    Program { peer, ..program }
}

const MIB: usize = 1 << 20;

const PROGRAMS: &[Program] = &[
    program(
        "softmax",
        1 << 22,
        32 * MIB,
        &[("insert_axis", learning::softmax_by_axes), ("broadcast", learning::softmax_by_broadcast)],
    ),
    program("cumsum_axis0", 1 << 22, 32 * MIB, &[("along", recurrences::sums_down_columns)]),
    program(
        "jacobi_2d",
        simulations::JACOBI_STEPS * 1000 * 1000,
        16_000_000,
        &[("stencil", simulations::jacobi_by_stencil), ("slices", simulations::jacobi_by_slices)],
    ),
    program(
        "conv_any",
        81 << 20,
        8 * MIB,
        &[("axes", images::convolution_by_axes), ("loops", images::convolution_by_loops)],
    ),
    program(
        "fir_decimate",
        1 << 22,
        20 * MIB,
        &[("axis", signals::fir_by_axis), ("loop", signals::fir_by_loop)],
    ),
    against("realfft", program("rfft", 1 << 22, 32 * MIB, &[("rows", signals::rfft)])),
    against("rustfft", program("fft_2d", 1 << 20, 16 * MIB, &[("fft2", signals::fft_2d)])),
    program("pagerank", 1 << 21, 12 * MIB, &[("segments", graphs::pagerank)]),
    program("asian", 1 << 22, 0, &[("scan", monte_carlo::asian_option)]),
    program(
        "matvec_f32",
        1 << 22,
        16 * MIB,
        &[
            ("broadcast", algebra::matvec_by_broadcast),
            ("imap", algebra::matvec_by_imap),
            ("matmul", algebra::matvec_by_matmul),
        ],
    ),
    program(
        "batched_32x32",
        1 << 20,
        12 * MIB,
        &[("axis", algebra::batched_by_axis), ("loop", algebra::batched_by_loop)],
    ),
    program("iir", 256 * 16_000, 32_768_000, &[("scan_in_order", recurrences::biquad_on_channels)]),
    program("top_100", 1 << 22, 16 * MIB, &[("bottom_k", selection::least_100)]),
    program("row_median", 4096 * 255, 4 * MIB, &[("median", selection::medians_of_rows)]),
    program(
        "nw_table",
        1 << 20,
        4 * MIB,
        &[("rows", recurrences::alignment_by_rows), ("cells", recurrences::alignment_by_cells)],
    ),
    program("cholesky", 1 << 18, 4 * MIB, &[("columns", factors::cholesky)]),
    program("bfs_grid", 1 << 18, 2 * MIB, &[("queue", graphs::search_of_a_grid)]),
    program("tridiagonal", 1 << 20, 20 * MIB, &[("thomas", recurrences::tridiagonal_systems)]),
    program("lu", 1 << 18, 4 * MIB, &[("pivots", factors::lu)]),
    program("neighbours", 1 << 22, MIB, &[("map_rows", selection::nearest_neighbours)]),
    against(
        "faer",
        program("mlp_step", learning::PERCEPTRON_PRODUCTS, 3 * MIB, &[("matmul", learning::perceptron_step)]),
    ),
    program("layer_norm", 1 << 22, 32 * MIB, &[("insert_axis", learning::layer_norm)]),
    program("kmeans", 1 << 22, 17 * MIB, &[("argmin", learning::nearest_centres)]),
    program("atax", 1 << 22, 16 * MIB, &[("broadcast", algebra::atax)]),
    program(
        "heat_3d",
        simulations::STEPS * 120 * 120 * 120,
        27_648_000,
        &[("stencil", simulations::heat_3d)],
    ),
    program("hotspot", simulations::STEPS << 20, 12 * MIB, &[("stencil", simulations::hotspot)]),
    program(
        "life",
        simulations::STEPS << 22,
        8 * MIB,
        &[("rolls", simulations::life_by_rolls), ("stencil", simulations::life_by_stencil)],
    ),
    program("grey", 1 << 22, 16 * MIB, &[("sum", images::grey_by_sum), ("index", images::grey_by_index)]),
    program("box_filter", 1 << 22, 24 * MIB, &[("stencil", images::box_filter)]),
];

fn rows() -> Vec<Row> {
    let spellings = PROGRAMS.iter().flat_map(|program| {
        program.spellings.iter().map(|&(spelling, setup)| Row {
            group: program.name,
            case: spelling.into(),
            peer: program.peer,
            elements: program.elements,
            bytes: program.bytes,
            goal: Some(1.5),
            setup: Box::new(setup),
        })
    });
    let layouts =
        [("a_b", [false, false]), ("at_b", [true, false]), ("a_bt", [false, true]), ("at_bt", [true, true])];
    let products = layouts.map(|(layout, is_transposed)| Row {
        group: "product",
        case: layout.into(),
        peer: "faer",
        elements: 1 << 30,
        bytes: 12 * MIB,
        goal: Some(1.1),
        setup: Box::new(move |backend, products| algebra::product(backend, products, is_transposed)),
    });
    spellings.chain(products).collect()
}
