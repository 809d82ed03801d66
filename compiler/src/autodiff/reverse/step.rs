//! One step of a loop together with its pullback, and the choice of which values go on the tape.
//!
//! The step and its pullback are one graph, which is never run. The forward and the backward loop each copy
//! from it the nodes whose operands they have.

use rustc_hash::{FxHashMap, FxHashSet};

use super::decompose::Template;
use super::{Primal, Sweep, Term, seeds, total};
use crate::autodiff::nodes::{arrays, control_inputs, equal_extents, flat, places, shape_of, state_places};
use crate::autodiff::partials::tangent_type;
use crate::expand::writer::{Writer, array};
use crate::fuse::costly_maps;
use crate::graph::{Column, Control, Graph, GraphBuilder, Node, NodeId, Shape, View, prune};
use crate::ir::Op;

/// A closed form for a scalar of the state, which then needs no tape.
#[derive(Clone, Copy)]
pub(super) enum Formula {
    /// It is this other parameter.
    Equal(Column),
    /// It is this parameter from outside, after the first step.
    Settled(Column),
    /// Each step adds this to it.
    Stepping(u64),
}

/// The cotangent of one input of the loop, on both sides of a step.
pub(super) struct Cotangent {
    /// The number of the input.
    pub place: usize,
    /// The parameter that stands for the cotangent after the step.
    pub after: Column,
    /// The cotangent before the step, which the pullback computes.
    pub before: View,
}

/// The graph of one step and its pullback.
pub(super) struct Step {
    pub graph: Graph,
    /// The parameter for each scalar and then each column of [`outside`](Self::outside).
    pub operands: Vec<Column>,
    /// All the operands of the loop. The scalars are held as the shape of the view.
    pub outside: View,
    /// The parameters that are the state, and its next value.
    pub state: Vec<View>,
    pub next: Vec<View>,
    /// One for each input of the loop that varies.
    pub adjoints: Vec<Cotangent>,
    /// The columns that go on the tape, in the graph's order.
    pub saved: Vec<View>,
    pub formulas: FxHashMap<Column, Formula>,
}

/// The graph of a step while it has only its parameters.
struct Parameters {
    builder: GraphBuilder,
    /// The parameter for each input of the loop.
    primals: Vec<Primal>,
    /// Those of them that are the state, as arrays.
    state: Vec<View>,
    /// The extents of the arrays from outside that vary, and the parameters for those.
    extents: Shape,
    extent_params: Vec<Column>,
    /// The number of each input that varies, and the parameter for its cotangent after the step.
    cotangents: Vec<(usize, Column)>,
}

impl Parameters {
    fn declare(w: &Writer, control: &Control, shapes: &[Option<Shape>], varied: &[bool]) -> Self {
        let (mut template, own) = (Template::default(), Vec::from_iter(state_places(control)));
        let (inputs, equal) = (control_inputs(control), equal_extents(w.builder.graph()));
        let captured = Vec::from_iter((0..inputs.len()).filter(|place| !own.contains(place)));
        let extents = Shape::from_iter(captured.iter().filter_map(|&place| shapes[place].clone()).flatten());
        // Loop invariants get the first parameters, so that they represent the extents which equal them.
        let mut shared = |column: Column| template.parameter(w, equal.class(column), 0);
        let extent_params = Vec::from_iter(extents.iter().map(|&extent| shared(extent)));
        let mut primals = Vec::from_iter(inputs.iter().zip(shapes).map(|(&column, shape)| Primal {
            column: shared(column),
            shape: shape.as_ref().map(|shape| shape.iter().map(|&extent| shared(extent)).collect()),
        }));
        for place in captured
            .iter()
            .copied()
            .filter(|&place| shapes[place].is_some() || place >= control.scalars.len())
            .chain(own.iter().copied())
        {
            primals[place].column = template.parameter(w, inputs[place], place + 1);
        }
        let state = arrays(control, &Vec::from_iter(own.iter().map(|&place| primals[place].column)));
        for (&place, &is_varied) in own.iter().zip(varied) {
            let column = primals[place].column;
            primals[place].shape = state
                .iter()
                .find(|view| is_varied && view.columns.contains(&column))
                .map(|view| view.shape.clone());
        }
        let (mut builder, first_free) = (template.builder, template.bound.len() as u32);
        let mut cotangent = |(index, place): (u32, usize)| {
            let ty = tangent_type(w.builder.graph().ty(inputs[place]));
            (place, builder.add(Node::Input { ty, index }, w.origin()).column(0))
        };
        let cotangents = Vec::from_iter(
            (first_free..)
                .zip((0..inputs.len()).filter(|&place| primals[place].shape.is_some()))
                .map(&mut cotangent),
        );
        Self { builder, primals, state, extents, extent_params, cotangents }
    }
}

