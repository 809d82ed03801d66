//! Runs [`accfuse`] programs on all the processes of an MPI job, with their arrays sharded on the first axis.
//!
//! Every process runs the same Rust program. A [`Cluster`] gives it a [`Backend`], on which traced functions are
//! unchanged. An [`Array`] there has the shape of the whole, and each process holds some of its rows.
//!
//! ```no_run
//! use accfuse::prelude::*;
//! use accfuse_cluster::Cluster;
//!
//! fn job(cluster: &Cluster) -> accfuse::Result<()> {
//!     let own: Array<u64> = cluster.even_share(1000).map(|k| k as u64).collect();
//!     let xs = cluster.join(own)?;
//!     let running = cluster.backend().run1(|xs: Acc<u64>| xs.scanl1(|a, b| a + b))?.call(&xs)?;
//!     let (rows, totals) = cluster.shard(&running)?;
//!     println!("process {} has the totals up to {rows:?}: {totals}", cluster.process());
//!     Ok(())
//! }
//! ```
//!
//! Compiling, calling, reading a whole array or one of its rows, joining, saving and opening are *collective*: all
//! processes must do them, in the same order. If they do not, each gets an error that says so. The feature `mpi`
//! gives `Cluster::mpi`, and needs an MPI library and libclang.

mod backend;
mod column;
mod fetch;
mod group;
#[cfg(feature = "mpi")]
mod mpi;
mod program;
mod route;
mod storage;
mod transfer;

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use accfuse::{Array, Axis, Backend, Elem, Error, Result};
use accfuse_compiler::shard::even_share;

use backend::ClusterRuntime;
#[doc(hidden)]
pub use group::Network;
use group::{Collective, Group};

/// The processes of a job, as one of them sees them. Clones share it.
///
/// The process leaves the job when the last clone, program and sharded array is dropped. Any other that still
/// expects it then gets an error.
#[derive(Clone)]
pub struct Cluster {
    group: Arc<Group>,
    backend: Backend,
}

impl Cluster {
    /// Joins the job that `mpirun` has started. This process runs its part of each program on `local`, which may be
    /// a CPU or a GPU whatever the others have. A process that was started alone is a job of one.
    ///
    /// # Errors
    /// `NoDevice` if this process has initialised MPI before, or if its library cannot be used from several threads.
    #[cfg(feature = "mpi")]
    pub fn mpi(local: Backend) -> Result<Self> {
        Ok(Self::__over(Box::new(mpi::World::join()?), &local, false))
    }

    /// Not part of the API. A cluster on any network. With `is_rough`, arrays from the host are cut into uneven
    /// shards, one of them empty, and messages into small chunks, so that small tests take the rare paths.
    #[doc(hidden)]
    pub fn __over(network: Box<dyn Network>, local: &Backend, is_rough: bool) -> Self {
        let group = Arc::new(Group::new(network, local.__runtime().clone(), is_rough));
        Self { backend: Backend::__from_runtime(Arc::new(ClusterRuntime::new(group.clone()))), group }
    }

    /// Not part of the API. The network of the job that `mpirun` has started.
    #[doc(hidden)]
    #[cfg(feature = "mpi")]
    pub fn __world() -> Result<Box<dyn Network>> {
        Ok(Box::new(mpi::World::join()?))
    }

    /// Compiles programs for all the processes.
    ///
    /// Their array results are sharded, and single values are the same everywhere. An argument or a captured array
    /// that is not sharded is a whole array, which every process must have alike.
    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    /// The number of this process, from 0. MPI calls it the rank.
    pub fn process(&self) -> usize {
        self.group.process
    }

    /// The number of processes.
    pub fn processes(&self) -> usize {
        self.group.processes
    }

    /// The range of rows that falls to this process when `rows` rows are split evenly among all.
    pub fn even_share(&self, rows: usize) -> Range<usize> {
        let share = even_share(rows as u64, self.process() as u64, self.processes() as u64);
        share.start as usize..share.end as usize
    }

    /// The bytes of arrays that this process has sent to others so far.
    pub fn bytes_sent(&self) -> u64 {
        self.group.bytes_sent.get()
    }

    /// Makes one sharded array of the rows of every process, in the order of the processes. Each passes its
    /// own rows, which may be any number or none. No element moves.
    ///
    /// # Errors
    /// `ShapeMismatch` if the shards differ in another extent than the first, and `InvalidProgram` if one is
    /// sharded itself.
    pub fn join<T: Elem, D: Axis>(&self, shard: Array<T, D>) -> Result<Array<T, D>> {
        let (extents, columns) = shard.__columns();
        let columns = Vec::from_iter(
            column::types::<T>().into_iter().map(|ty| ty.bytes().into()).zip(columns.iter().cloned()),
        );
        let joined =
            self.group.collectively(Collective::new("joining shards", &(T::structure(), D::RANK)), |comm| {
                column::join(comm, &self.group, extents, &columns)
            });
        joined.map(|(extents, columns)| Array::__from_columns(&extents, columns)).map_err(Error::__from_inner)
    }

    /// Which rows of an array this process holds, and those rows as an ordinary array. It involves no other
    /// process. For an array that is not sharded, it gives a copy of the [even share](Self::even_share).
    ///
    /// # Errors
    /// `OutOfMemory` if there is no room for that copy.
    pub fn shard<T: Elem, D: Axis>(&self, array: &Array<T, D>) -> Result<(Range<usize>, Array<T, D>)> {
        let (extents, columns) = array.__columns();
        let (rows, columns) =
            column::own_columns(&self.group, columns, extents[0]).map_err(Error::__from_inner)?;
        let own = Array::__from_columns(&[&[rows.end - rows.start], &extents[1..]].concat(), columns);
        Ok((rows.start as usize..rows.end as usize, own))
    }

    /// Writes an array to a folder that all the processes see. Each writes its own rows.
    ///
    /// An array that was saved there before stays intact until the new one is complete, even if a process
    /// fails or is killed. Only one job at a time may save to a folder.
    ///
    /// # Errors
    /// `Io` if any process cannot write, and `InvalidProgram` unless all give the same array.
    pub fn save<T: Elem, D: Axis>(&self, array: &Array<T, D>, folder: impl AsRef<Path>) -> Result<()> {
        storage::save(&self.group, array, folder.as_ref()).map_err(Error::__from_inner)
    }

    /// Reads the array that was [saved](Self::save) to a folder, in even shards. It may have been saved by
    /// another number of processes.
    ///
    /// # Errors
    /// `Io` if any process cannot read, and `InvalidData` if it is damaged or has another type or rank.
    pub fn open<T: Elem, D: Axis>(&self, folder: impl AsRef<Path>) -> Result<Array<T, D>> {
        storage::open(&self.group, folder.as_ref()).map_err(Error::__from_inner)
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Cluster").field(&self.backend.name()).finish()
    }
}
