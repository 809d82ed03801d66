//! Refuses the sizes of a graph's arrays before any of them is computed.

use accfuse_compiler::Result;
use accfuse_compiler::fault::{byte_count, element_count};
use accfuse_compiler::graph::{Graph, Node, NodeId};
use accfuse_compiler::q15::Pass;
use cranelift_entity::EntitySet;

use crate::arrays::Run;

/// The nodes that compute or check extents from the call's scalars alone.
pub fn shape_arithmetic(graph: &Graph) -> EntitySet<NodeId> {
    let mut scalar = EntitySet::new();
    for (id, node) in &graph.nodes {
        let is_scalar = match node {
            Node::Scalar { .. } | Node::Count(_) | Node::Require(..) => true,
            Node::Map { input, .. } | Node::Compute(input, _) => input.shape.is_empty(),
            _ => false,
        };
        if is_scalar && node.extents().chain(node.operands()).all(|column| scalar.contains(column.node)) {
            scalar.insert(id);
        }
    }
    // Only what a shape needs is moved up. Other scalars stay in order, so that faults come in the order of
    // the program.
    let mut needed = EntitySet::new();
    for (id, node) in graph.nodes.iter().rev() {
        if scalar.contains(id) && matches!(node, Node::Count(_) | Node::Require(..)) {
            needed.insert(id);
        }
        let operands = node.operands().filter(|_| needed.contains(id));
        let used = Vec::from_iter(node.extents().chain(operands).map(|column| column.node));
        needed.extend(used.into_iter().filter(|&used| scalar.contains(used)));
    }
    needed
}

impl Run<'_, '_> {
    /// Fails if the extents of a node, which have been computed, are sure to make it fail.
    pub fn check_sizes(&self, id: NodeId) -> Result<()> {
        let node = &self.graph.nodes[id];
        let Some(input) = node.input() else { return Ok(()) };
        let extents = self.extents(&input.shape)?;
        let (len, rows) = extents.split_last().map_or((1, &[][..]), |(&len, rows)| (len, rows));
        match node {
            Node::Transform(_, transform, _) => transform.check(len)?,
            Node::Radix4(_, None) => _ = Pass::of_transform(len)?,
            Node::Radix4(_, Some(twiddles)) => {
                Pass::checked(len, self.extents(&twiddles.sizes)?.try_into().expect("there are three"))?;
            }
            _ => {}
        }
        let count = match node {
            Node::Compute(..) | Node::Split(_) => return Ok(()),
            Node::Fold { .. } | Node::Recurrence { .. } => element_count(rows)?,
            Node::Transform(.., len) => element_count(&[rows, &self.extents(&[*len])?].concat())?,
            Node::Scatter { base, .. } => element_count(&self.extents(&base.shape)?)?,
            _ => element_count(&extents)?,
        };
        let mut bytes = 0u64;
        for k in 0..node.width() {
            bytes = bytes.saturating_add(byte_count(self.graph.ty(id.column(k)), count)? as u64);
        }
        self.interpreter.pool.check_budget(bytes)
    }
}
