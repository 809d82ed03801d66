//! The networks of shuffles that move values between lanes.
//!
//! A vector unit moves lanes freely only within a chunk of 16 bytes. So a wide vector is treated as
//! several narrow ones that are shuffled alike, and is joined from chunks or cut into them.

use super::widen::part;
use crate::build::Val;
use crate::ir::{CHUNK_BYTES, Exchange, Op, Shuffle, Type};

/// The lanes in each chunk of a vector, or in all of a shorter one.
pub fn chunk_lanes(ty: Type, lanes: u8) -> u8 {
    lanes.min((CHUNK_BYTES / ty.bytes()) as u8)
}

/// Chunks, end to end.
pub fn join<'b>(chunks: &[Val<'b>]) -> Val<'b> {
    match *chunks {
        [only] => only,
        _ => chunks[0].builder.op_with_lanes(
            Op::Join,
            chunks[0].ty(),
            chunks[0].lanes() * chunks.len() as u8,
            chunks,
        ),
    }
}

/// The chunks of a vector.
pub fn split(vector: Val) -> Vec<Val> {
    let len = chunk_lanes(vector.ty(), vector.lanes());
    match len == vector.lanes() {
        true => vec![vector],
        false => (0..vector.lanes()).step_by(len.into()).map(|first| part(vector, first, len)).collect(),
    }
}

/// The vector whose lane `k`, in each chunk, is the lane that `source(k)` names in one of `vectors`.
pub fn select_lanes<'b>(vectors: &[Val<'b>], source: impl Fn(u32) -> (usize, u32)) -> Val<'b> {
    let (ty, len) = (vectors[0].ty(), u32::from(chunk_lanes(vectors[0].ty(), vectors[0].lanes())));
    let from = |(number, &vector): (usize, &Val<'b>)| {
        let taken = (0..len).filter(|&k| source(k).0 == number);
        let (sources, kept) = taken
            .fold((0, 0), |(sources, kept), k| (sources | u64::from(source(k).1) << (4 * k), kept | 1 << k));
        let bits = if ty.is_float() { vector.to_bits() } else { vector };
        (kept != 0 && vector.splatted() != Some(0))
            .then(|| vector.builder.op(Op::Permute { sources, kept }, bits.ty(), &[bits]))
    };
    match vectors.iter().enumerate().filter_map(from).reduce(|all, some| all | some) {
        Some(bits) if ty.is_float() => bits.bitcast(ty),
        bits => bits.unwrap_or(vectors[0].like(0).splat(vectors[0].lanes())),
    }
}

/// Perfect shuffles of an even number of vectors, chunk by chunk. Among `n` elements, each round moves the
/// one at `i` to `2i mod (n - 1)`, so `k` rounds transpose a matrix of `2^k` rows.
pub fn riffle(mut run: Vec<Val>, rounds: u32) -> Vec<Val> {
    for _ in 0..rounds {
        run = pairwise(&run, Op::ZipChunks);
    }
    run
}

/// Pairs each vector in the first half of `run` with the one at the same place in the second, and gives both
/// halves of each pair's shuffle.
fn pairwise<'b>(run: &[Val<'b>], op: impl Fn(u8) -> Op) -> Vec<Val<'b>> {
    let (first, second) = run.split_at(run.len() / 2);
    let halves = |(&x, &y): (&Val<'b>, &Val<'b>)| [0, 1].map(|half| x.builder.op(op(half), x.ty(), &[x, y]));
    first.iter().zip(second).flat_map(halves).collect()
}

/// Deals a run of whole vectors out to as many fields. Each round moves the lowest bit of an
/// element's place in the run to the top.
pub fn unzip<'b>(mut run: Vec<Val<'b>>) -> Vec<Val<'b>> {
    for _ in 0..run.len().ilog2() {
        let half = |half| {
            let op = Op::Shuffle(Shuffle::Unzip(half));
            run.chunks(2).map(move |pair| pair[0].builder.op(op, pair[0].ty(), pair))
        };
        run = half(0).chain(half(1)).collect();
    }
    run
}

/// The inverse of [`unzip`].
pub fn zip(mut fields: Vec<Val>) -> Vec<Val> {
    for _ in 0..fields.len().ilog2() {
        fields = pairwise(&fields, |half| Op::Shuffle(Shuffle::Zip(half)));
    }
    fields
}

/// [`Op::Exchange`] on a vector. A `fill` is a scalar.
pub fn exchange<'b>(how: Exchange, x: Val<'b>, fill: Option<Val<'b>>) -> Val<'b> {
    let len = chunk_lanes(x.ty(), x.lanes());
    let last_of_each = || split(select_lanes(&[x], |_| (0, u32::from(len - 1))));
    let by_chunk = |chunk: &dyn Fn(u8) -> Val<'b>| join(&Vec::from_iter((0..x.lanes() / len).map(chunk)));
    let fill = |lanes| fill.expect("it has a fill").splat(lanes);
    match how {
        _ if x.lanes() == 1 => x,
        Exchange::First => part(x, 0, 1),
        Exchange::Last => by_chunk(&|_| last_of_each()[usize::from(x.lanes() / len - 1)]),
        Exchange::Butterfly(bit) if bit < len => select_lanes(&[x], |k| (0, k ^ u32::from(bit))),
        Exchange::Butterfly(bit) => by_chunk(&|k| split(x)[usize::from(k ^ (bit / len))]),
        Exchange::LeftTotal(size) if size < len => select_lanes(&[x, fill(x.lanes())], |k| {
            let size = u32::from(size);
            if k & size == 0 { (1, k) } else { (0, (k & !(size - 1)) - 1) }
        }),
        Exchange::LeftTotal(size) => by_chunk(&|k| match size / len {
            chunks if k & chunks == 0 => fill(len),
            chunks => last_of_each()[usize::from((k & !(chunks - 1)) - 1)],
        }),
    }
}
