//! Groups nodes into kernels, greedily, in one sweep from the results back to the arguments.
//!
//! When a node's turn comes all its consumers are placed, so it knows every context in which its
//! elements are wanted. Each cluster has a *level*, and higher levels run first. Stored data only
//! ever flows to a lower level, which rules out cycles without a search for them.

use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap, entity_impl};
use rustc_hash::{FxHashMap, FxHashSet};

use super::aliases::{Aliases, aliases};
use super::cones::{CHEAP, Cone, cones};
use super::summary::Reuse;
use super::{Facts, Refusal};
use crate::graph::{Column, Node, NodeId, Shape};
use crate::kernel::Fold;
use crate::target::Target;

/// The most that a map's element may cost to be inlined where it is [reused at edges](Reuse::AtEdges). A
/// schedule with regions computes it only once there.
const CHEAP_AT_EDGES: usize = 96;
/// How deep reads by index of inlined maps may nest.
const MOST_DEPTH: u8 = 12;
/// How deep the branches of a map may nest, if it is to be inlined into a read by index.
const MOST_NESTING: usize = 4;
/// How many clusters of the same shape a node tries to join, the newest first.
const SIBLINGS_TRIED: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct ClusterId(u32);
entity_impl!(ClusterId);

/// The nodes of one kernel.
pub(crate) struct Cluster {
    /// The shape that it runs over.
    pub shape: Shape,
    /// The nodes whose results it writes, in the graph's order.
    pub members: Vec<NodeId>,
    /// Whether its one member [takes whole rows](Node::takes_whole_rows). Its kernel then only computes that
    /// member's operands.
    pub takes_whole_rows: bool,
    /// A transform whose results only this cluster reads, each at its own position. The kernel can then join
    /// the transform's last pass.
    pub transformed: Option<NodeId>,
    level: usize,
    size: usize,
    /// What it reads and writes, if nothing more is fused into it.
    columns: FxHashSet<Column>,
    /// Whether its folds commute, once it has one. Only those that do are vectorised, so the two kinds do not
    /// share a kernel.
    commutes: Option<bool>,
    /// Whether a producer has been placed above it, so that its level may no longer rise.
    is_pinned: bool,
    /// True if its member is a transform that feeds another through element-wise work only, so that both can
    /// run in one pass.
    is_chained: bool,
}

/// Where each node of a graph is computed.
pub(crate) struct Clustering {
    /// In the order in which they run.
    pub clusters: Vec<Cluster>,
    /// The nodes that are computed wherever they are read.
    pub inlined: EntitySet<NodeId>,
    /// The columns that are written to memory.
    pub stored: FxHashSet<Column>,
    /// The nodes that another kernel loads, and why.
    pub refusals: FxHashMap<NodeId, Refusal>,
    /// The views that an update can load from its own outputs.
    pub aliases: Aliases,
}

/// A place in a kernel where an element is wanted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Context {
    cluster: ClusterId,
    /// Numbers the index expressions; 0 is the kernel's own position.
    index: u32,
    /// The number of reads by index that lead here.
    depth: u8,
    reuse: Reuse,
}

impl Context {
    fn own(cluster: ClusterId) -> Self {
        Self { cluster, index: 0, depth: 0, reuse: Reuse::Once }
    }
}

#[derive(Clone, Copy)]
struct Use {
    column: Column,
    context: Context,
    /// Why it must be loaded, if it comes through a `Compute` or goes to another graph.
    must_load: Option<Refusal>,
}

impl Use {
    /// Whether `cluster` wants the element at its own position, and so can use it as it stores it.
    fn is_served_by(&self, cluster: ClusterId) -> bool {
        self.must_load.is_none() && self.context == Context::own(cluster)
    }
}

#[derive(Clone, Default)]
struct Demand {
    uses: Vec<Use>,
    /// The lowest level that it may have. It must run before the host needs its value, and before any update
    /// overwrites what it reads.
    least_level: usize,
}

struct Sweep<'a> {
    facts: &'a Facts<'a>,
    target: &'a Target,
    cones: SecondaryMap<NodeId, Cone>,
    demands: SecondaryMap<NodeId, Demand>,
    clusters: PrimaryMap<ClusterId, Cluster>,
    by_shape: FxHashMap<Shape, Vec<ClusterId>>,
    /// The level of each node that takes whole rows, once it is placed. It does not rise.
    levels: SecondaryMap<NodeId, Option<usize>>,
    top_level: usize,
    /// The clusters before this one wait for a value that is read back, and keep their level.
    first_movable: usize,
    indices: u32,
    inlined: EntitySet<NodeId>,
    stored: FxHashSet<Column>,
    refusals: FxHashMap<NodeId, Refusal>,
    aliases: Aliases,
}

