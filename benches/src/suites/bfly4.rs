//! One radix-4 pass in 16-bit fixed point, against hand-written SIMD.

use std::array::from_fn;

use accfuse::{Acc, Array, Backend, Complex, Scalar};
use bytemuck::cast;
use wide::{i16x16, i32x8};

use super::{host, random};
use crate::isa::Isa;
use crate::peer::Threads;
use crate::timing::timer;
use crate::{Contest, Mean, Result, Row, Suite, check_elements};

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

/// The parts of a number, as the peer has them.
type Parts = [i16; 2];

/// The numbers in a vector.
const LANES: usize = 8;

/// For each term but the first, the vectors of its twiddles as they are and with their parts swapped.
type Twiddles = [[i16x16; 2]; 3];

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
    let table = in_vectors(bytemuck::cast_slice(host(&twiddles)), samples, stride);
    let pass = [pass::<1>, pass::<4>, pass::<16>, pass::<64>, pass::<256>][samples.ilog(4) as usize];
    // The parts that threads take are powers of two, and longer than a block.
    let peer = move |threads: Threads, out: &mut [Parts]| {
        let input = bytemuck::cast_slice(host(&shared));
        threads.fill(out, |part, out| pass(out, &input[part], &table));
    };
    let judge = |out: &[Parts]| check_elements(bytemuck::cast_slice(result.as_slice()?), out, |a, b| a == b);
    let peers = Contest::peers(len, Box::new(peer), &judge)?;
    Ok(Contest {
        ours: timer(move || Ok(program.call((&input, samples, stride, &twiddles))?.wait()?)),
        peers,
    })
}

/// The twiddles for each vector of a block's samples. The peer is not charged for laying them out.
fn in_vectors(twiddles: &[Parts], samples: usize, stride: usize) -> Vec<Twiddles> {
    let of_term = |vector: usize, q: usize| {
        let lanes: [Parts; LANES] =
            from_fn(|lane| twiddles[q * ((LANES * vector + lane) % samples) * stride]);
        [cast(lanes), cast(lanes.map(|[cos, sin]| [sin, cos]))]
    };
    (0..samples.div_ceil(LANES)).map(|vector| from_fn(|q| of_term(vector, q + 1))).collect()
}

/// Each lane has a butterfly. With few samples, a vector spans several blocks, and the last are padded.
fn pass<const SAMPLES: usize>(out: &mut [Parts], input: &[Parts], table: &[Twiddles]) {
    let len = 4 * SAMPLES.max(LANES);
    let (mut outs, mut inputs) = (out.chunks_exact_mut(len), input.chunks_exact(len));
    for (out, input) in outs.by_ref().zip(&mut inputs) {
        blocks::<SAMPLES>(out, input, table);
    }
    if let rest @ [_, ..] = inputs.remainder() {
        let [mut padded, mut results] = [[[0; 2]; 4 * LANES]; 2];
        padded[..rest.len()].copy_from_slice(rest);
        blocks::<SAMPLES>(&mut results, &padded, table);
        outs.into_remainder().copy_from_slice(&results[..rest.len()]);
    }
}

#[inline(always)]
fn blocks<const SAMPLES: usize>(out: &mut [Parts], input: &[Parts], table: &[Twiddles]) {
    for (vector, twiddles) in table[..SAMPLES.div_ceil(LANES)].iter().enumerate() {
        let place = |q: usize, lane: usize| {
            let k = LANES * vector + lane;
            (k / SAMPLES * 4 + q) * SAMPLES + k % SAMPLES
        };
        let terms = from_fn(|q| cast(from_fn::<Parts, LANES, _>(|lane| input[place(q, lane)])));
        for (q, results) in butterflies(terms, twiddles).into_iter().enumerate() {
            for (lane, result) in cast::<_, [Parts; LANES]>(results).into_iter().enumerate() {
                out[place(q, lane)] = result;
            }
        }
    }
}

#[inline(always)]
fn butterflies(terms: [i16x16; 4], twiddles: &Twiddles) -> [i16x16; 4] {
    let scaled = terms.map(|term| term.mul_scale_round_n(8191));
    let join = |re: i32x8, im: i32x8| -> i16x16 { cast((re & i32x8::splat(0xffff)) | (im << 16)) };
    let round = |product: i32x8| (product + i32x8::splat(16384)) >> 15;
    let turned = |q: usize| {
        let (conjugate, [plain, swapped]) =
            (scaled[q] * cast::<_, i16x16>([[1i16, -1]; LANES]), twiddles[q - 1]);
        join(round(conjugate.dot(plain)), round(scaled[q].dot(swapped)))
    };
    let (a, b, c, d) = (scaled[0], turned(1), turned(2), turned(3));
    let odd_turned = join(cast::<_, i32x8>(b - d) >> 16, cast(d - b));
    [a + c + (b + d), a - c + odd_turned, a + c - (b + d), a - c - odd_turned]
}