impl Step {
    /// `shapes` has the shape of each input that varies, and `varied` a flag for each column of the state.
    pub fn of(
        w: &Writer,
        control: &Control,
        shapes: &[Option<Shape>],
        varied: &[bool],
        memory_budget: u64,
    ) -> Self {
        let (places, own) = (places(w.builder.graph(), control), Vec::from_iter(state_places(control)));
        let Parameters { mut builder, primals, state, extents, extent_params, cotangents } =
            Parameters::declare(w, control, shapes, varied);
        let body = &control.bodies[1].graph;
        let (sweep, results) = (
            Sweep::forward(&mut builder, body, &|node| primals[places[node]].clone(), memory_budget),
            flat(&body.outputs[0]),
        );
        let next = arrays(control, &Vec::from_iter(results.iter().map(|&result| sweep.get(result))));
        let after = |place: usize| cotangents.iter().find(|found| found.0 == place).map(|found| found.1);
        let found = sweep
            .backward(&mut builder, seeds(&results, &Vec::from_iter(own.iter().map(|&place| after(place)))));
        let mut terms = FxHashMap::from_iter(found.into_iter().map(|(node, terms)| (places[&node], terms)));
        let before = Vec::from_iter(cotangents.iter().map(|&(place, after)| {
            let (shape, ty) = (primals[place].shape.as_ref().expect("it varies"), builder.graph().ty(after));
            let so_far = (!own.contains(&place)).then_some(Term::Dense(after));
            let terms = so_far.into_iter().chain(terms.remove(&place).unwrap_or_default()).collect();
            array(shape, &[&[total(&mut Writer::new(&mut builder, w.origin()), shape, ty, terms)]])
        }));

        // The parameters come first, and so keep their names.
        let graph = prune(&builder.finish([next, before].concat()));
        let (next, before) = graph.outputs.split_at(state.len());
        let (scalars, columns) = primals.split_at(control.scalars.len());
        let named = |primals: &[Primal]| Vec::from_iter(primals.iter().map(|primal| primal.column));
        let mut this = Self {
            operands: [named(scalars), extent_params, named(columns)].concat(),
            outside: array(&[&control.scalars[..], &extents].concat(), &[&control.columns]),
            next: next.to_vec(),
            adjoints: cotangents
                .iter()
                .zip(before)
                .map(|(&(place, after), before)| Cotangent { place, after, before: before.clone() })
                .collect(),
            saved: Vec::new(),
            formulas: FxHashMap::default(),
            state,
            graph,
        };
        this.find_formulas();
        this.choose_saved();
        this
    }

    fn is_state(&self, column: Column) -> bool {
        self.state.iter().any(|view| view.shape.contains(&column) || view.columns.contains(&column))
    }

    /// Whether a scalar of the state is always what it is at first.
    pub fn is_invariant(&self, column: Column) -> bool {
        match self.formulas.get(&column) {
            Some(&Formula::Equal(other)) => !self.is_state(other),
            formula => matches!(formula, Some(Formula::Stepping(0))),
        }
    }

    /// The value of a parameter before the first step, given the operands of the loop.
    pub fn start(&self, parameter: Column, outside: &View) -> Column {
        flat(outside)[self.operands.iter().position(|&own| own == parameter).expect("it is one")]
    }

    fn find_formulas(&mut self) {
        let (equal, single) = (equal_extents(&self.graph), |view: &View| {
            if view.shape.is_empty() { view.columns.clone() } else { view.shape.clone() }
        });
        for (own, next) in self.state.iter().flat_map(single).zip(self.next.iter().flat_map(single)) {
            let (first, next) = (equal.class(own), equal.class(next));
            let formula = match &self.graph.nodes[next.node] {
                _ if first != own => Some(Formula::Equal(first)),
                _ if next == own => Some(Formula::Stepping(0)),
                Node::Input { .. } if !self.is_state(next) => Some(Formula::Settled(next)),
                Node::Map { input, closure } if input.columns[..] == [own] => {
                    let (func, sum) =
                        (&closure.func, &closure.func[closure.func.body.results[next.index as usize]]);
                    let adds = sum.op == Op::Add && sum.args[0] == func.params[0] && sum.ty.is_int();
                    adds.then(|| func.constant(sum.args[1]).map(Formula::Stepping)).flatten()
                }
                _ => None,
            };
            self.formulas.extend(formula.map(|formula| (own, formula)));
        }
    }

