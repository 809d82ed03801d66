//! Copies nodes from one graph into another, which is how most passes over a graph rewrite it.

use cranelift_entity::SecondaryMap;

use super::{Closure, Column, Graph, GraphBuilder, Node, NodeId, Shape, View};

/// Gives the new name of a column. Its second argument says whether the column is used as a single value.
pub type Renaming<'r> = &'r mut dyn FnMut(Column, bool) -> Column;

fn rename_all(columns: &mut [Column], are_scalars: bool, other: Renaming) {
    columns.iter_mut().for_each(|column| *column = other(*column, are_scalars));
}

impl View {
    /// The same array with other columns.
    pub fn renamed(&self, other: Renaming) -> Self {
        let mut view = self.clone();
        rename_all(&mut view.shape, true, other);
        rename_all(&mut view.columns, self.shape.is_empty(), other);
        view
    }
}

impl Closure {
    /// The same function of other arrays.
    pub(crate) fn renamed(&self, other: Renaming) -> Self {
        let read = |(column, shape): &(Column, Shape)| {
            let view = View { shape: shape.clone(), columns: [*column][..].into() }.renamed(other);
            (view.columns[0], view.shape)
        };
        Self { func: self.func.clone(), reads: self.reads.iter().map(read).collect() }
    }
}

impl Node {
    /// The same operation on other columns.
    pub(crate) fn renamed(&self, other: Renaming) -> Self {
        let mut node = self.clone();
        node.closures_mut().for_each(|closure| *closure = closure.renamed(other));
        match &mut node {
            Node::Count(shape) => rename_all(shape, true, other),
            Node::Require(_, shapes) => shapes.iter_mut().for_each(|shape| rename_all(shape, true, other)),
            Node::Control(control) => {
                rename_all(&mut control.scalars, true, other);
                rename_all(&mut control.columns, false, other);
            }
            Node::Histogram { bins: extent, .. } | Node::Transform(.., extent) => {
                *extent = other(*extent, true)
            }
            Node::Scatter { base, .. } => *base = base.renamed(other),
            Node::Radix4(_, Some(twiddles)) => {
                twiddles.table = other(twiddles.table, false);
                rename_all(&mut twiddles.sizes, true, other);
            }
            _ => {}
        }
        if let Some(input) = node.input_mut() {
            *input = input.renamed(other);
        }
        node
    }
}

/// Copies `graph` into `builder`, and gives its results there. `rule` may give the columns of a node
/// instead. It is told the new name of each earlier column.
pub(crate) fn rebuild(
    graph: &Graph,
    builder: &mut GraphBuilder,
    mut rule: impl FnMut(&mut GraphBuilder, NodeId, &dyn Fn(Column) -> Column) -> Option<Vec<Column>>,
) -> Vec<View> {
    let mut columns = SecondaryMap::<NodeId, Vec<Column>>::new();
    for (id, node) in &graph.nodes {
        let new = |column: Column| columns[column.node][column.index as usize];
        let own = rule(builder, id, &new);
        columns[id] = own.unwrap_or_else(|| {
            builder.add_columns(node.renamed(&mut |column, _| new(column)), &graph.origins[id])
        });
    }
    graph
        .outputs
        .iter()
        .map(|view| view.renamed(&mut |column, _| columns[column.node][column.index as usize]))
        .collect()
}
