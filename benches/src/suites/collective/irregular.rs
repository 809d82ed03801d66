//! The rows whose accesses depend on their data.

use accfuse::{Acc, Array, Backend, Segments};
use rayon::prelude::*;
use rdst::RadixSort as _;
use voracious_radix_sort::RadixSort as _;

use crate::isa::for_this_cpu;
use crate::peer::Threads;
use crate::suites::{host, random};
use crate::timing::timer;
use crate::{Contest, Result, check_elements};

const CHUNK: usize = 1 << 14;

pub fn scan(backend: &Backend, n: usize) -> Result<Contest> {
    let (program, x) = (backend.run1(|x: Acc<u32>| x.scanl1(|a, b| a + b))?, random::<u32>(n, 1));
    let shared = x.clone();
    let peer = move |threads, out: &mut [u32]| {
        let x = host(&shared);
        if threads == Threads::One {
            return running_sums(0, x, out);
        }
        let (totals, mut carries) =
            (x.par_chunks(CHUNK).map(sum).collect::<Vec<_>>(), vec![0; x.len().div_ceil(CHUNK) + 1]);
        running_sums(0, &totals, &mut carries[1..]);
        out.par_chunks_mut(CHUNK)
            .zip(x.par_chunks(CHUNK))
            .zip(carries)
            .for_each(|((out, x), carry)| running_sums(carry, x, out));
    };
    Contest::checked(n, move || program.call(&x), peer, |a, b| a == b)
}

const HALF: u32 = 1 << 31;

pub fn filter(backend: &Backend, n: usize) -> Result<Contest> {
    let (program, x) = (backend.run1(|x: Acc<u32>| x.filter(|x| x.lt(HALF)))?, random::<u32>(n, 1));
    let (shared, kept) = (x.clone(), count_low(host(&x)));
    let peer = move |threads, mut out: &mut [u32]| {
        let x = host(&shared);
        if threads == Threads::One {
            return keep_low(x, out);
        }
        let counts: Vec<usize> = x.par_chunks(CHUNK).map(count_low).collect();
        let parts: Vec<&mut [u32]> =
            counts.into_iter().filter_map(|count| out.split_off_mut(..count)).collect();
        x.par_chunks(CHUNK).zip(parts).for_each(|(x, out)| keep_low(x, out));
    };
    Contest::checked(kept, move || program.call(&x), peer, |a, b| a == b)
}

/// Each thread has four tables, so that equal neighbours do not wait for each other.
fn count<T: Copy + Sync, const BINS: usize>(
    threads: Threads,
    x: &[T],
    out: &mut [u32],
    bin: impl Fn(T) -> usize + Sync,
) {
    let tables = |x: &[T]| {
        let (mut tables, (fours, rest)) = ([[0u32; BINS]; 4], x.as_chunks::<4>());
        for four in fours {
            tables.iter_mut().zip(four).for_each(|(table, &x)| table[bin(x)] += 1);
        }
        rest.iter().for_each(|&x| tables[0][bin(x)] += 1);
        tables
    };
    let all: Vec<_> = match threads {
        Threads::One => vec![tables(x)],
        Threads::All => {
            x.par_chunks(x.len().div_ceil(4 * rayon::current_num_threads())).map(tables).collect()
        }
    };
    out.fill(0);
    all.iter()
        .flatten()
        .for_each(|table| out.iter_mut().zip(table).for_each(|(total, count)| *total += count));
}

pub fn histogram_of_bytes(backend: &Backend, n: usize) -> Result<Contest> {
    let (program, x) =
        (backend.run1(|x: Acc<u8>| x.map(|x| x.cast::<usize>()).histogram(256))?, random::<u8>(n, 1));
    let shared = x.clone();
    let peer = move |threads, out: &mut [u32]| count::<_, 256>(threads, host(&shared), out, usize::from);
    Contest::checked(256, move || program.call(&x), peer, |a, b| a == b)
}

pub fn histogram<const BINS: usize>(backend: &Backend, n: usize) -> Result<Contest> {
    let program = backend.run1(|x: Acc<u32>| x.map(|x| x.cast::<usize>()).histogram(BINS))?;
    let x: Array<u32> = host(&random::<u32>(n, 1)).iter().map(|x| x % BINS as u32).collect();
    let shared = x.clone();
    let peer = move |threads, out: &mut [u32]| count::<_, BINS>(threads, host(&shared), out, |x| x as usize);
    Contest::checked(BINS, move || program.call(&x), peer, |a, b| a == b)
}

