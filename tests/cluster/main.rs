//! Programs on several processes. Under `.ci/platforms cluster` those are real, and else three threads stand for them.

mod failures;
mod operations;
mod storage;

use std::fmt::Debug;
use std::ops::Range;

use accfuse::prelude::*;
use accfuse::{Arrays, Axis, Elem, HostShape};
use accfuse_cluster::Cluster;
use accfuse_tests::job;

/// Runs a job on every process.
fn on_all(job: impl Fn(Cluster) + Sync) {
    // The threads share their kernels.
    let local = Backend::builder().threads(1).cpu().unwrap();
    on_all_with(&|| local.clone(), job)
}

fn on_all_with(local: &(dyn Fn() -> Backend + Sync), job: impl Fn(Cluster) + Sync) {
    if job::is_mpi() {
        job(job::mpi_cluster(&local(), false))
    } else {
        job::on_threads(3, local, false, &job)
    }
}

/// Shares of 2, 0, 1, 2, 0... parts.
fn uneven(cluster: &Cluster, rows: usize) -> Range<usize> {
    let parts = |processes: usize| (0..processes).map(|k| [2, 0, 1][k % 3]).sum::<usize>();
    let start = |process| rows * parts(process) / parts(cluster.processes());
    start(cluster.process())..start(cluster.process() + 1)
}

/// An array of which this process is given only an uneven share.
fn sharded<T: Elem, D: Axis>(
    cluster: &Cluster,
    shape: impl HostShape<Dim = D>,
    elements: &[T],
) -> Array<T, D> {
    let whole = Array::from_shape_vec(shape, elements.to_vec()).unwrap();
    let extents = whole.__columns().0;
    let (rows, row_len) =
        (uneven(cluster, extents[0] as usize), extents[1..].iter().product::<u64>() as usize);
    let own = Array::from(elements[rows.start * row_len..rows.end * row_len].to_vec());
    let shape = [&[rows.len() as u64], &extents[1..]].concat();
    cluster.join(Array::__from_columns(&shape, own.__columns().1.to_vec())).unwrap()
}

/// Expects a function to give these elements, and to gather no whole array for that.
#[track_caller]
fn check<A: Arrays, T: Elem + PartialEq + Debug, D: accfuse::Dim>(
    cluster: &Cluster,
    arguments: impl accfuse::Args<A>,
    f: impl FnOnce(A) -> Acc<T, D>,
    expected: impl IntoIterator<Item = T>,
) {
    let compiled = cluster.backend().run1(f).unwrap();
    let actual = compiled.call(arguments).unwrap().to_vec().unwrap();
    accfuse_tests::assert_same(&actual, &Vec::from_iter(expected));
    assert!(!compiled.plan().to_string().contains("gather the whole"), "{}", compiled.plan());
}

fn numbers(len: usize) -> Vec<u32> {
    (1..=len as u64).map(|k| ((k * k).wrapping_mul(0x9e37_79b9) >> 13) as u32).collect()
}
