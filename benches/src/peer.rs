//! What makes a hand-written peer as fast as it can honestly be: the better of one thread and
//! all, and a reused buffer as good as the ones in our pool. [`crate::isa`] gives it this CPU's instructions.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};

use bytemuck::Pod;
use memmap2::MmapMut;
use rayon::prelude::*;

use crate::Result;
use crate::timing::Timer;

/// Large enough to hide the choice of a function's version, small enough to balance the threads.
const CHUNK_BYTES: usize = 64 << 10;

/// Computes a part of an output. It is called once a chunk, so all kernels can share rayon's code.
pub type Kernel<'a, T> = dyn Fn(Range<usize>, &mut [T]) + Sync + 'a;

/// How a peer spreads its work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Threads {
    /// It stays on the calling thread.
    One,
    /// It uses all of rayon's.
    All,
}

impl Threads {
    /// How many there are.
    pub fn count(self) -> usize {
        match self {
            Self::One => 1,
            Self::All => rayon::current_num_threads(),
        }
    }

    /// Calls `kernel` on each chunk of `len` elements, with its number. The last may be shorter.
    pub fn chunks<T: Send>(self, out: &mut [T], len: usize, kernel: impl Fn(usize, &mut [T]) + Sync) {
        let chunk = |(k, chunk): (usize, &mut [T])| kernel(k, chunk);
        match self {
            Self::One => out.chunks_mut(len).enumerate().for_each(chunk),
            Self::All => out.par_chunks_mut(len).enumerate().for_each(chunk),
        }
    }

    /// The results of `kernel` on an equal share of `0..len` for each thread, in order.
    pub fn shares<R: Send>(self, len: usize, kernel: impl Fn(Range<usize>) -> R + Sync) -> Vec<R> {
        let count = self.count();
        let share = |k: usize| kernel(k * len / count..(k + 1) * len / count);
        match self {
            Self::One => vec![share(0)],
            Self::All => (0..count).into_par_iter().map(share).collect(),
        }
    }

    /// Calls `kernel` on parts of `out`, each with its range of positions.
    pub fn fill<T: Send>(self, out: &mut [T], kernel: impl Fn(Range<usize>, &mut [T]) + Sync) {
        self.fill_from(size_of::<T>(), out, &kernel);
    }

    /// As [`fill`](Self::fill), in parts that suit inputs with elements of `input_bytes`.
    pub fn fill_from<T: Send>(self, input_bytes: usize, out: &mut [T], kernel: &Kernel<T>) {
        let chunk = CHUNK_BYTES / input_bytes;
        match self {
            Self::One => kernel(0..out.len(), out),
            Self::All => out
                .par_chunks_mut(chunk)
                .enumerate()
                .for_each(|(k, part)| kernel(k * chunk..k * chunk + part.len(), part)),
        }
    }

    /// Adds up `kernel` over ranges that cover `len` elements of type `T`.
    pub fn sum<T>(self, len: usize, kernel: impl Fn(Range<usize>) -> f64 + Sync) -> f64 {
        let chunk = CHUNK_BYTES / size_of::<T>();
        let part = |k: usize| kernel(k * chunk..len.min((k + 1) * chunk));
        match self {
            Self::One => (0..len.div_ceil(chunk)).map(part).sum(),
            Self::All => (0..len.div_ceil(chunk)).into_par_iter().map(part).sum(),
        }
    }

    /// Runs `work` on one of these threads. From outside rayon's pool, every parallel loop would
    /// also pay for putting its caller to sleep and waking it.
    pub(crate) fn enter<R: Send>(self, work: impl FnOnce() -> R + Send) -> R {
        match self {
            Self::One => work(),
            Self::All => rayon::scope(|_| work()),
        }
    }
}

/// A library's timer on a pool of one thread and on a pool of all, under these names.
pub(crate) fn on_pools(
    names: [&'static str; 2],
    version: impl Fn(rayon::ThreadPool) -> Result<Timer>,
) -> Result<Vec<(&'static str, Timer)>> {
    let pool = |threads: Threads| rayon::ThreadPoolBuilder::new().num_threads(threads.count()).build();
    names
        .into_iter()
        .zip([Threads::One, Threads::All])
        .map(|(name, threads)| Ok((name, version(pool(threads)?)?)))
        .collect()
}

/// A peer's output. Unlike a `Vec`, it starts on a cache line and asks for huge pages.
pub(crate) struct Buffer<T>(MmapMut, PhantomData<T>);

impl<T: Pod> Buffer<T> {
    pub(crate) fn new(len: usize) -> Result<Self> {
        let memory = MmapMut::map_anon(len * size_of::<T>())?;
        // A kernel without huge pages refuses, and then neither side has them.
        #[cfg(target_os = "linux")]
        memory.advise(memmap2::Advice::HugePage).ok();
        Ok(Self(memory, PhantomData))
    }

    /// Overwrites it, so that what an earlier run left cannot pass a check.
    pub(crate) fn scramble(&mut self) {
        self.0.fill(0xa5);
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
