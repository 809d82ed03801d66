//! Exchanges in which the data decide where each element goes: those of a sort, a scatter and a gather.

use std::ops::Range;

use accfuse_compiler::Result;
use accfuse_runtime::{HostBuffer, Input};
use bytemuck::{cast_slice, cast_slice_mut};

use crate::fetch::fetch;
use crate::group::{Communicator, Group};
use crate::transfer::{run, transfer};

/// Calls a function with the size of an element as its constant parameter, so that it copies by fixed-size
/// moves. For an unusual size the parameter is 0.
macro_rules! by_size {
    ($size:expr, $function:ident($($argument:expr),*)) => {
        match $size {
            1 => $function::<1>($($argument),*),
            2 => $function::<2>($($argument),*),
            4 => $function::<4>($($argument),*),
            8 => $function::<8>($($argument),*),
            16 => $function::<16>($($argument),*),
            _ => $function::<0>($($argument),*),
        }
    };
}

/// The exclusive prefix sums of `counts`, and then their total.
fn starts(counts: impl Iterator<Item = u64>) -> Vec<usize> {
    let ends = counts.scan(0, |end, count| {
        *end += count as usize;
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}

/// The keys of some elements, each of `size` bytes, and the first key that each process owns.
struct Keys<'a> {
    size: usize,
    bytes: &'a [u8],
    firsts: Vec<u64>,
}

impl Keys<'_> {
    fn len(&self) -> usize {
        self.bytes.len() / self.size
    }

    /// The range of keys for each round. A round is short, so that its buffers stay in the cache, and stay
    /// small even if all elements go to one process. Every process takes as many rounds as the one with
    /// `most_len` keys.
    fn rounds(&self, group: &Group, most_len: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let (step, len) = (group.chunk_bytes() / size_of::<u64>(), self.len());
        (0..most_len).step_by(step).map(move |first| first.min(len)..(first + step).min(len))
    }

    /// Fills `owners` with the process that owns each key in `range`, and returns the count for each process.
    fn owners(&self, range: Range<usize>, owners: &mut Vec<u32>) -> Vec<u64> {
        owners.clear();
        // Only positions have 64 bits. A narrower key is the number of a process.
        match (self.size, &self.bytes[range.start * self.size..range.end * self.size]) {
            (1, keys) => owners.extend(keys.iter().map(|&key| u32::from(key))),
            (4, keys) => owners.extend_from_slice(cast_slice(keys)),
            (_, keys) => owners.extend(
                cast_slice(keys)
                    .iter()
                    .map(|key| self.firsts[1..].partition_point(|first| first <= key) as u32),
            ),
        }
        // Four counters for each process. Neighbours often have the same owner, and increments of one counter
        // would wait for each other.
        let (mut counts, (fours, rest)) = (vec![[0; 4]; self.firsts.len()], owners.as_chunks::<4>());
        for four in fours {
            (0..4).for_each(|k| counts[four[k] as usize][k] += 1);
        }
        rest.iter().for_each(|&owner| counts[owner as usize][0] += 1);
        counts.iter().map(|counts| counts.iter().sum()).collect()
    }
}

/// Groups the elements by their owners, in order. `places` has the start of each owner's group.
fn pack<const N: usize>(
    owners: &[u32],
    mut places: Vec<usize>,
    size: usize,
    source: &[u8],
    packed: &mut [u8],
) {
    let size = if N == 0 { size } else { N };
    for (&owner, element) in owners.iter().zip(source.chunks_exact(size)) {
        let place = &mut places[owner as usize];
        packed[*place * size..][..size].copy_from_slice(element);
        *place += 1;
    }
}

/// How many elements each process sends this one, given how many this one sends each.
fn arrivals(comm: &mut Communicator, counts: &[u64]) -> Result<impl Iterator<Item = u64> + use<>> {
    let (own, processes) = (comm.group.process, comm.group.processes);
    Ok(comm.all_gather(counts)?.into_iter().skip(own).step_by(processes))
}

/// Sends each process a range of the elements of `source`, and puts those from each in a range of `target`.
fn all_to_all(
    comm: &mut Communicator,
    size: usize,
    (source, sent): (&[u8], [&[usize]; 2]),
    (target, received): (&mut [u8], [&[usize]; 2]),
) {
    let message =
        |[starts, ends]: [&[usize]; 2], process: usize| run(starts[process] * size..ends[process] * size);
    transfer(comm, (source, &|to| message(sent, to)), (target, &|from| message(received, from)));
}

/// The starts and the ends of ranges that follow one another.
fn ranges(starts: &[usize]) -> [&[usize]; 2] {
    [starts, &starts[1..]]
}

/// The first `bytes` bytes of a scratch buffer, which grows if need be.
fn room(buffer: &mut Vec<u8>, bytes: usize) -> &mut [u8] {
    buffer.resize(buffer.len().max(bytes), 0);
    &mut buffer[..bytes]
}

