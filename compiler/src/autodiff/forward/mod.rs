//! Forward mode: each column that varies gets a column of tangents, and each node computes both. It needs no
//! tape, so loops and branches stay as they are.

mod dual;

use cranelift_entity::SecondaryMap;

use super::activity::varied_columns;
use super::nodes::{adds_columns, flat, inputs, places, split, state_places};
use super::partials::tangent_type;
use super::reverse;
use super::write::{adder, picked, present, widened_key, with_gaps, zeros};
use crate::expand::writer::{Import, Writer, array};
use crate::graph::{
    Closure, Collisions, Column, Control, Flow, Graph, GraphBuilder, Node, NodeId, View, joined, sliced,
};
use crate::laws::Laws;
use dual::dual;

/// A column of the function as it is in the outer graph, and its tangent if it varies.
#[derive(Clone, Copy)]
pub(super) struct Dual {
    pub column: Column,
    pub tangent: Option<Column>,
}

impl Dual {
    pub fn tangent_or_zeros(self, w: &mut Writer, shape: &[Column]) -> Column {
        let ty = tangent_type(w.builder.graph().ty(self.column));
        self.tangent.unwrap_or_else(|| zeros(w, shape, &[ty]).columns[0])
    }
}

/// Copies `graph` into `outer` with its tangents, and gives the dual of each column.
pub(super) fn sweep(
    outer: &mut GraphBuilder,
    graph: &Graph,
    parameter: &dyn Fn(&Node) -> Dual,
    memory_budget: u64,
) -> SecondaryMap<NodeId, Vec<Dual>> {
    let mut duals = SecondaryMap::<NodeId, Vec<Dual>>::new();
    for (id, node) in &graph.nodes {
        if matches!(node, Node::Scalar { .. } | Node::Input { .. }) {
            duals[id] = vec![parameter(node)];
            continue;
        }
        let get = |column: Column| duals[column.node][column.index as usize];
        let (given, origin) =
            (Vec::from_iter(inputs(node).into_iter().map(get)), graph.origins[id].extended());
        let varied =
            varied_columns(graph, node, &Vec::from_iter(given.iter().map(|dual| dual.tangent.is_some())));
        let (node, w) = (node.renamed(&mut |column, _| get(column).column), &mut Writer::new(outer, &origin));
        duals[id] = match &node {
            _ if !varied.contains(&true) => paired(&w.add(node), &varied),
            Node::Control(control) if matches!(control.flow, Flow::Custom(_)) => {
                let tangents = Vec::from_iter(given.iter().map(|dual| dual.tangent));
                let results = w.add(node.clone());
                let tangents = reverse::transposed_rule(w, control, &results, &tangents, memory_budget);
                results.into_iter().zip(tangents).map(|(column, tangent)| Dual { column, tangent }).collect()
            }
            Node::Control(control) => of_control(w, control, &given, &varied, memory_budget),
            _ => of_node(w, &node, &given, &varied),
        };
    }
    duals
}

/// Makes duals of a list that has some columns and then the tangents of those that vary.
fn paired(both: &[Column], varied: &[bool]) -> Vec<Dual> {
    let tangents = with_gaps(both[varied.len()..].iter().copied(), varied);
    both.iter().zip(tangents).map(|(&column, tangent)| Dual { column, tangent }).collect()
}

/// The inverse of [`paired`], as an array. A missing tangent becomes zeros.
fn unpaired(w: &mut Writer, shape: &[Column], duals: &[Dual], varied: &[bool]) -> View {
    let tangents =
        Vec::from_iter(picked(duals, varied).into_iter().map(|dual| dual.tangent_or_zeros(w, shape)));
    array(shape, &[&Vec::from_iter(duals.iter().map(|dual| dual.column)), &tangents])
}