impl Clustering {
    pub fn of(facts: &Facts, target: &Target) -> Self {
        let graph = facts.graph;
        let mut sweep = Sweep {
            facts,
            target,
            cones: cones(facts),
            demands: SecondaryMap::new(),
            clusters: PrimaryMap::new(),
            by_shape: FxHashMap::default(),
            levels: SecondaryMap::new(),
            top_level: 0,
            first_movable: 0,
            indices: 0,
            refusals: FxHashMap::default(),
            aliases: if target.gpu().is_none() { aliases(facts) } else { Aliases::default() },
            inlined: EntitySet::new(),
            stored: graph.output_columns().map(|column| facts.original(column)).collect(),
        };
        for (id, node) in graph.nodes.iter().rev() {
            if (matches!(node, Node::Map { .. } | Node::Fold { .. }) || node.takes_whole_rows())
                && !facts.is_on_host(id)
            {
                sweep.place(id);
            }
            facts.host_operands(id).for_each(|value| sweep.read_back(value));
        }
        let mut clusters: Vec<Cluster> = sweep.clusters.into_iter().map(|(_, cluster)| cluster).collect();
        clusters.iter_mut().for_each(|cluster| cluster.members.reverse());
        clusters.sort_by_key(|cluster| cluster.level);
        clusters.reverse();
        let Sweep { inlined, stored, refusals, aliases, .. } = sweep;
        Self { clusters, inlined, stored, refusals, aliases }
    }
}

