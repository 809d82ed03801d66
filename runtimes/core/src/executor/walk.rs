//! One call of a program: the steps of its plan, in order.

use std::array::from_fn;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use accfuse_compiler::fault::{Fault, element_count};
use accfuse_compiler::graph::Rule;
use accfuse_compiler::ir::{Op, eval};
use accfuse_compiler::kernel::Kernel;
use accfuse_compiler::plan::{Buffer, Group, Launch, Register, Source, Step};
use accfuse_compiler::{Error, Result};
use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::frame::{Frame, History};
use super::launch::{Context, Updated};
use super::transform::Operands;
use super::{Program, Runner, Watch};
use crate::{Call, Column, Cost, Device, Input, Outputs};

/// Who runs a program.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Caller {
    /// The user, whose arguments the call needs if it is to run again.
    User,
    /// A branch, or a loop for its step.
    Control,
    /// A loop for its test, which only borrows the state.
    Test,
}

pub(super) struct Walk<'a, 'c, D: Device> {
    program: &'a Program<D>,
    frame: &'a mut Frame<D>,
    call: &'a mut Call<'c>,
    watch: &'a Watch<'a, D>,
    caller: Caller,
    /// The end of the launches that have run as phases.
    phased: usize,
}

impl<'a, 'c, D: Device> Walk<'a, 'c, D> {
    #[inline]
    pub fn new(
        program: &'a Program<D>,
        frame: &'a mut Frame<D>,
        call: &'a mut Call<'c>,
        watch: &'a Watch<'a, D>,
        caller: Caller,
    ) -> Self {
        Self { program, frame, call, watch, caller, phased: 0 }
    }

    #[inline]
    pub fn run(&mut self) -> Result<&mut Self> {
        let plan = &*self.program.plan;
        self.frame.begin(plan, &self.call.scalars);
        let Some(mut history) = self.frame.history.take() else {
            plan.steps
                .iter()
                .try_for_each(|(step, line)| self.step(step, None).map_err(|error| error.at(line)))?;
            return Ok(self);
        };
        for k in 0..history.steps.len() {
            let (step, line) = &plan.steps[history.steps[k]];
            self.step_again(step, &mut history).map_err(|error| error.at(line))?;
        }
        self.frame.history = Some(history);
        Ok(self)
    }

    /// The result of a test that has run.
    #[inline]
    pub fn holds(&self) -> bool {
        self.frame.registers[self.program.plan.extents[0]] != 0
    }

    /// The results of a program that has run.
    #[inline]
    pub fn outputs(&mut self) -> Result<Outputs> {
        let plan = &*self.program.plan;
        let mut outputs = Outputs { extents: self.values(&plan.extents), columns: SmallVec::new() };
        for k in 0..plan.columns.len() {
            outputs.columns.push(self.result(k)?);
        }
        Ok(outputs)
    }

    /// Puts those in the place of the first arguments, as a loop does after a step.
    #[inline]
    pub fn replace_state(&mut self) -> Result<()> {
        let (plan, mut results) = (&*self.program.plan, SmallVec::<[_; 4]>::new());
        for (k, &source) in plan.columns.iter().enumerate() {
            if source != Source::Input(k) {
                results.push((k, self.result(k)?));
            }
        }
        for (k, result) in results {
            let old = std::mem::replace(&mut self.call.columns[k], Input::Shared(Cow::Owned(result)));
            if let (Input::Shared(Cow::Owned(old)), Source::Buffer(buffer), Some(history)) =
                (old, plan.columns[k], &mut self.frame.history)
            {
                history.keep(buffer, old);
            }
        }
        let scalars = self.call.scalars.iter_mut().zip(&plan.extents);
        scalars.for_each(|(scalar, &register)| *scalar = self.frame.registers[register]);
        Ok(())
    }

    /// One of its columns. The frame keeps none, since the caller may want to update them in place.
    #[inline]
    fn result(&mut self, k: usize) -> Result<Arc<Column>> {
        let columns = &self.program.plan.columns;
        match columns[k] {
            Source::Buffer(buffer) if !columns[k + 1..].contains(&columns[k]) => {
                Ok(self.frame.buffers[buffer].take().expect("the buffer is live"))
            }
            source => self.input(source).into_column(self.program.executor.device.host()),
        }
    }

