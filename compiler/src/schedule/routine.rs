//! Routines: code that moves data among the elements of a tile, written once for both kinds of machine.
//!
//! A *team* runs one unit of work, in stages that meet in scratch space. On a CPU it is one thread,
//! whose inner loops become vectors. On a GPU it is a workgroup, with a barrier after each stage.

use serde::{Deserialize, Serialize};

use crate::build::{Builder, Val};
use crate::ir::{Access, Func, LoopKind, Memory, Op, Stage, Type};
use crate::kernel::Kernel;
use crate::target::Target;

/// A function of a range of units. It has no faults, and no unit reads what another writes.
#[derive(Serialize, Deserialize, Hash)]
pub struct Routine {
    /// On a CPU, its parameters are the start and end of the range.
    pub func: Func,
    /// The type of each [`Memory::Input`].
    pub inputs: Vec<Type>,
    /// The type of each [`Memory::Output`].
    pub outputs: Vec<Type>,
    /// The number of its arguments, in 64-bit words. The first is the number of units.
    pub argument_count: usize,
    /// The invocations that share a unit.
    pub team_size: u32,
    /// About how many operations a unit takes.
    pub unit_cost: u64,
}

impl Routine {
    /// The argument that is the number of units.
    pub const UNITS: usize = 0;

    /// Whether anything loads from this input.
    pub fn loads(&self, input: usize) -> bool {
        self.func
            .any(|inst| inst.op.access().is_some_and(|access| access.memory == Memory::Input(input as u32)))
    }
}

/// The thread or the workgroup that runs one unit.
#[derive(Clone, Copy)]
pub(crate) struct Team<'b> {
    pub b: &'b Builder,
    /// The size of the workgroup, on a GPU.
    workgroup: Option<u32>,
}

impl Team<'_> {
    /// Builds the function that runs `unit` for each unit of a range. Also gives the size of a team, which on
    /// a GPU is at most `most`, rounded up to a power of two.
    pub fn build(target: &Target, most: u32, unit: impl for<'b> FnOnce(Team<'b>, Val<'b>)) -> (Func, u32) {
        let b = Builder::new(Stage::Scheduled);
        let workgroup = target.gpu().map(|gpu| gpu.workgroup_size.min(most.next_power_of_two()));
        let team = Team { b: &b, workgroup };
        if workgroup.is_some() {
            let group = b.op(Op::GroupId, Type::U32, &[]);
            b.when(group.lt(team.argument(Routine::UNITS)), || unit(team, group));
        } else {
            team.in_turn(b.param(Type::U64)..b.param(Type::U64), |number| unit(team, number));
        }
        (b.finish(&[]), workgroup.unwrap_or(1))
    }
}

impl<'b> Team<'b> {
    fn is_workgroup(self) -> bool {
        self.workgroup.is_some()
    }

    /// A constant of the type that indexes scratch space and counts units.
    pub fn index(self, number: u64) -> Val<'b> {
        self.b.bits(if self.is_workgroup() { Type::U32 } else { Type::U64 }, number)
    }

    /// An argument, as an index.
    pub fn argument(self, number: usize) -> Val<'b> {
        self.b.op(Kernel::argument(number), self.index(0).ty(), &[])
    }

    /// Room for `count` elements of 32 bits or more, which the whole team sees.
    pub fn scratch(self, ty: Type, count: u64) -> Access {
        self.b.scratch(if self.is_workgroup() { Memory::Shared } else { Memory::Private }, ty, count as u32)
    }

    /// Runs `step` for each index in order, in every member of the team.
    pub fn in_turn(self, range: std::ops::Range<Val<'b>>, step: impl FnOnce(Val<'b>)) {
        if (range.end - range.start).constant() == Some(1) {
            return step(range.start);
        }
        self.b.count(LoopKind::Bounded, range, &[], |index, _| {
            step(index);
            Vec::new()
        });
    }

    /// A stage: `step(i, lane)` for each `i` below `count` and each of `lanes` lanes, in any order.
    pub fn each(self, count: u64, lanes: u64, step: impl FnMut(Val<'b>, Val<'b>)) {
        self.each_within(count, lanes, |_| self.index(lanes), step);
    }

    /// The same as [`each`](Self::each), for only the first `present(i)` lanes of each `i`.
    pub fn each_within(
        self,
        count: u64,
        lanes: u64,
        present: impl Fn(Val<'b>) -> Val<'b>,
        mut step: impl FnMut(Val<'b>, Val<'b>),
    ) {
        let (b, zero) = (self.b, self.index(0));
        if !self.is_workgroup() {
            return self.in_turn(zero..self.index(count), |i| {
                let present = present(i);
                let mut up_to = |end: Val<'b>| {
                    b.count(LoopKind::Independent, zero..end, &[], |lane, _| {
                        step(i, lane);
                        Vec::new()
                    });
                };
                // Masks are slow on some processors, and most runs need none.
                b.when(present.ge(lanes), || up_to(self.index(lanes)));
                b.when(present.lt(lanes), || up_to(present.min(lanes)));
            });
        }
        self.share(count * lanes, 1, |task| {
            let (i, lane) = (task / lanes, task % lanes);
            b.when(lane.lt(present(i)), || step(i, lane));
        });
        b.barrier();
    }

    /// Shares the numbers below `count` among the invocations of a workgroup, and runs `step` for each. The
    /// loop is unrolled if no invocation gets more than `most_rounds`.
    pub fn share(self, count: u64, most_rounds: u64, mut step: impl FnMut(Val<'b>)) {
        let size = self.workgroup.expect("it is a workgroup");
        let own = self.b.op(Op::LocalId, Type::U32, &[]).assume_at_most((size - 1).into());
        let rounds = count.div_ceil(size.into());
        let mut run = |round: Val<'b>| {
            let task = own + round.assume_at_most(rounds - 1) * size;
            self.b.when(task.lt(count), || step(task.assume_at_most(count - 1)));
        };
        match rounds <= most_rounds {
            true => (0..rounds).for_each(|round| run(self.index(round))),
            false => self.in_turn(self.index(0)..self.index(rounds), run),
        }
    }
}
