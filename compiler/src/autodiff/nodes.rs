//! A uniform numbering of the inputs and the results of any node, controls included, so that a derivative
//! rule can take and give plain lists.

use rustc_hash::FxHashMap;

use super::write::picked;
use crate::graph::{
    Body, Closure, Column, Control, EqualExtents, Flow, Graph, GraphBuilder, Node, Origin, Rule, Shape,
    Shapes, View, rebuild,
};
use crate::ir::{Func, Op};
use crate::kernel::Fold;

/// The columns through which a derivative may reach a node: its [operands](Node::operands), after the scalars
/// if it is a control.
pub(super) fn inputs(node: &Node) -> Vec<Column> {
    if let Node::Control(control) = node { control_inputs(control) } else { node.operands().collect() }
}

/// The scalars and then the columns that a control is given.
pub(super) fn control_inputs(control: &Control) -> Vec<Column> {
    [&control.scalars[..], &control.columns].concat()
}

/// Visits the [`inputs`] of a node that is not a control, each with the shape that the node sees it in.
pub(super) fn inputs_mut(node: &mut Node, mut visit: impl FnMut(&mut Column, &Shape)) {
    let mut visit_all =
        |View { shape, columns }: &mut View| columns.iter_mut().for_each(|column| visit(column, shape));
    node.input_mut().into_iter().for_each(&mut visit_all);
    if let Node::Scatter { base, .. } = node {
        visit_all(base);
    }
    node.closures_mut()
        .flat_map(|closure| &mut closure.reads)
        .for_each(|(column, shape)| visit(column, shape));
}

/// The shape of a column, unless it is a parameter.
pub(super) fn shape_of(graph: &Graph, column: Column) -> Option<Shape> {
    let node = &graph.nodes[column.node];
    Some(match node {
        Node::Scalar { .. } | Node::Input { .. } => return None,
        // The rules number a control's extents as its own columns, even those that it hands on unchanged.
        Node::Control(control) => {
            let arrays = arrays(control, &Vec::from_iter((0..node.width()).map(|k| column.node.column(k))));
            arrays.into_iter().find(|view| view.columns.contains(&column)).unwrap_or_default().shape
        }
        _ => Shapes::default().of(graph, column),
    })
}

/// Groups a list that has an item for each column of a control into the extents and the columns of each
/// array.
pub(super) fn split<T: Clone>(control: &Control, results: &[T]) -> Vec<[Vec<T>; 2]> {
    control.split(results.split_at(control.results().1[0].len()).into())
}

/// The arrays that the columns of a control make up.
pub(super) fn arrays(control: &Control, results: &[Column]) -> Vec<View> {
    control.views(results.split_at(control.results().1[0].len()).into())
}

/// The scalars and then the columns of a body's output, or of some arrays as a control numbers them.
pub(super) fn flat(joined: &View) -> Vec<Column> {
    joined.shape.iter().chain(&joined.columns).copied().collect()
}

/// Which of a control's [`inputs`] each parameter of its bodies is.
pub(super) fn places(outer: &Graph, control: &Control) -> FxHashMap<Node, usize> {
    let nodes = control.bodies.iter().flat_map(|body| body.graph.nodes.values());
    nodes.filter_map(|node| Some((node.clone(), control.place_of(outer, node)?))).collect()
}

/// For each column of a loop or of a custom rule, the number of the input that is its first value.
pub(super) fn state_places(control: &Control) -> impl Iterator<Item = usize> + use<> {
    let ([scalars, columns], first) = (control.state_len(), control.scalars.len());
    (0..scalars).chain(first..first + columns)
}

/// The numbers of the columns of a [`Flow::Custom`] that hold its results, its arguments, and the results'
/// cotangents. Extents are left out.
pub(super) fn custom_parts(control: &Control) -> [Vec<usize>; 3] {
    let Flow::Custom(results) = control.flow else { unreachable!("it has a rule") };
    let arrays = split(control, &Vec::from_iter(0..state_places(control).count()));
    let ends = [0, results as usize, arrays.len() - results as usize, arrays.len()];
    [0, 1, 2].map(|k| arrays[ends[k]..ends[k + 1]].iter().flat_map(|array| array[1].clone()).collect())
}

/// Copies a body into a graph, and gives its scalars and then its columns there.
pub(super) fn inlined(
    builder: &mut GraphBuilder,
    body: &Graph,
    parameter: &dyn Fn(&Node) -> Column,
) -> Vec<Column> {
    let bound =
        |node: &Node| matches!(node, Node::Scalar { .. } | Node::Input { .. }).then(|| vec![parameter(node)]);
    flat(&rebuild(body, builder, |_, id, _| bound(&body.nodes[id]))[0])
}

/// The two bodies of a control, each rewritten by `rewrite`.
pub(super) fn mapped_bodies(control: &Control, rewrite: impl Fn(&Graph) -> Graph) -> [Body; 2] {
    control.bodies.each_ref().map(|body| Body::new(rewrite(&body.graph)))
}

/// Copies a graph and all the bodies nested in it. `add` gets each node with its operands renamed and its
/// bodies copied, and gives its columns.
pub(super) fn rebuild_nested(
    graph: &Graph,
    add: fn(&mut GraphBuilder, Node, &Origin) -> Vec<Column>,
) -> Graph {
    let mut builder = GraphBuilder::default();
    let outputs = rebuild(graph, &mut builder, |builder, id, new| {
        let mut node = graph.nodes[id].renamed(&mut |column, _| new(column));
        if let Node::Control(control) = &mut node {
            control.bodies = mapped_bodies(control, |body| rebuild_nested(body, add));
        }
        Some(add(builder, node, &graph.origins[id]))
    });
    builder.finish(outputs)
}

/// The extents that a graph has checked to be equal.
pub(super) fn equal_extents(graph: &Graph) -> EqualExtents {
    let mut equal = EqualExtents::default();
    for node in graph.nodes.values() {
        if let Node::Require(Rule::SameShape, [left, right]) = node {
            equal.join(left, right);
        }
    }
    equal
}

/// The column of `input` that result `k` of a map's function is, if it returns a parameter unchanged.
pub(super) fn passed_on(input: &View, func: &Func, k: usize) -> Option<Column> {
    Some(input.columns[func.params.iter().position(|&param| param == func.body.results[k])?])
}

/// Whether a combiner adds each of the columns that have a flag.
pub(super) fn adds_columns(combine: &Closure, flags: &[bool]) -> bool {
    Fold::operations(&combine.func).is_some_and(|ops| picked(&ops, flags).iter().all(|&op| op == Op::Add))
}

/// Whether the combiner of a node adds each column.
pub(super) fn is_sum(node: &Node) -> bool {
    let operations = node.closures().next().and_then(|combine| Fold::operations(&combine.func));
    operations.is_some_and(|operations| operations.iter().all(|&op| op == Op::Add))
}
