//! What the body of a loop keeps from one step to the next, so that a step costs little more than its kernels.
//!
//! Most sizes, and so most of the host's arithmetic and checks, are the same at every step. A frame finds
//! which of its scalars change, and repeats only the work that depends on those. This is loop-invariant
//! code motion at run time.

use std::sync::Arc;

use accfuse_compiler::plan::{Buffer, Plan, Step};
use smallvec::{SmallVec, smallvec};

use super::repeat::CachedLaunch;
use crate::{Column, Device};

/// The most bytes of a released buffer that a loop keeps for its next step. The pool is quick enough for more.
const MOST_SPARE_BYTES: usize = 1 << 16;

/// The registers and the buffers of a plan.
pub(super) struct Frame<D: Device> {
    pub registers: SmallVec<[u64; 48]>,
    pub buffers: SmallVec<[Option<Arc<Column>>; 8]>,
    /// The device's copy of each borrowed input that a kernel has read.
    pub uploads: SmallVec<[Option<Arc<Column>>; 4]>,
    /// None until the plan runs for the second time.
    pub history: Option<Box<History<D>>>,
    has_run: bool,
}

/// What the earlier runs of a plan have left.
pub(super) struct History<D: Device> {
    /// For each register, whether it may differ from run to run.
    pub is_changing: Vec<bool>,
    /// The steps that need to run again.
    pub steps: Vec<usize>,
    /// For each buffer, a column of an earlier run whose memory it may reuse.
    pub spares: Vec<Option<Arc<Column>>>,
    /// What each launch keeps from run to run.
    pub repeats: Vec<Option<CachedLaunch<D>>>,
    /// The frames of each control's bodies.
    pub bodies: Vec<Option<Box<[Frame<D>; 2]>>>,
}

impl<D: Device> Frame<D> {
    #[inline]
    pub fn new(plan: &Plan) -> Self {
        Self {
            registers: SmallVec::from_slice(&plan.registers),
            buffers: smallvec![None; plan.buffers.len()],
            uploads: smallvec![None; plan.inputs.len()],
            history: None,
            has_run: false,
        }
    }

    /// Loads the scalars of the next run, and notes which have changed. The last run must have ended
    /// without an error.
    #[inline]
    pub fn begin(&mut self, plan: &Plan, scalars: &[u64]) {
        let registers = &mut self.registers[..scalars.len()];
        if std::mem::replace(&mut self.has_run, true) {
            let has_no_new_change = |history: &History<D>| {
                let words = scalars.iter().zip(&*registers).zip(&history.is_changing);
                words.fold(true, |all, ((new, old), is_changing)| all & (is_changing | (new == old)))
            };
            self.uploads.fill(None);
            if !self.history.as_deref().is_some_and(has_no_new_change) {
                let changed = (0..scalars.len()).filter(|&k| scalars[k] != registers[k]);
                self.history.get_or_insert_with(|| History::new(plan).into()).mark_changing(plan, changed);
            }
        }
        registers.iter_mut().zip(scalars).for_each(|(register, &scalar)| *register = scalar);
    }
}

impl<D: Device> History<D> {
    fn new(plan: &Plan) -> Self {
        Self {
            is_changing: vec![false; plan.registers.len()],
            steps: Vec::new(),
            spares: vec![None; plan.buffers.len()],
            repeats: plan.launches.iter().map(|_| None).collect(),
            bodies: plan.controls.iter().map(|_| None).collect(),
        }
    }

    /// Keeps the column that a buffer no longer needs, if it is small and nothing else holds it.
    #[inline]
    pub fn keep(&mut self, buffer: Buffer, column: Arc<Column>) {
        if Arc::strong_count(&column) == 1
            && column.host_bytes().is_some_and(|bytes| bytes.len() <= MOST_SPARE_BYTES)
        {
            self.spares[buffer] = Some(column);
        }
    }

    /// Marks more scalars as changing, with all that is computed from them, and works out anew which steps
    /// must run.
    #[cold]
    fn mark_changing(&mut self, plan: &Plan, changed: impl Iterator<Item = usize>) {
        let is_changing = &mut self.is_changing;
        changed.for_each(|register| is_changing[register] = true);
        let is_needed = |&k: &usize| {
            let (is_needed, results) = match plan.steps[k].0 {
                Step::Count(ref shape, result) => (shape.iter().any(|&r| is_changing[r]), result..result + 1),
                Step::Eval { ref args, result, .. } => {
                    (args.iter().any(|&(_, r)| is_changing[r]), result..result + 1)
                }
                Step::Require(_, ref shapes) => (shapes.iter().flatten().any(|&r| is_changing[r]), 0..0),
                Step::ReadBack(_, ty, result) => (true, result..result + ty.words()),
                // This check only makes a call fail sooner. The launches check their own sizes anyway.
                Step::CheckSizes(_) => (false, 0..0),
                Step::Control(_) | Step::Phases(_) | Step::Launch(_) | Step::Release(_) => (true, 0..0),
            };
            is_changing[results].fill(is_needed);
            is_needed
        };
        self.steps = (0..plan.steps.len()).filter(is_needed).collect();
        self.repeats.fill_with(|| None);
    }
}
