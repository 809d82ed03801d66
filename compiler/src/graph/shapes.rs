//! Finds the shape that each column was made with, and which extents are equal. A column has no shape of its
//! own, and a view may give it another.

use rustc_hash::FxHashMap;

use super::{Column, Control, Flow, Graph, GraphBuilder, Node, NodeId, Origin, Shape};
use crate::ir::Type;

/// The parameters of a graph.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Signature {
    /// The type of each [`Node::Scalar`], in the order of their words.
    pub scalars: Vec<Type>,
    /// The type of each [`Node::Input`], and the scalars that are its extents.
    pub inputs: Vec<(Type, Vec<usize>)>,
}

impl Signature {
    /// The first word of each scalar, and then the total number of words.
    pub fn words(&self) -> Vec<usize> {
        let mut starts = vec![0];
        self.scalars.iter().for_each(|ty| starts.push(starts[starts.len() - 1] + ty.words()));
        starts
    }

    /// Adds the parameters to a graph. Gives the scalars, and the shapes of the inputs.
    pub(crate) fn declare(&self, builder: &mut GraphBuilder, origin: &Origin) -> (Vec<Column>, Shapes) {
        let scalar = |(&ty, word)| builder.add(Node::Scalar { ty, word: word as u32 }, origin).column(0);
        let scalars = Vec::from_iter(self.scalars.iter().zip(self.words()).map(scalar));
        let input = |(index, (ty, extents)): (u32, &(Type, Vec<usize>))| {
            builder.add(Node::Input { ty: *ty, index }, origin);
            extents.iter().map(|&k| scalars[k]).collect()
        };
        let inputs = (0..).zip(&self.inputs).map(input).collect();
        (scalars, Shapes { inputs })
    }
}

/// What must be known beside a graph to tell the shapes of its columns.
#[derive(Default)]
pub(crate) struct Shapes {
    /// That of each [`Node::Input`].
    pub inputs: Vec<Shape>,
}

impl Shapes {
    pub fn of(&self, graph: &Graph, Column { node: id, index }: Column) -> Shape {
        let (node, index) = (&graph.nodes[id], index as usize);
        let own = node.input().map_or(&[][..], |input| &input.shape);
        match node {
            Node::Input { index, .. } => self.inputs[*index as usize].clone(),
            Node::Fold { .. } => own[..own.len() - 1].into(),
            Node::Recurrence { init, axis, .. } if index + init.func.body.results.len() >= node.width() => {
                own[..*axis].iter().chain(&own[axis + 1..]).copied().collect()
            }
            Node::Histogram { .. } | Node::Split(_) | Node::Part(..) if index == 0 => Shape::new(),
            Node::Histogram { bins, .. } => [*bins][..].into(),
            Node::Split(_) | Node::Part(..) => [&[id.column(0)], &own[1..]].concat().into(),
            Node::Scatter { base, .. } => base.shape.clone(),
            Node::Transform(.., len) => [&own[..own.len() - 1], &[*len]].concat().into(),
            Node::Control(control) => result_shape(graph, id, control, index),
            _ => own.into(),
        }
    }

    /// The scalars of a control, extended with any extents of its columns that they lack, and the signature
    /// that its bodies then have. `class` maps equal extents to one name.
    pub fn signature(
        &self,
        graph: &Graph,
        control: &Control,
        class: impl Fn(Column) -> Column,
    ) -> (Vec<Column>, Signature) {
        let (mut scalars, [fixed_scalars, fixed_columns]) = (control.scalars.clone(), control.state_len());
        let places = Vec::from_iter(0..fixed_scalars.max(fixed_columns));
        let state = if control.flow.has_state() { control.split([&places, &places]) } else { Vec::new() };
        let arrays = state.into_iter().filter(|[extents, _]| !extents.is_empty());
        let mut shapes = Vec::from_iter(arrays.flat_map(|[extents, columns]| vec![extents; columns.len()]));
        for &column in &control.columns[fixed_columns..] {
            let place = |extent: Column| {
                let known = (fixed_scalars..scalars.len()).find(|&k| class(scalars[k]) == class(extent));
                known.unwrap_or_else(|| {
                    scalars.push(extent);
                    scalars.len() - 1
                })
            };
            shapes.push(self.of(graph, column).into_iter().map(place).collect());
        }
        let signature = Signature {
            scalars: scalars.iter().map(|&scalar| graph.ty(scalar)).collect(),
            inputs: control.columns.iter().map(|&column| graph.ty(column)).zip(shapes).collect(),
        };
        (scalars, signature)
    }
}

/// The shape of one of a control's columns. An extent that the control passes through unchanged keeps its
/// outer name.
fn result_shape(graph: &Graph, id: NodeId, control: &Control, index: usize) -> Shape {
    let (scalars, numbers) = (control.results().1[0].len(), Vec::from_iter(0..graph.nodes[id].width()));
    let arrays = control.split(numbers.split_at(scalars).into());
    let extents = arrays.into_iter().find(|[_, columns]| columns.contains(&index)).unwrap_or_default();
    let extent = |&k: &usize| {
        let place = |body: usize| {
            let body = &control.bodies[body].graph;
            control.place_of(graph, &body.nodes[body.outputs[0].shape[k].node])
        };
        let kept = place(1).filter(|&own| {
            own < control.scalars.len()
                && Some(own) == if control.flow == Flow::Loop { Some(k) } else { place(0) }
        });
        kept.map_or(id.column(k), |own| control.scalars[own])
    };
    extents[0].iter().map(extent).collect()
}

/// A union-find of the extents that are known to be equal.
#[derive(Default)]
pub(crate) struct EqualExtents(FxHashMap<Column, Column>);

impl EqualExtents {
    /// The earliest extent that equals this one.
    pub fn class(&self, mut extent: Column) -> Column {
        while let Some(&earlier) = self.0.get(&extent) {
            extent = earlier;
        }
        extent
    }

    pub fn classes(&self, shape: &[Column]) -> Shape {
        shape.iter().map(|&extent| self.class(extent)).collect()
    }

    pub fn join(&mut self, left: &[Column], right: &[Column]) {
        for (&left, &right) in left.iter().zip(right) {
            let classes = [left, right].map(|extent| self.class(extent));
            let first = classes[0].min(classes[1]);
            let later = [left, right].into_iter().chain(classes).filter(|&extent| extent != first);
            self.0.extend(later.map(|extent| (extent, first)));
        }
    }

    /// Links each extent straight to its class, so that a long chain of joins is walked only once.
    pub fn compress(&mut self) {
        let mut extents = Vec::from_iter(self.0.keys().copied());
        extents.sort_unstable();
        for extent in extents {
            let class = self.class(extent);
            self.0.insert(extent, class);
        }
    }
}
