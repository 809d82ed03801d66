//! Finds the views that only permute axes, and drops those that change nothing.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Closure, Column, Graph, Node};
use crate::ir::Op;

/// For each axis of one array, the axis of another that it corresponds to.
pub(super) type Permutation = SmallVec<[usize; 4]>;

/// If a node only reads arrays with their axes permuted, gives its own axis for each of theirs, and their
/// columns.
pub(super) fn as_permutation(node: &Node) -> Option<(Permutation, Vec<Column>)> {
    let Node::Map { input, closure: Closure { func, reads } } = node else { return None };
    let axis = |&arg| if let Op::Coord(axis) = func[arg].op { Some(usize::from(axis)) } else { None };
    let order: Permutation =
        func[*func.body.results.first()?].args.iter().map(axis).collect::<Option<_>>()?;
    let column = |&result| {
        let Op::Read { slot, .. } = func[result].op else { return None };
        let (column, shape) = &reads[slot as usize];
        let is_alike = func[result].args.iter().map(axis).eq(order.iter().copied().map(Some));
        (is_alike && order.iter().map(|&axis| &input.shape[axis]).eq(shape)).then_some(*column)
    };
    let is_whole = !order.is_empty()
        && order.len() == input.shape.len()
        && (0..order.len()).all(|axis| order.contains(&axis));
    Some((order.clone(), func.body.results.iter().map(column).collect::<Option<_>>().filter(|_| is_whole)?))
}

/// Copy propagation: the readers of an identity view read its source instead.
pub(crate) fn skip_copies(graph: &mut Graph) {
    let mut sources = FxHashMap::<Column, Column>::default();
    for (id, node) in &mut graph.nodes {
        // A `Compute` asks for a stored copy, so it keeps reading the view.
        if !matches!(node, Node::Compute(..)) && node.operands().any(|column| sources.contains_key(&column)) {
            *node = node.renamed(&mut |column, is_scalar| {
                *sources.get(&column).filter(|_| !is_scalar).unwrap_or(&column)
            });
        }
        if let Some((_, columns)) = as_permutation(node).filter(|(order, _)| order.is_sorted()) {
            sources.extend(columns.into_iter().enumerate().map(|(k, source)| (id.column(k), source)));
        }
    }
    let results = graph.outputs.iter_mut().flat_map(|view| &mut view.columns);
    results.for_each(|column| *column = *sources.get(column).unwrap_or(column));
}
