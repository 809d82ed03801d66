//! One call of a program: the steps of its plan, in order.

use std::array::from_fn;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use accfuse_compiler::fault::{Fault, element_count};
use accfuse_compiler::graph::Rule;
use accfuse_compiler::ir::{Op, eval};
use accfuse_compiler::plan::{Buffer, Group, Launch, Register, Source, Step};
use accfuse_compiler::{Error, Result};
use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::launch::{Context, Updated};
use super::transform::Operands;
use super::{Program, Runner, Watch};
use crate::{Call, Column, Cost, Device, Input, Outputs};

/// Who runs a program.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Caller {
    /// The user, whose arguments the call needs if it is to run again.
    User,
    /// A loop or a branch.
    Control,
}

struct Walk<'a, 'c, D: Device> {
    program: &'a Program<D>,
    call: &'a mut Call<'c>,
    watch: &'a Watch<'a, D>,
    caller: Caller,
    registers: SmallVec<[u64; 48]>,
    buffers: SmallVec<[Option<Arc<Column>>; 8]>,
    /// The device's copy of each borrowed input that a kernel has read.
    uploads: SmallVec<[Option<Arc<Column>>; 4]>,
    /// The end of the launches that have run as phases.
    phased: usize,
}

pub(super) fn walk<D: Device>(
    program: &Program<D>,
    call: &mut Call,
    watch: &Watch<D>,
    caller: Caller,
) -> Result<Outputs> {
    let plan = &*program.plan;
    let mut registers = SmallVec::from_slice(&plan.registers);
    registers[..call.scalars.len()].copy_from_slice(&call.scalars);
    let (buffers, uploads) = (smallvec![None; plan.buffers.len()], smallvec![None; plan.inputs.len()]);
    let mut walk = Walk { program, call, watch, caller, registers, buffers, uploads, phased: 0 };
    for (step, location) in &plan.steps {
        walk.step(step).map_err(|error| error.at(location))?;
    }
    let mut outputs = Outputs { extents: walk.values(&plan.extents), columns: SmallVec::new() };
    for &source in &plan.columns {
        outputs.columns.push(walk.input(source).into_column(program.executor.device.host())?);
    }
    Ok(outputs)
}

impl<D: Device> Walk<'_, '_, D> {
    #[inline]
    fn values<const N: usize>(&self, registers: &[Register]) -> SmallVec<[u64; N]> {
        let all = &self.registers[..];
        // `collect` calls `extend`, which is not inlined and shows in the profile of a loop over arrays.
        match registers.len() {
            len if len <= N => SmallVec::from_buf_and_len(
                from_fn(|k| registers.get(k).map_or(0, |&register| all[register])),
                len,
            ),
            _ => registers.iter().map(|&register| all[register]).collect(),
        }
    }

    #[inline]
    fn step(&mut self, step: &Step) -> Result<()> {
        match *step {
            Step::Count(ref shape, result) => {
                self.registers[result] = element_count(&self.values::<6>(shape))?
            }
            Step::Require(Rule::Holds(..), [ref holds, _]) if self.registers[holds[0]] != 0 => {}
            Step::Require(ref rule, [ref left, ref right]) => {
                rule.check(&self.values::<6>(left), &self.values::<6>(right))?
            }
            Step::Eval { op, ty, ref args, result } => {
                let values: [_; 4] =
                    from_fn(|k| args.get(k).map_or((ty, 0), |&(ty, arg)| (ty, self.registers[arg])));
                let args = &values[..args.len()];
                self.registers[result] = match (op, args) {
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
                self.registers[result..][..words.len()].copy_from_slice(&words);
            }
            Step::CheckSizes(ref lookahead) => {
                let Program { executor, plan, sizes, .. } = self.program;
                sizes.check(&executor.device, plan, lookahead, &self.registers)?
            }
            Step::Control(k) => self.control(k)?,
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
            Step::Release(buffer) => self.buffers[buffer] = None,
        }
        Ok(())
    }

    #[inline]
    fn input(&self, source: Source) -> Input<'_> {
        match source {
            Source::Input(index) => match &self.uploads[index] {
                Some(upload) => Input::Shared(Cow::Borrowed(upload)),
                None => self.call.columns[index].reborrow(),
            },
            Source::Buffer(buffer) => {
                Input::Shared(Cow::Borrowed(self.buffers[buffer].as_ref().expect("the buffer is live")))
            }
            Source::Scalar(ty, register) => {
                Input::Borrowed(&bytemuck::cast_slice(&self.registers[register..])[..ty.bytes() as usize])
            }
        }
    }

