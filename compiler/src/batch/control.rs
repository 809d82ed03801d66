//! Lifts a loop or a branch.
//!
//! If all members of the batch share its test, it stays one loop or branch, whose bodies are lifted. If not, a
//! branch runs both arms under masks and selects, and a loop runs until no member is left. An arm that could
//! fail whatever its mask is, as a check of shapes can, is guarded by whether any member takes it.

use std::cell::RefCell;

use cranelift_entity::SecondaryMap;

use super::{Batch, Lifted, Lifter};
use crate::build::choose;
use crate::expand::writer::{Body, Import, Writer, array};
use crate::graph::{Column, Control, Flow, Graph, Node, NodeId, Origin, Rule, View};
use crate::ir::Type;
use crate::{Error, Result};

/// The extents and the columns of an array.
type Array = [Vec<Lifted>; 2];

/// What differs between the members of a batch.
struct Dependence {
    test: bool,
    /// For each array that the control gives, whether its elements do.
    arrays: Vec<bool>,
    /// Whether one of their extents does.
    has_irregular: bool,
}

impl Dependence {
    /// Analyses a control of `outer`. `operands` says which of its scalars, and then of its columns, differ
    /// between the members. A loop is iterated to a fixed point.
    fn of(outer: &Graph, control: &Control, mut operands: Vec<bool>) -> Self {
        let first_column = control.scalars.len();
        loop {
            let [first, second] = [0, 1].map(|k| mapped_results(outer, control, k, &operands));
            let (test, other) = match control.flow {
                Flow::Loop => {
                    (first[0][0], [operands[..first_column].to_vec(), operands[first_column..].to_vec()])
                }
                Flow::Custom(_) => (false, first),
                flow => (operands[0] && flow != Flow::Guard, first),
            };
            let [one, other] = [second, other].map(|results| control.split([&results[0], &results[1]]));
            let has = |k: usize, part: usize| one[k][part].contains(&true) || other[k][part].contains(&true);
            // The cotangent of an argument differs between the members, even if they share the argument.
            let is_all = test || matches!(control.flow, Flow::Custom(_));
            let arrays = Vec::from_iter((0..one.len()).map(|k| is_all || has(k, 1)));
            let this = Self { test, has_irregular: (0..one.len()).any(|k| has(k, 0)), arrays };
            let ([scalars, columns], before) = (this.results(control), operands.clone());
            if control.flow.has_state() {
                operands.splice(..scalars.len(), scalars);
                operands.splice(first_column..first_column + columns.len(), columns);
            }
            if operands == before || this.has_irregular {
                return this;
            }
        }
    }

    /// Whether each scalar that the control gives differs between the members, and likewise each column.
    fn results(&self, control: &Control) -> [Vec<bool>; 2] {
        let arrays = control.arrays.iter().zip(&self.arrays);
        joined(
            arrays
                .map(|(&[rank, width], &is_mapped)| [vec![self.has_irregular; rank], vec![is_mapped; width]]),
        )
    }
}

/// The inverse of [`Control::split`].
fn joined<T>(arrays: impl Iterator<Item = [Vec<T>; 2]>) -> [Vec<T>; 2] {
    arrays.fold([Vec::new(), Vec::new()], |mut all, [extents, columns]| {
        let kind = extents.len().min(1);
        all[0].extend(extents);
        all[kind].extend(columns);
        all
    })
}

/// Which of the scalars and of the columns that a body gives differ between the members.
fn mapped_results(outer: &Graph, control: &Control, body: usize, operands: &[bool]) -> [Vec<bool>; 2] {
    let (graph, mut mapped) = (&*control.bodies[body].graph, SecondaryMap::<NodeId, Vec<bool>>::new());
    for (id, node) in &graph.nodes {
        let is_mapped = |column: Column| mapped[column.node][column.index as usize];
        mapped[id] = match node {
            _ if let Some(place) = control.place_of(outer, node) => vec![operands[place]],
            _ if super::is_upper_bound(node) => vec![false],
            Node::Control(inner) => {
                let own = inner.scalars.iter().chain(&inner.columns).copied().map(is_mapped).collect();
                Dependence::of(graph, inner, own).results(inner).concat()
            }
            _ => vec![node.operands().chain(node.extents()).any(is_mapped); node.width()],
        };
    }
    [&graph.outputs[0].shape, &graph.outputs[0].columns]
        .map(|results| results.iter().map(|column| mapped[column.node][column.index as usize]).collect())
}

