//! Programs on graphs, which are stored as compressed rows.

use accfuse::prelude::*;
use accfuse::{Segments, array_cond, array_for, array_while};

use super::support::{below, race};
use crate::isa::for_this_cpu;
use crate::peer::Threads;
use crate::suites::host;
use crate::{Contest, Result};

/// Ten rounds on a random graph, whose vertices have up to 16 edges each.
pub fn pagerank(backend: &Backend, edges: usize) -> Result<Contest> {
    const CHUNK: usize = 4096;
    let program = backend.run1(|(offsets, sources, degrees): (Acc<usize>, Acc<u32>, Acc<f32>)| {
        let (rows, share) = (Segments::from_offsets(&offsets), 1.0 / degrees.len().cast::<f32>());
        array_for(0, 10, fill(degrees.len(), &share), |rank, _| {
            (rank / &degrees).gather(&sources).sum_segments(&rows) * 0.85 + &share * 0.15
        })
    })?;
    let (n, mut offsets) = (edges / 8, vec![0]);
    below(17, n, 1).into_iter().for_each(|count| offsets.push(offsets[offsets.len() - 1] + count));
    let sources = Vec::from_iter(below(n, offsets[n], 2).into_iter().map(|v| v as u32));
    let mut degrees = vec![0.0f32; n];
    sources.iter().for_each(|&source| degrees[source as usize] += 1.0);
    let (offsets, sources, degrees) = (Array::from(offsets), Array::from(sources), Array::from(degrees));
    let inputs = (offsets.clone(), sources.clone(), degrees.clone());
    let peer = move |threads: Threads, out: &mut [f32]| {
        let (offsets, sources, degrees) = (host(&inputs.0), host(&inputs.1), host(&inputs.2));
        let (ranks, given) = out.split_at_mut(n);
        ranks.fill(1.0 / n as f32);
        for _ in 0..10 {
            divide(ranks, degrees, given);
            threads
                .chunks(ranks, CHUNK, |k, ranks| collect_ranks(&offsets[k * CHUNK..], sources, given, ranks));
        }
    };
    race([n, n], 1e-5, move || program.call((&offsets, &sources, &degrees)), peer)
}

for_this_cpu! {
    fn divide(ranks: &[f32], degrees: &[f32], given: &mut [f32]) {
        given.iter_mut().zip(ranks).zip(degrees).for_each(|((given, rank), degree)| *given = rank / degree);
    }

    fn collect_ranks(offsets: &[usize], sources: &[u32], given: &[f32], ranks: &mut [f32]) {
        for (rank, ends) in ranks.iter_mut().zip(offsets.windows(2)) {
            let received: f32 = sources[ends[0]..ends[1]].iter().map(|&source| given[source as usize]).sum();
            *rank = received * 0.85 + 0.15 / given.len() as f32;
        }
    }
}

/// The depths, the queue, and the place of its end.
type Search = (Acc<u32>, Acc<u32>, Scalar<usize>);

/// The distance of each vertex from a corner, breadth first, with a queue. The peer is on one thread.
pub fn search_of_a_grid(backend: &Backend, edges: usize) -> Result<Contest> {
    let program = backend.run1(|(offsets, targets): (Acc<usize>, Acc<u32>)| {
        let n = offsets.len() - 1;
        let start = (fill(&n, u32::MAX).set(0, 0), fill(&n, 0u32), fill((), 1usize));
        let visit = |(state, head): (Search, Scalar<usize>)| {
            let v = state.1.part(&head);
            let state =
                array_for(offsets.part(&v), offsets.part(&v + 1), state, |(depths, queue, tail), edge| {
                    let w = targets.part(edge);
                    let reach = || (depths.set(&w, depths.part(&v) + 1), queue.set(&tail, &w), &tail + 1);
                    array_cond(&depths.part(&w).eq(u32::MAX), reach, || {
                        (depths.clone(), queue.clone(), tail.clone())
                    })
                });
            (state, head + 1)
        };
        array_while((start, fill((), 0usize)), |(state, head)| head.lt(&state.2), visit).0.0
    })?;
    let (side, mut offsets, mut targets) = ((edges / 4).isqrt() as u32, vec![0], Vec::new());
    for (y, x) in (0..side * side).map(|v| (v / side, v % side)) {
        let around = [(y.wrapping_sub(1), x), (y, x.wrapping_sub(1)), (y, x + 1), (y + 1, x)];
        targets.extend(around.into_iter().filter(|&(y, x)| y < side && x < side).map(|(y, x)| y * side + x));
        offsets.push(targets.len());
    }
    let (n, offsets, targets) = (offsets.len() - 1, Array::from(offsets), Array::from(targets));
    let inputs = (offsets.clone(), targets.clone());
    let peer = move |_, out: &mut [u32]| {
        let (depths, queue) = out.split_at_mut(n);
        breadth_first(host(&inputs.0), host(&inputs.1), depths, queue);
        assert_eq!(depths[n - 1], 2 * (side - 1), "the search reaches the far corner");
    };
    race([n, n], 0.0, move || program.call((&offsets, &targets)), peer)
}

fn breadth_first(offsets: &[usize], targets: &[u32], depths: &mut [u32], queue: &mut [u32]) {
    depths.fill(u32::MAX);
    (depths[0], queue[0]) = (0, 0);
    let (mut head, mut tail) = (0, 1);
    while head < tail {
        let v = queue[head] as usize;
        for &w in &targets[offsets[v]..offsets[v + 1]] {
            if depths[w as usize] == u32::MAX {
                (depths[w as usize], queue[tail]) = (depths[v] + 1, w);
                tail += 1;
            }
        }
        head += 1;
    }
}