    /// The column of a buffer, or of an argument that the caller has given up.
    fn take(&mut self, source: Source) -> Result<Option<Arc<Column>>> {
        Ok(match source {
            Source::Buffer(buffer) => self.buffers[buffer].take(),
            Source::Input(index) if matches!(self.call.columns[index], Input::Shared(Cow::Owned(_))) => {
                self.commit()?;
                let given_up = std::mem::replace(&mut self.call.columns[index], Input::Borrowed(&[]));
                Some(given_up.into_column(self.program.executor.device.host())?)
            }
            Source::Input(_) | Source::Scalar(..) => None,
        })
    }

    /// Notes that an argument is about to be overwritten.
    fn commit(&self) -> Result<()> {
        if self.caller == Caller::User { self.watch.commit() } else { Ok(()) }
    }

    /// The length of each array that a launch updates, and the memory of those that nothing else holds.
    #[inline]
    fn take_over(&mut self, launch: &Launch) -> Result<Updated<D>> {
        let (device, mut updated) = (&self.program.executor.device, Updated::<D>::new());
        for (k, &is_donated) in (launch.inputs.len() - launch.donated.len()..).zip(&launch.donated) {
            let (source, ty) = (launch.inputs[k], launch.kernel.inputs[k]);
            let len = self.input(source).size() / u64::from(ty.bytes());
            let column = match source {
                _ if !is_donated || len == 0 => None,
                Source::Buffer(buffer) => self.buffers[buffer].as_mut(),
                Source::Input(index) => match &mut self.call.columns[index] {
                    Input::Shared(Cow::Owned(column)) if self.caller == Caller::User => {
                        self.watch.commit().map(|()| Some(column))?
                    }
                    Input::Shared(Cow::Owned(column)) => Some(column),
                    _ => None,
                },
                Source::Scalar(..) => None,
            };
            updated.push((len, column.and_then(Arc::get_mut).and_then(|column| device.reclaim(ty, column))));
        }
        Ok(updated)
    }

    /// Gives the device its copy of a borrowed input, once for the whole call.
    #[inline]
    fn upload(&mut self, source: Source) -> Result<()> {
        if let Source::Input(index) = source
            && let Input::Borrowed(bytes) = self.call.columns[index]
            && self.uploads[index].is_none()
        {
            self.uploads[index] =
                self.program.executor.device.upload(self.program.plan.inputs[index], bytes)?;
        }
        Ok(())
    }

    fn control(&mut self, k: usize) -> Result<()> {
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
        let results = bodies[k].run(executor, control, call, self.watch)?;
        let (scalars, arrays) = control.outputs.split_at(control.outputs.len() - results.columns.len());
        let mut words = &results.extents[..];
        for &buffer in scalars {
            let ty = plan.buffers[buffer].0;
            let own = words.split_off(..ty.words()).expect("there are words for each scalar");
            let scalar = Input::Borrowed(&bytemuck::cast_slice(own)[..ty.bytes() as usize]);
            self.buffers[buffer] = Some(scalar.into_column(executor.device.host())?);
        }
        arrays.iter().zip(results.columns).for_each(|(&buffer, column)| self.buffers[buffer] = Some(column));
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
        group.outputs.iter().zip(outputs).for_each(|(&buffer, column)| self.buffers[buffer] = Some(column));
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
            self.buffers[buffer] = Some(column);
        }
        Ok(())
    }
}
