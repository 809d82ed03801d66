//! The one executor: it plans a graph, has a [`Device`] compile its kernels, and walks the plan.

mod cache;
mod control;
mod frame;
mod launch;
mod order;
mod phases;
mod prepared;
mod q15;
mod repeat;
mod routines;
mod sizes;
mod table;
mod transform;
mod walk;
mod watch;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use accfuse_compiler::Result;
use accfuse_compiler::footprint::planning_bytes;
use accfuse_compiler::graph::Graph;
use accfuse_compiler::kernel::Variant;
use accfuse_compiler::plan::{Emitters, Launch, Plan, Usage};

use crate::{
    Call, Cost, Counters, Device, Executable, HostPool, Outputs, Runtime, on_large_stack,
    on_large_stack_if_possible,
};
use cache::Cache;
use control::Bodies;
use frame::Frame;
use launch::Launcher;
use order::Sorter;
use phases::Phaser;
use q15::Radix4;
use sizes::SizeChecks;
use table::Table;
use transform::Transformer;
use walk::{Caller, Walk};
use watch::Watch;

/// A backend that runs plans on a device.
pub struct Executor<D: Device> {
    device: D,
    cache: Cache<D>,
}

impl<D: Device> Executor<D> {
    /// A backend that keeps the code of up to `cached_kernels` kernels that no function holds on to.
    pub fn new(device: D, cached_kernels: usize) -> Arc<Self> {
        Arc::new(Self { cache: Cache::new(cached_kernels, device.host()), device })
    }

    /// What it runs on.
    pub fn device(&self) -> &D {
        &self.device
    }
}

impl<D: Device> Runtime for Executor<D> {
    fn memory_budget(&self) -> u64 {
        self.device.memory_budget()
    }

    fn host(&self) -> &HostPool {
        self.device.host()
    }

    fn name(&self) -> &str {
        self.device.name()
    }

    fn counters(&self) -> &Counters {
        self.device.counters()
    }

    fn prepare(self: Arc<Self>, graph: Graph) -> Result<Box<dyn Executable>> {
        let program = on_large_stack(|| {
            let (disk, target, mut is_read) = (self.device.disk(), self.device.target(), true);
            let mut plan = disk.get_or_make(disk.key(&graph), || {
                is_read = false;
                self.device.host().check_room_to_compile(planning_bytes(&graph))?;
                accfuse_compiler::plan(graph, target)
            })?;
            if is_read {
                plan.expand(target);
            }
            Program::new(self, Arc::new(plan))
        });
        Ok(Box::new(program?))
    }
}

/// What is in `cell`, once `make` has succeeded. Threads that race both make it.
fn lazily<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get().map_or_else(|| make().map(|made| cell.get_or_init(|| made)), Ok)
}

struct Program<D: Device> {
    executor: Arc<Executor<D>>,
    plan: Arc<Plan>,
    /// One for each launch of the plan.
    runners: Vec<Runner<D>>,
    /// For each of its groups.
    phasers: Vec<Phaser<D>>,
    /// And for each of its controls.
    bodies: Vec<Bodies<D>>,
    sizes: SizeChecks,
}

impl<D: Device> Program<D> {
    fn new(executor: Arc<Executor<D>>, plan: Arc<Plan>) -> Result<Self> {
        let runner = |launch: &Launch| {
            Runner::new(&executor, launch).map_err(|error| error.at(plan.buffers[launch.outputs[0]].1))
        };
        let runners = plan.launches.iter().map(runner).collect::<Result<_>>()?;
        let bodies =
            plan.controls.iter().map(|control| Bodies::new(&executor, control)).collect::<Result<_>>()?;
        let phasers = plan.groups.iter().map(|_| Phaser::new()).collect();
        Ok(Self { sizes: SizeChecks::new(&plan), executor, plan, runners, phasers, bodies })
    }

    #[inline]
    fn walk(&self, call: &mut Call, watch: &Watch<D>) -> Result<Outputs> {
        Walk::new(self, &mut Frame::new(&self.plan), call, watch, Caller::User).run()?.outputs()
    }

