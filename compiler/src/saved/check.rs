//! The checks that a loaded graph needs beyond the verifier's. A traced graph passes them by construction.

use std::borrow::Cow;

use super::{Problem, form};
use crate::expand::writer::{Writer, array};
use crate::fault::{byte_count, element_count};
use crate::field::Prime;
use crate::graph::{self, Control, Flow, Graph, GraphBuilder, Node, Origin, Rule, Signature, View};
use crate::ir::{Op, Type};
use crate::kernel::MOST_AXES;
use crate::transform::Domain;

/// The most limbs of a modulus, which the language keeps within 4,096 bits.
const MOST_LIMBS: usize = 128;

fn ensure(holds: bool, problem: &'static str) -> Result<(), Problem> {
    if holds { Ok(()) } else { Err(problem.into()) }
}

pub(super) fn prime(
    &form::Prime { ref modulus, generator, is_mersenne }: &form::Prime,
) -> Result<&'static Prime, Problem> {
    let is_odd = modulus.first().is_some_and(|low| low % 2 == 1);
    let is_above_one = modulus.iter().enumerate().any(|(k, &limb)| limb > u32::from(k == 0));
    let has_its_form = !is_mersenne || modulus[..] == [(1 << 31) - 1];
    ensure(
        modulus.len() <= MOST_LIMBS && is_odd && is_above_one && has_its_form,
        "a modulus is no odd prime",
    )?;
    let prime = Prime::interned(modulus, generator, is_mersenne);
    prime.check().map_err(|error| error.to_string())?;
    Ok(prime)
}

/// The captured words and columns must be valid values of the signature's last scalars and inputs.
pub(super) fn constants(signature: &Signature, words: &[u64], columns: &[Cow<[u8]>]) -> Result<(), Problem> {
    const MISFIT: &str = "its constants do not fit their types and shapes";
    let starts = signature.words();
    let first_word = starts[starts.len() - 1].checked_sub(words.len()).ok_or(MISFIT)?;
    let first = starts.binary_search(&first_word).map_err(|_| MISFIT)?;
    for (ty, end) in signature.scalars[first..].iter().zip(&starts[first + 1..]) {
        let top_bits = ty.bits() - 64 * (ty.words() as u32 - 1);
        ensure(words[end - 1 - first_word].unbounded_shr(top_bits) == 0, MISFIT)?;
    }
    let first_column = signature.inputs.len().checked_sub(columns.len()).ok_or(MISFIT)?;
    for ((ty, extents), bytes) in signature.inputs[first_column..].iter().zip(columns) {
        let extent = |&k: &usize| Some(words[starts[k].checked_sub(first_word)?]);
        let extents = extents.iter().map(extent).collect::<Option<Vec<_>>>().ok_or(MISFIT)?;
        let size = element_count(&extents).and_then(|count| byte_count(*ty, count));
        ensure(size.is_ok_and(|size| size == bytes.len()), MISFIT)?;
        ensure(*ty != Type::Bool || bytes.iter().all(|&byte| byte <= 1), MISFIT)?;
    }
    Ok(())
}

/// Each parameter of a graph must be one that its caller passes.
pub(super) fn parameters(graph: &Graph, scalars: &[Type], inputs: &[Type]) -> Result<(), Problem> {
    let starts = Signature { scalars: scalars.into(), inputs: Vec::new() }.words();
    let is_passed = |node: &Node| match node {
        Node::Scalar { ty, word } => {
            starts.binary_search(&(*word as usize)).is_ok_and(|k| scalars.get(k) == Some(ty))
        }
        Node::Input { ty, index } => inputs.get(*index as usize) == Some(ty),
        _ => true,
    };
    ensure(graph.nodes.values().all(is_passed), "a graph has a parameter that is not passed to it")
}

