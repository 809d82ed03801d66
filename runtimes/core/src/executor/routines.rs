//! What sorting networks and fixed-point FFTs have in common: a kernel computes the elements, and then a
//! routine that is compiled for the length of the rows runs on them.

use std::borrow::Cow;
use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::plan::Launch;
use parking_lot::Mutex;

use super::Executor;
use super::cache::RoutineKey;
use super::launch::{Context, Launcher};
use crate::{Column, Device, Input, RoutineRun};

pub(super) struct RoutineRunner<D: Device> {
    /// None if the elements are the first input as it is.
    source: Option<Launcher<D>>,
    /// The last routine that ran, which saves a repeated call a look-up in the backend's cache.
    latest: Mutex<Option<(RoutineKey, Arc<D::Routine>)>>,
}

impl<D: Device> RoutineRunner<D> {
    pub fn new(executor: &Executor<D>, launch: &Launch) -> Result<Self> {
        let source =
            (!launch.kernel.gives_first_input()).then(|| Launcher::new(executor, launch)).transpose()?;
        Ok(Self { source, latest: Mutex::new(None) })
    }

    /// The code of the last routine that ran.
    pub fn assembly(&self, device: &D) -> Result<String> {
        let routine = self.latest.lock().as_ref().map(|latest| latest.0.routine(device.target()));
        routine.map_or(Ok(String::new()), |routine| device.routine_assembly(routine))
    }

    /// The elements for the routine to run on.
    pub fn elements<'a>(
        &self,
        context: &Context<D>,
        arguments: &[u64],
        inputs: &'a [Input],
    ) -> Result<Input<'a>> {
        Ok(match &self.source {
            Some(source) => Input::Shared(Cow::Owned(source.run(context, arguments, inputs)?.remove(0))),
            None => inputs[0].reborrow(),
        })
    }

    /// Has a routine fill its one output.
    pub fn run(
        &self,
        executor: &Executor<D>,
        key: RoutineKey,
        arguments: &[u64],
        inputs: &[Input],
        output: D::Buffer,
    ) -> Result<Arc<Column>> {
        let (device, mut outputs) = (&executor.device, [output]);
        let latest =
            self.latest.lock().as_ref().filter(|latest| latest.0 == key).map(|latest| latest.1.clone());
        let code = match latest {
            Some(code) => code,
            None => {
                let code = executor.cache.routine(device, key.clone())?;
                self.latest.lock().insert((key, code)).1.clone()
            }
        };
        device.run_routine(
            &code,
            RoutineRun { arguments, inputs, outputs: &mut outputs, overwritten: None, between: None },
        )?;
        let [output] = outputs;
        Ok(device.seal(output))
    }
}
