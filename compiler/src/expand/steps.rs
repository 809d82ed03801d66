//! What an expansion needs of a backend: allocating, launching and reading back. So the order of the passes
//! is written once, for all backends.

use smallvec::SmallVec;

use super::{Expansion, Pass};
use crate::Result;
use crate::ir::Type;
use crate::kernel::{Kernel, Size};

/// What a backend does for an expansion. A column is released when its last handle is dropped.
pub trait Steps {
    /// A column that is still to be written.
    type Buffer;
    /// A handle to one that has been.
    type Column: Clone;

    /// Allocates `count` elements for an output of a pass.
    fn allocate(&self, output: usize, ty: Type, count: u64) -> Result<Self::Buffer>;

    /// Runs a pass on outputs that are as long as its arguments say, and not all empty.
    fn launch(
        &self,
        pass: usize,
        arguments: &[u64],
        inputs: &Inputs<Self::Column>,
        outputs: &mut [Self::Buffer],
    ) -> Result<()>;

    /// The length of one of the arrays that the operation updates, and its memory if nothing else needs that.
    fn take_over(&self, array: usize) -> (u64, Option<Self::Buffer>);

    /// A buffer that has been filled, as a column.
    fn seal(&self, buffer: Self::Buffer) -> Self::Column;

    /// Waits for a column of one `u64`.
    fn read_back(&self, column: &Self::Column) -> Result<u64>;

    /// The column of an extent that the host knows.
    fn extent(&self, extent: u64) -> Result<Self::Column>;
}

/// The outputs of a pass or of an operation.
pub type Columns<C> = SmallVec<[C; 4]>;

/// The inputs of a pass.
#[derive(Clone)]
pub struct Inputs<C> {
    /// Whether those of the operation come first.
    pub has_operands: bool,
    /// What earlier passes have written.
    pub more: Columns<C>,
}

impl<C: Clone> Inputs<C> {
    pub(super) fn followed_by(&self, columns: Columns<C>) -> Self {
        Self { more: self.more.iter().cloned().chain(columns).collect(), ..*self }
    }
}

/// An expansion as a backend runs it.
pub(super) struct Run<'a, S> {
    pub expansion: &'a Expansion,
    pub steps: &'a S,
}

impl<S> Clone for Run<'_, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S> Copy for Run<'_, S> {}

pub(super) type Buffers<S> = SmallVec<[<S as Steps>::Buffer; 4]>;

impl<'a, S: Steps> Run<'a, S> {
    #[inline]
    pub fn pass(self, pass: usize) -> &'a Pass {
        &self.expansion.passes[pass]
    }

    /// Room for `count` elements of each output of a kernel.
    pub fn allocate(self, kernel: &Kernel, count: u64) -> Result<Buffers<S>> {
        kernel.outputs().enumerate().map(|(k, ty)| self.steps.allocate(k, ty, count)).collect()
    }

    #[inline]
    pub fn seal(self, buffers: Buffers<S>) -> Columns<S::Column> {
        buffers.into_iter().map(|buffer| self.steps.seal(buffer)).collect()
    }

    /// An empty column for each output of a kernel.
    pub fn empties(self, kernel: &Kernel) -> Result<Columns<S::Column>> {
        Ok(self.seal(self.allocate(kernel, 0)?))
    }

    /// Runs a pass that stores at each position, and has a total for each block.
    #[inline]
    pub fn launch(
        self,
        pass: usize,
        arguments: &[u64],
        inputs: &Inputs<S::Column>,
    ) -> Result<Columns<S::Column>> {
        let (kernel, rows) = (&**self.pass(pass).kernel(), arguments[Kernel::ROWS]);
        let positions = rows * arguments[Kernel::COLUMNS];
        let totals = if kernel.folds.is_empty() { 0 } else { rows * self.pass(pass).blocks(arguments) };
        let mut outputs = Buffers::<S>::new();
        for (k, ty) in kernel.outputs().enumerate() {
            outputs.push(self.steps.allocate(k, ty, if k < kernel.stored { positions } else { totals })?);
        }
        if positions > 0 || totals > 0 {
            self.steps.launch(pass, arguments, inputs, &mut outputs)?;
        }
        Ok(self.seal(outputs))
    }

    /// For a pass that scatters, the length of its blocks and their copies of the bins.
    pub fn blocking(self, pass: usize, arguments: &[u64], bins: u64) -> (u64, u64) {
        let (pass, len) = (self.pass(pass), arguments[Kernel::COLUMNS]);
        pass.kernel().blocking(len, bins, pass.block_len(), &self.expansion.target)
    }

    /// Runs a pass that scatters, into `outputs` or else into new ones.
    pub fn scatter(
        self,
        pass: usize,
        arguments: &[u64],
        inputs: &Inputs<S::Column>,
        sizes: [u64; Size::COUNT],
        outputs: Option<Buffers<S>>,
    ) -> Result<Columns<S::Column>> {
        let len = sizes[Size::WindowEnd as usize];
        let mut outputs = outputs.map_or_else(|| self.allocate(self.pass(pass).kernel(), len), Ok)?;
        if len > 0 && !outputs.is_empty() {
            let arguments: SmallVec<[u64; 20]> = arguments.iter().copied().chain(sizes).collect();
            self.steps.launch(pass, &arguments, inputs, &mut outputs)?;
        }
        Ok(self.seal(outputs))
    }
}

/// The same arguments for another grid.
pub(super) fn with_grid(arguments: &[u64], rows: u64, columns: u64) -> SmallVec<[u64; 12]> {
    let mut arguments = SmallVec::from_slice(arguments);
    (arguments[Kernel::ROWS], arguments[Kernel::COLUMNS]) = (rows, columns);
    arguments
}
