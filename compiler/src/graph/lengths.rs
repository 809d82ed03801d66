//! Makes a graph check that each column is as long as every view of it says.
//!
//! A traced graph is right by construction, and kernels rely on that. One from a file may not be, and neither
//! may a stage of a sharded program, whose lengths come from other processes. Each length that cannot be
//! proved gets a check on the host, so no kernel ever runs past the end of a column.

use super::{
    Body, Column, EqualExtents, Graph, GraphBuilder, Node, Origin, Rule, Shape, Shapes, Signature, View,
    rebuild,
};
use crate::expand::writer::{Writer, array};
use crate::transform::Transform;

/// `graph` with those checks. `origin` is that of its parameters, and `arrays` gives its results as arrays.
pub(crate) fn with_checked_lengths(
    graph: &Graph,
    signature: &Signature,
    origin: &Origin,
    arrays: &dyn Fn(&[View]) -> Vec<View>,
) -> Graph {
    checked(graph, signature, &[], origin, arrays)
}

/// `equals[k]` is the number of an earlier scalar that is known to equal scalar `k`, or else `k`.
fn checked(
    graph: &Graph,
    signature: &Signature,
    equals: &[usize],
    origin: &Origin,
    arrays: &dyn Fn(&[View]) -> Vec<View>,
) -> Graph {
    let mut builder = GraphBuilder::default();
    let (scalars, shapes) = signature.declare(&mut builder, origin);
    let mut lengths = Lengths { shapes, equal: EqualExtents::default() };
    scalars.iter().zip(equals).for_each(|(&scalar, &k)| lengths.equal.join(&[scalar], &[scalars[k]]));
    let outputs = rebuild(graph, &mut builder, |builder, id, new| {
        let origin = graph.origins[id].extended();
        let node = graph.nodes[id].renamed(&mut |column, _| new(column));
        let node = lengths.node(&mut Writer::new(builder, &origin), node);
        Some(builder.add_columns(node, &graph.origins[id]))
    });
    arrays(&outputs).iter().for_each(|view| lengths.view(&mut Writer::new(&mut builder, origin), view));
    builder.finish(outputs)
}

struct Lengths {
    shapes: Shapes,
    equal: EqualExtents,
}

impl Lengths {
    /// Adds the checks that must come before a node.
    fn node(&mut self, w: &mut Writer, mut node: Node) -> Node {
        node.extents().for_each(|extent| self.column(w, extent, &[]));
        node.input().into_iter().for_each(|input| self.view(w, input));
        for (column, shape) in node.closures().flat_map(|closure| &closure.reads) {
            self.view(w, &array(shape, &[&[*column]]));
        }
        match &mut node {
            Node::Require(Rule::SameShape, [left, right]) => self.equal.join(left, right),
            Node::Require(Rule::SameCount | Rule::NoEmptyRow, shapes) => {
                shapes.iter().filter(|shape| shape.len() > 1).for_each(|shape| _ = w.count(shape))
            }
            Node::Fold { input, seed: None, .. } => {
                w.add(Node::Require(Rule::NoEmptyRow, [input.shape.clone(), Shape::new()]));
            }
            Node::Scatter { base, .. } => self.view(w, base),
            Node::Radix4(_, Some(twiddles)) => self.column(w, twiddles.table, &twiddles.sizes[2..]),
            Node::Transform(input, transform, len) => {
                self.transform(w, transform, [input.shape[input.shape.len() - 1], *len]);
                w.count(&[&input.shape[..input.shape.len() - 1], &[*len]].concat());
            }
            Node::Control(control) => {
                if control.flow.has_state() {
                    control
                        .views([&control.scalars, &control.columns])
                        .iter()
                        .for_each(|view| self.view(w, view));
                }
                let class = |extent| self.equal.class(extent);
                let (scalars, signature) = self.shapes.signature(w.builder.graph(), control, class);
                let first_equal = |k: usize| {
                    (control.state_len()[0]..k).find(|&j| class(scalars[j]) == class(scalars[k])).unwrap_or(k)
                };
                let equals = Vec::from_iter((0..scalars.len()).map(first_equal));
                control.bodies = [0, 1].map(|k| {
                    let arrays = |outputs: &[View]| control.views_of(k, &outputs[0]);
                    Body::new(checked(&control.bodies[k].graph, &signature, &equals, w.origin(), &arrays))
                });
                control.scalars = scalars;
            }
            _ => {}
        }
        node
    }

    /// Checks the two lengths of a transform. The spectrum of `n` real numbers has `n / 2 + 1` elements, or
    /// none if `n` is 0.
    fn transform(&mut self, w: &mut Writer, transform: &Transform, mut lens: [Column; 2]) {
        if transform.is_real() {
            let real = &mut lens[usize::from(transform.is_inverse)];
            *real =
                w.map(&array(&[], &[&[*real]]), None, |_, n| vec![((n[0] >> 1) + 1).min(n[0])]).columns[0];
        }
        self.require(w, Rule::SameShape, &lens[..1], &lens[1..]);
    }

    fn view(&mut self, w: &mut Writer, view: &View) {
        view.shape.iter().for_each(|&extent| self.column(w, extent, &[]));
        if !view.shape.is_empty() {
            w.add(Node::Count(view.shape.clone()));
        }
        view.columns.iter().for_each(|&column| self.column(w, column, &view.shape));
    }

    fn column(&mut self, w: &mut Writer, column: Column, shape: &[Column]) {
        let made = self.shapes.of(w.builder.graph(), column);
        self.require(w, Rule::SameCount, &made, shape);
    }

    fn require(&self, w: &mut Writer, rule: Rule, left: &[Column], right: &[Column]) {
        if left != right && self.factors(w.builder.graph(), left) != self.factors(w.builder.graph(), right) {
            w.add(Node::Require(rule, [left.into(), right.into()]));
        }
    }

    /// The classes of the extents whose product is the count of a shape, in order.
    fn factors(&self, graph: &Graph, shape: &[Column]) -> Vec<Column> {
        /// Nested counts could expand to exponentially many factors.
        const MOST_STEPS: usize = 64;
        let (mut factors, mut pending, mut steps) = (Vec::new(), shape.to_vec(), 0..MOST_STEPS);
        while let Some(extent) = pending.pop() {
            match &graph.nodes[self.equal.class(extent).node] {
                Node::Count(shape) if steps.next().is_some() => pending.extend(shape),
                _ => factors.push(self.equal.class(extent)),
            }
        }
        factors.sort_unstable();
        factors
    }
}
