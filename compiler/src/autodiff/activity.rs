//! Activity analysis: finds the values that vary with the arguments, so that only those get derivatives, and
//! the values that vary in a way that has no derivative, which is an error.
//!
//! The same analysis tells whether the rule of a `custom_vjp` is linear in its cotangents, as forward mode
//! needs.

use cranelift_entity::{EntitySet, SecondaryMap};

use super::closures::{Facts, propagate};
use super::nodes::{control_inputs, custom_parts, flat, inputs, places, state_places};
use super::partials::Partial;
use crate::Line;
use crate::graph::{Closure, Control, Flow, Graph, Node, NodeId};
use crate::ir::{Func, Op, Value};

const THROUGH_BITS: &str = "a result that is differentiated depends on the bits of a float here, which have no derivative: \
    give it one with `with_gradient_of` or `custom_vjp`, or say that it has none with `stop_gradient`";
const CAPTURED: &str = "the function of this `custom_vjp` uses an array that is differentiated, and that its rule gives no \
    cotangent for: pass that array as one of its arguments, or take its `stop_gradient`";

/// How a value depends on the arguments. The last two kinds occur only in the check for linearity.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Activity {
    /// Its derivative is 0 wherever it has one.
    #[default]
    Constant,
    /// It has a derivative, which may not be 0.
    Varied,
    /// It varies, but its derivative is unknown because of this line, for this reason.
    Opaque(Line, &'static str),
    /// It is linear in the cotangents of a rule.
    Linear,
    /// It depends on those cotangents, and this line makes that nonlinear.
    Nonlinear(Line),
}

use Activity::{Constant, Linear, Nonlinear, Opaque, Varied};

impl From<bool> for Activity {
    fn from(is_varied: bool) -> Self {
        if is_varied { Varied } else { Constant }
    }
}

impl Activity {
    fn join(self, other: Self) -> Self {
        match (self, other) {
            (Opaque(..) | Nonlinear(_), _) | (_, Constant) => self,
            _ => other,
        }
    }

    /// The activity after an operation that has no derivative.
    fn opaque_at(self, location: Line, cause: &'static str) -> Self {
        if self == Varied { Opaque(location, cause) } else { self.nonlinear_at(location) }
    }

    /// The activity after an operation that is not linear.
    fn nonlinear_at(self, location: Line) -> Self {
        if self == Linear { Nonlinear(location) } else { self }
    }

    /// The activity after a piecewise constant operation, such as a comparison or the choice of an index.
    fn through_step(self, location: Line) -> Self {
        if matches!(self, Linear | Nonlinear(_)) { self.nonlinear_at(location) } else { Constant }
    }
}

/// Joins each of `all` with one of `others`, and says whether any changed.
fn join_all(all: &mut [Activity], others: &[Activity]) -> bool {
    let changes =
        all.iter_mut().zip(others).map(|(own, &other)| std::mem::replace(own, own.join(other)) != *own);
    changes.filter(|&has_changed| has_changed).count() > 0
}

/// The activity of each value of a closure, given those of its parameters and then of its slots.
fn of_values(func: &Func, given: &[Activity], location: Line) -> Facts<Activity> {
    let mut facts = Facts::new();
    func.params.iter().zip(given).for_each(|(&param, &activity)| facts[param] = activity);
    let rule = |value: Value, facts: &Facts<Activity>| {
        let inst = &func[value];
        if let Op::Read { slot, .. } = inst.op {
            let index = inst.args.iter().map(|&arg| facts[arg].through_step(location));
            return index.fold(given[func.params.len() + slot as usize], Activity::join);
        }
        let is_scaled = |k: usize| match inst.op {
            Op::Mul | Op::Fma | Op::StrongMul => facts[inst.args[1 - k]] == Constant,
            op => op == Op::Div && k == 0,
        };
        let share = |(k, &arg): (usize, &Value)| match Partial::of(func, inst, k) {
            Partial::Zero if inst.op == Op::Surrogate => Constant,
            Partial::Zero => facts[arg].through_step(location),
            Partial::Factor(_) | Partial::Masked if !is_scaled(k) => facts[arg].nonlinear_at(location),
            Partial::Chosen(_) if inst.op != Op::Select => facts[arg].nonlinear_at(location),
            Partial::Bits => facts[arg].opaque_at(location, THROUGH_BITS),
            _ => facts[arg],
        };
        inst.args.iter().enumerate().map(share).fold(Constant, Activity::join)
    };
    propagate(&func.body, &mut facts, &rule, &|test, [a, b]| a.join(b).join(test.through_step(location)));
    facts
}

