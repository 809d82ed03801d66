//! A cluster as a backend: it takes the shards out of a call's arguments, and makes sharded arrays of its results.

use std::sync::{Arc, OnceLock};

use accfuse_compiler::graph::{Graph, Signature, View};
use accfuse_compiler::ir::Type;
use accfuse_compiler::plan::{Emitters, Plan};
use accfuse_compiler::shard::shard;
use accfuse_compiler::{Error, ErrorKind, Result, fingerprint};
use accfuse_runtime::{
    Call, Column, Cost, Counters, Executable, HostPool, Outputs, Runtime, Section, on_large_stack,
};

use crate::column::{Shard, identity, own_input};
use crate::group::{Collective, Communicator, Group};
use crate::program::{Arguments, Program};

pub struct ClusterRuntime {
    group: Arc<Group>,
    name: String,
}

impl ClusterRuntime {
    pub fn new(group: Arc<Group>) -> Self {
        Self {
            name: format!("{}, as process {} of {}", group.local.name(), group.process, group.processes),
            group,
        }
    }
}

impl Runtime for ClusterRuntime {
    fn name(&self) -> &str {
        &self.name
    }

    fn counters(&self) -> &Counters {
        self.group.local.counters()
    }

    fn prepare(self: Arc<Self>, _: Graph) -> Result<Box<dyn Executable>> {
        Err(Error::internal("a cluster needs the shapes of a graph's parameters"))
    }

    fn prepare_function(
        self: Arc<Self>,
        graph: Graph,
        signature: &Signature,
        captured: &[Arc<Column>],
    ) -> Result<Box<dyn Executable>> {
        let (group, arguments) = (&self.group, signature.inputs.len() - captured.len());
        let is_whole = |(k, (_, extents)): (usize, &(Type, Vec<usize>))| {
            extents.is_empty()
                || k >= arguments && !group.is_rough && Shard::of(group, &captured[k - arguments]).is_none()
        };
        let is_whole = Vec::from_iter(signature.inputs.iter().enumerate().map(is_whole));
        let identity = on_large_stack(|| Ok(fingerprint(&(&graph, &is_whole))))?;
        let program = group.collectively(Collective::new("compiling a program", &identity), |_| {
            on_large_stack(|| {
                Program::new(&group.local, shard(&graph, signature, &is_whole, group.processes as u64)?)
            })
        })?;
        let types = |view: &View| view.columns.iter().map(|&column| graph.ty(column)).collect();
        let results = graph.outputs.iter().map(|view| (view.shape.len(), types(view))).collect();
        let (group, signature, captured) = (group.clone(), signature.clone(), OnceLock::new());
        Ok(Box::new(Function { group, program, identity, signature, is_whole, arguments, captured, results }))
    }

    fn host(&self) -> &HostPool {
        self.group.host()
    }

    /// What a gradient keeps of a loop is part of the program, so it must not depend on the process.
    fn memory_budget(&self) -> u64 {
        self.group.least_budget
    }
}

/// A traced function that is ready to run.
struct Function {
    group: Arc<Group>,
    program: Program,
    identity: u128,
    signature: Signature,
    /// For each input, whether the program takes all of it.
    is_whole: Vec<bool>,
    /// The number of inputs that come from arguments. The captured ones follow them.
    arguments: usize,
    /// The hash of the captured inputs, which the first call computes.
    captured: OnceLock<u128>,
    /// The rank of each result, and the types of its columns.
    results: Vec<(usize, Vec<Type>)>,
}

impl Function {
    fn run(&self, comm: &mut Communicator, call: &mut Call) -> Result<Outputs> {
        let (given, captured) = call.columns.split_at(self.arguments);
        let captured = self.captured.get().copied().map_or_else(|| identity(&self.group, captured), Ok)?;
        let hashes = (identity(&self.group, given)?, *self.captured.get_or_init(|| captured));
        comm.mark(fingerprint(&hashes) as u64).barrier()?;

        let (starts, inputs) = (self.signature.words(), std::mem::take(&mut call.columns));
        let scalars = starts.windows(2).map(|words| call.scalars[words[0]..words[1]].into()).collect();
        let mut arguments = Arguments { scalars, columns: Vec::new() };
        for ((input, (_, extents)), &is_whole) in
            inputs.into_iter().zip(&self.signature.inputs).zip(&self.is_whole)
        {
            let (rows, own) = if is_whole {
                (0..0, input)
            } else {
                own_input(&self.group, input, call.scalars[starts[extents[0]]])?
            };
            arguments.columns.push(own);
            arguments.scalars.extend([rows.start, rows.end - rows.start].map(|count| [count][..].into()));
        }
        let results = self.program.run(comm, arguments)?;
        self.outputs(comm, results)
    }

    /// Wraps the local results of the program as single values and sharded columns.
    fn outputs(&self, comm: &mut Communicator, Arguments { scalars, columns }: Arguments) -> Result<Outputs> {
        let (host, mut outputs) = (self.group.host(), Outputs::default());
        let (scalars, rows) = scalars.split_at(scalars.len() - 2 * columns.len());
        let (mut scalars, mut shards) = (scalars.iter(), columns.into_iter().zip(rows.chunks(2)));
        for (rank, types) in &self.results {
            let extents = Vec::from_iter(scalars.by_ref().take(*rank).map(|words| words[0]));
            for ty in types {
                outputs.columns.push(if *rank == 0 {
                    let words = scalars.next().expect("there is one for each column");
                    Column::on_host(host.copy(&bytemuck::cast_slice(words)[..ty.bytes() as usize])?)
                } else {
                    let (local, rows) = shards.next().expect("there is one for each column");
                    let rows = rows[0][0]..rows[0][0] + rows[1][0];
                    Shard::column(
                        (&self.group, comm),
                        local.into_column(host)?,
                        rows,
                        (&extents, ty.bytes().into()),
                    )
                });
            }
            outputs.extents.extend(extents);
        }
        Ok(outputs)
    }
}

impl Executable for Function {
    fn call(&self, call: &mut Call) -> Result<Outputs> {
        let collective = Collective::new("calling a program", &(self.identity, &call.scalars));
        on_large_stack(|| self.group.collectively(collective, |comm| self.run(comm, call)))
    }

    fn profile(&self, _: &mut Call) -> Result<(Outputs, Vec<Cost>)> {
        Err(Error::new(
            ErrorKind::Unsupported,
            "a cluster has no profile: its plan has the time and the bytes of each step",
        ))
    }

    fn plan(&self) -> Arc<Plan> {
        Arc::default()
    }

    fn emitters(&self) -> Emitters {
        Emitters::new()
    }

    fn assembly(&self) -> Result<String> {
        self.program.assembly()
    }

    fn sections(&self) -> Vec<Section> {
        self.program.sections(0)
    }
}