    /// Its runners and those of the bodies that are compiled, by the numbers of their launches. The
    /// first of a group comes with that.
    fn all_runners(&self) -> BTreeMap<usize, (&Runner<D>, Option<&Phaser<D>>)> {
        let bodies = self.bodies.iter().flat_map(|bodies| &bodies.0).filter_map(OnceLock::get);
        let phasers =
            BTreeMap::from_iter(self.plan.groups.iter().map(|group| group.launches.start).zip(&self.phasers));
        let own = (0..self.runners.len())
            .map(|k| (self.plan.launches[k].number, (&self.runners[k], phasers.get(&k).copied())));
        own.chain(bodies.flat_map(Self::all_runners)).collect()
    }
}

/// A launch that is ready to run.
enum Runner<D: Device> {
    Passes(Launcher<D>),
    Table(Table<D>),
    /// A transform and its sink.
    Transform(Box<Transformer<D>>, Launcher<D>),
    Radix4(Radix4<D>),
    Order(Sorter<D>),
}

impl<D: Device> Runner<D> {
    fn new(executor: &Executor<D>, launch: &Launch) -> Result<Self> {
        Ok(match (launch.usage, &launch.transformed) {
            (Usage::Table, _) => Self::Table(Table::new(executor, launch)?),
            (Usage::Radix4(twiddles), _) => Self::Radix4(Radix4::new(executor, launch, twiddles)?),
            (Usage::Order, _) => Self::Order(Sorter::new(executor, launch)?),
            (_, Some(transformed)) => Self::Transform(
                Transformer::new(executor, transformed, launch)?.into(),
                Launcher::new(executor, launch)?,
            ),
            (_, None) => Self::Passes(Launcher::new(executor, launch)?),
        })
    }

    /// The variant that does most of a usual call, and its code, unless that depends on the sizes.
    fn main(&self) -> Option<(Variant, Arc<D::Code>)> {
        match self {
            Runner::Passes(launcher) | Runner::Table(Table { launcher, .. }) => Some(launcher.main()),
            Runner::Transform(..) | Runner::Radix4(_) | Runner::Order(_) => None,
        }
    }
}

impl<D: Device> Executable for Program<D> {
    fn call(&self, call: &mut Call) -> Result<Outputs> {
        on_large_stack(|| Watch::over(&self.executor.device, None, |watch| self.walk(call, watch)))
    }

    fn profile(&self, call: &mut Call) -> Result<(Outputs, Vec<Cost>)> {
        let costs = RefCell::default();
        let outputs = on_large_stack(|| {
            Watch::over(&self.executor.device, Some(&costs), |watch| self.walk(call, watch))
        })?;
        Ok((outputs, costs.take()))
    }

    fn plan(&self) -> Arc<Plan> {
        self.plan.clone()
    }

    fn emitters(&self) -> Emitters {
        let device = &self.executor.device;
        let describe = |runner: &Runner<D>| match (runner, runner.main()) {
            (_, Some((_, code))) => device.describe(&code),
            (Runner::Transform(transformer, _), _) => transformer.describe(),
            (Runner::Order(_), _) => {
                "a sorting network, compiled for each power of two at its first call".into()
            }
            _ => "compiled for each number of samples at its first call".into(),
        };
        let runners = on_large_stack_if_possible(|| self.all_runners());
        let entry = |(number, (runner, phaser)): (usize, (_, Option<&Phaser<D>>))| {
            let phases = phaser.and_then(Phaser::describe).map_or(String::new(), |line| format!("\n{line}"));
            (number, describe(runner) + &phases)
        };
        runners.into_iter().map(entry).collect()
    }

    fn assembly(&self) -> Result<String> {
        let (device, emitters) = (&self.executor.device, self.emitters());
        let listing = |(k, (runner, phaser)): (usize, (&Runner<D>, Option<&Phaser<D>>))| {
            let code = match runner {
                Runner::Transform(transformer, _) => transformer.assembly(device)?,
                Runner::Radix4(passes) => passes.routines.assembly(device)?,
                Runner::Order(sorter) => sorter.routines.assembly(device)?,
                _ => runner.main().map_or(Ok(String::new()), |(variant, _)| device.assembly(&variant))?,
            };
            let phased = phaser.map(|phaser| phaser.assembly(device)).transpose()?.flatten();
            let phased = phased
                .map_or(String::new(), |code| format!("// the phases from {k} on, as one kernel\n{code}\n"));
            Ok(format!("{phased}// kernel {k} ({})\n{code}", emitters[&k].replace('\n', "; ")))
        };
        on_large_stack(|| {
            Ok(self.all_runners().into_iter().map(listing).collect::<Result<Vec<_>>>()?.join("\n"))
        })
    }
}