/// The values of a closure that vary. `given` has a flag for each parameter and then for each slot.
pub(super) fn varied_values(func: &Func, given: &[bool]) -> EntitySet<Value> {
    let facts =
        of_values(func, &Vec::from_iter(given.iter().map(|&is_varied| is_varied.into())), Line::here());
    let mut varied = EntitySet::new();
    varied.extend(func.insts.keys().filter(|&value| facts[value] == Varied));
    varied
}

/// Whether each column of a node varies. `given` has a flag for each of its [`inputs`].
pub(super) fn varied_columns(graph: &Graph, node: &Node, given: &[bool]) -> Vec<bool> {
    let given = Vec::from_iter(given.iter().map(|&is_varied| is_varied.into()));
    of_node(graph, node, &given, Line::here()).into_iter().map(|activity| activity == Varied).collect()
}

/// The activity of every column of a graph.
pub(super) fn of_graph(
    graph: &Graph,
    parameter: &dyn Fn(&Node) -> Activity,
) -> SecondaryMap<NodeId, Vec<Activity>> {
    let mut all = SecondaryMap::<NodeId, Vec<Activity>>::new();
    for (id, node) in &graph.nodes {
        let given = Vec::from_iter(inputs(node).iter().map(|column| all[column.node][column.index as usize]));
        all[id] = match node {
            Node::Scalar { .. } | Node::Input { .. } => vec![parameter(node)],
            _ => of_node(graph, node, &given, graph.origins[id].location),
        };
    }
    all
}

/// A line that makes the rule of a [`Flow::Custom`] nonlinear, in a graph or in its bodies.
pub(super) fn nonlinear_rule(graph: &Graph) -> Option<Line> {
    graph.nodes.values().find_map(|node| {
        let Node::Control(control) = node else { return None };
        if !matches!(control.flow, Flow::Custom(_)) {
            return control.bodies.iter().find_map(|body| nonlinear_rule(&body.graph));
        }
        let (places, state) = (places(graph, control), Vec::from_iter(state_places(control)));
        let ([.., cotangents], rule) = (custom_parts(control), &control.bodies[0].graph);
        let all = of_graph(rule, &|node| match node {
            Node::Scalar { ty, .. } | Node::Input { ty, .. }
                if ty.part().is_float() && cotangents.iter().any(|&k| state[k] == places[node]) =>
            {
                Linear
            }
            _ => Constant,
        });
        flat(&rule.outputs[0]).into_iter().find_map(|column| match all[column.node][column.index as usize] {
            Nonlinear(location) => Some(location),
            _ => None,
        })
    })
}

