//! The plan: fused kernels in order, between the host's steps and the ends of buffers' lives.
//!
//! It has no sizes in it. Extents and scalar arguments are in *registers*, 64-bit words on the host.

mod assemble;
mod fused;
mod host;
mod inline;
mod joins;
mod lookahead;
mod phases;
mod print;
mod release;
mod serial;
mod verify;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub(crate) use assemble::assemble;
use host::Host;
pub use joins::{Joins, Part};
pub use lookahead::Lookahead;
pub(crate) use lookahead::check_sizes_early;
pub use phases::Group;
pub(crate) use phases::group_phases;
pub use print::Emitters;
pub(crate) use release::release_buffers;
pub use verify::verify;

use crate::bitonic::Sorted;
use crate::expand::Expansion;
pub use crate::fuse::Refusal;
use crate::graph::{Flow, Rule};
use crate::ir::{Op, Type};
use crate::kernel::Kernel;
use crate::target::Target;
use crate::transform::Transform;
use crate::{Line, Name};

/// Numbers a word on the host.
pub type Register = usize;

/// Numbers a column that a kernel writes.
pub type Buffer = usize;

/// The name of one of the user's operations, and its line.
pub type Operation = (Name, Line);

/// The registers of a shape's extents.
pub type Extents = SmallVec<[Register; 2]>;

/// How to run a graph.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    /// The first value of each register. A call's scalars replace the first of them.
    pub registers: Vec<u64>,
    /// The type of each of a call's columns.
    pub inputs: Vec<Type>,
    /// The type of each buffer, and the line to blame if it cannot be allocated.
    pub buffers: Vec<(Type, Line)>,
    /// What to do, each with the line to blame if it fails.
    pub steps: Vec<(Step, Line)>,
    /// The kernels that the steps launch.
    pub launches: Vec<Launch>,
    /// Those of them that are the phases of one kernel.
    pub groups: Vec<Group>,
    /// The loops and branches that they run.
    pub controls: Vec<Control>,
    /// The extents of the results, one after the other.
    pub extents: Vec<Register>,
    /// Their columns.
    pub columns: Vec<Source>,
}

/// Where a column is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Source {
    /// Among the call's columns.
    Input(usize),
    /// In a buffer.
    Buffer(Buffer),
    /// In the registers from this one on. It has one element, and no kernel has it as an input.
    Scalar(Type, Register),
}

/// One step of a plan.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Step {
    /// Puts the number of elements of a shape in a register, unless that overflows.
    Count(Extents, Register),
    /// Applies a rule to two shapes.
    Require(Rule, [Extents; 2]),
    /// Shape arithmetic: `ir::eval`, or `Op::NonZero`.
    Eval {
        /// The operation.
        op: Op,
        /// Its type.
        ty: Type,
        /// Its operands.
        args: SmallVec<[(Type, Register); 2]>,
        /// Where its result goes.
        result: Register,
    },
    /// Waits for a column of one element, and puts that in the registers from this one on.
    ReadBack(Source, Type, Register),
    /// Fails if the sizes of a later launch would make that fail.
    CheckSizes(Lookahead),
    /// Runs one of the controls.
    Control(usize),
    /// Runs one of the groups, if it can run as one kernel. The steps of its launches are then skipped.
    Phases(usize),
    /// Runs one of the launches.
    Launch(usize),
    /// Frees a buffer that nothing reads any more.
    Release(Buffer),
}

impl Step {
    /// The launch that it runs, if it is one.
    pub fn launch(&self) -> Option<usize> {
        if let Step::Launch(k) = *self { Some(k) } else { None }
    }
}

/// A [loop or a branch](crate::graph::Control) with its operands.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Control {
    /// What it does with its bodies.
    pub flow: Flow,
    /// The words of their scalars.
    pub scalars: Vec<Register>,
    /// Their columns.
    pub inputs: Vec<Source>,
    /// Those of them that nothing needs afterwards, and that its bodies may overwrite.
    pub donated: Vec<usize>,
    /// A buffer for each scalar result, and then for each column.
    pub outputs: Vec<Buffer>,
    /// The bodies.
    pub bodies: [Arc<Plan>; 2],
    /// The name of its operation.
    pub name: Name,
}

impl Plan {
    /// Gives each launch its expansion, which a serialised plan leaves out.
    pub fn expand(&mut self, target: &Target) {
        for launch in &mut self.launches {
            let mut part = Some(launch);
            while let Some(launch) = part {
                launch.expansion = launch.usage.expansion(&launch.kernel, target).into();
                part = launch.transformed.as_mut().map(|transformed| &mut transformed.source);
            }
        }
        let bodies = self.controls.iter_mut().flat_map(|control| &mut control.bodies);
        bodies.for_each(|body| Arc::make_mut(body).expand(target));
    }

    /// Its launches and those of its bodies, in no order.
    pub fn all_launches(&self) -> Vec<&Launch> {
        let bodies = self.controls.iter().flat_map(|control| &control.bodies);
        self.launches.iter().chain(bodies.flat_map(|body| body.all_launches())).collect()
    }

