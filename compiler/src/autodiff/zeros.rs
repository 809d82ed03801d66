//! Lowers each [`Op::StrongMul`] to a plain product, or to one with a guard that gives 0 for `0 · ∞`.
//!
//! Only a derivative that may have been [masked](masks) needs the guard. A guard would keep a matrix product
//! from its fast kernel, so that runs without one, and runs again with it only if it gave a NaN.

use rustc_hash::FxHashMap;

use super::masks::{self, Unmasked};
use super::nodes::{is_sum, mapped_bodies, places};
use crate::build::{Builder, Parts, Rewriter, Val};
use crate::expand::writer::{Writer, array};
use crate::fuse::tables;
use crate::graph::{Column, Graph, GraphBuilder, Node, rebuild};
use crate::ir::{Func, Op, Value};

/// The least rank of a sum's input for which arithmetic, and not memory, is the bottleneck, as in a matrix
/// product.
const LEAST_RANK: usize = 3;

/// `graph` with no [`Op::StrongMul`]. `parameter` says which of its parameters are unmasked.
pub(super) fn lowered(graph: &Graph, parameter: &dyn Fn(&Node) -> bool) -> Graph {
    let (mut builder, unmasked, tables) =
        (GraphBuilder::default(), masks::of_graph(graph, parameter), tables(graph));
    // For the maps over all pairs that have guards, the same columns without them.
    let mut unguarded = FxHashMap::<Column, Column>::default();
    let outputs = rebuild(graph, &mut builder, |builder, id, new| {
        let (node, origin) = (&graph.nodes[id], &graph.origins[id]);
        let plain = |column| unguarded.get(&column).copied().unwrap_or_else(|| new(column));
        let (mut guarded, fast) =
            (with_plain_products(node, new, Some(&unmasked)), with_plain_products(node, &plain, None));
        match (node, &mut guarded) {
            (Node::Control(own), Node::Control(control)) => {
                let (operands, places) =
                    (masks::of_operands(graph, node, own, &unmasked), places(graph, own));
                control.bodies = mapped_bodies(own, |body| lowered(body, &|node| operands[places[node]]));
            }
            (Node::Map { .. }, guarded) if tables.contains(id) && fast != *guarded => {
                unguarded.extend((0..).map(|k| id.column(k)).zip(builder.add_columns(fast, origin)));
            }
            (Node::Fold { input, .. }, guarded)
                if input.shape.len() >= LEAST_RANK && is_sum(node) && fast != *guarded =>
            {
                let (rows, origin) = (array(&input.shape[..input.shape.len() - 1], &[]), origin.extended());
                let w = &mut Writer::new(builder, &origin);
                let sums = array(&rows.renamed(&mut |extent, _| new(extent)).shape, &[&w.add(fast)]);
                return Some(w.unless_any(&sums, &has_nan, (guarded, &|w, node| w.add(node.clone()))));
            }
            _ => {}
        }
        Some(builder.add_columns(guarded, origin))
    });
    builder.finish(outputs)
}

fn has_nan(x: Val) -> Val {
    x.parts().map(|part| part.differs(part)).reduce(|a, b| a | b).expect("it has a part")
}

/// A node with its operands renamed and its strong products lowered. Without `unmasked`, none gets a guard.
fn with_plain_products(node: &Node, rename: &dyn Fn(Column) -> Column, unmasked: Option<&Unmasked>) -> Node {
    let mut new = node.renamed(&mut |column, _| rename(column));
    for (which, (closure, own)) in new.closures_mut().zip(node.closures()).enumerate() {
        if own.func.any(|inst| inst.op == Op::StrongMul) {
            let facts = unmasked.map(|unmasked| masks::of_values(node, which, own, unmasked));
            closure.func =
                with_products(&own.func, |value| facts.as_ref().is_some_and(|facts| !facts[value])).into();
        }
    }
    new
}

/// `func` with plain products, and with guards for the factors that `may_be_masked`.
fn with_products(func: &Func, may_be_masked: impl Fn(Value) -> bool) -> Func {
    let b = Builder::new(func.stage);
    b.finish(&Rewriter::with_params(&b, func).block(&func.body, &mut |copy, value| {
        let (Op::StrongMul, &[own, other]) = (func[value].op, &func[value].args[..]) else { return None };
        let (x, product) = (copy.val(own), copy.val(other) * copy.val(own));
        let is_finite = func.constant(other).is_some_and(|bits| x.ty().float_value(bits).is_finite());
        Some(Parts::from_elem(
            if is_finite || !may_be_masked(own) { product } else { x.equals(0.0).select(x.like(0), product) },
            1,
        ))
    }))
}
