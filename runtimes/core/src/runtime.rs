//! What the language asks of a backend.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use accfuse_compiler::Result;
use accfuse_compiler::graph::{Graph, Signature, without_parts};
use accfuse_compiler::plan::{Emitters, Plan};
use smallvec::SmallVec;

use crate::{Column, HostPool, on_large_stack};

/// A backend. It owns every cache, pool, thread and device that it uses.
pub trait Runtime: Any + Send + Sync {
    /// Its name, which starts with `interpreter`, `cpu` or `gpu`.
    fn name(&self) -> &str;

    /// What it has done so far.
    fn counters(&self) -> &Counters;

    /// Compiles a program.
    fn prepare(self: Arc<Self>, graph: Graph) -> Result<Box<dyn Executable>>;

    /// The same for a traced function, given the columns that it has captured for its last inputs.
    fn prepare_function(
        self: Arc<Self>,
        graph: Graph,
        _: &Signature,
        _: &[Arc<Column>],
    ) -> Result<Box<dyn Executable>> {
        self.prepare(on_large_stack(|| Ok(without_parts(graph)))?)
    }

    /// Where results on the host go.
    fn host(&self) -> &HostPool;

    /// The most bytes that its arrays may take.
    fn memory_budget(&self) -> u64;
}

/// A compiled program.
pub trait Executable: Send + Sync {
    /// Runs it. The extents among the scalars must be those of the columns. It may take a
    /// column that the call owns.
    fn call(&self, call: &mut Call) -> Result<Outputs>;

    /// Runs it with a wait for each launch, and also gives what each took, in the order in which they ran.
    fn profile(&self, call: &mut Call) -> Result<(Outputs, Vec<Cost>)>;

    /// How it is fused.
    fn plan(&self) -> Arc<Plan>;

    /// For each kernel, what emitted its code and how wide that is.
    fn emitters(&self) -> Emitters;

    /// The text of the code of its kernels.
    fn assembly(&self) -> Result<String>;

    /// What it does after its plan, if it runs on several processes.
    fn sections(&self) -> Vec<Section> {
        Vec::new()
    }
}

/// A step of a program that runs on several processes.
#[derive(Clone)]
pub struct Section {
    /// How many loops and branches it is in.
    pub depth: usize,
    /// What it does.
    pub heading: String,
    /// The kernels that each process runs for it, if any.
    pub kernels: Option<(Arc<Plan>, Emitters)>,
}

/// The values of a graph's parameters.
#[derive(Default)]
pub struct Call<'a> {
    /// The words of the `Node::Scalar`s.
    pub scalars: SmallVec<[u64; 8]>,
    /// The `Node::Input`s.
    pub columns: SmallVec<[Input<'a>; 4]>,
}

/// A column that a caller passes.
pub enum Input<'a> {
    /// Part of an array.
    Shared(Cow<'a, Arc<Column>>),
    /// A slice, which must not be kept after the call.
    Borrowed(&'a [u8]),
}

impl Input<'_> {
    /// The same column, for a shorter time.
    #[inline]
    pub fn reborrow(&self) -> Input<'_> {
        match self {
            Input::Shared(column) => Input::Shared(Cow::Borrowed(column)),
            Input::Borrowed(bytes) => Input::Borrowed(bytes),
        }
    }

    /// Its column, or a copy of a slice.
    #[inline]
    pub fn into_column(self, host: &HostPool) -> Result<Arc<Column>> {
        match self {
            Input::Shared(column) => Ok(column.into_owned()),
            Input::Borrowed(bytes) => Ok(Column::on_host(host.copy(bytes)?)),
        }
    }

    /// Its column, unless it is a slice.
    pub fn column(&self) -> Option<&Arc<Column>> {
        if let Input::Shared(column) = self { Some(column) } else { None }
    }

    /// The number of its bytes.
    pub fn size(&self) -> u64 {
        match self {
            Input::Shared(column) => column.size(),
            Input::Borrowed(bytes) => bytes.len() as u64,
        }
    }

    /// Its bytes on the host.
    #[inline(always)]
    pub fn bytes(&self) -> Result<&[u8]> {
        match self {
            Input::Shared(column) => column.bytes(),
            Input::Borrowed(bytes) => Ok(bytes),
        }
    }
}

/// The results of a graph, one after the other.
#[derive(Default)]
pub struct Outputs {
    /// The extents of each.
    pub extents: SmallVec<[u64; 4]>,
    /// The columns of each.
    pub columns: SmallVec<[Arc<Column>; 4]>,
}

/// What one run of a launch took.
pub struct Cost {
    /// The number of the launch, or those of the phases that ran as one kernel.
    pub numbers: std::ops::Range<usize>,
    /// From its start to the end of the wait for it.
    pub time: Duration,
    /// The size of its inputs.
    pub bytes_read: u64,
    /// The size of its outputs.
    pub bytes_written: u64,
}

/// Running totals of a backend's work.
#[derive(Default)]
pub struct Counters {
    /// Kernels turned into machine code or pipelines.
    pub kernels_compiled: Counter,
    /// Kernels started.
    pub kernels_launched: Counter,
    /// Bytes of arrays sent to a device.
    pub bytes_uploaded: Counter,
    /// Bytes of arrays fetched from a device.
    pub bytes_downloaded: Counter,
    /// Batches of commands handed to a device.
    pub submissions: Counter,
    /// Buffers and bind groups made on a GPU.
    pub gpu_allocations: Counter,
}

/// A total that any thread may add to.
#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    /// Adds to it.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    /// Its value.
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}
