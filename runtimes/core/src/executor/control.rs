//! Runs the bodies of a loop or a branch over arrays, each a program of its own.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use accfuse_compiler::Result;
use accfuse_compiler::graph::Flow;
use accfuse_compiler::plan::Control;

use super::walk::{Caller, walk};
use super::{Executor, Program, Watch, lazily};
use crate::{Call, Device, Input, Outputs};

pub(super) struct Bodies<D: Device>(pub [OnceLock<Program<D>>; 2]);

impl<D: Device> Bodies<D> {
    pub fn new(executor: &Arc<Executor<D>>, control: &Control) -> Result<Self> {
        let bodies = Self(Default::default());
        for k in 0..if control.flow == Flow::Fallback { 1 } else { 2 } {
            bodies.program(executor, control, k)?;
        }
        Ok(bodies)
    }

    fn program(&self, executor: &Arc<Executor<D>>, control: &Control, k: usize) -> Result<&Program<D>> {
        lazily(&self.0[k], || Program::new(executor.clone(), control.bodies[k].clone()))
    }

    /// The results. Those of a loop that takes no step are its first operands.
    pub fn run(
        &self,
        executor: &Arc<Executor<D>>,
        control: &Control,
        mut call: Call,
        watch: &Watch<D>,
    ) -> Result<Outputs> {
        let body = |k: usize| self.program(executor, control, k);
        if control.flow != Flow::Loop {
            return walk(body(usize::from(call.scalars[0] == 0))?, &mut call, watch, Caller::Control);
        }
        let (test, step) = (body(0)?, body(1)?);
        loop {
            let mut lent = Call {
                scalars: call.scalars.clone(),
                columns: call.columns.iter().map(Input::reborrow).collect(),
            };
            if walk(test, &mut lent, watch, Caller::Control)?.extents[0] == 0 {
                break;
            }
            drop(lent);
            let Outputs { extents, columns } = walk(step, &mut call, watch, Caller::Control)?;
            call.scalars[..extents.len()].copy_from_slice(&extents);
            call.columns
                .iter_mut()
                .zip(columns)
                .for_each(|(state, next)| *state = Input::Shared(Cow::Owned(next)));
        }
        let columns = call.columns.into_iter().take(step.plan.columns.len());
        Ok(Outputs {
            extents: call.scalars[..step.plan.extents.len()].into(),
            columns: columns
                .map(|column| column.into_column(executor.device.host()))
                .collect::<Result<_>>()?,
        })
    }
}