/// The activity of each column of a node, given those of its [`inputs`].
fn of_node(graph: &Graph, node: &Node, given: &[Activity], location: Line) -> Vec<Activity> {
    if given.iter().all(|&activity| activity == Constant) {
        return vec![Constant; node.width()];
    }
    // Outside a map, any input may decide where the others go, so one that is nonlinear taints all the
    // results.
    if let Some(&nonlinear) = given.iter().find(|activity| matches!(activity, Nonlinear(_)))
        && !matches!(node, Node::Map { .. })
    {
        return vec![nonlinear; node.width()];
    }
    let slots = Vec::from_iter(node.closures().map(|closure| closure.reads.len()).chain([0, 0]));
    let (elements, reads) = given.split_at(given.len() - slots[0] - slots[1]);
    let apply = |which: usize, Closure { func, .. }: &Closure, params: &[&[Activity]]| {
        let facts = of_values(func, &[&params.concat(), &reads[which * slots[0]..]].concat(), location);
        Vec::from_iter(func.body.results.iter().map(|&result| facts[result]))
    };
    let combined = |mut totals: Vec<Activity>, others: &[Activity], combine: Option<&Closure>| {
        join_all(&mut totals, others);
        while combine.is_some_and(|combine| {
            let results = apply(0, combine, &[&totals, &totals]);
            join_all(&mut totals, &results)
        }) {}
        totals
    };
    match node {
        Node::Map { closure, .. } => apply(0, closure, &[elements]),
        Node::Fold { combine, seed, .. } => combined(
            elements.to_vec(),
            &seed.as_ref().map_or_else(Vec::new, |seed| apply(1, seed, &[])),
            Some(combine),
        ),
        Node::Scan { combine, .. } => combined(elements.to_vec(), &[], Some(combine)),
        Node::Scatter { base, combine, .. } => {
            let (values, base) = elements[1..].split_at(base.columns.len());
            combined(values.to_vec(), base, combine.as_ref())
        }
        Node::Recurrence { step, init, .. } => {
            let mut state = apply(1, init, &[]);
            loop {
                let mut results = apply(0, step, &[&state, elements]);
                let next = results.split_off(results.len() - state.len());
                if !join_all(&mut state, &next) {
                    return [results, state].concat();
                }
            }
        }
        Node::Split(_) => [&[Constant], &elements[1..]].concat(),
        Node::Sort(_, key) => {
            let key = apply(0, key, &[elements]).into_iter().fold(Constant, Activity::join);
            elements.iter().map(|element| element.join(key.through_step(location))).collect()
        }
        Node::Transform(..) | Node::Compute(..) => elements.to_vec(),
        Node::Control(control) => of_control(graph, control, given.to_vec(), location),
        _ => vec![
            given.iter().fold(Constant, |all, &one| all.join(one)).opaque_at(location, THROUGH_BITS);
            node.width()
        ],
    }
}

/// The same for a control. The state of a loop is iterated to a fixed point.
fn of_control(
    outer: &Graph,
    control: &Control,
    mut operands: Vec<Activity>,
    location: Line,
) -> Vec<Activity> {
    let places = places(outer, control);
    let of_body = |k: usize, operands: &[Activity]| {
        let graph = &control.bodies[k].graph;
        let all = of_graph(graph, &|node| operands[places[node]]);
        let results = graph.outputs[0].shape.iter().chain(&graph.outputs[0].columns);
        Vec::from_iter(results.map(|column| all[column.node][column.index as usize]))
    };
    match control.flow {
        Flow::Loop => loop {
            let mut state = Vec::from_iter(state_places(control).map(|place| operands[place]));
            if !join_all(&mut state, &of_body(1, &operands)) {
                let test = if operands.contains(&Linear) { of_body(0, &operands)[0] } else { Constant };
                let test = test.through_step(location);
                return state.into_iter().map(|activity| activity.join(test)).collect();
            }
            state_places(control).zip(state).for_each(|(place, activity)| operands[place] = activity);
        },
        Flow::Custom(_) => {
            let [results, arguments, _] = custom_parts(control);
            let state = Vec::from_iter(state_places(control));
            let joined =
                |columns: &[usize]| columns.iter().fold(Constant, |all, &k| all.join(operands[state[k]]));
            let activity = joined(&results).opaque_at(location, CAPTURED).join(joined(&arguments));
            let inputs = control_inputs(control);
            let is_float = |k: usize| results.contains(&k) && outer.ty(inputs[state[k]]).part().is_float();
            (0..state.len()).map(|k| if is_float(k) { activity } else { Constant }).collect()
        }
        _ => {
            let mut results = of_body(0, &operands);
            join_all(&mut results, &of_body(1, &operands));
            results
        }
    }
}
