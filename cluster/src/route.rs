//! Moves elements to the processes that the data name: those of a sort or a scatter, and those that a gather asks for.

use accfuse_compiler::Result;
use accfuse_runtime::{HostBuffer, Input};
use bytemuck::{Pod, cast_slice, cast_slice_mut};

use crate::fetch::fetch;
use crate::group::Meeting;
use crate::transfer::{run, transfer};

/// Calls a function of elements with their size as a constant, if that is a usual one, and else with 0.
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

/// The process that each of some elements goes to.
enum Owners<'a> {
    Few(&'a [u8]),
    Many(&'a [u32]),
}

/// Where the elements for each process start once they are in the order of those, and then the number of all.
fn starts(counts: impl Iterator<Item = u64>) -> Vec<usize> {
    let ends = counts.scan(0, |end, count| {
        *end += count as usize;
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}

/// The last process whose first key is not greater than each key.
fn owners_of(keys: &[u64], first_keys: &[u64]) -> Vec<u32> {
    keys.iter().map(|key| first_keys[1..].partition_point(|first| first <= key) as u32).collect()
}

impl Owners<'_> {
    fn counts(&self, processes: usize) -> Vec<u64> {
        fn count(owners: &[impl Pod + Into<u32>], processes: usize) -> Vec<u64> {
            // Neighbours often have one owner, and would wait for each other at one counter.
            let mut counts = vec![[0; 4]; processes];
            for some in owners.chunks(4) {
                some.iter().enumerate().for_each(|(k, &owner)| counts[owner.into() as usize][k] += 1);
            }
            counts.iter().map(|counts| counts.iter().sum()).collect()
        }
        match self {
            Owners::Few(owners) => count(owners, processes),
            Owners::Many(owners) => count(owners, processes),
        }
    }

    /// Copies each element to the next place of its owner in `packed`. `places` has the first of each.
    fn pack(&self, places: &[usize], size: usize, source: &[u8], packed: &mut [u8]) {
        fn copy<const N: usize>(
            owners: impl Iterator<Item = usize>,
            places: &mut [usize],
            size: usize,
            source: &[u8],
            packed: &mut [u8],
        ) {
            let size = if N == 0 { size } else { N };
            for (owner, element) in owners.zip(source.chunks_exact(size)) {
                packed[places[owner] * size..][..size].copy_from_slice(element);
                places[owner] += 1;
            }
        }
        let places = &mut places.to_vec();
        match *self {
            Owners::Few(owners) => {
                by_size!(size, copy(owners.iter().map(|&owner| owner.into()), places, size, source, packed))
            }
            Owners::Many(owners) => {
                by_size!(size, copy(owners.iter().map(|&owner| owner as usize), places, size, source, packed))
            }
        }
    }
}

/// Where the elements that this process sends start for each other, and where those that it gets do.
struct Traffic {
    sent: Vec<usize>,
    received: Vec<usize>,
}

impl Traffic {
    fn new(meeting: &mut Meeting, owners: &Owners) -> Result<Self> {
        let (own, processes) = (meeting.group.process, meeting.group.processes);
        let counts = owners.counts(processes);
        let all = meeting.all_gather(&counts)?;
        Ok(Self {
            sent: starts(counts.into_iter()),
            received: starts(all.into_iter().skip(own).step_by(processes)),
        })
    }

    fn arrivals(&self) -> usize {
        self.received[self.received.len() - 1]
    }
}

/// Sends the elements of `source` that lie between some starts, and puts those that arrive between others.
fn all_to_all(
    meeting: &mut Meeting,
    size: usize,
    (source, sent): (&[u8], &[usize]),
    (target, received): (&mut [u8], &[usize]),
) {
    let message = |starts: &[usize], process: usize| run(starts[process] * size..starts[process + 1] * size);
    transfer(meeting, (source, &|to| message(sent, to)), (target, &|from| message(received, from)));
}

/// [`Action::Route`](accfuse_compiler::shard::Action::Route). Each column comes with the size of its elements.
pub fn route(
    meeting: &mut Meeting,
    first_key: u64,
    columns: &[(usize, &Input)],
) -> Result<(u64, Vec<HostBuffer>)> {
    let (host, first_keys) = (meeting.group.host(), meeting.all_gather(&[first_key])?);
    let (keys, found) = (columns[0].1.bytes()?, &mut Vec::new());
    // Only positions have 64 bits. A narrower key is the number of a process.
    let owners = match columns[0].0 {
        1 => Owners::Few(keys),
        4 => Owners::Many(cast_slice(keys)),
        _ => {
            *found = owners_of(cast_slice(keys), &first_keys);
            Owners::Many(found)
        }
    };
    let (traffic, mut arrived) = (Traffic::new(meeting, &owners)?, Vec::new());
    for &(size, column) in &columns[1..] {
        let source = column.bytes()?;
        let (mut packed, mut target) =
            (host.allocate(source.len())?, host.allocate(traffic.arrivals() * size)?);
        owners.pack(&traffic.sent, size, source, packed.bytes_mut());
        meeting.meet()?;
        all_to_all(meeting, size, (packed.bytes(), &traffic.sent), (target.bytes_mut(), &traffic.received));
        arrived.push(target);
    }
    Ok((traffic.arrivals() as u64, arrived))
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
    meeting: &mut Meeting,
    [start, len]: [u64; 2],
    columns: &[(usize, &Input)],
) -> Result<Vec<HostBuffer>> {
    let (group, positions, tables) =
        (meeting.group, cast_slice::<u8, u64>(columns[0].1.bytes()?), &columns[1..]);
    let all = meeting.all_gather(&[[start, len, positions.len() as u64]])?;
    let (total, most) =
        (all.iter().map(|own| own[1]).sum::<u64>(), all.iter().map(|own| own[2]).max().unwrap_or(0));
    let targets = tables.iter().map(|&(size, _)| group.host().allocate(positions.len() * size));
    let mut targets = targets.collect::<Result<Vec<_>>>()?;
    // A table with fewer elements than are asked for is cheaper to send whole, and no larger than the result.
    if total < most {
        let wholes = fetch(meeting, &[total], &[start, len, 0, total], tables)?;
        for ((&(size, own), whole), target) in tables.iter().zip(&wholes).zip(&mut targets) {
            let table = whole.as_ref().map_or_else(|| own.bytes(), |whole| Ok(whole.bytes()))?;
            by_size!(size, look_up(positions.iter().copied(), size, table, target.bytes_mut()));
        }
        return Ok(targets);
    }

    // All may ask one process, so each asks for only so many at a time.
    let step = (2 * group.piece_bytes() / size_of::<u64>() / group.processes.isqrt()).max(1);
    let first_keys = Vec::from_iter(all.iter().map(|own| own[0]));
    let sources = tables.iter().map(|(_, table)| table.bytes()).collect::<Result<Vec<_>>>()?;
    for first in (0..most as usize).step_by(step) {
        let range = first.min(positions.len())..(first + step).min(positions.len());
        let owners = owners_of(&positions[range.clone()], &first_keys);
        let traffic = Traffic::new(meeting, &Owners::Many(&owners))?;
        let (mut asked, mut questions) = (vec![0u64; range.len()], vec![0u64; traffic.arrivals()]);
        Owners::Many(&owners).pack(
            &traffic.sent,
            size_of::<u64>(),
            cast_slice(&positions[range.clone()]),
            cast_slice_mut(&mut asked),
        );
        all_to_all(
            meeting,
            size_of::<u64>(),
            (cast_slice(&asked), &traffic.sent),
            (cast_slice_mut(&mut questions), &traffic.received),
        );
        // The place of each position's answer is that of its question.
        let mut next = traffic.sent.clone();
        for (place, &owner) in asked.iter_mut().zip(&owners) {
            (*place, next[owner as usize]) = (next[owner as usize] as u64, next[owner as usize] + 1);
        }
        for ((&(size, _), table), target) in tables.iter().zip(&sources).zip(&mut targets) {
            let (mut given, mut answers) = (vec![0; questions.len() * size], vec![0; range.len() * size]);
            by_size!(
                size,
                look_up(
                    questions.iter().map(|position| position.wrapping_sub(start)),
                    size,
                    table,
                    &mut given
                )
            );
            all_to_all(meeting, size, (&given, &traffic.received), (&mut answers, &traffic.sent));
            by_size!(
                size,
                look_up(asked.iter().copied(), size, &answers, &mut target.bytes_mut()[range.start * size..])
            );
        }
    }
    Ok(targets)
}