/// Checks a node, and adds a bounds check for the positions of a scatter that lacks one. The lengths of its
/// columns are checked later, for the whole graph.
pub(super) fn node(builder: &mut GraphBuilder, mut node: Node, origin: &Origin) -> Result<Node, Problem> {
    let graph = builder.graph();
    if let Some(problem) = graph::problem(graph, graph.nodes.next_key(), &node) {
        return Err(format!("a node {problem}").into());
    }
    match &mut node {
        Node::Require(Rule::SameShape, [left, right]) => {
            ensure(left.len() == right.len(), "two shapes differ in rank")?
        }
        Node::Control(own) => control(graph, own)?,
        Node::Radix4(_, Some(twiddles)) => {
            ensure(matches!(graph.nodes[twiddles.table.node], Node::Compute(..)), "a table is not stored")?
        }
        Node::Transform(input, transform, _) => {
            let ty = graph.ty(input.columns[0]);
            let fits = match transform.domain {
                Domain::Field { prime, .. } => ty == prime.ty(),
                _ if transform.is_reversed != [false; 2] => false,
                Domain::Complex => ty.part().is_float() && ty.part_count() == 2,
                Domain::Real(float) => {
                    float.is_float()
                        && ty == if transform.is_inverse { Type::record(float, 2) } else { float }
                }
            };
            ensure(fits, "a transform does not suit its elements")?
        }
        Node::Scatter { input, base, .. } if !has_checked_positions(graph, input, base) => {
            let origin = origin.extended();
            let w = &mut Writer::new(builder, &origin);
            let places = w.map(&array(&base.shape, &[]), None, |s, _| s.coords(0..1));
            let positions = array(&input.shape, &[&input.columns[..1]]);
            input.columns[0] = w.map(&positions, None, |s, position| s.at(&places, position)).columns[0];
        }
        _ => {}
    }
    Ok(node)
}

/// Whether the positions of a scatter are read from a vector of all those of its base.
fn has_checked_positions(graph: &Graph, input: &View, base: &View) -> bool {
    let positions = input.columns[0];
    let Node::Map { closure, .. } = &graph.nodes[positions.node] else { return false };
    let Op::Read { slot, .. } = closure.func[closure.func.body.results[positions.index as usize]].op else {
        return false;
    };
    let places = &graph.nodes[closure.reads[slot as usize].0.node];
    places.gives_positions() && places.input().is_some_and(|places| places.shape == base.shape)
}

fn control(outer: &Graph, control: &Control) -> Result<(), Problem> {
    const MISFIT: &str = "the bodies of a loop or a branch do not give what it needs";
    let types = |graph: &Graph, columns: &[graph::Column]| {
        Vec::from_iter(columns.iter().map(|&column| graph.ty(column)))
    };
    let operands = [&control.scalars, &control.columns].map(|columns| types(outer, columns));
    let [first, second] = control.bodies.each_ref().map(|body| {
        parameters(&body.graph, &operands[0], &operands[1])?;
        let [View { shape, columns }] = &body.graph.outputs[..] else { return Err(Problem::from(MISFIT)) };
        Ok([shape, columns].map(|columns| types(&body.graph, columns)))
    });
    let (first, results) = (first?, second?);
    ensure(
        match control.flow {
            Flow::Loop => {
                first == [vec![Type::Bool], Vec::new()]
                    && [0, 1].iter().all(|&k| operands[k].starts_with(&results[k]))
            }
            _ => first == results && operands[0].first() == Some(&Type::Bool),
        },
        MISFIT,
    )?;
    let mut rest = results.each_ref().map(Vec::as_slice);
    for &[rank, width] in &control.arrays {
        let extents = rest[0].split_off(..rank).ok_or(MISFIT)?;
        ensure(rank <= MOST_AXES && extents.iter().all(|&ty| ty == Type::U64), MISFIT)?;
        rest[rank.min(1)].split_off(..width).ok_or(MISFIT)?;
    }
    ensure(rest.iter().all(|rest| rest.is_empty()), MISFIT)
}