/// The rule of a node that is not a control. `given` has its [`inputs`], and `varied` a flag for each of its
/// columns.
fn of_node(w: &mut Writer, node: &Node, given: &[Dual], varied: &[bool]) -> Vec<Dual> {
    let View { shape, columns } = node.input().expect("it has an input");
    let tangents = Vec::from_iter(given.iter().map(|dual| dual.tangent));
    let (elements, has_tangent) = (&given[..columns.len()], &present(&tangents[..columns.len()]).1[..]);
    let slots = Vec::from_iter(node.closures().map(|closure| closure.reads.len()).chain([0, 0]));
    let (first_reads, second_reads) = tangents[given.len() - slots[0] - slots[1]..].split_at(slots[0]);
    let combiner = |w: &Writer, combine| dual(w, combine, [&[varied, varied], &[varied]], first_reads);
    let seeded = |w: &mut Writer, seed, varied| w.swapped(|w| dual(w, seed, [&[], &[varied]], second_reads));
    // Tangents may be regrouped whenever their values may. They do not commute, since the first of two equals
    // wins.
    let regrouping = |laws: &Laws, combine: &Closure| Laws {
        is_associative: laws.allow_regrouping(&combine.func),
        commutes: false,
    };
    let tangent_slots = |count: usize| Vec::from_iter(count..count + picked(varied, varied).len());
    let both = match node {
        Node::Map { closure, .. } => {
            let (input, closure) = (
                unpaired(w, shape, elements, has_tangent),
                dual(w, closure, [&[has_tangent], &[varied]], first_reads),
            );
            [w.add(node.clone()), w.add(sliced(&input, &closure, &tangent_slots(varied.len())))].concat()
        }
        // The tangents of a sum get a fold of their own, so that a matrix product is still recognised as one.
        Node::Fold { combine, seed, .. } if adds_columns(combine, varied) => {
            let input = array(shape, &[&unpaired(w, shape, elements, varied).columns[varied.len()..]]);
            let seed =
                seed.as_ref().map(|seed| seeded(w, seed, varied).sliced(&tangent_slots(varied.len()), 0).0);
            let combine = adder(w, &w.types(&input.columns));
            [w.add(node.clone()), w.add(Node::Fold { input, combine, seed, laws: Laws::BOTH })].concat()
        }
        Node::Fold { combine, seed, laws, .. } => {
            let (input, seed) =
                (unpaired(w, shape, elements, varied), seed.as_ref().map(|seed| seeded(w, seed, varied)));
            w.add(Node::Fold { input, combine: combiner(w, combine), seed, laws: regrouping(laws, combine) })
        }
        Node::Scan { combine, axis, laws, .. } => {
            let input = unpaired(w, shape, elements, varied);
            w.add(Node::Scan {
                input,
                combine: combiner(w, combine),
                axis: *axis,
                laws: regrouping(laws, combine),
            })
        }
        Node::Recurrence { step, init, axis, is_implied, .. } => {
            let (results, state) = varied.split_at(varied.len() - init.func.body.results.len());
            let (input, init) = (unpaired(w, shape, elements, has_tangent), seeded(w, init, state));
            let step = dual(w, step, [&[state, has_tangent], &[results, state]], first_reads);
            let both = w.add(Node::Recurrence { input, step, init, axis: *axis, is_implied: *is_implied });
            let (first, last) = both.split_at(results.len() + picked(results, results).len());
            return [paired(first, results), paired(last, state)].concat();
        }
        Node::Sort(_, key) => {
            let input = unpaired(w, shape, elements, varied);
            let key = widened_key(w, key, &input);
            w.add(Node::Sort(input, key))
        }
        Node::Split(_) => {
            let input = unpaired(w, shape, elements, varied);
            w.add(Node::Split(input))
        }
        Node::Scatter { base, combine, collisions, .. } => {
            let input = array(shape, &[&columns[..1], &unpaired(w, shape, &elements[1..], varied).columns]);
            let base = unpaired(w, &base.shape, &given[columns.len()..][..varied.len()], varied);
            let combine = combine.as_ref().map(|combine| combiner(w, combine));
            let collisions = if let Collisions::Any(_) = collisions {
                Collisions::Any(Laws::default())
            } else {
                *collisions
            };
            w.add(Node::Scatter { input, base, combine, collisions })
        }
        // A Fourier transform and a `compute` are linear, so the same node gives the tangents.
        _ => {
            let mut linear = node.clone();
            linear.input_mut().expect("it has an input").columns = present(&tangents).0.into();
            [w.add(node.clone()), w.add(linear)].concat()
        }
    };
    paired(&both, varied)
}

/// The rule of a loop or a branch: the same control, whose arrays have their tangents as extra columns.
fn of_control(
    w: &mut Writer,
    control: &Control,
    given: &[Dual],
    varied: &[bool],
    memory_budget: u64,
) -> Vec<Dual> {
    let (places, flags) = (places(w.builder.graph(), control), split(control, varied));
    let packed = |w: &mut Writer, duals: &[Dual]| {
        let pack = |([extents, columns], flags): (&[Vec<Dual>; 2], &[Vec<bool>; 2])| {
            unpaired(w, &Vec::from_iter(extents.iter().map(|extent| extent.column)), columns, &flags[1])
        };
        Vec::from_iter(split(control, duals).iter().zip(&flags).map(pack))
    };
    let unpacked = |views: &[View]| {
        let part = |part: fn(Dual) -> Column| {
            let own = views.iter().zip(&flags).map(|(view, flags)| View {
                shape: view.shape.clone(),
                columns: paired(&view.columns, &flags[1]).into_iter().map(part).collect(),
            });
            flat(&joined(&Vec::from_iter(own)))
        };
        let (columns, tangents) =
            (part(|dual| dual.column), part(|dual| dual.tangent.unwrap_or(dual.column)));
        paired(&[columns, picked(&tangents, varied)].concat(), varied)
    };
    let is_loop = control.flow == Flow::Loop;
    let start = match is_loop {
        true => packed(w, &Vec::from_iter(state_places(control).map(|place| given[place]))),
        false => vec![array(&[], &[&control.scalars[..1]])],
    };
    let body = |k: usize, w: &mut Writer, state: &[View], import: &mut Import| {
        let mut operands = Vec::from_iter(given.iter().enumerate().map(|(place, dual)| {
            let mut inside = |column| import.column(w, column, place < control.scalars.len());
            Dual { column: inside(dual.column), tangent: dual.tangent.map(inside) }
        }));
        if is_loop {
            state_places(control).zip(unpacked(state)).for_each(|(place, dual)| operands[place] = dual);
        }
        let graph = &control.bodies[k].graph;
        let duals = sweep(w.builder, graph, &|node| operands[places[node]], memory_budget);
        let results = Vec::from_iter(
            flat(&graph.outputs[0]).into_iter().map(|column| duals[column.node][column.index as usize]),
        );
        if is_loop && k == 0 { vec![array(&[], &[&[results[0].column]])] } else { packed(w, &results) }
    };
    unpacked(&w.control(
        control.flow,
        &start,
        [&|w, state, import| body(0, w, state, import), &|w, state, import| body(1, w, state, import)],
    ))
}
