//! Runs the bodies of a loop or a branch over arrays, each a program of its own.

use std::sync::{Arc, OnceLock};

use accfuse_compiler::Result;
use accfuse_compiler::graph::Flow;
use accfuse_compiler::plan::Control;

use super::frame::Frame;
use super::walk::{Caller, Walk};
use super::{Executor, Program, Watch, lazily};
use crate::{Call, Device, Outputs};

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
        frames: &mut [Frame<D>; 2],
        mut call: Call,
        watch: &Watch<D>,
    ) -> Result<Outputs> {
        let body = |k: usize| self.program(executor, control, k);
        if control.flow != Flow::Loop {
            let k = usize::from(call.scalars[0] == 0);
            return Walk::new(body(k)?, &mut frames[k], &mut call, watch, Caller::Control).run()?.outputs();
        }
        let (test, step, [test_frame, step_frame]) = (body(0)?, body(1)?, frames);
        while Walk::new(test, test_frame, &mut call, watch, Caller::Test).run()?.holds() {
            Walk::new(step, step_frame, &mut call, watch, Caller::Control).run()?.replace_state()?;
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