/// A control that is being lifted, as one graph sees it.
#[derive(Clone)]
struct Lifting<'a> {
    outer: &'a Graph,
    control: &'a Control,
    origin: &'a Origin,
    dependence: &'a Dependence,
    batch: Batch,
    /// Its scalars, and then its columns.
    operands: Vec<Lifted>,
}

impl Lifter<'_> {
    pub(super) fn control(&self, w: &mut Writer, control: &Control, origin: &Origin) -> Result<Vec<Lifted>> {
        let operands =
            Vec::from_iter(control.scalars.iter().chain(&control.columns).map(|&column| self.get(column)));
        let dependence =
            &Dependence::of(self.graph, control, operands.iter().map(|operand| operand.is_mapped).collect());
        let lifting =
            Lifting { outer: self.graph, control, origin, dependence, batch: self.batch.clone(), operands };
        let results = match control.flow {
            // The bodies are lifted all the same, so that the error names the operation at fault.
            _ if dependence.has_irregular => return Err(lifting.irregularity(w)),
            Flow::Loop => lifting.repeat(w)?,
            Flow::Custom(_) => {
                let start = lifting.start(w)?;
                lifting.with_bodies(w, control.flow, &start, &|k, lifting, w, _| lifting.results(w, k))?
            }
            _ if dependence.test => lifting.both_arms(w)?,
            flow => {
                let Lifted { column, is_mapped } = lifting.operands[0];
                let test = if is_mapped {
                    lifting.masked(w, column, true).is_wanted(w)
                } else {
                    array(&[], &[&[column]])
                };
                lifting.with_bodies(w, flow, &[test], &|k, lifting, w, _| lifting.results(w, k))?
            }
        };
        Ok(joined(lifting.unpacked(&results)).concat())
    }
}

