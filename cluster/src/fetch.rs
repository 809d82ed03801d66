//! Gives each process a block of a sharded array: a halo, a part of a transpose, new rows, or all of it.

use std::ops::Range;

use accfuse_compiler::fault::element_count;
use accfuse_compiler::{Error, ErrorKind, Result};
use accfuse_runtime::{Column, HostBuffer, Input};

use crate::group::Communicator;
use crate::transfer::{Runs, transfer};

/// The rows that one process holds, and the block that it wants. Each range is a start and a length.
#[derive(Clone, Copy)]
struct Request<'a>(&'a [[u64; 2]]);

/// The rows of a block that one process holds: their start in its shard, their start in the block, and their
/// number.
type Overlap = [u64; 3];

impl Request<'_> {
    fn block(&self) -> &[[u64; 2]] {
        &self.0[1..]
    }

    /// The rows of this block that `holder` has, in an array with `rows` rows. A block may wrap around from
    /// the last row to the first, and then there can be two overlaps.
    fn overlaps(self, holder: Self, rows: u64) -> impl Iterator<Item = Overlap> + use<> {
        let ([held, held_len], [start, len]) = (holder.0[0], self.0[1]);
        let is_empty = self.block().iter().any(|range| range[1] == 0);
        [held, held + rows].into_iter().filter(move |_| !is_empty).filter_map(move |held| {
            let (first, end) = (held.max(start), (held + held_len).min(start + len));
            (first < end).then(|| [first - held, first - start, end - first])
        })
    }
}

/// Fetches a block of each column. `ranges` has a start and a length for the rows that this process holds,
/// and then for each axis of the block. The results are `None` if every process wants just the shard that it
/// has.
pub fn fetch(
    comm: &mut Communicator,
    shape: &[u64],
    ranges: &[u64],
    columns: &[(usize, &Input)],
) -> Result<Vec<Option<HostBuffer>>> {
    let (own, all) = (comm.group.process, comm.all_gather(ranges)?);
    let requests = Vec::from_iter(all.as_chunks().0.chunks(shape.len() + 1).map(Request));
    let keeps = |request: &Request| {
        request.0[1] == request.0[0]
            && request.0[2..].iter().zip(&shape[1..]).all(|(range, &len)| *range == [0, len])
    };
    if requests.iter().all(keeps) {
        return Ok(columns.iter().map(|_| None).collect());
    }
    let (request, row_len) = (requests[own], element_count(&shape[1..])?);
    let count = element_count(&Vec::from_iter(request.block().iter().map(|range| range[1])))?;
    let found: u64 = requests
        .iter()
        .flat_map(|&holder| request.overlaps(holder, shape[0]))
        .map(|overlap| overlap[2])
        .sum();
    let is_within =
        request.block().iter().zip(shape).skip(1).all(|(range, &extent)| range[0] + range[1] <= extent);
    let is_held =
        columns.iter().all(|(size, column)| column.size() == request.0[0][1] * row_len * *size as u64);
    if !is_held || count > 0 && !(is_within && found == request.0[1][1]) {
        return Err(Error::internal(format!(
            "the shards of {shape:?} do not have the block {:?}",
            request.0
        )));
    }

    // Only the rows that some process wants are downloaded from a GPU.
    let wanted = requests.iter().flat_map(|other| other.overlaps(request, shape[0]));
    let needed = merged(wanted.map(|[first, _, len]| first..first + len));
    let prepare = |&(size, column): &(usize, &Input)| {
        let target = (count as usize)
            .checked_mul(size)
            .ok_or_else(|| Error::new(ErrorKind::InvalidSize, "a block is too large"))?;
        let row_bytes = row_len * size as u64;
        let part = column.column().filter(|column| column.host_bytes().is_none());
        let part =
            part.map(|column| column.part(needed.start * row_bytes..needed.end * row_bytes)).transpose()?;
        Ok((part, comm.group.host().allocate(target)?))
    };
    let prepared = columns.iter().map(prepare).collect::<Result<Vec<_>>>()?;
    comm.barrier()?;

    let mut blocks = Vec::new();
    for (&(size, column), (part, mut target)) in columns.iter().zip(prepared) {
        let (source, skipped) = match part.as_deref().and_then(Column::host_bytes) {
            Some(bytes) => (bytes, needed.start),
            None => (column.bytes().expect("it is on the host"), 0),
        };
        let outgoing = |to: usize| {
            let overlaps =
                requests[to].overlaps(request, shape[0]).map(|[first, _, len]| [first - skipped, len]);
            runs(overlaps.collect(), &shape[1..], &requests[to].block()[1..], size)
        };
        let inner = Vec::from_iter(request.block()[1..].iter().map(|range| range[1]));
        let incoming = |from: usize| {
            let overlaps = request.overlaps(requests[from], shape[0]).map(|[_, first, len]| [first, len]);
            runs(overlaps.collect(), &inner, &Vec::from_iter(inner.iter().map(|&len| [0, len])), size)
        };
        transfer(comm, (source, &outgoing), (target.bytes_mut(), &incoming));
        blocks.push(Some(target));
    }
    Ok(blocks)
}

fn merged(ranges: impl Iterator<Item = Range<u64>>) -> Range<u64> {
    ranges.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end)).unwrap_or(0..0)
}

/// The length and the byte ranges of a message that holds some `rows` of an array, each cut down to `block`.
/// `extents` and `block` cover the axes after the first, and an element has `size` bytes.
fn runs(rows: Vec<[u64; 2]>, extents: &[u64], block: &[[u64; 2]], size: usize) -> (usize, Runs<'static>) {
    // Trailing axes that are taken whole are contiguous, so they count as one larger element.
    let cut =
        block.iter().zip(extents).rposition(|(range, &extent)| range[1] != extent).map_or(0, |axis| axis + 1);
    let size = size as u64 * extents[cut..].iter().product::<u64>();
    let (extents, block) = (extents[..cut].to_vec(), block[..cut].to_vec());
    let len = rows.iter().map(|rows| rows[1]).sum::<u64>()
        * block.iter().map(|range| range[1]).product::<u64>()
        * size;
    let of_rows = move |rows: [u64; 2]| {
        let (mut outer, extents) = ([&[rows], &block[..]].concat(), extents.clone());
        let [start, len] = outer.pop().expect("there are rows");
        let strides = Vec::from_iter((0..outer.len()).map(|axis| extents[axis..].iter().product::<u64>()));
        (0..outer.iter().map(|range| range[1]).product()).map(move |mut number: u64| {
            let mut first = start;
            for (axis, (&[start, len], stride)) in outer.iter().zip(&strides).enumerate().rev() {
                let (later, place) = if axis == 0 { (0, number) } else { (number / len, number % len) };
                (first, number) = (first + (start + place) * stride, later);
            }
            (first * size) as usize..((first + len) * size) as usize
        })
    };
    (len as usize, Box::new(rows.into_iter().flat_map(of_rows)))
}
