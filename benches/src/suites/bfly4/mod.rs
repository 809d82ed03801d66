//! One radix-4 pass in 16-bit fixed point, against hand-written SIMD.

mod peer;

use accfuse::{Acc, Array, Backend, Complex, Scalar};

use super::{host, random};
use crate::isa::Isa;
use crate::peer::Threads;
use crate::timing::timer;
use crate::{Contest, Mean, Result, Row, Suite, check_elements};
use peer::Parts;

/// Each pass of transforms of 256 and 1,024 points, on one block and on many.
pub const SUITE: Suite = Suite::new(
    "bfly4",
    rows,
    &[Mean {
        includes: |row| row.group == "bfly4_batched",
        ..Mean::of_all("Fixed-point passes", "Hand-written SIMD")
    }],
);

const BATCH: usize = 4096;

type Number = Complex<i16>;

fn rows() -> Vec<Row> {
    let row = |blocks: usize, size: usize, samples: usize| Row {
        group: if blocks == 1 { "bfly4_single" } else { "bfly4_batched" },
        case: format!("{size}/{samples}"),
        peer: "wide",
        elements: blocks * 4 * samples,
        bytes: 2 * blocks * 4 * samples * size_of::<Number>(),
        goal: (blocks > 1 && Isa::suits_libraries()).then_some(1.0),
        setup: Box::new(move |backend, len| contest(backend, len.div_ceil(4 * samples), size, samples)),
    };
    let passes =
        [256, 1024].map(|size: usize| (0..size.ilog2() / 2).rev().map(move |k| (size, 1 << (2 * k))));
    let passes = Vec::from_iter(passes.into_iter().flatten());
    [BATCH, 1]
        .iter()
        .flat_map(|&blocks| passes.iter().map(move |&(size, samples)| row(blocks, size, samples)))
        .collect()
}

fn contest(backend: &Backend, blocks: usize, size: usize, samples: usize) -> Result<Contest> {
    let (len, stride) = (blocks * 4 * samples, size / (4 * samples));
    let numbers = |len, seed| -> Array<Number> {
        host(&random::<u32>(len, seed))
            .iter()
            .map(|&bits| Number::new(bits as i16, (bits >> 16) as i16))
            .collect()
    };
    let (input, twiddles) = (numbers(len, 1), numbers(size, 2));
    let program = backend.run1(
        |(x, samples, stride, twiddles): (Acc<Number>, Scalar<usize>, Scalar<usize>, Acc<Number>)| {
            x.bfly4(samples, stride, &twiddles)
        },
    )?;
    let (result, shared) = (program.call((&input, samples, stride, &twiddles))?, input.clone());
    let pass = peer::planned(bytemuck::cast_slice(host(&twiddles)), samples, stride);
    // The parts that threads take are powers of two, and longer than a block.
    let peer = move |threads: Threads, out: &mut [Parts]| {
        let input = bytemuck::cast_slice(host(&shared));
        threads.fill(out, |part, out| pass(out, &input[part]));
    };
    let judge = |out: &[Parts]| check_elements(bytemuck::cast_slice(result.as_slice()?), out, |a, b| a == b);
    let peers = Contest::peers(len, Box::new(peer), &judge)?;
    Ok(Contest {
        ours: timer(move || Ok(program.call((&input, samples, stride, &twiddles))?.wait()?)),
        peers,
    })
}
