//! The passes, in the order in which they run.

use std::sync::Arc;

use crate::fuse::{Clustering, Facts};
use crate::graph::{self, Graph, Node};
use crate::ir::{self, Func, Op};
use crate::legalize::{
    checks, division, faults, limbs, machine, math, modular, narrow, pairs, products, records, subword,
};
use crate::plan::{self, Plan};
use crate::status::Reporting;
use crate::target::Target;
use crate::{Result, calls, float16, legalize, reroll, simplify, transform, vectorize};

/// Fuses a graph as it was traced, and puts its kernels in order.
pub fn plan(graph: Graph, target: &Target) -> Result<Plan> {
    plan_after(graph, target, &mut 0)
}

/// The same for a part of a program that has so many `launches` before it. It adds its own.
pub(crate) fn plan_after(mut graph: Graph, target: &Target, launches: &mut usize) -> Result<Plan> {
    verified(&graph, graph::verify)?;
    for closure in graph.nodes.values_mut().flat_map(Node::closures_mut) {
        closure.func = Arc::new(simplify::closure(&float16::lower(&closure.func)));
    }
    graph::merge_folds(&mut graph);
    // A GPU's scan stores along its rows.
    if target.gpu().is_none() {
        graph::scan_in_place(&mut graph);
    }
    graph::skip_copies(&mut graph);
    transform::cancel_reversals(&mut graph);
    verified(&graph, graph::verify)?;
    let facts = Facts::of(&graph);
    let plan = plan::assemble(&facts, &Clustering::of(&facts, target), target, launches)?;
    verified(&plan, plan::verify)?;
    Ok(plan)
}

/// Turns a scheduled kernel into one that an emitter can translate operation by operation.
pub fn lower(scheduled: &Func, reporting: Reporting, target: &Target) -> Result<Func> {
    let legalization: [fn(&Func, &Target) -> Func; 9] = [
        modular::lower,
        pairs::lower,
        products::lower,
        narrow::lower,
        math::lower,
        division::lower,
        limbs::lower,
        subword::lower,
        machine::lower,
    ];
    let multiplies_digits = |func: &Func| {
        target.has_ifma && func.with_callees().any(|func| func.any(|inst| matches!(inst.op, Op::MulAdd52(_))))
    };
    verified(scheduled, ir::verify)?;
    let rolled = reroll::run(scheduled, target);
    verified(&*rolled, ir::verify)?;
    let mut func = faults::lower(&rolled, reporting);
    for pass in [records::lower, calls::outline] {
        verified(&func, ir::verify)?;
        func = pass(&func, target);
    }
    for pass in legalization {
        verified(&func, ir::verify)?;
        let callees = std::mem::take(&mut func.callees).iter().map(|callee| pass(callee, target)).collect();
        func = Func { callees, ..pass(&func, target) };
    }
    let has_digits = multiplies_digits(&func);
    for pass in [vectorize::run, checks::lower, calls::pass_in_memory] {
        verified(&func, ir::verify)?;
        func = pass(&func, target);
    }
    verified(&func, |func| legalize::verify(func, target))?;
    // Digits of 52 bits pay only in vectors, and whether there will be any is known only now.
    if has_digits && !multiplies_digits(&func) {
        return lower(scheduled, reporting, &Target { has_ifma: false, ..target.clone() });
    }
    Ok(func)
}

/// Tests run with debug assertions, and so check the result of every pass.
fn verified<T>(ir: &T, verify: impl Fn(&T) -> Result<()>) -> Result<()> {
    if cfg!(debug_assertions) { verify(ir) } else { Ok(()) }
}
