//! The rows of the table. Each keeps its name at the small sizes.

mod arrays;
mod elementwise;
mod transforms;

use accfuse::{Array, Backend, Dim, Prim, wgpu};
use accfuse_benches::Result;

use crate::peer::{Program, Request};
use crate::work::Work;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sizes {
    Full,
    Small,
}

impl Sizes {
    fn choose(self, full: usize, small: usize) -> usize {
        if self == Self::Full { full } else { small }
    }

    /// The small length is more than a workgroup, with a tail.
    fn elements(self, full: usize) -> usize {
        self.choose(full, 1031)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    /// Time on the device, against a peer that computes the same result.
    AgainstProgram,
    /// Time on the device, against the faster of CUDA's copy and wgpu's.
    AgainstCopy,
    /// Wall time of a call and a wait.
    Latency,
}

type Prepare = Box<dyn Fn(&Backend) -> Result<Work>>;

pub struct Row {
    pub name: String,
    pub peer: Request,
    pub measure: Measure,
    pub goal: Option<f64>,
    pub prepare: Prepare,
}

impl Row {
    fn new(
        name: String,
        peer: Request,
        goal: f64,
        prepare: impl Fn(&Backend) -> Result<Work> + 'static,
    ) -> Self {
        Self { name, peer, measure: Measure::AgainstProgram, goal: Some(goal), prepare: Box::new(prepare) }
    }

    /// Against a copy that reads and writes `traffic` bytes in all.
    fn against_copy(
        name: String,
        traffic: usize,
        goal: f64,
        prepare: impl Fn(&Backend) -> Result<Work> + 'static,
    ) -> Self {
        let size = (traffic / 2).next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT as usize);
        let peer = Request { program: Program::Runtime, job: "copy", element: "u8", size };
        let without_inputs = move |backend: &Backend| Ok(Work { inputs: Vec::new(), ..prepare(backend)? });
        Self { measure: Measure::AgainstCopy, ..Self::new(name, peer, goal, without_inputs) }
    }

    pub fn peer_name(&self) -> &'static str {
        if self.measure == Measure::AgainstCopy { "copy" } else { self.peer.program.name() }
    }
}

pub fn all(sizes: Sizes) -> impl Iterator<Item = Row> {
    let groups = [
        arrays::tabulations,
        elementwise::streams,
        arrays::collectives,
        elementwise::products,
        transforms::singles,
        transforms::batches,
        transforms::complex,
        elementwise::floats,
    ];
    groups.into_iter().flat_map(move |rows| rows(sizes))
}

fn host<T: Prim, D: Dim>(input: &Array<T, D>) -> &[T] {
    input.as_slice().expect("an input is made on the host")
}
