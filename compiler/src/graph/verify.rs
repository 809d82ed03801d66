//! Checks the invariants of a [`Graph`]:
//!
//! - A node uses only columns that earlier nodes have.
//! - Extents are `u64`s.
//! - Each closure is a valid function whose parameters, results, coordinates and reads fit its node.

use cranelift_entity::EntityRef;

use super::{Border, Closure, Column, Graph, Node, NodeId};
use crate::ir::{self, Op, Type};
use crate::{Error, Result};

/// An internal error that names the first broken invariant, if there is one.
pub fn verify(graph: &Graph) -> Result<()> {
    for (id, node) in &graph.nodes {
        node.closures().try_for_each(|closure| ir::verify(&closure.func))?;
        if let Some(problem) = problem(graph, id, node) {
            return Err(Error::internal(format!("{id} {problem} in\n{graph}")));
        }
    }
    let end = NodeId::new(graph.nodes.len());
    match graph.output_columns().all(|column| exists_before(graph, column, end)) {
        true => Ok(()),
        false => Err(Error::internal(format!("a result does not exist in\n{graph}"))),
    }
}

fn exists_before(graph: &Graph, column: Column, user: NodeId) -> bool {
    column.node < user && (column.index as usize) < graph.nodes[column.node].width()
}

/// What is wrong with a node, if anything. It need not be in the graph yet: `id` is the name that it has or
/// will get.
pub(crate) fn problem(graph: &Graph, id: NodeId, node: &Node) -> Option<&'static str> {
    if !node.extents().chain(node.operands()).all(|column| exists_before(graph, column, id)) {
        return Some("uses a column that does not come before it");
    }
    if !matches!(node, Node::Control(_)) && node.extents().any(|extent| graph.ty(extent) != Type::U64) {
        return Some("has an extent that is no u64");
    }
    let input = node.input()?;
    let element: Vec<Type> = input.columns.iter().map(|&column| graph.ty(column)).collect();
    let gives_element = |closure: &Closure| closure.func.result_types().eq(element.iter().copied());
    let fits = match node {
        Node::Map { closure, .. } => closure_fits(graph, closure, &element, input.shape.len()),
        Node::Recurrence { step, init, axis, .. } => {
            let state = Vec::from_iter(init.func.result_types());
            *axis < input.shape.len()
                && closure_fits(graph, init, &[], input.shape.len())
                && closure_fits(graph, step, &[&state[..], &element].concat(), input.shape.len())
                && Vec::from_iter(step.func.result_types()).ends_with(&state)
        }
        Node::Order(..) => !input.shape.is_empty() && matches!(element[..], [Type::U32 | Type::U64]),
        Node::Fold { combine, seed, .. } => {
            !input.shape.is_empty()
                && closure_fits(graph, combine, &element.repeat(2), 0)
                && seed.iter().all(|seed| closure_fits(graph, seed, &[], 0))
                && node.closures().all(gives_element)
        }
        Node::Scan { combine, axis, .. } => {
            *axis < input.shape.len()
                && closure_fits(graph, combine, &element.repeat(2), 0)
                && gives_element(combine)
        }
        Node::Histogram { combine, neutral, .. } => {
            (input.shape.len(), element.first()) == (1, Some(&Type::U64))
                && closure_fits(graph, combine, &element[1..].repeat(2), 0)
                && closure_fits(graph, neutral, &[], 0)
        }
        Node::Split(_) => {
            input.shape.len() == 1
                && matches!(element[..], [Type::Bool | Type::Int { bits: 8, signed: false }, ..])
        }
        Node::Sort(_, key) => {
            let is_key = |ty: Type| ty.is_int() && !ty.is_signed();
            !input.shape.is_empty()
                && key.reads.is_empty()
                && closure_fits(graph, key, &element, 0)
                && key.func.result_types().map(is_key).eq([true])
        }
        Node::Scatter { base, combine, .. } => {
            (base.shape.len(), element.first()) == (1, Some(&Type::U64))
                && base.columns.iter().map(|&column| graph.ty(column)).eq(element[1..].iter().copied())
                && combine.iter().all(|combine| {
                    closure_fits(graph, combine, &element[1..].repeat(2), 0)
                        && combine.func.result_types().eq(element[1..].iter().copied())
                })
        }
        Node::Radix4(..) => {
            !input.shape.is_empty()
                && element.len() == 1
                && node.operands().all(|column| graph.ty(column) == Type::U32)
        }
        Node::Transform(..) => !input.shape.is_empty() && element.len() == 1,
        Node::Part(_, Border::Entry) => !input.shape.is_empty(),
        Node::Part(_, Border::Exit) => input.shape.len() == 1,
        _ => true,
    };
    (!fits).then_some("has a closure or an input that does not fit it")
}

fn closure_fits(graph: &Graph, Closure { func, reads }: &Closure, params: &[Type], rank: usize) -> bool {
    let misfit = |inst: &ir::Inst| match inst.op {
        Op::Coord(axis) => usize::from(axis) >= rank,
        Op::Read { slot, .. } => reads
            .get(slot as usize)
            .is_none_or(|(column, shape)| graph.ty(*column) != inst.ty || shape.len() != inst.args.len()),
        _ => false,
    };
    func.params.iter().map(|&param| func.ty(param)).eq(params.iter().copied()) && !func.any(misfit)
}