/// [`Action::Route`](accfuse_compiler::shard::Action::Route). Each column comes with the size of its elements.
pub fn route(
    comm: &mut Communicator,
    first_key: u64,
    columns: &[(usize, &Input)],
) -> Result<(u64, Vec<HostBuffer>)> {
    let (group, (size, keys), elements) = (comm.group, columns[0], &columns[1..]);
    let all = comm.all_gather(&[[first_key, keys.size() / size as u64]])?;
    let keys = Keys { size, bytes: keys.bytes()?, firsts: all.iter().map(|own| own[0]).collect() };
    let rounds = || keys.rounds(group, all.iter().map(|own| own[1] as usize).max().unwrap_or(0));
    let (mut owners, mut totals, mut packed) = (Vec::new(), vec![0; group.processes], Vec::new());
    for range in rounds() {
        totals.iter_mut().zip(keys.owners(range, &mut owners)).for_each(|(total, count)| *total += count);
    }
    let mut next = starts(arrivals(comm, &totals)?);
    let count = next[group.processes];
    let sources = elements.iter().map(|(_, column)| column.bytes()).collect::<Result<Vec<_>>>()?;
    let mut targets =
        elements.iter().map(|(size, _)| group.host().allocate(count * size)).collect::<Result<Vec<_>>>()?;
    for range in rounds() {
        let counts = keys.owners(range.clone(), &mut owners);
        let (sent, more) = (starts(counts.iter().copied()), arrivals(comm, &counts)?);
        let ends = Vec::from_iter(next.iter().zip(more).map(|(start, count)| start + count as usize));
        for ((&(size, _), source), target) in elements.iter().zip(&sources).zip(&mut targets) {
            let packed = room(&mut packed, range.len() * size);
            by_size!(size, pack(&owners, sent.clone(), size, &source[range.start * size..], packed));
            all_to_all(comm, size, (packed, ranges(&sent)), (target.bytes_mut(), [&next, &ends]));
        }
        next = ends;
    }
    Ok((count as u64, targets))
}

/// Copies the element of `table` at each place, or zeros if there is none.
fn look_up<const N: usize>(places: impl Iterator<Item = u64>, size: usize, table: &[u8], target: &mut [u8]) {
    let size = if N == 0 { size } else { N };
    let len = (table.len() / size) as u64;
    for (place, element) in places.zip(target.chunks_exact_mut(size)) {
        match place < len {
            true => element.copy_from_slice(&table[place as usize * size..][..size]),
            false => element.fill(0),
        }
    }
}

/// [`Action::Gather`](accfuse_compiler::shard::Action::Gather).
pub fn gather(
    comm: &mut Communicator,
    [start, len]: [u64; 2],
    columns: &[(usize, &Input)],
) -> Result<Vec<HostBuffer>> {
    let (group, positions, tables) =
        (comm.group, cast_slice::<u8, u64>(columns[0].1.bytes()?), &columns[1..]);
    let all = comm.all_gather(&[[start, len, positions.len() as u64]])?;
    let (total, most) =
        (all.iter().map(|own| own[1]).sum::<u64>(), all.iter().map(|own| own[2]).max().unwrap_or(0));
    let targets = tables.iter().map(|&(size, _)| group.host().allocate(positions.len() * size));
    let mut targets = targets.collect::<Result<Vec<_>>>()?;
    // If the table is shorter than some process's list of positions, it is cheaper to send all of it.
    if total < most {
        let wholes = fetch(comm, &[total], &[start, len, 0, total], tables)?;
        for ((&(size, own), whole), target) in tables.iter().zip(&wholes).zip(&mut targets) {
            let table = whole.as_ref().map_or_else(|| own.bytes(), |whole| Ok(whole.bytes()))?;
            by_size!(size, look_up(positions.iter().copied(), size, table, target.bytes_mut()));
        }
        return Ok(targets);
    }

    let keys = Keys {
        size: size_of::<u64>(),
        bytes: cast_slice(positions),
        firsts: all.iter().map(|own| own[0]).collect(),
    };
    let sources = tables.iter().map(|(_, table)| table.bytes()).collect::<Result<Vec<_>>>()?;
    let (mut owners, mut asked, mut questions) = (Vec::new(), Vec::<u64>::new(), Vec::<u64>::new());
    let (mut given, mut answers) = (Vec::new(), Vec::new());
    for range in keys.rounds(group, most as usize) {
        let counts = keys.owners(range.clone(), &mut owners);
        let (sent, received) = (starts(counts.iter().copied()), starts(arrivals(comm, &counts)?));
        asked.resize(range.len(), 0);
        questions.resize(received[group.processes], 0);
        pack::<8>(
            &owners,
            sent.clone(),
            keys.size,
            cast_slice(&positions[range.clone()]),
            cast_slice_mut(&mut asked),
        );
        all_to_all(
            comm,
            keys.size,
            (cast_slice(&asked), ranges(&sent)),
            (cast_slice_mut(&mut questions), ranges(&received)),
        );
        // Answers come back in the order of the questions. `asked` is reused for the place of each position's
        // answer.
        let mut next = sent.clone();
        for (place, &owner) in asked.iter_mut().zip(&owners) {
            (*place, next[owner as usize]) = (next[owner as usize] as u64, next[owner as usize] + 1);
        }
        for ((&(size, _), table), target) in tables.iter().zip(&sources).zip(&mut targets) {
            let (given, answers) =
                (room(&mut given, questions.len() * size), room(&mut answers, range.len() * size));
            by_size!(
                size,
                look_up(questions.iter().map(|position| position.wrapping_sub(start)), size, table, given)
            );
            all_to_all(comm, size, (given, ranges(&received)), (answers, ranges(&sent)));
            by_size!(
                size,
                look_up(asked.iter().copied(), size, answers, &mut target.bytes_mut()[range.start * size..])
            );
        }
    }
    Ok(targets)
}
