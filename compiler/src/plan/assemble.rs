//! Turns each cluster into a launch or a control, and interleaves those with the host's shape arithmetic.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::fused::kernel_of;
use super::inline::KernelOperands;
use super::{Control, Host, Launch, Plan, Source, Step, Transformed, Usage, serial};
use crate::Result;
use crate::expand::Expansion;
use crate::fuse::{Cluster, Clustering, Facts};
use crate::graph::{self, Column, Graph, Node, NodeId};
use crate::ir::Type;
use crate::kernel::Kernel;
use crate::target::Target;

/// Plans the body of a loop or a branch. The counter numbers the launches of the whole program.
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
        outputs: host.buffers(facts, facts.graph.columns_of(id)),
        bodies: [body(0)?, body(1)?],
        name: crate::Name(facts.graph.origins[id].name),
    })
}

/// The launch of a cluster. A transform that joins its consumer has none of its own: it is left in
/// `waiting_for_sink` until that consumer's turn.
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
    let (kernel, KernelOperands { inputs, outputs, arguments, sites, nodes }) =
        kernel_of(facts, clustering, cluster, host);
    let first_output = host.plan.buffers.len();
    let id = cluster.members[0];
    let is_table = cluster.members.iter().all(|&id| facts.tables.contains(id))
        && inputs.iter().all(|input| host.tables.contains(input));
    host.tables.extend(outputs.iter().filter(|_| is_table));
    let usage = usage(facts, id, &inputs, is_table);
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
    let result = host.plan.buffers[first_output];
    // The source stores the elements, which for a real transform have another type than the results.
    host.plan.buffers[first_output].0 = facts.graph.ty(input.columns[0]);
    let transformed =
        Some(Box::new(Transformed { transform: transform.clone(), source: own, donated: None }));
    if let Some(waiting) = waiting_for_sink.get_mut(&id) {
        *waiting = transformed;
        return None;
    }
    // No consumer takes the results from the last pass, so a kernel that only copies them stands in for one.
    host.sources.insert(id.column(0), Source::Buffer(first_output + 1));
    host.plan.buffers.push(result);
    let kernel = Arc::new(Kernel::copy(result.0));
    Some(Launch {
        expansion: Expansion::plain(&kernel, target).into(),
        kernel,
        arguments,
        inputs: vec![Source::Buffer(first_output)],
        donated: Vec::new(),
        outputs: vec![first_output + 1],
        sites: Vec::new(),
        operations: Vec::new(),
        refusals: Vec::new(),
        number: 0,
        usage,
        transformed,
    })
}

/// The usage of the launch whose first member is `id`, and whose kernel has these inputs.
fn usage(facts: &Facts, id: NodeId, inputs: &IndexSet<Column, FxBuildHasher>, is_table: bool) -> Usage {
    match &facts.graph.nodes[id] {
        Node::Recurrence { .. } => Usage::Recurrence,
        Node::Scatter { .. } => Usage::InPlace,
        Node::Order(_, gives) => Usage::Order(*gives),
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
    }
}
