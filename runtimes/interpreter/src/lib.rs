//! The reference interpreter of accfuse. **Internal: no part of this API is stable.** Use `accfuse`.
//!
//! It evaluates the graph as it was traced, one node and one element at a time, and shares no
//! arithmetic with the compiler. That makes it the oracle for the other backends.

mod arrays;
mod closure;
mod control;
mod datum;
mod field;
mod float;
mod folds;
mod integer;
mod q15;
mod reorder;
mod sizes;
mod transform;

use std::sync::Arc;

use accfuse_compiler::graph::Graph;
use accfuse_compiler::ir::{Op, Type};
use accfuse_compiler::plan::{Emitters, Plan};
use accfuse_compiler::target::{Isa, Target};
use accfuse_compiler::{Error, ErrorKind, Result};
use accfuse_runtime::{
    Call, Cost, Counters, Executable, HostPool, Outputs, Runtime, on_large_stack, on_large_stack_if_possible,
};

use datum::Datum;

/// The interpreter backend.
pub struct Interpreter {
    pool: HostPool,
    counters: Counters,
}

impl Interpreter {
    /// An interpreter whose arrays stay within `memory_budget` bytes.
    pub fn new(memory_budget: Option<u64>) -> Self {
        Self { pool: HostPool::new(memory_budget), counters: Counters::default() }
    }
}

impl Runtime for Interpreter {
    fn memory_budget(&self) -> u64 {
        self.pool.budget()
    }

    fn host(&self) -> &HostPool {
        &self.pool
    }

    fn name(&self) -> &str {
        "interpreter"
    }

    fn counters(&self) -> &Counters {
        &self.counters
    }

    fn prepare(self: Arc<Self>, graph: Graph) -> Result<Box<dyn Executable>> {
        Ok(Box::new(Program { interpreter: self, graph }))
    }
}

struct Program {
    interpreter: Arc<Interpreter>,
    graph: Graph,
}

impl Executable for Program {
    fn call(&self, call: &mut Call) -> Result<Outputs> {
        on_large_stack(|| arrays::evaluate(&self.interpreter, &self.graph, call))
    }

    fn profile(&self, _: &mut Call) -> Result<(Outputs, Vec<Cost>)> {
        Err(Error::new(
            ErrorKind::Unsupported,
            "the interpreter runs no kernels: profile on the CPU or a GPU",
        ))
    }

    /// The interpreter follows no plan, so this is the one that a CPU would.
    fn plan(&self) -> Arc<Plan> {
        let plan = || accfuse_compiler::plan(self.graph.clone(), &Target::cpu(Isa::Scalar));
        Arc::new(on_large_stack_if_possible(plan).expect("only a verifier fails, and only in a debug build"))
    }

    fn emitters(&self) -> Emitters {
        Emitters::new()
    }

    fn assembly(&self) -> Result<String> {
        Err(Error::new(ErrorKind::Unsupported, "the interpreter emits no code: compile for the CPU or a GPU"))
    }
}

/// Applies an arithmetic operation to constants, which are little-endian bytes, and writes
/// the result to `result`.
pub fn apply<'a>(op: Op, ty: Type, args: impl Iterator<Item = (Type, &'a [u8])>, result: &mut [u8]) {
    let (types, args): (Vec<Type>, Vec<Datum>) = args.map(|(ty, bytes)| (ty, Datum::read(ty, bytes))).unzip();
    Datum::apply(op, ty, types[0], &args.iter().collect::<Vec<_>>()).write(result);
}