    #[inline]
    fn values<const N: usize>(&self, registers: &[Register]) -> SmallVec<[u64; N]> {
        let all = &self.frame.registers[..];
        // `collect` calls `extend`, which is not inlined and shows in the profile of a loop over arrays.
        match registers.len() {
            len if len <= N => SmallVec::from_buf_and_len(
                from_fn(|k| registers.get(k).map_or(0, |&register| all[register])),
                len,
            ),
            _ => registers.iter().map(|&register| all[register]).collect(),
        }
    }

    /// A step of a plan that has run before.
    #[inline(always)]
    fn step_again(&mut self, step: &Step, history: &mut History<D>) -> Result<()> {
        let Program { executor, plan, runners, .. } = self.program;
        match *step {
            Step::Launch(k) if k >= self.phased && self.watch.costs.is_none() => {
                let context = &Context { executor, plan, launch: &plan.launches[k], watch: self.watch };
                if let Runner::Passes(launcher) = &runners[k]
                    && history.repeat(
                        k,
                        context,
                        launcher,
                        self.frame,
                        &mut self.call.columns,
                        self.caller != Caller::Test,
                    )?
                {
                    return Ok(());
                }
            }
            Step::Release(buffer) => {
                self.frame.buffers[buffer].take().into_iter().for_each(|column| history.keep(buffer, column));
                return Ok(());
            }
            _ => {}
        }
        self.step(step, Some(history))
    }

    #[inline(never)]
    fn step(&mut self, step: &Step, history: Option<&mut History<D>>) -> Result<()> {
        match *step {
            Step::Count(ref shape, result) => {
                self.frame.registers[result] = element_count(&self.values::<6>(shape))?
            }
            Step::Require(Rule::Holds(..), [ref holds, _]) if self.frame.registers[holds[0]] != 0 => {}
            Step::Require(ref rule, [ref left, ref right]) => {
                rule.check(&self.values::<6>(left), &self.values::<6>(right))?
            }
            Step::Eval { op, ty, ref args, result } => {
                let values: [_; 4] =
                    from_fn(|k| args.get(k).map_or((ty, 0), |&(ty, arg)| (ty, self.frame.registers[arg])));
                let args = &values[..args.len()];
                self.frame.registers[result] = match (op, args) {
                    (Op::NonZero(_), &[(_, 0), (_, dividend)]) => {
                        return Err(Fault::DivideByZero { ty }.error([ty.int_value(dividend) as u64, 0]));
                    }
                    (Op::NonZero(_), &[(_, divisor), _]) => divisor,
                    _ => eval(op, ty, args).ok_or_else(|| Error::internal("a shape cannot be evaluated"))?,
                };
            }
            Step::ReadBack(source, ty, result) => {
                self.watch.check()?;
                // A column of another length was reshaped to a scalar, which a later step refuses.
                let mut words: SmallVec<[u64; 2]> = smallvec![0; ty.words()];
                if let Some(bytes) = self.input(source).bytes()?.get(..ty.bytes() as usize) {
                    bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
                }
                self.frame.registers[result..][..words.len()].copy_from_slice(&words);
            }
            Step::CheckSizes(ref lookahead) => {
                let Program { executor, plan, sizes, .. } = self.program;
                sizes.check(&executor.device, plan, lookahead, &self.frame.registers)?
            }
            Step::Control(k) => self.control(k, history)?,
            Step::Phases(k) if !self.is_worth_phasing(k) => {}
            Step::Phases(k) => {
                let Group { launches, inputs, outputs, .. } = &self.program.plan.groups[k];
                inputs.iter().try_for_each(|&source| self.upload(source))?;
                self.watched(launches.clone(), inputs.iter(), outputs, |walk| walk.phases(k))?
            }
            Step::Launch(k) if k < self.phased => {}
            Step::Launch(k) => {
                let launch = &self.program.plan.launches[k];
                let inputs = || launch.parts().flat_map(Launch::stored_inputs);
                inputs().try_for_each(|&source| self.upload(source))?;
                self.watched(k..k + 1, inputs(), &launch.outputs, |walk| walk.launch(k).map(|()| true))?
            }
            Step::Release(buffer) => self.frame.buffers[buffer] = None,
        }
        Ok(())
    }

