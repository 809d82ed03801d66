//! Puts kernels and the host's steps in order, and frees each buffer after its last reader.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::inline::{Operands, fuse};
use super::{Control, Host, Launch, Plan, Source, Step, Transformed, Usage, serial};
use crate::Result;
use crate::expand::Expansion;
use crate::fuse::{Cluster, Clustering, Facts};
use crate::graph::{self, Graph, Node, NodeId};
use crate::ir::{Memory, Op, Type};
use crate::kernel::Kernel;
use crate::target::Target;

/// Plans the body of a loop or a branch, after so many launches. It adds the body's own to them.
type PlanBody<'a> = &'a dyn Fn(Graph, &mut usize) -> Result<Plan>;

/// The plan of a clustered graph. The host checks every shape as early as it can.
pub(crate) fn assemble(
    facts: &Facts,
    clustering: &Clustering,
    target: &Target,
    plan_body: PlanBody,
    launches: &mut usize,
) -> Result<Plan> {
    let mut host = Host::new(facts);
    let on_host = facts.graph.nodes.keys().filter(|&id| facts.is_on_host(id));
    let (late, early): (Vec<NodeId>, Vec<NodeId>) = on_host.partition(|&id| facts.is_late(id));
    let mut waiting = early.into_iter().chain(late).peekable();
    let sunk = clustering.clusters.iter().filter_map(|cluster| cluster.transformed);
    let mut waiting_for_sink = sunk.map(|id| (id, None)).collect();
    for cluster in clustering.clusters.iter().map(Some).chain([None]) {
        while let Some(id) = waiting.next_if(|&id| host.can_evaluate(facts, id)) {
            host.evaluate(facts, id);
        }
        let Some(cluster) = cluster else { break };
        if let Some(launch) = serial::launch(facts, cluster.members[0], target, &mut host) {
            host.push_launch(launch, launches);
        } else if let Node::Control(node) = &facts.graph.nodes[cluster.members[0]] {
            let control = control(facts, cluster.members[0], node, &mut host, plan_body, launches)?;
            host.push(Step::Control(host.plan.controls.len()));
            host.plan.controls.push(control);
        } else if let Some(launch) =
            launch(facts, clustering, cluster, target, &mut host, &mut waiting_for_sink)
        {
            host.push_launch(launch, launches);
        }
    }
    for view in &facts.graph.outputs {
        let extents = host.extents(facts, &view.shape);
        host.plan.extents.extend(extents);
        let columns = Vec::from_iter(view.columns.iter().map(|&column| host.source(facts, column)));
        host.plan.columns.extend(columns);
    }
    Ok(host.plan)
}

fn control(
    facts: &Facts,
    id: NodeId,
    node: &graph::Control,
    host: &mut Host,
    plan_body: PlanBody,
    launches: &mut usize,
) -> Result<Control> {
    let mut body = |k: usize| plan_body(Graph::clone(&node.bodies[k].graph), launches).map(Arc::new);
    host.location = facts.graph.origins[id].location;
    Ok(Control {
        flow: node.flow,
        scalars: host.extents(facts, &node.scalars).into_vec(),
        inputs: node.columns.iter().map(|&column| host.source(facts, column)).collect(),
        donated: (0..node.overwritten().len()).collect(),
        outputs: host.buffers(facts, (0..facts.graph.nodes[id].width()).map(|k| id.column(k))),
        bodies: [body(0)?, body(1)?],
        name: crate::Name(facts.graph.origins[id].name),
    })
}

