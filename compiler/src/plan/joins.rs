//! Decides, for one launch, which kernels around a transform run inside its passes.
//!
//! The *source* computes the transform's operand, and can join its first pass. The *sink* takes its results,
//! and can join its last. Each does so unless it may fault or is too large, and otherwise runs alone. The
//! source may itself follow a transform. If all three kernels join, the two transforms run as one *chain*.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Launch, Transformed};
use crate::ir::Type;
use crate::kernel::{Assumptions, Kernel, SMALL, Variant};
use crate::status::Reporting;
use crate::target::Target;
use crate::transform::Request;

/// The most operations in a kernel that joins a pass. A larger one is compute-bound, so its own pass over
/// memory costs little.
const MOST_JOINED_COST: usize = 256;

/// What a launch decides of its [`Request`].
#[derive(Clone, Copy, PartialEq)]
pub struct Joins {
    /// The length of the transform.
    pub len: u64,
    /// Whether its source joins a pass.
    pub source: bool,
    /// Whether its sink does.
    pub sink: bool,
    /// Whether the transform before the source does too, with its own source.
    pub is_chain: bool,
    is_batch: bool,
    side_by_side: Option<u64>,
    is_small: bool,
}

/// What is known of one of the [parts](Launch::parts) of a launch.
pub struct Part {
    /// What holds for its kernel, if that [may join](Launch::may_join).
    pub proved: Option<Assumptions>,
    /// The most bindings that its inputs take on a GPU.
    pub bindings: u64,
}

impl Launch {
    /// Whether its kernel can ever run within a pass of a transform.
    pub fn may_join(&self, target: &Target) -> bool {
        // On a GPU, elements that share a word are written by one invocation.
        self.kernel.folds.is_empty()
            && self.kernel.cost() <= MOST_JOINED_COST
            && !(target.gpu().is_some() && self.kernel.outputs().any(|ty| ty.bytes() < 4))
    }

    /// Decides what joins, for this number and length of rows with elements of type `ty`.
    pub fn joins(&self, ty: Type, [rows, len]: [u64; 2], parts: &[Part], target: &Target) -> Joins {
        let Transformed { transform, source, .. } = self.transformed.as_deref().expect("it has a transform");
        let (ty, own) = (transform.number_type(ty), parts.len() - 2);
        // For each kernel that can join, whether its indices are small.
        let joining = |part: &Part| {
            let proved = part.proved.as_ref().filter(|proved| proved.unproved.is_empty())?;
            (!transform.is_identity(len) && rows > 0).then_some(proved.is_small)
        };
        let fits = |first: usize| self.fits_bindings(ty, [rows, len], &parts[first..], target);
        let may_chain = |earlier: &Transformed| {
            earlier.source.kernel.outputs().eq([ty])
                && Request::may_chain([&earlier.transform, transform], len, target)
        };
        let is_chain = source.transformed.as_deref().is_some_and(may_chain)
            && parts.iter().all(|part| joining(part).is_some())
            && fits(0);
        let [joins_source, sink] = [own, own + 1].map(|k| joining(&parts[k]).is_some() && fits(own));
        Joins {
            len,
            source: joins_source && (is_chain || source.transformed.is_none()),
            sink,
            is_chain,
            is_batch: Request::is_batch(rows, len, ty, target),
            side_by_side: Request::side_by_side(transform, rows, ty),
            is_small: rows * len <= SMALL && !parts.iter().any(|part| joining(part) == Some(false)),
        }
    }

    /// Whether a GPU can bind every piece that these kernels touch, beside the table and a batch.
    fn fits_bindings(&self, ty: Type, [rows, len]: [u64; 2], parts: &[Part], target: &Target) -> bool {
        let Some(gpu) = target.gpu() else { return true };
        let outputs = self.kernel.outputs().map(|ty| gpu.pieces(ty, rows * len));
        // A transform lies between each two kernels, and may have a table of twice its length.
        let [table, batch] = [2 * (parts.len() as u64 - 1), 1].map(|rows| gpu.pieces(ty, rows * len).max(1));
        parts.iter().map(|part| part.bindings).chain(outputs).sum::<u64>() + table + batch
            <= target.max_columns as u64
    }

    /// The transform to generate. A kernel that does not join leaves a copy in its place.
    pub fn request(&self, ty: Type, joins: Joins) -> Request {
        let variant = |kernel: &Arc<Kernel>, ty, is_joined: bool| Variant {
            kernel: if is_joined || kernel.is_copy() { kernel.clone() } else { Arc::new(Kernel::copy(ty)) },
            assumptions: Assumptions::new(joins.is_small, SmallVec::new()),
            reporting: Reporting::Fast,
        };
        let mut request = Request {
            transforms: SmallVec::new(),
            len: joins.len,
            is_batch: joins.is_batch,
            side_by_side: joins.side_by_side,
            kernels: [variant(&self.kernel, self.kernel.inputs[0], joins.sink)].into_iter().collect(),
        };
        for Transformed { transform, source, .. } in self.transforms().take(1 + usize::from(joins.is_chain)) {
            request.transforms.insert(0, transform.clone());
            request.kernels.insert(0, variant(&source.kernel, ty, joins.source));
        }
        request
    }
}
