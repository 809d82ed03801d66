//! A benchmark: its description, and its two sides once they are ready to be timed.

use std::hint::black_box;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use accfuse::{Array, Backend, Dim, Prim};
use bytemuck::Pod;

use crate::peer::{Buffer, Threads};
use crate::timing::{Timer, timer};
use crate::{Result, check_elements};

/// Rows that belong together.
pub struct Suite {
    /// Its name in filters and headings.
    pub name: &'static str,
    /// Lists its rows, which costs next to nothing.
    pub rows: fn() -> Vec<Row>,
    /// Whether a row takes so long that the scoreboard runs it only on request.
    pub is_large: fn(&Row) -> bool,
    /// The sets of its rows that are summed up together. Each is a line of the chart.
    pub means: &'static [Mean],
}

impl Suite {
    /// One with no large rows.
    pub(crate) const fn new(name: &'static str, rows: fn() -> Vec<Row>, means: &'static [Mean]) -> Self {
        Self { name, rows, is_large: |_| false, means }
    }
}

/// The geometric mean of the ratios of some rows.
pub struct Mean {
    /// Says which rows.
    pub name: &'static str,
    /// Says what they are compared with.
    pub peer: &'static str,
    /// Whether a row counts.
    pub includes: fn(&Row) -> bool,
    /// The most that it should be.
    pub goal: Option<f64>,
}

impl Mean {
    /// That of a whole suite, with no goal.
    pub(crate) const fn of_all(name: &'static str, peer: &'static str) -> Self {
        Self { name, peer, includes: |_| true, goal: None }
    }
}

/// Prepares a program for a number of elements.
pub(crate) type Setup = Box<dyn Fn(&Backend, usize) -> Result<Contest>>;

/// Writes a peer's whole output.
type Peer<T> = Box<dyn Fn(Threads, &mut [T]) + Send + Sync>;

/// Writes a part of a peer's output, and reads none of it that it has not written.
type Part<T> = Arc<dyn Fn(Range<usize>, &mut [T]) + Send + Sync>;

/// One program at one size, against one peer.
pub struct Row {
    /// The program, such as `sequence`.
    pub group: &'static str,
    /// Its type and size, such as `i32/2^20`.
    pub case: String,
    /// What it is compared with.
    pub peer: &'static str,
    /// The elements that one run handles.
    pub elements: usize,
    /// The bytes that one run must read and write.
    pub bytes: usize,
    /// The most that our time on the CPU divided by the peer's should be.
    pub goal: Option<f64>,
    pub(crate) setup: Setup,
}

impl Row {
    /// Makes the data, compiles the program, and checks our result against the peer's.
    pub fn prepare(&self, backend: &Backend) -> Result<Contest> {
        self.prepare_for(backend, self.elements)
    }

    /// The same for another number of elements.
    pub fn prepare_for(&self, backend: &Backend, elements: usize) -> Result<Contest> {
        (self.setup)(backend, elements)
    }
}

/// The sides of a row, which have been seen to agree.
pub struct Contest {
    /// A `call` and a `wait`, with the inputs already on the backend.
    pub ours: Timer,
    /// The versions of the peer, by name. The fastest counts.
    pub peers: Vec<(&'static str, Timer)>,
}

impl Contest {
    /// Our `call` against a `peer` that writes `len` elements, on one thread and on all.
    /// The first call, made here for the check, also moves the inputs to the backend.
    pub(crate) fn checked<T: Prim + Pod, D: Dim>(
        len: usize,
        call: impl Fn() -> accfuse::Result<Array<T, D>> + 'static,
        peer: impl Fn(Threads, &mut [T]) + Send + Sync + 'static,
        agree: impl Fn(T, T) -> bool,
    ) -> Result<Self> {
        let (result, ours) = (call()?, timer(move || Ok(call()?.wait()?)));
        Self::judged(len, ours, Box::new(peer), &|out| check_elements(result.as_slice()?, out, &agree))
    }

    /// As [`checked`](Self::checked), against [`peers_by_parts`](Self::peers_by_parts).
    pub(crate) fn by_parts<T: Prim + Pod, D: Dim>(
        len: usize,
        call: impl Fn() -> accfuse::Result<Array<T, D>> + 'static,
        part: Part<T>,
        agree: impl Fn(T, T) -> bool,
    ) -> Result<Self> {
        let (result, ours) = (call()?, timer(move || Ok(call()?.wait()?)));
        let judge = |out: &[T]| check_elements(result.as_slice()?, out, &agree);
        Ok(Self { ours, peers: Self::peers_by_parts(len, size_of::<T>(), part, &judge)? })
    }