impl Sweep<'_> {
    /// An extent from the device must reach the host, and be checked, before any later node runs.
    fn read_back(&mut self, extent: Column) {
        if !self.facts.is_on_host(extent.node) {
            self.stored.insert(extent);
            self.demands[extent.node].least_level = self.top_level + 1;
            self.first_movable = self.clusters.len();
        }
    }

    /// Decides where a node is computed: inlined into its consumers, stored by one of them, or stored by
    /// another cluster.
    fn place(&mut self, id: NodeId) {
        let node = &self.facts.graph.nodes[id];
        let mut demand = std::mem::take(&mut self.demands[id]);
        let is_result = self.facts.graph.columns_of(id).any(|column| self.stored.contains(&column));
        if !is_result && demand.uses.is_empty() {
            return;
        }
        let mut contexts: Vec<Context> = demand.uses.iter().map(|used| used.context).collect();
        contexts.sort_unstable();
        contexts.dedup();
        let is_map = matches!(node, Node::Map { .. });
        let refusal = demand.uses.iter().find_map(|used| used.must_load).or_else(|| match node {
            Node::Fold { .. } => Some(Refusal::Total),
            _ if !is_map && !matches!(node, Node::Transform(..)) => Some(Refusal::OwnPasses),
            _ if demand.least_level > 0 => Some(Refusal::ReadBack),
            _ if is_result => Some(Refusal::Returned),
            Node::Map { .. } => self.obstacle_to_inlining(id, &contexts),
            _ => None,
        });
        if is_map && refusal.is_none() {
            self.inlined.insert(id);
            contexts.iter().for_each(|&context| self.add(id, context, false));
            return;
        }

        let updates = self.facts.later_updates[id].iter().filter_map(|&update| self.levels[update]);
        demand.least_level = updates.map(|level| level + 1).fold(demand.least_level, usize::max);
        let fused = self.consumer_to_join(id, &demand).filter(|_| is_map);
        let cluster = fused.unwrap_or_else(|| self.sibling_or_new(id, &demand));
        let refusal = refusal.or_else(|| self.join_sink(id, cluster, &demand).err());
        for used in demand.uses.iter().filter(|used| !used.is_served_by(cluster)) {
            self.refusals.extend(refusal.map(|refusal| (id, refusal)));
            self.stored.insert(used.column);
            self.clusters[used.context.cluster].is_pinned = true;
        }
        if let Node::Fold { combine, .. } = node {
            self.clusters[cluster].commutes = Some(Fold::operations(&combine.func).is_some());
        }
        self.clusters[cluster].members.push(id);
        self.levels[id] = node.takes_whole_rows().then_some(self.clusters[cluster].level);
        // A scan or a split goes over its elements twice.
        let reuse =
            if matches!(node, Node::Scan { .. } | Node::Split(_)) { Reuse::Repeated } else { Reuse::Once };
        self.add(id, Context { reuse, ..Context::own(cluster) }, true);
    }

    /// Lets the one consumer of a transform take the results straight from its last pass. That consumer may
    /// feed a second transform, but a chain has no more than two.
    fn join_sink(&mut self, id: NodeId, own: ClusterId, demand: &Demand) -> Result<(), Refusal> {
        let (consumer, facts) = (demand.uses[0].context.cluster, self.facts);
        let Node::Transform(input, _, len) = &facts.graph.nodes[id] else {
            unreachable!("it is a transform")
        };
        let (sink, shape) =
            (&mut self.clusters[consumer], [&input.shape[..input.shape.len() - 1], &[*len]].concat());
        let may_chain =
            || matches!(facts.graph.nodes[sink.members[0]], Node::Transform(..)) && !sink.is_chained;
        let is_free =
            (!sink.takes_whole_rows || may_chain()) && sink.transformed.is_none() && sink.commutes.is_none();
        let is_alike = facts.canonical(&sink.shape) == facts.canonical(&shape);
        if !(is_alike && demand.uses.iter().all(|used| used.is_served_by(consumer))) {
            return Err(Refusal::Scattered);
        }
        is_free.then_some(()).ok_or(Refusal::Occupied)?;
        sink.transformed = Some(id);
        self.clusters[own].is_chained = sink.takes_whole_rows;
        Ok(())
    }

    /// Why a map should be stored, and not computed in each of these contexts.
    fn obstacle_to_inlining(&self, id: NodeId, contexts: &[Context]) -> Option<Refusal> {
        let summary = &self.facts.summaries[id];
        let (cone, reuse) = (self.cones[id], contexts.iter().map(|context| context.reuse).max()?);
        // A view is never copied. If it is read too often, so is its source, which is then stored.
        let most = match (reuse, contexts.len()) {
            _ if summary.is_view => usize::MAX,
            (Reuse::Once, 1) => usize::MAX,
            (Reuse::AtEdges, 1) => CHEAP_AT_EDGES,
            (Reuse::Once, _) => cone.most_cost(),
            _ => CHEAP,
        };
        let is_plain = summary.is_view || cone.loads <= self.facts.graph.nodes[id].width() && !cone.has_edges;
        // A read that is out of bounds computes element 0 instead. In an empty array that element does not
        // exist, so its `while_loop` might never end.
        let may_be_indexed = !summary.has_user_loop && summary.nesting <= MOST_NESTING;
        let is_alias = |&&context: &&Context| {
            context == Context::own(context.cluster)
                && self.aliases.contains_key(&[self.clusters[context.cluster].members[0], id])
        };
        let loading = contexts.iter().filter(|context| !is_alias(context));
        let last = loading.map(|context| self.clusters[context.cluster].level).min();
        match contexts.iter().map(|context| context.depth).max()? {
            _ if last.is_some() && self.facts.overwriters(id).any(|update| self.levels[update] >= last) => {
                Some(Refusal::Overwritten)
            }
            _ if cone.cost > most => Some(Refusal::Repeated(cone.cost, most)),
            _ if reuse == Reuse::Scattered && !is_plain && cone.loads > 0 => Some(Refusal::Gathered),
            1.. if !may_be_indexed => Some(Refusal::Branching),
            depth if depth > MOST_DEPTH => Some(Refusal::Deep(MOST_DEPTH)),
            _ => contexts
                .chunk_by(|a, b| a.cluster == b.cluster)
                .find_map(|same| self.exceeded_limit(id, same[0].cluster, same.len(), false)),
        }
    }

    /// The first of a map's consumers to run, if that can compute and store it on the way.
    fn consumer_to_join(&self, id: NodeId, demand: &Demand) -> Option<ClusterId> {
        let level = |used: &Use| self.clusters[used.context.cluster].level;
        let first = demand.uses.iter().max_by_key(|used| level(used))?;
        let cluster = first.context.cluster;
        let is_in_time =
            demand.uses.iter().all(|used| used.is_served_by(cluster) || level(used) < level(first));
        (is_in_time
            && !self.clusters[cluster].takes_whole_rows
            && demand.least_level <= level(first)
            && self.exceeded_limit(id, cluster, 1, true).is_none())
        .then_some(cluster)
    }

    /// A cluster that runs before all the node's consumers: one of the same shape if any can take it, or else
    /// a new one.
    fn sibling_or_new(&mut self, id: NodeId, demand: &Demand) -> ClusterId {
        let node = &self.facts.graph.nodes[id];
        let after_uses = demand.uses.iter().map(|used| self.clusters[used.context.cluster].level + 1);
        let level = after_uses.fold(demand.least_level, usize::max);
        let commutes = match node {
            Node::Fold { combine, .. } => Fold::operations(&combine.func).is_some(),
            _ => true,
        };
        let takes_whole_rows = node.takes_whole_rows();
        let suits = |&candidate: &ClusterId| {
            let cluster = &self.clusters[candidate];
            let may_rise = || {
                !cluster.is_pinned
                    && candidate.0 as usize >= self.first_movable
                    && demand.uses.iter().all(|used| used.context.cluster != candidate)
            };
            let takes_kind = cluster.transformed.is_none() || matches!(node, Node::Map { .. });
            !takes_whole_rows
                && takes_kind
                && cluster.commutes.unwrap_or(true) == commutes
                && (cluster.level >= level || may_rise())
                && self.exceeded_limit(id, candidate, 1, true).is_none()
        };
        let shape = node.input().map_or_else(Shape::new, |input| input.shape.clone());
        let key = self.facts.canonical(&shape);
        let candidates = self.by_shape.get(&key).into_iter().flatten().rev().take(SIBLINGS_TRIED);
        let sibling =
            candidates.copied().filter(suits).min_by_key(|&c| self.clusters[c].level.abs_diff(level));
        let cluster = sibling.unwrap_or_else(|| {
            self.by_shape
                .entry(key)
                .or_default()
                .extend((!takes_whole_rows).then_some(self.clusters.next_key()));
            self.clusters.push(Cluster {
                shape,
                members: Vec::new(),
                takes_whole_rows,
                transformed: None,
                level,
                size: 0,
                columns: FxHashSet::default(),
                commutes: None,
                is_pinned: false,
                is_chained: false,
            })
        });
        self.clusters[cluster].level = self.clusters[cluster].level.max(level);
        self.top_level = self.top_level.max(level);
        cluster
    }

    /// The columns in memory that a node reads, if none of them is inlined.
    fn loads(&self, id: NodeId) -> impl Iterator<Item = Column> {
        let operands = self.facts.summaries[id].operands().map(|column| self.facts.original(column));
        operands.filter(|column| !self.facts.is_on_host(column.node))
    }

    /// The limit of the target that a cluster would exceed if it took this many copies of a node.
    fn exceeded_limit(
        &self,
        id: NodeId,
        cluster: ClusterId,
        copies: usize,
        is_member: bool,
    ) -> Option<Refusal> {
        let cluster = &self.clusters[cluster];
        let own = self.facts.graph.columns_of(id);
        let is_new = |column: &Column| !cluster.columns.contains(column);
        let mut added: Vec<Column> =
            self.loads(id).chain(own.clone().filter(|_| is_member)).filter(is_new).collect();
        added.sort_unstable();
        added.dedup();
        let removed = own.filter(|column| !is_member && !is_new(column)).count();
        let before = cluster.columns.len();
        let &Target { max_kernel_size, max_columns, .. } = self.target;
        if cluster.size + copies * self.facts.summaries[id].size > max_kernel_size {
            return Some(Refusal::Size(max_kernel_size));
        }
        (before + added.len() - removed > max_columns.max(before)).then_some(Refusal::Columns(max_columns))
    }

    /// Puts a copy of a node in a context, and tells its operands where they are wanted.
    fn add(&mut self, id: NodeId, context: Context, is_member: bool) {
        let facts = self.facts;
        let summary = &facts.summaries[id];
        let loads: Vec<Column> = self.loads(id).collect();
        let cluster = &mut self.clusters[context.cluster];
        cluster.size += summary.size;
        cluster.columns.extend(loads);
        for column in facts.graph.columns_of(id) {
            let _ = if is_member { cluster.columns.insert(column) } else { cluster.columns.remove(&column) };
        }

        let mut want = |columns: &[Column], context, must_load: Option<Refusal>| {
            for &named in columns {
                let column = facts.original(named);
                let must_load = must_load.or((column != named).then_some(Refusal::Requested));
                self.demands[column.node].uses.push(Use { column, context, must_load });
            }
        };
        let node = &facts.graph.nodes[id];
        want(&summary.aligned, context, matches!(node, Node::Control(_)).then_some(Refusal::Controlled));
        if let Node::Scatter { base, .. } = node {
            want(&base.columns, context, Some(Refusal::Updated));
        }
        for gather in &summary.gathers {
            self.indices += 1;
            let reuse = context.reuse.max(gather.reuse);
            want(
                &gather.columns,
                Context { index: self.indices, depth: context.depth + 1, reuse, ..context },
                None,
            );
        }
    }
}
