//! The *local* graph: all that one process computes, before it is cut into stages.
//!
//! A graph cannot hold a collective. So the collectives are listed beside it, and their results are extra
//! parameters.

use super::Action;
use crate::graph::{Column, GraphBuilder, Node, NodeId, Origin, Shapes, View};
use crate::ir::Type;
use crate::{Line, Name};

/// The graph of one process, with the collectives that give it further parameters.
pub(super) struct Local {
    pub builder: GraphBuilder,
    /// The number of the process.
    pub process: Column,
    pub exchanges: Vec<Exchange>,
    /// The nodes that run though nothing reads them.
    pub checks: Vec<NodeId>,
    pub shapes: Shapes,
    words: u32,
}

/// A step, on columns of the local graph. Its operands and its results hold their scalars as the shape of the
/// view.
pub(super) struct Exchange {
    pub action: Action,
    pub operands: View,
    /// What is computed before it, though it does not read that.
    pub after: Vec<Column>,
    pub results: View,
    pub operation: (Name, Line),
}

/// The scalars and then the columns of the operands or the results of a step.
pub(super) fn all(view: &View) -> impl Iterator<Item = Column> {
    view.shape.iter().chain(&view.columns).copied()
}

impl Local {
    pub fn new(origin: &Origin) -> Self {
        let mut builder = GraphBuilder::default();
        let process = builder.add(Node::Scalar { ty: Type::U64, word: 0 }, origin).column(0);
        Self {
            builder,
            process,
            exchanges: Vec::new(),
            checks: Vec::new(),
            shapes: Shapes::default(),
            words: 1,
        }
    }

    /// Adds a scalar parameter.
    pub fn scalar(&mut self, ty: Type, origin: &Origin) -> Column {
        let word = self.words;
        self.words += ty.words() as u32;
        self.builder.add(Node::Scalar { ty, word }, origin).column(0)
    }

    /// Adds a parameter that is a column of this shape.
    pub fn column(&mut self, ty: Type, shape: &[Column], origin: &Origin) -> Column {
        self.shapes.inputs.push(shape.into());
        self.builder.add(Node::Input { ty, index: self.shapes.inputs.len() as u32 - 1 }, origin).column(0)
    }

    /// Whether a column passes from step to step as words on the host.
    pub fn is_scalar(&self, column: Column) -> bool {
        let graph = self.builder.graph();
        !matches!(graph.nodes[column.node], Node::Input { .. }) && self.shapes.of(graph, column).is_empty()
    }
}