    /// The versions of a peer that maps inputs with elements of `input_bytes`. A large output is also streamed.
    pub(crate) fn peers_by_parts<T: Pod + Send>(
        len: usize,
        input_bytes: usize,
        part: Part<T>,
        judge: &dyn Fn(&[T]) -> Result<()>,
    ) -> Result<Vec<(&'static str, Timer)>> {
        let versions = |names, part: Part<T>| {
            let peer = move |threads: Threads, out: &mut [T]| threads.fill_from(input_bytes, out, &*part);
            Self::named_peers(names, len, Box::new(peer), judge)
        };
        let plain = versions(["1 thread", "rayon"], part.clone())?;
        #[cfg(target_arch = "x86_64")]
        if len * size_of::<T>() >= 8 << 20 {
            let streamed = Arc::new(move |range, out: &mut [T]| crate::streaming::stream(range, out, &*part));
            let streaming = versions(["1 thread, streaming", "rayon, streaming"], streamed)?;
            return Ok(plain.into_iter().chain(streaming).collect());
        }
        Ok(plain)
    }

    /// As [`checked`](Self::checked), where `judge` compares the peer's output with a result of ours.
    pub(crate) fn judged<T: Pod + Send>(
        len: usize,
        ours: Timer,
        peer: Peer<T>,
        judge: &dyn Fn(&[T]) -> Result<()>,
    ) -> Result<Self> {
        Ok(Self { ours, peers: Self::peers(len, peer, judge)? })
    }

    /// A peer on one thread and on all, once `judge` has passed the output of each.
    pub(crate) fn peers<T: Pod + Send>(
        len: usize,
        peer: Peer<T>,
        judge: &dyn Fn(&[T]) -> Result<()>,
    ) -> Result<Vec<(&'static str, Timer)>> {
        Self::named_peers(["1 thread", "rayon"], len, peer, judge)
    }

    /// The same under other names, for a row that has several peers.
    pub(crate) fn named_peers<T: Pod + Send>(
        names: [&'static str; 2],
        len: usize,
        peer: Peer<T>,
        judge: &dyn Fn(&[T]) -> Result<()>,
    ) -> Result<Vec<(&'static str, Timer)>> {
        let versions = [(names[0], Threads::One), (names[1], Threads::All)];
        let mut out = Buffer::new(len)?;
        for (_, threads) in versions {
            out.scramble();
            peer(threads, &mut out);
            judge(&out)?;
        }

        let shared = Arc::new((peer, Mutex::new(out)));
        let peer_timer = |threads: Threads| -> Timer {
            let shared = shared.clone();
            Box::new(move |repeats| {
                Ok(threads.enter(|| {
                    let (peer, out) = &*shared;
                    let out: &mut [T] = &mut out.lock().expect("no peer panics");
                    let start = Instant::now();
                    (0..repeats).for_each(|_| peer(threads, black_box(&mut *out)));
                    start.elapsed()
                }))
            })
        };
        Ok(versions.map(|(name, threads)| (name, peer_timer(threads))).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn against(len: usize, peer: fn(Threads, &mut [i32])) -> Result<Contest> {
        Contest::checked(len, || Ok(Array::from(vec![7; 3])), peer, |a, b| a == b)
    }

    #[test]
    fn sides_that_differ_are_never_timed() {
        assert!(against(3, |_, out| out.fill(7)).is_ok());
        assert!(against(3, |_, out| out.copy_from_slice(&[7, 7, 8])).is_err());
        assert!(against(4, |_, out| out.fill(7)).is_err());
        let idle_with_rayon = |threads, out: &mut [i32]| {
            if threads == Threads::One {
                out.fill(7)
            }
        };
        assert!(against(3, idle_with_rayon).is_err());
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn a_large_output_is_also_streamed_to_its_end() {
        let count =
            |part: Range<usize>, out: &mut [u64]| out.iter_mut().zip(part).for_each(|(x, k)| *x = k as u64);
        for (len, versions) in [(1000, 2), ((1 << 20) + 77, 4)] {
            let ours = move || Ok(Array::from(Vec::from_iter(0..len as u64)));
            assert_eq!(
                Contest::by_parts(len, ours, Arc::new(count), |a, b| a == b).unwrap().peers.len(),
                versions
            );
        }
    }
}
