//! The cost model of fusion. The *cone* of a map is the map with all those that would be inlined into it. Its
//! cost decides whether the map is computed again for each reader, or stored.

use cranelift_entity::{EntitySet, SecondaryMap};

use super::Facts;
use super::summary::Summary;
use crate::graph::{Graph, Node, NodeId};

/// What a load is taken to cost, in operations.
const LOAD_COST: usize = 4;
/// The most that an element may cost to be computed again rather than stored and loaded.
pub(super) const CHEAP: usize = 24;
/// The same for an *outer product*: a map that reads only broadcast operands, such as the distances between
/// all pairs of points. Its operands stay in the cache, and its result might not fit in memory.
const CHEAP_IN_OUTER_PRODUCT: usize = 400;

#[derive(Clone, Copy, Default)]
pub(super) struct Cone {
    pub cost: usize,
    pub loads: usize,
    pub has_edges: bool,
    /// Whether it loads an array as large as itself. If it only loads smaller ones, it is an outer product.
    is_dense: bool,
}

impl Cone {
    /// The most that it may cost to be computed once in each of several kernels.
    pub fn most_cost(self) -> usize {
        if self.loads > 0 && !self.is_dense { CHEAP_IN_OUTER_PRODUCT } else { CHEAP }
    }

    pub fn is_cheap_outer_product(self) -> bool {
        self.loads > 0 && !self.is_dense && self.cost <= CHEAP_IN_OUTER_PRODUCT
    }
}

pub(super) fn cones(facts: &Facts) -> SecondaryMap<NodeId, Cone> {
    let (mut cones, mut readers) =
        (SecondaryMap::<NodeId, Cone>::new(), SecondaryMap::<NodeId, (Option<NodeId>, usize)>::new());
    for (id, summary) in &facts.summaries {
        for column in summary.operands() {
            let (last, count) = readers[column.node];
            readers[column.node] = (Some(id), count + usize::from(last != Some(id)));
        }
    }
    for (id, summary) in &facts.summaries {
        let has_several_axes = facts.graph.nodes[id].input().is_some_and(|input| input.shape.len() > 1);
        let lists = summary
            .gathers
            .iter()
            .map(|gather| (&gather.columns, gather.is_broadcast))
            .chain([(&summary.aligned, false)]);
        let operands = lists.flat_map(|(columns, is_broadcast)| {
            let cones = &cones;
            // A costly map that several readers share, or that is broadcast, will be stored. So it costs its
            // readers only a load.
            let is_shared = |id: NodeId| {
                (is_broadcast || readers[id].1 > 1)
                    && cones[id].cost > cones[id].most_cost()
                    && !facts.summaries[id].is_view
            };
            Vec::from_iter(columns.iter().enumerate().map(|(k, column)| {
                let cone = match &facts.graph.nodes[column.node] {
                    _ if facts.is_on_host(column.node) => Cone::default(),
                    Node::Map { .. } if k > 0 && columns[k - 1].node == column.node => Cone::default(),
                    Node::Map { input, .. } if input.shape.is_empty() => {
                        Cone { loads: 0, ..cones[column.node] }
                    }
                    Node::Map { .. } if !is_shared(column.node) => cones[column.node],
                    _ => Cone { cost: LOAD_COST, loads: 1, has_edges: false, is_dense: true },
                };
                Cone { is_dense: cone.is_dense && !is_broadcast, ..cone }
            }))
        });
        // The indices of a view merge with those of its reader.
        let own = Cone {
            cost: if summary.is_view { 0 } else { summary.cost },
            loads: 0,
            has_edges: summary.has_edges,
            is_dense: false,
        };
        let cone = operands.fold(own, |all, one| Cone {
            cost: all.cost.saturating_add(one.cost),
            loads: all.loads.saturating_add(one.loads),
            has_edges: all.has_edges || one.has_edges,
            is_dense: all.is_dense || one.is_dense,
        });
        cones[id] = Cone { is_dense: cone.is_dense || !has_several_axes && cone.loads > 0, ..cone };
    }
    cones
}

/// The maps of a graph that are better stored than computed a second time.
pub(crate) fn costly_maps(graph: &Graph) -> EntitySet<NodeId> {
    maps_where(graph, |summary, cone| !summary.is_view && cone.cost > cone.most_cost())
}

/// The maps of a graph that load no array as large as themselves, such as outer products.
pub(crate) fn tables(graph: &Graph) -> EntitySet<NodeId> {
    maps_where(graph, |_, cone| !cone.is_dense)
}

fn maps_where(graph: &Graph, test: impl Fn(&Summary, Cone) -> bool) -> EntitySet<NodeId> {
    let (facts, mut found) = (Facts::of(graph), EntitySet::new());
    let cones = cones(&facts);
    found.extend(graph.nodes.keys().filter(|&id| test(&facts.summaries[id], cones[id])));
    found
}
