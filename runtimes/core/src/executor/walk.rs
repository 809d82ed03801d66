//! One call of a program: the steps of its plan, in order.

use std::array::from_fn;
use std::borrow::Cow;
use std::sync::Arc;

use accfuse_compiler::fault::{Fault, element_count};
use accfuse_compiler::graph::Rule;
use accfuse_compiler::ir::{Op, eval};
use accfuse_compiler::plan::{Group, Launch, Register, Source, Step};
use accfuse_compiler::{Error, Result};
use smallvec::{SmallVec, smallvec};

use super::frame::{Frame, History};
use super::launch::Context;
use super::program::Program;
use super::runner::Runner;
use super::watch::Watch;
use crate::{Call, Column, Device, Input, Outputs};

/// Who runs a program.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Caller {
    /// The user. A call that overwrites one of the user's arguments cannot run again after a fault.
    User,
    /// A branch, or a loop for its step.
    Control,
    /// A loop for its test, which only borrows the state.
    Test,
}

/// One run of a program.
pub(super) struct Walk<'a, 'c, D: Device> {
    pub program: &'a Program<D>,
    pub frame: &'a mut Frame<D>,
    pub call: &'a mut Call<'c>,
    pub watch: &'a Watch<'a, D>,
    pub caller: Caller,
    /// The launches before this one have already run as phases, or apart.
    pub phased: usize,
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

    /// Replaces the first arguments by the results, as a loop does after a step.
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

    /// Result column `k`. Its last use takes it out of the frame, so that the caller can update it in
    /// place.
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
    pub fn values<const N: usize>(&self, registers: &[Register]) -> SmallVec<[u64; N]> {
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

    /// A step of a plan that has run before, which reuses code and memory from `history` where it can.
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
                self.profiled(launches.clone(), inputs.iter(), outputs, |walk| walk.phases(k))?
            }
            Step::Launch(k) if k < self.phased => {}
            Step::Launch(k) => {
                let launch = &self.program.plan.launches[k];
                let inputs = || launch.parts().flat_map(Launch::stored_inputs);
                inputs().try_for_each(|&source| self.upload(source))?;
                self.profiled(k..k + 1, inputs(), &launch.outputs, |walk| walk.launch(k).map(|()| true))?
            }
            Step::Release(buffer) => self.frame.buffers[buffer] = None,
        }
        Ok(())
    }
}