    /// Chooses the tape. A value that the pullback needs is computed again if that is cheap, and else saved.
    fn choose_saved(&mut self) {
        let graph = &self.graph;
        let descendants = |is_source: &dyn Fn(Column) -> bool| {
            let mut found = FxHashSet::<NodeId>::default();
            for (id, node) in &graph.nodes {
                let is_found =
                    node.operands().chain(node.extents()).any(|column| found.contains(&column.node));
                found.extend((is_found || is_source(id.column(0))).then_some(id));
            }
            found
        };
        let backward = descendants(&|column| self.adjoints.iter().any(|adjoint| adjoint.after == column));
        let (taped, costly) = (
            descendants(&|column| self.is_state(column) && !self.formulas.contains_key(&column)),
            costly_maps(graph),
        );
        let changing = descendants(&|column| self.is_state(column));
        let mut needed = FxHashSet::from_iter(self.adjoints.iter().flat_map(|adjoint| flat(&adjoint.before)));
        let mut saved = Vec::new();
        for (id, node) in graph.nodes.iter().rev() {
            let wanted = Vec::from_iter(
                (0..node.width()).rev().map(|k| id.column(k)).filter(|column| needed.contains(column)),
            );
            let is_saved = match node {
                _ if wanted.is_empty() => continue,
                _ if backward.contains(&id) || !changing.contains(&id) => false,
                Node::Input { .. } => taped.contains(&id),
                // A map that reads a part of a larger array is saved, since that takes less room than the
                // whole array.
                Node::Map { input, closure } => {
                    let is_larger = |(column, shape): &(Column, Shape)| {
                        taped.contains(&column.node) && shape.len() > input.shape.len()
                    };
                    costly.contains(id) && !input.shape.is_empty() || closure.reads.iter().any(is_larger)
                }
                Node::Count(_) | Node::Control(_) => false,
                _ => true,
            };
            if !is_saved {
                needed.extend(node.operands().chain(node.extents()));
                needed.extend(self.formulas.get(&id.column(0)).and_then(|formula| {
                    if let Formula::Equal(other) = formula { Some(*other) } else { None }
                }));
                continue;
            }
            let of_state = |column: &Column| {
                self.state
                    .iter()
                    .find(|view| view.columns.contains(column))
                    .cloned()
                    .unwrap_or_default()
                    .shape
            };
            let views = Vec::from_iter(wanted.iter().map(|column| {
                array(&shape_of(graph, *column).unwrap_or_else(|| of_state(column)), &[&[*column]])
            }));
            // A filter's length is one of its own columns.
            let own_extents = views
                .iter()
                .flat_map(|view| &view.shape)
                .filter(|extent| extent.node == id && !wanted.contains(extent));
            let own_extents = Vec::from_iter(own_extents.take(1).map(|&extent| array(&[], &[&[extent]])));
            needed.extend(views.iter().flat_map(|view| view.shape.clone()));
            saved.extend(views.into_iter().chain(own_extents));
        }
        saved.reverse();
        self.saved = saved;
    }
}

/// A copy of some of a step's graph.
pub(super) struct Instance<'s> {
    step: &'s Step,
    known: FxHashMap<Column, Column>,
}

impl<'s> Instance<'s> {
    /// A copy that has the loop's operands from `outside`, and not yet its state.
    pub fn new(step: &'s Step, outside: &View) -> Self {
        let given = step.operands.iter().copied().zip(flat(outside));
        Self { step, known: given.filter(|(parameter, _)| !step.is_state(*parameter)).collect() }
    }

    pub fn define(&mut self, parameters: &[Column], columns: &[Column]) {
        self.known.extend(parameters.iter().copied().zip(columns.iter().copied()));
    }

    pub fn get(&self, column: Column) -> Option<Column> {
        self.known.get(&column).copied()
    }

    pub fn view(&self, view: &View) -> View {
        view.renamed(&mut |column, _| self.known[&column])
    }

    /// Copies each node whose operands are known. `recall` may give any column instead.
    pub fn complete(
        &mut self,
        w: &mut Writer,
        recall: impl Fn(&mut Writer, &Self, Column) -> Option<Column>,
    ) {
        for (id, node) in &self.step.graph.nodes {
            let mut is_recalled = false;
            for column in (0..node.width()).map(|k| id.column(k)) {
                let recalled = recall(w, self, column);
                is_recalled |= recalled.is_some();
                self.known.extend(recalled.map(|recalled| (column, recalled)));
            }
            let is_computable =
                node.operands().chain(node.extents()).all(|column| self.known.contains_key(&column));
            if is_computable && !is_recalled && !matches!(node, Node::Input { .. }) {
                let columns = w.builder.add_columns(
                    node.renamed(&mut |column, _| self.known[&column]),
                    &self.step.graph.origins[id],
                );
                self.known.extend(columns.into_iter().enumerate().map(|(k, column)| (id.column(k), column)));
            }
        }
    }
}