/// About `n` entries in compressed rows of 1 to 31, in columns at random.
pub fn sparse(backend: &Backend, n: usize) -> Result<Contest> {
    let rows = n / 16;
    let lengths = random::<u32>(rows, 1);
    let ends = host(&lengths)
        .iter()
        .scan(0, |end, length| Some(*end + length % 31 + 1).inspect(|next| *end = *next));
    let offsets: Array<u32> = [0].into_iter().chain(ends).collect();
    let len = host(&offsets)[rows] as usize;
    let columns: Array<u32> =
        host(&random::<u32>(len, 2)).iter().map(|column| column % rows as u32).collect();
    let ours = (offsets, columns, random::<f32>(len, 3), random::<f32>(rows, 4));
    let program =
        backend.run1(|(offsets, columns, entries, x): (Acc<u32>, Acc<u32>, Acc<f32>, Acc<f32>)| {
            let rows = Segments::from_offsets(&offsets.map(|offset| offset.cast()));
            (entries * x.gather(&columns)).sum_segments(&rows)
        })?;
    let (offsets, columns, entries, x) = ours.clone();
    let peer = move |threads: Threads, out: &mut [f32]| {
        threads.fill(out, |part, out| {
            row_products(
                &host(&offsets)[part.start..=part.end],
                host(&columns),
                host(&entries),
                host(&x),
                out,
            )
        });
    };
    Contest::checked(
        rows,
        move || program.call((&ours.0, &ours.1, &ours.2, &ours.3)),
        peer,
        |a, b| (a - b).abs() < 1e-4,
    )
}

/// Sorts in place.
type Sort = fn(Threads, &mut [u32]);

/// The two parallel radix sorts on crates.io that are in wide use.
const SORTS: [([&str; 2], Sort); 2] = [
    (["rdst, 1 thread", "rdst, rayon"], |threads, keys| match threads {
        Threads::One => keys.radix_sort_builder().with_parallel(false).with_single_threaded_tuner().sort(),
        Threads::All => keys.radix_sort_unstable(),
    }),
    (["voracious, 1 thread", "voracious, rayon"], |threads, keys| match threads {
        Threads::One => keys.voracious_sort(),
        Threads::All => keys.voracious_mt_sort(threads.count()),
    }),
];

/// Both sides leave their input as it is, so the peer copies it first.
pub fn sort(backend: &Backend, n: usize) -> Result<Contest> {
    let (program, x) = (backend.run1(|x: Acc<u32>| x.sort())?, random::<u32>(n, 1));
    let (sorted, mut peers) = (program.call(&x)?, Vec::new());
    for (names, sort) in SORTS {
        let x = x.clone();
        let peer = move |threads: Threads, out: &mut [u32]| {
            threads.fill(out, |part, out| out.copy_from_slice(&host(&x)[part]));
            sort(threads, out);
        };
        let judge = |out: &[u32]| check_elements(sorted.as_slice()?, out, |a, b| a == b);
        peers.extend(Contest::named_peers(names, n, Box::new(peer), &judge)?);
    }
    Ok(Contest { ours: timer(move || Ok(program.call(&x)?.wait()?)), peers })
}

for_this_cpu! {
    fn sum(x: &[u32]) -> u32 {
        x.iter().fold(0, |sum, &x| sum.wrapping_add(x))
    }

    fn running_sums(carry: u32, x: &[u32], out: &mut [u32]) {
        let mut total = carry;
        for (result, &x) in out.iter_mut().zip(x) {
            total = total.wrapping_add(x);
            *result = total;
        }
    }

    fn count_low(x: &[u32]) -> usize {
        x.iter().map(|&x| u32::from(x < HALF)).sum::<u32>() as usize
    }

    // It has no branch on the data: each element is written, and the next overwrites one that is dropped.
    fn keep_low(x: &[u32], out: &mut [u32]) {
        let mut kept = 0;
        for &x in x {
            let Some(place) = out.get_mut(kept) else { break };
            *place = x;
            kept += usize::from(x < HALF);
        }
    }

    fn row_products(offsets: &[u32], columns: &[u32], entries: &[f32], x: &[f32], out: &mut [f32]) {
        for (result, ends) in out.iter_mut().zip(offsets.windows(2)) {
            let row = ends[0] as usize..ends[1] as usize;
            *result = columns[row.clone()].iter().zip(&entries[row]).map(|(&k, entry)| entry * x[k as usize]).sum();
        }
    }
}