impl Lifting<'_> {
    fn irregularity(&self, w: &mut Writer) -> Error {
        (0..2).find_map(|k| self.body(w, k).err()).unwrap_or_else(|| super::irregular(self.origin))
    }

    /// The scalars and the columns that a body gives.
    fn body(&self, w: &mut Writer, k: usize) -> Result<[Vec<Lifted>; 2]> {
        let graph = &*self.control.bodies[k].graph;
        let parameter =
            |node: &Node| self.operands[self.control.place_of(self.outer, node).expect("it is a parameter")];
        let lifter = Lifter::run(w.builder, graph, &self.batch, &parameter)?;
        Ok([&graph.outputs[0].shape, &graph.outputs[0].columns]
            .map(|results| results.iter().map(|&column| lifter.get(column)).collect()))
    }

    fn results(&self, w: &mut Writer, body: usize) -> Result<Vec<View>> {
        let [scalars, columns] = self.body(w, body)?;
        self.packed(w, [&scalars, &columns])
    }

    /// The arrays that the lifted control gives, or has for its state.
    fn packed(&self, w: &mut Writer, results: [&[Lifted]; 2]) -> Result<Vec<View>> {
        let plain = |parts: &[Lifted]| parts.iter().map(|part| part.column).collect();
        let view = |(array, &is_mapped): (&Array, &bool)| match is_mapped {
            true => self.batch.mapped(w, array, self.origin),
            false => Ok(View { shape: plain(&array[0]), columns: plain(&array[1]) }),
        };
        self.control.split(results).iter().zip(&self.dependence.arrays).map(view).collect()
    }

    /// The inverse of [`packed`](Self::packed).
    fn unpacked(&self, views: &[View]) -> impl Iterator<Item = Array> {
        views.iter().zip(&self.dependence.arrays).map(|(view, &is_mapped)| {
            let extents = &view.shape[if is_mapped { self.batch.shape.len() } else { 0 }..];
            [(extents, false), (&view.columns, is_mapped)].map(|(columns, is_mapped)| {
                columns.iter().map(|&column| Lifted { column, is_mapped }).collect()
            })
        })
    }

    /// Adds a control with these first operands. `body` builds each of its bodies, and gets the body's
    /// number, this lifting with its columns imported into the body, and the body's view of `given`.
    fn with_bodies(
        &self,
        w: &mut Writer,
        flow: Flow,
        given: &[View],
        body: &impl Fn(usize, &Self, &mut Writer, &[View]) -> Result<Vec<View>>,
    ) -> Result<Vec<View>> {
        let (error, has_axes) = (RefCell::new(None), !self.batch.shape.is_empty());
        let build = |k: usize, w: &mut Writer, given: &[View], import: &mut Import| {
            let (mut inner, first_column) = (self.clone(), self.control.scalars.len());
            let [scalars, columns] =
                if flow.has_state() { joined(self.unpacked(given)) } else { Default::default() };
            for (place, operand) in inner.operands.iter_mut().enumerate() {
                let state =
                    if place < first_column { scalars.get(place) } else { columns.get(place - first_column) };
                let is_scalar = place < first_column && !(operand.is_mapped && has_axes);
                *operand = state.copied().unwrap_or_else(|| Lifted {
                    column: import.column(w, operand.column, is_scalar),
                    ..*operand
                });
            }
            inner.batch.shape.iter_mut().for_each(|extent| *extent = import.column(w, *extent, true));
            inner.batch.mask = inner.batch.mask.map(|mask| import.column(w, mask, !has_axes));
            body(k, &inner, w, given).map_err(|found| error.replace(Some(found))).unwrap_or_default()
        };
        let bodies: [Body; 2] =
            [&|w, given, import| build(0, w, given, import), &|w, given, import| build(1, w, given, import)];
        let results = w.control(flow, given, bodies);
        error.take().map_or(Ok(results), Err)
    }

    /// This lifting, masked further to the members whose test has this outcome.
    fn masked(&self, w: &mut Writer, test: Column, outcome: bool) -> Self {
        let both = array(&self.batch.shape, &[&[test], self.batch.mask.as_slice()]);
        let mask = w.map(&both, None, |_, x| {
            vec![x[1..].iter().fold(if outcome { x[0] } else { !x[0] }, |all, &one| all & one)]
        });
        Self { batch: Batch { mask: Some(mask.columns[0]), ..self.batch.clone() }, ..self.clone() }
    }

    /// Whether an arm must run: if the mask has any member, or if the batch is empty, since the shapes of the
    /// results are wanted even then.
    fn is_wanted(&self, w: &mut Writer) -> View {
        let any = w.any(&array(&self.batch.shape, &[self.batch.mask.as_slice()]));
        let count = w.count(&self.batch.shape);
        w.map(&array(&[], &[&any.columns, &[count]]), None, |_, x| vec![x[0] | x[1].equals(0)])
    }

    /// Lifts a branch whose test differs between the members: runs each arm under its mask, and selects.
    fn both_arms(&self, w: &mut Writer) -> Result<Vec<View>> {
        let [first, second] = [true, false].map(|outcome| self.masked(w, self.operands[0].column, outcome));
        let [one, other] = self.control.bodies.each_ref().map(|body| &*body.graph);
        let extents = |graph: &Graph| {
            let arrays = self.control.split([&graph.outputs[0].shape, &graph.outputs[0].columns]).into_iter();
            let place = |extent: Column| self.control.place_of(self.outer, &graph.nodes[extent.node]);
            Vec::from_iter(
                arrays
                    .flat_map(|array| array[0].clone())
                    .map(|extent| Some(self.operands[place(extent)?].column)),
            )
        };
        if !may_fail(one)
            && !may_fail(other)
            && extents(one) == extents(other)
            && !extents(one).contains(&None)
        {
            let (yes, no) = (first.results(w, 0)?, second.results(w, 1)?);
            return Ok(first.batch.selected(w, &yes, &no));
        }
        // An arm may fail or have other shapes, so each runs only if some member takes it. The results are
        // selected only if both have run.
        let tests = [first.is_wanted(w), second.is_wanted(w)];
        let yes = first.with_bodies(w, Flow::Guard, &tests[..1], &|k, this, w, _| {
            if k == 0 { this.results(w, 0) } else { Ok(this.placeholders(w)) }
        })?;
        let mask = array(&self.batch.shape, &[first.batch.mask.as_slice()]);
        let given = [vec![tests[1].clone(), tests[0].clone(), mask], yes].concat();
        second.with_bodies(w, Flow::Guard, &given, &|k, this, w, given| {
            let (test, mask, yes) = (&given[1..2], &given[2], &given[3..]);
            if k == 1 {
                return Ok(yes.to_vec());
            }
            let no = this.results(w, 1)?;
            let imported = |w: &mut Writer, import: &mut Import, views: &[View]| {
                Vec::from_iter(views.iter().map(|view| import.view(w, view)))
            };
            let both: Body = &|w, _, import| {
                let (View { shape, columns }, yes, no) =
                    (import.view(w, mask), imported(w, import, yes), imported(w, import, &no));
                Batch { shape, mask: Some(columns[0]) }.selected(w, &yes, &no)
            };
            Ok(w.control(Flow::Guard, test, [both, &|w, _, import| imported(w, import, &no)]))
        })
    }

    /// Arrays with the types and ranks of the arms' results, for an arm that is skipped.
    fn placeholders(&self, w: &mut Writer) -> Vec<View> {
        let (graph, results) = self.control.results();
        let zero = w.map(&View::default(), None, |s, _| vec![s.b.int(Type::U64, 0)]).columns[0];
        let placeholder = |[extents, columns]: [Vec<Column>; 2]| {
            let shape = [self.batch.shape.to_vec(), vec![zero; extents.len()]].concat();
            let closure = w.zeros(&Vec::from_iter(columns.iter().map(|&column| graph.ty(column))));
            w.count(&shape);
            array(&shape, &[&w.add(Node::Map { input: array(&shape, &[]), closure })])
        };
        self.control.split(results).into_iter().map(placeholder).collect()
    }

    fn start(&self, w: &mut Writer) -> Result<Vec<View>> {
        self.packed(w, self.operands.split_at(self.control.scalars.len()).into())
    }

    fn repeat(&self, w: &mut Writer) -> Result<Vec<View>> {
        let start = self.start(w)?;
        self.with_bodies(w, Flow::Loop, &start, &|k, this, w, state| {
            if !this.dependence.test {
                return if k == 0 {
                    Ok(vec![array(&[], &[&[this.body(w, 0)?[0][0].column]])])
                } else {
                    this.results(w, 1)
                };
            }
            let test = this.body(w, 0)?[0][0].column;
            let running = this.masked(w, test, true);
            if k == 1 {
                let next = running.results(w, 1)?;
                return Ok(running.batch.selected(w, &next, state));
            }
            Ok(vec![w.any(&array(&this.batch.shape, &[running.batch.mask.as_slice()]))])
        })
    }
}

