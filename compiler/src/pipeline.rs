//! The passes, in the order in which they run. No other module orders passes, so this one is the map of the
//! compiler.

use std::sync::Arc;

use crate::arithmetic::modular;
use crate::fuse::{self, Clustering, Facts};
use crate::graph::{self, Graph, Node};
use crate::ir::{self, Func, Op, Stmt};
use crate::kernel::Variant;
use crate::legalize::{
    carryless, checks, division, faults, limbs, machine, math, narrow, pairs, products, records, subword,
};
use crate::plan::{self, Plan};
use crate::schedule::cpu::{self, Scheduled};
use crate::schedule::gpu::opaque::{self, Loads};
use crate::schedule::gpu::{Estimate, Layout, RoutineSchedule, Schedule, banks, canary, pieces, runs};
use crate::status::Reporting;
use crate::target::Target;
use crate::{Result, calls, expand, float16, legalize, reroll, schedule, simplify, vectorize};

/// Fuses a graph as it was traced, and puts its kernels in order.
pub fn plan(graph: Graph, target: &Target) -> Result<Plan> {
    plan_part(graph, target, &mut 0)
}

/// Plans a whole program, or the body of one of its loops or branches. `launches` counts the launches planned
/// so far, so that each gets its own number.
fn plan_part(graph: Graph, target: &Target, launches: &mut usize) -> Result<Plan> {
    verified(&graph, graph::verify)?;
    let mut graph = graph::share_folds(expand::expand_nodes(graph, target));
    graph = fuse::sink_maps(graph);
    verified(&graph, graph::verify)?;
    for closure in graph.nodes.values_mut().flat_map(Node::closures_mut) {
        closure.func = Arc::new(simplify::closure(&float16::lower(&closure.func)));
    }
    graph::merge_folds(&mut graph);
    graph = graph::cancel_transposes(graph, target.gpu().is_none());
    if target.gpu().is_some() {
        graph = graph::transpose_before_scans(graph);
    }
    graph::skip_copies(&mut graph);
    fuse::cancel_reversals(&mut graph);
    graph = graph::readers_first(graph);
    verified(&graph, graph::verify)?;
    let facts = Facts::of(&graph);
    let plan_body = |body, launches: &mut usize| plan_part(body, target, launches);
    let mut plan = plan::assemble(&facts, &Clustering::of(&facts, target), target, &plan_body, launches)?;
    plan::release_buffers(&mut plan);
    plan::check_sizes_early(&mut plan);
    plan::group_phases(&mut plan, target);
    verified(&plan, plan::verify)?;
    Ok(plan)
}

/// Schedules a variant for a CPU. Also gives the target to [`lower`] it for.
pub fn cpu_loops(variant: &Variant, target: &Target) -> (Scheduled, Target) {
    let (block_len, target) = (schedule::block_len(&variant.kernel, target), cpu::target_of(variant, target));
    let kernel = cpu::prepared(variant);
    let scheduled = cpu::schedule(&kernel, variant, block_len, &target);
    let coalesced = simplify::with_coalesced_accesses(scheduled.func);
    (Scheduled { func: simplify::with_neighbouring_loads(&coalesced), ..scheduled }, target)
}

/// The shader of a kernel for a layout of bindings, ready to be emitted, and its cost. Its inputs and
/// outputs are numbered as the bindings of a dispatch are.
pub fn gpu_kernel(schedule: &Schedule, layout: &Layout) -> Result<(Func, Estimate)> {
    let in_cells = runs::lower(schedule.build(), schedule, layout);
    let in_pieces = pieces::lower(&in_cells, &schedule.columns(), layout);
    let lowered = lower(&in_pieces, schedule.reporting(), schedule.target())?;
    let has_arithmetic_loop = loop_count(&lowered) > loop_count(&in_pieces);
    let estimate = schedule.estimate(&lowered, has_arithmetic_loop);
    let hidden = opaque::lower(lowered, schedule.zero_word(), Loads::MayAlias);
    Ok((canary::guard(hidden, has_arithmetic_loop, schedule), estimate))
}

/// The shader of a routine for a layout of bindings, ready to be emitted.
pub fn gpu_routine(schedule: &RoutineSchedule, layout: &Layout) -> Result<Func> {
    let columns = schedule.columns();
    let swizzled = banks::swizzle(&schedule.routine.func, columns.gpu);
    let in_pieces = pieces::lower(&schedule.offset_units(&swizzled), &columns, layout);
    let lowered = lower(&in_pieces, Reporting::Fast, schedule.target())?;
    Ok(opaque::lower(lowered, schedule.zero_word(), Loads::Distinct))
}

/// Turns a scheduled kernel into one that an emitter can translate operation by operation.
pub fn lower(scheduled: &Func, reporting: Reporting, target: &Target) -> Result<Func> {
    let legalization: [fn(&Func, &Target) -> Func; 10] = [
        modular::lower,
        carryless::lower,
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
    // IFMA's 52-bit digits pay only in vectors. If the vectorizer left no such product, start again without
    // them.
    if has_digits && !multiplies_digits(&func) {
        return lower(scheduled, reporting, &Target { has_ifma: false, ..target.clone() });
    }
    Ok(func)
}

fn loop_count(func: &Func) -> usize {
    let mut count = 0;
    func.body.walk(&mut |stmt| count += usize::from(matches!(stmt, Stmt::Loop(_))));
    count
}

/// Tests run with debug assertions, and so check the result of every pass.
fn verified<T>(ir: &T, verify: impl Fn(&T) -> Result<()>) -> Result<()> {
    if cfg!(debug_assertions) { verify(ir) } else { Ok(()) }
}