    #[inline]
    fn input(&self, source: Source) -> Input<'_> {
        match source {
            Source::Input(index) => match &self.frame.uploads[index] {
                Some(upload) => Input::Shared(Cow::Borrowed(upload)),
                None => self.call.columns[index].reborrow(),
            },
            Source::Buffer(buffer) => {
                Input::Shared(Cow::Borrowed(self.frame.buffers[buffer].as_ref().expect("the buffer is live")))
            }
            Source::Scalar(ty, register) => Input::Borrowed(
                &bytemuck::cast_slice(&self.frame.registers[register..])[..ty.bytes() as usize],
            ),
        }
    }

    /// The handle of a buffer, or of an argument that the caller has given up and that is about to be overwritten.
    #[inline]
    fn handle(&mut self, source: Source) -> Result<Option<&mut Arc<Column>>> {
        Ok(match source {
            Source::Buffer(buffer) => self.frame.buffers[buffer].as_mut(),
            Source::Input(index) => match (&mut self.call.columns[index], self.caller) {
                (Input::Shared(Cow::Owned(column)), Caller::User) => {
                    self.watch.commit().map(|()| Some(column))?
                }
                (Input::Shared(Cow::Owned(column)), Caller::Control) => Some(column),
                _ => None,
            },
            Source::Scalar(..) => None,
        })
    }

    /// The same, to keep.
    #[inline]
    fn take(&mut self, source: Source) -> Result<Option<Arc<Column>>> {
        Ok(match source {
            Source::Buffer(buffer) => self.frame.buffers[buffer].take(),
            Source::Input(index) if self.handle(source)?.is_some() => {
                let given_up = std::mem::replace(&mut self.call.columns[index], Input::Borrowed(&[]));
                Some(given_up.into_column(self.program.executor.device.host())?)
            }
            Source::Input(_) | Source::Scalar(..) => None,
        })
    }

    /// The length of each array that a launch updates, and the memory of those that nothing else holds.
    #[inline]
    fn take_over(&mut self, launch: &Launch) -> Result<Updated<D>> {
        let (device, mut updated) = (&self.program.executor.device, Updated::<D>::new());
        for (k, &is_donated) in (launch.inputs.len() - launch.donated.len()..).zip(&launch.donated) {
            let (source, ty) = (launch.inputs[k], launch.kernel.inputs[k]);
            let len = self.input(source).size() / u64::from(ty.bytes());
            let column = if is_donated && len > 0 { self.handle(source)? } else { None };
            updated.push((len, column.and_then(Arc::get_mut).and_then(|column| device.reclaim(ty, column))));
        }
        Ok(updated)
    }

    /// Gives the device its copy of a borrowed input, once for the whole call.
    #[inline]
    fn upload(&mut self, source: Source) -> Result<()> {
        if let Source::Input(index) = source
            && let Input::Borrowed(bytes) = self.call.columns[index]
            && self.frame.uploads[index].is_none()
        {
            self.frame.uploads[index] =
                self.program.executor.device.upload(self.program.plan.inputs[index], bytes)?;
        }
        Ok(())
    }

    fn control(&mut self, k: usize, history: Option<&mut History<D>>) -> Result<()> {
        let Program { executor, plan, bodies, .. } = self.program;
        let control = &plan.controls[k];
        control.inputs.iter().try_for_each(|&source| self.upload(source))?;
        let given_up = control.donated.iter().map(|&k| Ok((k, self.take(control.inputs[k])?)));
        let mut given_up = given_up.collect::<Result<SmallVec<[_; 4]>>>()?;
        let input = |(k, &source)| {
            let own = given_up.iter_mut().find(|donated| donated.0 == k).and_then(|donated| donated.1.take());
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

    /// Has `run` run some launches, which it may decline to. If the call is profiled, notes what they took.
    #[inline]
    fn watched<'s>(
        &mut self,
        launches: Range<usize>,
        inputs: impl Iterator<Item = &'s Source>,
        outputs: &[Buffer],
        run: impl FnOnce(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        let Some(costs) = self.watch.costs else { return run(self).map(drop) };
        let (device, number) =
            (&self.program.executor.device, self.program.plan.launches[launches.start].number);
        let bytes_read =
            FxHashSet::from_iter(inputs).into_iter().map(|&source| self.input(source).size()).sum();
        device.finish()?;
        let start = Instant::now();
        if run(self)? {
            device.finish()?;
            let time = start.elapsed();
            let bytes_written = outputs.iter().map(|&buffer| self.input(Source::Buffer(buffer)).size()).sum();
            costs.borrow_mut().push(Cost {
                numbers: number..number + launches.len(),
                time,
                bytes_read,
                bytes_written,
            });
        }
        Ok(())
    }

    fn is_worth_phasing(&self, group: usize) -> bool {
        let (Program { executor, plan, .. }, registers) = (self.program, &self.frame.registers[..]);
        let (target, launches) =
            (executor.device.target(), &plan.launches[plan.groups[group].launches.clone()]);
        let size = |launch: &Launch| {
            registers[launch.arguments[Kernel::ROWS]] * registers[launch.arguments[Kernel::COLUMNS]]
        };
        let least = if target.gpu().is_some() { 1 } else { target.worth_a_variant };
        launches.iter().any(|launch| size(launch) >= least) && launches.iter().all(|launch| size(launch) > 0)
    }

    /// Whether a group has run as one kernel.
    fn phases(&mut self, k: usize) -> Result<bool> {
        let Program { executor, plan, runners, phasers, .. } = self.program;
        let group = &plan.groups[k];
        let arguments =
            plan.launches[group.launches.clone()].iter().map(|launch| self.values(&launch.arguments));
        let inputs: SmallVec<[Input; 6]> = group.inputs.iter().map(|&source| self.input(source)).collect();
        let outputs = phasers[k].run(executor, (plan, group), runners, arguments.collect(), &inputs)?;
        drop(inputs);
        let Some(outputs) = outputs else { return Ok(false) };
        group
            .outputs
            .iter()
            .zip(outputs)
            .for_each(|(&buffer, column)| self.frame.buffers[buffer] = Some(column));
        self.phased = group.launches.end;
        Ok(true)
    }

    #[inline]
    fn launch(&mut self, k: usize) -> Result<()> {
        let Program { executor, plan, runners, .. } = self.program;
        let launch = &plan.launches[k];
        let mut given_up = SmallVec::<[_; 2]>::new();
        for transformed in launch.transforms() {
            if let Some(source) = transformed.donated.map(|k| transformed.source.inputs[k]) {
                given_up.push((source, self.take(source)?));
            }
        }
        let updated = self.take_over(launch)?;
        let inputs = |sources: &[Source]| {
            sources.iter().map(|&source| self.input(source)).collect::<SmallVec<[Input; 6]>>()
        };
        let (context, arguments) =
            (Context { executor, plan, launch, watch: self.watch }, &self.values::<12>(&launch.arguments));
        let outputs = match &runners[k] {
            Runner::Passes(launcher) => {
                launcher.run_in_place(&context, arguments, &inputs(&launch.inputs), updated)?
            }
            Runner::Order(sorter) => sorter.run(&context, arguments, &inputs(&launch.inputs))?,
            Runner::Table(table) => table.run(&context, arguments, &inputs(&launch.inputs))?,
            Runner::Radix4(passes) => passes.run(&context, arguments, &inputs(&launch.inputs))?,
            Runner::Transform(transformer, sink) => {
                let mut input = |source| match given_up.iter_mut().find(|donated| donated.0 == source) {
                    Some((_, column @ Some(_))) => {
                        Input::Shared(Cow::Owned(column.take().expect("it is there")))
                    }
                    _ => self.input(source),
                };
                let operands = |part: &Launch| Operands {
                    arguments: self.values(&part.arguments),
                    inputs: part.stored_inputs().iter().copied().map(&mut input).collect(),
                };
                transformer.run(
                    &context,
                    sink,
                    &mut launch.parts().map(operands).collect::<SmallVec<[_; 3]>>(),
                )?
            }
        };
        for (&buffer, column) in launch.outputs.iter().zip(outputs) {
            self.frame.buffers[buffer] = Some(column);
        }
        Ok(())
    }
}