/// The launch of a cluster, unless it is a transform that runs with its consumer.
fn launch(
    facts: &Facts,
    clustering: &Clustering,
    cluster: &Cluster,
    target: &Target,
    host: &mut Host,
    waiting_for_sink: &mut FxHashMap<NodeId, Option<Box<Transformed>>>,
) -> Option<Launch> {
    let origins = &facts.graph.origins;
    host.location = origins[cluster.members[cluster.members.len() - 1]].location;
    let (kernel, Operands { inputs, outputs, arguments, sites, nodes }) =
        fuse(facts, clustering, cluster, host);
    let first = host.plan.buffers.len();
    let id = cluster.members[0];
    let is_table = cluster.members.iter().all(|&id| facts.tables.contains(id))
        && inputs.iter().all(|input| host.tables.contains(input));
    host.tables.extend(outputs.iter().filter(|_| is_table));
    let usage = match &facts.graph.nodes[id] {
        Node::Recurrence { .. } => Usage::Recurrence,
        Node::Scatter { .. } => Usage::InPlace,
        Node::Order(_) => Usage::Order,
        Node::Scan { .. } => Usage::Scan,
        Node::Histogram { .. } => Usage::Histogram,
        Node::Split(input) => {
            Usage::Split(if facts.graph.ty(input.columns[0]) == Type::Bool { 1 } else { 256 })
        }
        Node::Radix4(_, twiddles) => Usage::Radix4(
            twiddles.as_ref().and_then(|twiddles| inputs.get_index_of(&facts.original(twiddles.table))),
        ),
        _ if is_table => Usage::Table,
        _ => Usage::Plain,
    };
    let kernel = Arc::new(kernel);
    let expansion = usage.expansion(&kernel, target);
    let operation = |id: &NodeId| origins[*id].operation();
    let refusal = |id| Some((operation(id), *clustering.refusals.get(id)?));
    let bases = facts.graph.nodes[id].overwritten().iter().map(|&column| host.source(facts, column));
    let own = Launch {
        inputs: inputs.iter().map(|column| host.sources[column]).chain(bases).collect(),
        donated: vec![false; kernel.updated_arrays()],
        number: 0,
        refusals: cluster.members.iter().filter_map(refusal).collect(),
        usage,
        kernel,
        expansion: expansion.into(),
        arguments,
        outputs: host.buffers(facts, outputs),
        sites: sites.into_values().collect(),
        operations: nodes.iter().map(operation).collect(),
        transformed: cluster.transformed.and_then(|id| waiting_for_sink.remove(&id)?),
    };
    let Node::Transform(input, transform, len) = &facts.graph.nodes[id] else { return Some(own) };
    let arguments = vec![host.count(facts, &[*len]), own.arguments[Kernel::ROWS]];
    let buffer = host.plan.buffers[first];
    // The source stores the elements, which for a real transform have another type than the results.
    host.plan.buffers[first].0 = facts.graph.ty(input.columns[0]);
    let transformed =
        Some(Box::new(Transformed { transform: transform.clone(), source: own, donated: None }));
    if let Some(waiting) = waiting_for_sink.get_mut(&id) {
        *waiting = transformed;
        return None;
    }
    host.sources.insert(id.column(0), Source::Buffer(first + 1));
    host.plan.buffers.push(buffer);
    let (kernel, inputs, outputs) =
        (Arc::new(Kernel::copy(buffer.0)), vec![Source::Buffer(first)], vec![first + 1]);
    Some(Launch {
        expansion: Expansion::plain(&kernel, target).into(),
        kernel,
        arguments,
        inputs,
        donated: Vec::new(),
        outputs,
        sites: Vec::new(),
        operations: Vec::new(),
        refusals: Vec::new(),
        number: 0,
        usage,
        transformed,
    })
}

/// Puts a release after the last use of each buffer.
pub(crate) fn release_buffers(plan: &mut Plan) {
    let mut needed_later = FxHashSet::from_iter(plan.columns.iter().copied());
    let mut reversed = Vec::new();
    for (step, location) in plan.steps.drain(..).rev() {
        let touched = match step {
            Step::ReadBack(source, ..) => vec![source],
            Step::Control(k) => {
                let Control { inputs, outputs, donated, .. } = &mut plan.controls[k];
                donated.retain(|&k| is_last_use(inputs, k, &needed_later));
                inputs.iter().copied().chain(outputs.iter().map(|&buffer| Source::Buffer(buffer))).collect()
            }
            Step::Launch(k) => {
                let launch = &mut plan.launches[k];
                for (k, is_donated) in (launch.inputs.len() - launch.donated.len()..).zip(&mut launch.donated)
                {
                    *is_donated = is_last_use(&launch.inputs, k, &needed_later);
                }
                find_donated(launch, &|source| needed_later.contains(source));
                let outputs = launch.outputs.iter().map(|&buffer| Source::Buffer(buffer));
                launch.parts().flat_map(|part| part.inputs.iter().copied()).chain(outputs).collect()
            }
            _ => Vec::new(),
        };
        let ended =
            touched.into_iter().filter(|&source| needed_later.insert(source)).filter_map(
                |source| match source {
                    Source::Buffer(buffer) => Some(buffer),
                    _ => None,
                },
            );
        reversed.extend(ended.map(|buffer| (Step::Release(buffer), location)));
        reversed.push((step, location));
    }
    plan.steps.extend(reversed.into_iter().rev());
}

fn is_last_use(inputs: &[Source], k: usize, needed_later: &FxHashSet<Source>) -> bool {
    !needed_later.contains(&inputs[k]) && inputs.iter().filter(|&&input| input == inputs[k]).count() == 1
}

/// A transform reads all of a row before it writes any, so an input that is read at its own position can make way.
fn find_donated(launch: &mut Launch, is_needed_later: &dyn Fn(&Source) -> bool) {
    let Some(Transformed { source, donated, .. }) = launch.transformed.as_deref_mut() else { return };
    let element = &source.kernel.element;
    let is_aligned = |input: usize| {
        let mut loads = element
            .insts
            .values()
            .filter(|inst| inst.op.access().is_some_and(|at| at.memory == Memory::Input(input as u32)));
        loads.clone().next().is_some() && loads.all(|load| element[load.args[0]].op == Op::Position)
    };
    let is_needed_later = |input: &Source| is_needed_later(input) || launch.inputs.contains(input);
    let is_read_earlier = |input| source.transforms().any(|earlier| earlier.source.inputs.contains(input));
    *donated = (source.inputs.len() - source.stored_inputs().len()..source.inputs.len()).find(|&k| {
        let is_free = !is_needed_later(&source.inputs[k]) && !is_read_earlier(&source.inputs[k]);
        is_free && launch.kernel.outputs().next() == Some(source.kernel.inputs[k]) && is_aligned(k)
    });
    find_donated(source, &is_needed_later);
}