impl Batch {
    /// Each member's part of `yes` if the mask has it, and else that of `no`.
    fn selected(&self, w: &mut Writer, yes: &[View], no: &[View]) -> Vec<View> {
        let (mask, rank) = (&array(&self.shape, &[self.mask.as_slice()]), self.shape.len());
        let select = |(yes, no): (&View, &View)| {
            if yes.shape != no.shape {
                w.add(Node::Require(Rule::SameShape, [no.shape[rank..].into(), yes.shape[rank..].into()]));
            }
            w.map(&array(&no.shape, &[&yes.columns, &no.columns]), None, |s, x| {
                choose(s.at(mask, &s.coords(0..rank))[0], &x[..x.len() / 2], &x[x.len() / 2..])
            })
        };
        yes.iter().zip(no).map(select).collect()
    }
}

/// Whether a body may fail where no member needs it: by its sizes, or in what the members share, which has no mask.
fn may_fail(body: &Graph) -> bool {
    let is_given = |column: &Column| matches!(body.nodes[column.node], Node::Input { .. });
    let views = body.nodes.values().filter_map(Node::input).filter(|view| view.columns.iter().any(is_given));
    // The shapes of the arrays that it is given, and of the totals of their rows.
    let existing = Vec::from_iter(views.map(|view| &view.shape[..]).chain([&[][..]]));
    let exists = |shape: &[Column]| existing.iter().any(|whole| whole.starts_with(shape));
    body.nodes.values().any(|node| {
        let is_sized = match node {
            Node::Scalar { .. } | Node::Input { .. } => true,
            Node::Count(shape) => exists(shape),
            Node::Map { input, .. } | Node::Fold { input, .. } | Node::Scan { input, .. } => {
                exists(&input.shape)
            }
            _ => false,
        };
        !is_sized || node.closures().any(super::may_fault_or_loop)
    })
}