    /// The number of its launches. A group is one, the body of a loop counts once, and a branch as its longer arm.
    pub fn kernel_count(&self) -> usize {
        let nested = |Control { flow, bodies, .. }: &Control| match (
            flow,
            bodies.each_ref().map(|body| body.kernel_count()),
        ) {
            (Flow::Loop, [test, step]) => test + step,
            (Flow::Branch | Flow::Guard | Flow::Custom(_), [yes, no]) => yes.max(no),
            (Flow::Fallback, [usual, _]) => usual,
        };
        let joined: usize = self.groups.iter().map(|group| group.launches.len() - 1).sum();
        self.launches.len() - joined + self.controls.iter().map(nested).sum::<usize>()
    }
}

/// A kernel with its operands.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launch {
    /// Its number in the whole program, the bodies of controls included.
    pub number: usize,
    /// What it computes.
    pub kernel: Arc<Kernel>,
    /// The passes that run that. A plan that was read back has them once it is [expanded](Plan::expand).
    #[serde(skip)]
    pub expansion: Arc<Expansion>,
    /// Each of its arguments.
    pub arguments: Vec<Register>,
    /// Each of its inputs.
    pub inputs: Vec<Source>,
    /// For each array that it [updates](Kernel::updated_arrays), whether nothing needs that afterwards. Those
    /// arrays are its last inputs.
    pub donated: Vec<bool>,
    /// Each of its outputs.
    pub outputs: Vec<Buffer>,
    /// The line of each of its checks.
    pub sites: Vec<Line>,
    /// Each operation that is fused into it.
    pub operations: Vec<Operation>,
    /// Those of them that are not fused into their readers.
    pub refusals: Vec<(Operation, Refusal)>,
    /// What computes its first input, if that is a transform.
    pub transformed: Option<Box<Transformed>>,
    /// What becomes of the kernel's results.
    pub usage: Usage,
}

/// What a launch does with the results of its kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Usage {
    /// They are its outputs.
    Plain,
    /// They are its outputs, and are kept for later calls with the same arguments. Its inputs are tables too.
    Table,
    /// The kernel is one fold, and the outputs have its total up to each position.
    Scan,
    /// The kernel is a recurrence.
    Recurrence,
    /// The kernel updates arrays in place.
    InPlace,
    /// The one result is a key, and the output has each row sorted.
    Order(Sorted),
    /// They are a key and the operands of one fold. The last argument is the number of bins, which
    /// is the first output, and the others have the total of each.
    Histogram,
    /// They are a key and values, which are split among this many bins. The first output is the number of
    /// elements that are kept.
    Split(u32),
    /// The one result goes through the passes of `fft_q15` or, given the input that is its table,
    /// that of `bfly4`. The last arguments are then the [sizes](crate::graph::Twiddles::sizes).
    Radix4(Option<usize>),
}

impl Usage {
    fn expansion(self, kernel: &Arc<Kernel>, target: &Target) -> Expansion {
        match self {
            Usage::Scan => Expansion::scan(kernel, target),
            Usage::Histogram => Expansion::histogram(kernel, target),
            Usage::Split(bins) => Expansion::split(kernel, bins, target),
            Usage::InPlace => Expansion::in_place(kernel, target),
            _ => Expansion::plain(kernel, target),
        }
    }
}

/// A transform, with the kernel that computes its elements. The one output of that kernel, once
/// transformed, is the first input of the next. Where the kernels join its passes, that is never stored.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Transformed {
    /// The transform.
    pub transform: Transform,
    /// The kernel that computes the operand. It may itself follow a transform, but a chain has no more than
    /// two.
    pub source: Launch,
    /// An input of the source that nothing needs afterwards, and that the first output may overwrite.
    pub donated: Option<usize>,
}

impl Launch {
    /// The transform before it, and then the one before that.
    pub fn transforms(&self) -> impl Iterator<Item = &Transformed> {
        std::iter::successors(self.transformed.as_deref(), |later| later.source.transformed.as_deref())
    }

    /// The launches that compute the elements of its transforms, in order, and then itself.
    #[inline]
    pub fn parts(&self) -> impl DoubleEndedIterator<Item = &Launch> {
        let mut sources = self.transforms().map(|transformed| &transformed.source);
        let later = sources.next();
        [sources.next(), later, Some(self)].into_iter().flatten()
    }

    /// The operations of all its parts.
    pub fn all_operations(&self) -> impl Iterator<Item = &Operation> {
        self.parts().flat_map(|part| &part.operations)
    }

    /// The registers that decide whether it can run, and how large its outputs are.
    pub(crate) fn sizes(&self) -> impl Iterator<Item = Register> {
        let trailing = match self.usage {
            Usage::Histogram => 1,
            Usage::Radix4(Some(_)) => 3,
            _ => 0,
        };
        self.parts()
            .flat_map(|part| &part.arguments[..2])
            .chain(&self.arguments[self.arguments.len() - trailing..])
            .copied()
    }

    /// Its inputs that are in memory.
    pub fn stored_inputs(&self) -> &[Source] {
        &self.inputs[usize::from(self.transformed.is_some())..]
    }
}
