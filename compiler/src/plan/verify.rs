//! Checks the invariants of a [`Plan`]:
//!
//! - A register that a step computes is not read before that step.
//! - A buffer is written once, read only after that and before its release, and released unless
//!   it is a result.
//! - A launch has the inputs, outputs, arguments and sites that its kernel takes.
//! - Each function of a kernel is valid, and names only what the kernel has.

use super::{Control, Group, Launch, Plan, Register, Source, Step};
use crate::ir::{self, Access, Inst, Memory, Op, Type};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Unwritten,
    Written,
    Released,
}

/// An internal error that names the first broken invariant, if there is one.
pub fn verify(plan: &Plan) -> Result<()> {
    plan.launches
        .iter()
        .flat_map(Launch::parts)
        .flat_map(|launch| launch.kernel.funcs())
        .try_for_each(ir::verify)?;
    let mut is_set = vec![true; plan.registers.len()];
    plan.steps.iter().filter_map(|(step, _)| result(step)).for_each(|register| is_set[register] = false);
    let mut state = State { plan, is_set, lives: vec![Life::Unwritten; plan.buffers.len()] };
    let broken = |what: String| Err(Error::internal(format!("{what} in\n{plan:#}")));
    for (step, _) in &plan.steps {
        if !state.allows(step) {
            return broken(format!("the step {step:?} cannot run"));
        }
    }
    if !state.are_set(&plan.extents) || plan.columns.iter().any(|&source| state.ty(source).is_none()) {
        return broken("a result is missing".into());
    }
    for &source in &plan.columns {
        if let Source::Buffer(buffer) = source {
            state.lives[buffer] = Life::Released;
        }
    }
    match state.lives.iter().position(|&life| life != Life::Released) {
        Some(buffer) => broken(format!("buffer {buffer} is never released")),
        None => Ok(()),
    }
}

fn result(step: &Step) -> Option<Register> {
    match *step {
        Step::Count(_, result) | Step::Eval { result, .. } | Step::ReadBack(.., result) => Some(result),
        _ => None,
    }
}

struct State<'a> {
    plan: &'a Plan,
    is_set: Vec<bool>,
    lives: Vec<Life>,
}

impl State<'_> {
    fn are_set(&self, registers: &[Register]) -> bool {
        registers.iter().all(|&register| self.is_set.get(register) == Some(&true))
    }

    /// The type of a column that can be read now.
    fn ty(&self, source: Source) -> Option<Type> {
        match source {
            Source::Input(index) => self.plan.inputs.get(index).copied(),
            Source::Buffer(buffer) => {
                (self.lives[buffer] == Life::Written).then(|| self.plan.buffers[buffer].0)
            }
            Source::Scalar(ty, register) => self.are_set(&[register]).then_some(ty),
        }
    }

    fn advance(&mut self, buffer: usize, from: Life, to: Life) -> bool {
        std::mem::replace(&mut self.lives[buffer], to) == from
    }

    fn allows(&mut self, step: &Step) -> bool {
        let is_allowed = match step {
            Step::Count(shape, _) => self.are_set(shape),
            Step::Require(_, shapes) => shapes.iter().all(|shape| self.are_set(shape)),
            Step::Eval { args, .. } => args.iter().all(|arg| self.are_set(&[arg.1])),
            Step::ReadBack(source, ty, _) => self.ty(*source) == Some(*ty),
            Step::CheckSizes(lookahead) => self.are_set(&lookahead.sizes),
            Step::Control(k) => {
                let Control { scalars, inputs, outputs, bodies, .. } = &self.plan.controls[*k];
                let types = Vec::from_iter(inputs.iter().filter_map(|&source| self.ty(source)));
                self.are_set(scalars)
                    && bodies.iter().all(|body| body.inputs == types && body.registers.len() >= scalars.len())
                    && outputs.iter().all(|&buffer| self.advance(buffer, Life::Unwritten, Life::Written))
            }
            Step::Phases(k) => {
                let Group { launches, inputs, .. } = &self.plan.groups[*k];
                inputs.iter().all(|&source| self.ty(source).is_some())
                    && self.plan.launches[launches.clone()]
                        .iter()
                        .all(|launch| self.are_set(&launch.arguments))
            }
            Step::Release(buffer) => self.advance(*buffer, Life::Written, Life::Released),
            Step::Launch(k) => self.plan.launches[*k].parts().all(|launch| {
                self.fits(launch)
                    && launch
                        .outputs
                        .iter()
                        .all(|&buffer| self.advance(buffer, Life::Unwritten, Life::Written))
            }),
        };
        result(step).into_iter().for_each(|register| self.is_set[register] = true);
        is_allowed
    }

    fn fits(&self, Launch { kernel, arguments, inputs, outputs, sites, transformed, .. }: &Launch) -> bool {
        let is_unknown = |inst: &Inst| match inst.op {
            Op::Argument(word) => word as usize / 2 + inst.ty.words() > arguments.len(),
            Op::NonZero(site) | Op::InBounds(site) => site as usize >= sites.len(),
            Op::Load(Access { memory: Memory::Output(_), .. }) => kernel.updated_arrays() == 0,
            Op::Load(access) => {
                !matches!(access.memory, Memory::Input(k) if kernel.inputs.get(k as usize) == Some(&inst.ty))
            }
            _ => false,
        };
        let mut types = Vec::from_iter(inputs.iter().map(|&source| self.ty(source)));
        if let Some(transformed) = transformed {
            types[0] = transformed.transform.result_type().or(types[0]);
        }
        self.are_set(arguments)
            && (arguments.len(), sites.len()) == (kernel.argument_count, kernel.checks.len())
            && types.into_iter().eq(kernel.inputs.iter().copied().map(Some))
            && outputs.iter().map(|&buffer| self.plan.buffers[buffer].0).eq(kernel.outputs())
            && (kernel.is_recurrence()
                || kernel.stored + kernel.folds.iter().map(|fold| fold.width()).sum::<usize>()
                    == outputs.len())
            && !kernel.funcs().any(|func| func.any(is_unknown))
    }
}
