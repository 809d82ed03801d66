//! The reverse rules of a branch over arrays and of a `custom_vjp`, and the forward rule of the latter, which
//! is derived from its reverse one.

use super::{Primal, Pull, Sweep, Terms, dense, seeds, total};
use crate::autodiff::nodes::{control_inputs, custom_parts, flat, inlined, places, split, state_places};
use crate::autodiff::partials::tangent_type;
use crate::autodiff::write::{scalars, with_gaps, zeros};
use crate::expand::writer::{Import, Writer, array};
use crate::graph::{Column, Control, Flow, Shape, View};

/// The rule of a branch or of a `custom_vjp`. `shapes` has the shape of each input that varies.
pub(super) fn pull(w: &mut Writer, control: &Control, shapes: &[Option<Shape>], pull: Pull) -> Terms {
    let (places, inputs) = (places(w.builder.graph(), control), control_inputs(control));
    if let Flow::Custom(_) = control.flow {
        let (operands, [_, arguments, _]) =
            (rule_operands(w, control, pull.results, pull.cotangents), custom_parts(control));
        let (given, mut cotangents) = (
            inlined(w.builder, &control.bodies[0].graph, &|node| operands[places[node]]),
            vec![None; inputs.len()],
        );
        state_places(control)
            .enumerate()
            .filter(|(k, _)| arguments.contains(k))
            .for_each(|(k, place)| cotangents[place] = Some(given[k]));
        return dense(cotangents);
    }
    // The chosen arm runs again. To keep its values instead, the other arm would have to give arrays that it
    // does not have.
    let arm = |k: usize, w: &mut Writer, import: &mut Import| {
        let primals =
            Vec::from_iter(inputs.iter().zip(shapes).enumerate().map(|(place, (&column, shape))| Primal {
                column: import.column(w, column, place < control.scalars.len()),
                shape: shape.as_ref().map(|shape| import.view(w, &array(shape, &[])).shape),
            }));
        let (graph, scalar_count) = (&control.bodies[k].graph, control.results().1[0].len());
        let cotangents = Vec::from_iter(
            pull.cotangents
                .iter()
                .enumerate()
                .map(|(k, &cotangent)| Some(import.column(w, cotangent?, k < scalar_count))),
        );
        let sweep =
            Sweep::forward(w.builder, graph, &|node| primals[places[node]].clone(), pull.memory_budget);
        let mut terms = vec![Vec::new(); inputs.len()];
        sweep
            .backward(w.builder, seeds(&flat(&graph.outputs[0]), &cotangents))
            .into_iter()
            .for_each(|(node, own)| terms[places[&node]] = own);
        let cotangent = |(Primal { column, shape }, terms): (&Primal, _)| {
            let (shape, ty) = (shape.as_ref()?, tangent_type(w.builder.graph().ty(*column)));
            Some(array(shape, &[&[total(w, shape, ty, terms)]]))
        };
        Vec::from_iter(primals.iter().zip(terms).filter_map(cotangent))
    };
    let results = w.control(
        control.flow,
        &[scalars(&inputs[..1])],
        [&|w, _, import| arm(0, w, import), &|w, _, import| arm(1, w, import)],
    );
    dense(with_gaps(results.iter().map(|view| view.columns[0]), pull.varied))
}

/// The operands of the rule of a `custom_vjp`. It gets the node's own results, so that a second derivative
/// goes through the rule again.
fn rule_operands(
    w: &mut Writer,
    control: &Control,
    results: &[Column],
    cotangents: &[Option<Column>],
) -> Vec<Column> {
    let (mut operands, state) = (control_inputs(control), Vec::from_iter(state_places(control)));
    let [own, _, seeds] = custom_parts(control);
    for (k, seed) in own.into_iter().zip(seeds) {
        let ty = w.builder.graph().ty(results[k]);
        operands[state[k]] = results[k];
        if ty.part().is_float() {
            let shape = shape(control, k);
            operands[state[seed]] = cotangents[k].unwrap_or_else(|| zeros(w, &shape, &[ty]).columns[0]);
        }
    }
    operands
}

/// The shape that column `k` of a control's state has on entry.
fn shape(control: &Control, k: usize) -> Shape {
    let numbers = split(control, &Vec::from_iter(0..state_places(control).count()));
    let [extents, _] =
        numbers.into_iter().find(|[_, columns]| columns.contains(&k)).expect("it is in an array");
    extents.into_iter().map(|extent| control.scalars[extent]).collect()
}

/// The tangents of the columns of a [`Flow::Custom`], from those of its inputs. Its rule is linear in the
/// cotangents, so the rule's own pullback is the function's derivative.
pub(in crate::autodiff) fn transposed_rule(
    w: &mut Writer,
    control: &Control,
    results: &[Column],
    tangents: &[Option<Column>],
    memory_budget: u64,
) -> Vec<Option<Column>> {
    let (places, state) = (places(w.builder.graph(), control), Vec::from_iter(state_places(control)));
    let (operands, [own, arguments, cotangents]) =
        (rule_operands(w, control, results, &vec![None; results.len()]), custom_parts(control));
    let floats = Vec::from_iter(
        own.into_iter().zip(cotangents).filter(|&(k, _)| w.builder.graph().ty(results[k]).part().is_float()),
    );
    let primal = |place: usize| Primal {
        column: operands[place],
        shape: floats.iter().find(|&&(_, seed)| state[seed] == place).map(|&(k, _)| shape(control, k)),
    };
    let View { shape: scalars, columns } = &control.bodies[0].graph.outputs[0];
    let given =
        Vec::from_iter((0..state.len()).map(|k| tangents[state[k]].filter(|_| arguments.contains(&k))));
    let sweep =
        Sweep::forward(w.builder, &control.bodies[0].graph, &|node| primal(places[node]), memory_budget);
    let mut terms =
        Vec::from_iter(sweep.backward(w.builder, seeds(&[&scalars[..], columns].concat(), &given)));
    let mut found = vec![None; results.len()];
    for (k, seed) in floats {
        let own = terms
            .extract_if(.., |(node, _)| places[node] == state[seed])
            .flat_map(|(_, terms)| terms)
            .collect();
        let ty = w.builder.graph().ty(results[k]);
        found[k] = Some(total(w, &shape(control, k), ty, own));
    }
    found
}
