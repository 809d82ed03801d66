//! One radix-4 pass in 16-bit fixed point, against the scalar loop, plain and unrolled.

use std::hint::black_box;

use accfuse::{Acc, Array, Backend, Complex, Scalar};

use super::{host, random};
use crate::isa::for_this_cpu;
use crate::peer::Threads;
use crate::timing::timer;
use crate::{Contest, Mean, Result, Row, Suite, check_elements};

/// Each pass of transforms of 256 and 1,024 points, on one block and on many.
pub const SUITE: Suite = Suite::new(
    "bfly4",
    rows,
    &[Mean {
        includes: |row| row.group == "bfly4_batched",
        ..Mean::of_all("Fixed-point passes", "A scalar loop")
    }],
);

const BATCH: usize = 4096;

type Number = Complex<i16>;

/// The parts of a number, as the peer has them.
type Parts = [i16; 2];

/// A version of the peer: its output, input, number of samples, stride and twiddles.
type Version = fn(&mut [Parts], &[Parts], usize, usize, &[Parts]);

const VERSIONS: [([&str; 2], Version); 4] = [
    (["plain", "plain, rayon"], plain),
    (["unrolled by 2", "unrolled by 2, rayon"], by_two),
    (["unrolled by 3", "unrolled by 3, rayon"], by_three),
    (["unrolled by 4", "unrolled by 4, rayon"], by_four),
];

fn rows() -> Vec<Row> {
    let row = |blocks: usize, size: usize, samples: usize| Row {
        group: if blocks == 1 { "bfly4_single" } else { "bfly4_batched" },
        case: format!("{size}/{samples}"),
        peer: "scalar",
        elements: blocks * 4 * samples,
        bytes: 2 * blocks * 4 * samples * size_of::<Number>(),
        goal: (blocks > 1).then_some(0.25),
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
    let (result, mut peers) = (program.call((&input, samples, stride, &twiddles))?, Vec::new());
    let ours: &[Parts] = bytemuck::cast_slice(result.as_slice()?);
    for (names, version) in VERSIONS {
        let (input, twiddles) = (input.clone(), twiddles.clone());
        // The parts that threads take are powers of two, and longer than a block.
        let peer = move |threads: Threads, out: &mut [Parts]| {
            let [input, twiddles]: [&[Parts]; 2] =
                [&input, &twiddles].map(|array| bytemuck::cast_slice(host(array)));
            threads.fill(out, |part, out| version(out, &input[part], black_box(samples), stride, twiddles));
        };
        let judge = |out: &[Parts]| check_elements(ours, out, |a, b| a == b);
        peers.extend(Contest::named_peers(names, len, Box::new(peer), &judge)?);
    }
    Ok(Contest {
        ours: timer(move || Ok(program.call((&input, samples, stride, &twiddles))?.wait()?)),
        peers,
    })
}

#[inline(always)]
fn butterfly(terms: [Parts; 4], twiddles: [Parts; 3]) -> [Parts; 4] {
    let round = |product: i32| (product + 16384) >> 15;
    let scaled = |q: usize| [round(8191 * i32::from(terms[q][0])), round(8191 * i32::from(terms[q][1]))];
    let turned = |q: usize| {
        let ([re, im], cos, sin) = (scaled(q), i32::from(twiddles[q - 1][0]), i32::from(twiddles[q - 1][1]));
        [round(re * cos - im * sin), round(re * sin + im * cos)]
    };
    let (a, b, c, d) = (scaled(0), turned(1), turned(2), turned(3));
    let (even_sum, even_difference) = ([a[0] + c[0], a[1] + c[1]], [a[0] - c[0], a[1] - c[1]]);
    let (odd_sum, odd_turned) = ([b[0] + d[0], b[1] + d[1]], [b[1] - d[1], d[0] - b[0]]);
    let sum =
        |x: [i32; 2], y: [i32; 2], sign: i32| [(x[0] + sign * y[0]) as i16, (x[1] + sign * y[1]) as i16];
    [
        sum(even_sum, odd_sum, 1),
        sum(even_difference, odd_turned, 1),
        sum(even_sum, odd_sum, -1),
        sum(even_difference, odd_turned, -1),
    ]
}

#[inline(always)]
fn unrolled<const COPIES: usize>(
    out: &mut [Parts],
    input: &[Parts],
    samples: usize,
    stride: usize,
    twiddles: &[Parts],
) {
    for (out, x) in out.chunks_exact_mut(4 * samples).zip(input.chunks_exact(4 * samples)) {
        let mut j = 0;
        while j + COPIES <= samples {
            for copy in 0..COPIES {
                one_place(out, x, j + copy, [samples, stride], twiddles);
            }
            j += COPIES;
        }
        for j in j..samples {
            one_place(out, x, j, [samples, stride], twiddles);
        }
    }
}

#[inline(always)]
fn one_place(out: &mut [Parts], x: &[Parts], j: usize, [samples, stride]: [usize; 2], twiddles: &[Parts]) {
    let terms = [x[j], x[j + samples], x[j + 2 * samples], x[j + 3 * samples]];
    let results =
        butterfly(terms, [twiddles[j * stride], twiddles[2 * j * stride], twiddles[3 * j * stride]]);
    [out[j], out[j + samples], out[j + 2 * samples], out[j + 3 * samples]] = results;
}

for_this_cpu! {
    fn plain(out: &mut [Parts], input: &[Parts], samples: usize, stride: usize, twiddles: &[Parts]) {
        unrolled::<1>(out, input, samples, stride, twiddles)
    }

    fn by_two(out: &mut [Parts], input: &[Parts], samples: usize, stride: usize, twiddles: &[Parts]) {
        unrolled::<2>(out, input, samples, stride, twiddles)
    }

    fn by_three(out: &mut [Parts], input: &[Parts], samples: usize, stride: usize, twiddles: &[Parts]) {
        unrolled::<3>(out, input, samples, stride, twiddles)
    }

    fn by_four(out: &mut [Parts], input: &[Parts], samples: usize, stride: usize, twiddles: &[Parts]) {
        unrolled::<4>(out, input, samples, stride, twiddles)
    }
}
