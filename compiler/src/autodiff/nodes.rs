//! The operands and the results of nodes, by number.

use rustc_hash::FxHashMap;

use crate::graph::{Column, Control, Flow, Graph, GraphBuilder, Node, Rule, Shape, View, rebuild};
use crate::ir::Op;
use crate::kernel::Fold;

/// The columns that a derivative may come through: the scalars and the columns of a control, and else the
/// [operands](Node::operands).
pub(super) fn inputs(node: &Node) -> Vec<Column> {
    let scalars = if let Node::Control(control) = node { &control.scalars[..] } else { &[] };
    scalars.iter().copied().chain(node.operands()).collect()
}

/// The same for a node that is no control, each with the shape that the node sees it in.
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
pub(super) fn shape_of(graph: &Graph, Column { node: id, index }: Column) -> Option<Shape> {
    let node = &graph.nodes[id];
    let rows = |input: &View| Shape::from_slice(&input.shape[..input.shape.len() - 1]);
    Some(match node {
        Node::Scalar { .. } | Node::Input { .. } => return None,
        Node::Fold { input, .. } => rows(input),
        Node::Recurrence { input, init, .. }
            if index as usize + init.func.body.results.len() >= node.width() =>
        {
            rows(input)
        }
        Node::Transform(input, _, len) => rows(input).into_iter().chain([*len]).collect(),
        Node::Scatter { base, .. } => base.shape.clone(),
        Node::Split(_) => Shape::from_elem(id.column(0), usize::from(index > 0)),
        Node::Control(control) => {
            let arrays = arrays(control, &Vec::from_iter((0..node.width()).map(|k| id.column(k))));
            arrays
                .into_iter()
                .find(|view| view.columns.contains(&id.column(index as usize)))
                .unwrap_or_default()
                .shape
        }
        _ => node.input().map_or_else(Shape::new, |input| input.shape.clone()),
    })
}

/// Something for each column of a control, as the extents and the columns of its arrays.
pub(super) fn split<T: Clone>(control: &Control, results: &[T]) -> Vec<[Vec<T>; 2]> {
    control.split(results.split_at(control.results().1[0].len()).into())
}

/// The arrays that the columns of a control make up.
pub(super) fn arrays(control: &Control, results: &[Column]) -> Vec<View> {
    split(control, results)
        .into_iter()
        .map(|[shape, columns]| View { shape: shape.into(), columns: columns.into() })
        .collect()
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

/// For each column of a control that has a state, the input that it starts as.
pub(super) fn state_places(control: &Control) -> impl Iterator<Item = usize> + use<> {
    let ([scalars, columns], first) = (control.state_len(), control.scalars.len());
    (0..scalars).chain(first..first + columns)
}

/// The columns of a [`Flow::Custom`] that are the elements of its results, of its arguments, and of the cotangents.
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

/// The extents that a graph has checked to be equal.
pub(super) struct EqualExtents(FxHashMap<Column, Column>);

impl EqualExtents {
    pub fn of(graph: &Graph) -> Self {
        let mut this = Self(FxHashMap::default());
        for node in graph.nodes.values() {
            let Node::Require(Rule::SameShape, [left, right]) = node else { continue };
            for (&a, &b) in left.iter().zip(right) {
                let (a, b) = (this.first(a), this.first(b));
                this.0.extend((a != b).then_some((a.max(b), a.min(b))));
            }
        }
        this
    }

    /// The earliest that must equal a column.
    pub fn first(&self, mut column: Column) -> Column {
        while let Some(&earlier) = self.0.get(&column) {
            column = earlier;
        }
        column
    }
}

/// Whether the combiner of a node adds each column.
pub(super) fn is_sum(node: &Node) -> bool {
    let operations = node.closures().next().and_then(|combine| Fold::operations(&combine.func));
    operations.is_some_and(|operations| operations.iter().all(|&op| op == Op::Add))
}
