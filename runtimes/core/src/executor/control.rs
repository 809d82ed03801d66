//! Runs the bodies of a loop or a branch over arrays, each a program of its own.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use accfuse_compiler::Result;
use accfuse_compiler::graph::Flow;
use accfuse_compiler::plan::Control;
use smallvec::SmallVec;

use super::frame::{Frame, History};
use super::program::Program;
use super::walk::{Caller, Walk};
use super::watch::Watch;
use super::{Executor, lazily};
use crate::{Call, Device, Input, Outputs};

/// The test and the step of a loop, or the arms of a branch. The rare arm of a fallback is compiled on
/// first use.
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

    /// Runs the loop or the branch. A loop that takes no step gives its initial state.
    fn run(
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

impl<D: Device> Walk<'_, '_, D> {
    /// Runs loop or branch `k` of the plan, and puts its results in the frame.
    pub fn control(&mut self, k: usize, history: Option<&mut History<D>>) -> Result<()> {
        let Program { executor, plan, bodies, .. } = self.program;
        let control = &plan.controls[k];
        control.inputs.iter().try_for_each(|&source| self.upload(source))?;
        let donated = control.donated.iter().map(|&k| Ok((k, self.take(control.inputs[k])?)));
        let mut donated = donated.collect::<Result<SmallVec<[_; 4]>>>()?;
        let input = |(k, &source)| {
            let own = donated.iter_mut().find(|entry| entry.0 == k).and_then(|entry| entry.1.take());
            own.map_or_else(|| self.input(source), |column| Input::Shared(Cow::Owned(column)))
        };
        let call = Call {
            scalars: self.values(&control.scalars),
            columns: control.inputs.iter().enumerate().map(input).collect(),
        };
        let new_frames = || control.bodies.each_ref().map(|body| Frame::new(body));
        let frames = match history {
            Some(history) => history.bodies[k].get_or_insert_with(|| new_frames().into()),
            None => &mut new_frames(),
        };
        let results = bodies[k].run(executor, control, frames, call, self.watch)?;
        let (scalars, arrays) = control.outputs.split_at(control.outputs.len() - results.columns.len());
        let mut words = &results.extents[..];
        for &buffer in scalars {
            let ty = plan.buffers[buffer].0;
            let own = words.split_off(..ty.words()).expect("there are words for each scalar");
            let scalar = Input::Borrowed(&bytemuck::cast_slice(own)[..ty.bytes() as usize]);
            self.frame.buffers[buffer] = Some(scalar.into_column(executor.device.host())?);
        }
        arrays
            .iter()
            .zip(results.columns)
            .for_each(|(&buffer, column)| self.frame.buffers[buffer] = Some(column));
        Ok(())
    }
}
