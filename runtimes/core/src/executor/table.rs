//! Memoises a kernel that depends only on scalars and on other such tables, so that later calls reuse its
//! results.

use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::plan::Launch;
use smallvec::SmallVec;

use super::Executor;
use super::launch::{Columns, Context, Launcher};
use crate::eviction::Evictable;
use crate::{Device, Input};

/// A larger table is made again by each call, rather than hold so much memory between them.
const MOST_KEPT_BYTES: u64 = 64 << 20;

pub(super) struct TableRunner<D: Device> {
    pub launcher: Launcher<D>,
    latest: Evictable<Option<Kept>>,
}

struct Kept {
    arguments: SmallVec<[u64; 12]>,
    /// Inputs are compared by address. Holding them here keeps them unchanged, and their addresses unique.
    inputs: Columns,
    outputs: Columns,
}

impl<D: Device> TableRunner<D> {
    pub fn new(executor: &Executor<D>, launch: &Launch) -> Result<Self> {
        Ok(Self { launcher: Launcher::new(executor, launch)?, latest: executor.device.host().cache() })
    }

    pub fn run(&self, context: &Context<D>, arguments: &[u64], inputs: &[Input]) -> Result<Columns> {
        let tables = || inputs.iter().filter_map(Input::column);
        let is_same = |kept: &&Kept| {
            kept.arguments[..] == *arguments
                && kept.inputs.iter().map(Arc::as_ptr).eq(tables().map(Arc::as_ptr))
        };
        if let Some(kept) = self.latest.lock().as_ref().filter(is_same) {
            return Ok(kept.outputs.clone());
        }
        let kept = Kept {
            arguments: SmallVec::from_slice(arguments),
            inputs: tables().cloned().collect(),
            outputs: self.launcher.run(context, arguments, inputs)?,
        };
        // What a fault leaves behind must not be kept.
        context.watch.check()?;
        let (outputs, bytes) =
            (kept.outputs.clone(), kept.outputs.iter().map(|column| column.size()).sum::<u64>());
        *self.latest.lock() = (bytes <= MOST_KEPT_BYTES).then_some(kept);
        Ok(outputs)
    }
}
