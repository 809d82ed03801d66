//! Automatic differentiation. It adds the derivatives of a function of arrays to a graph, as more nodes of
//! the usual kinds. So they fuse and run as any program does, and can in turn be differentiated or mapped
//! over a batch.
//!
//! - `activity` finds the values that vary with the arguments.
//! - `partials` has the derivative of each scalar operation, and `ties` amends those of `min` and `max`.
//! - `forward` carries tangents beside the values, and `reverse` carries cotangents back from the results.
//! - `finish` removes the operations that only these passes use, once the whole program is traced.
//! - `nodes`, `closures` and `write` have the helpers that both modes share.
//!
//! A complex number counts as two reals.
//!
//! A derivative of 0 is a *strong zero*: its product with any partial derivative is 0, even with an infinite
//! one. So a value that the program does not choose or does not read cannot leak a NaN into a gradient. That
//! takes a guard on each product, and `masks` and `zeros` leave out the guards that are not needed.

mod activity;
mod closures;
mod finish;
mod forward;
mod masks;
mod nodes;
mod partials;
mod reverse;
mod ties;
mod write;
mod zeros;

pub use finish::finish;

use crate::expand::writer::Writer;
use crate::graph::{Column, Graph, GraphBuilder, Node, Origin, Rule, Subgraph, View, prune};
use crate::{Error, ErrorKind, Result};
use activity::Activity;
use forward::Dual;
use reverse::{Primal, Sweep, Term};

const NONLINEAR: &str = "`jvp` transposes the rule of a `custom_vjp`, which is not linear in its cotangents here: use \
    `vjp`, or give a linear solver in the rule a `custom_vjp` of its own";

/// A function at some arguments. It is differentiated with respect to their floats.
pub struct Linearization<'a> {
    function: &'a Subgraph,
    graph: Graph,
    arguments: &'a [View],
    parameters: &'a [Node],
    memory_budget: u64,
    origin: Origin,
}

impl<'a> Linearization<'a> {
    /// `parameters` stand for the columns of the `arguments`, in order. A loop whose tape would take much of
    /// the `memory_budget` keeps checkpoints instead. It fails if a float result of the function has no
    /// derivative.
    pub fn new(
        function: &'a Subgraph,
        (arguments, parameters): (&'a [View], &'a [Node]),
        memory_budget: u64,
        origin: &Origin,
    ) -> Result<Self> {
        let (graph, origin) = (ties::shared(&prune(&function.graph)), origin.extended());
        let this = Self { function, graph, arguments, parameters, memory_budget, origin };
        let activities = activity::of_graph(&this.graph, &|node| this.argument(node).is_some().into());
        for column in this.graph.outputs.iter().flat_map(|view| &view.columns) {
            if let Activity::Opaque(location, cause) = activities[column.node][column.index as usize]
                && this.graph.ty(*column).part().is_float()
            {
                return Err(Error::new(ErrorKind::InvalidProgram, cause).at(location));
            }
        }
        Ok(this)
    }

    /// The number of the argument and of the column that a parameter stands for, if that is a float.
    fn argument(&self, parameter: &Node) -> Option<[usize; 2]> {
        let (Node::Scalar { ty, .. } | Node::Input { ty, .. }) = parameter else { return None };
        let places = self
            .arguments
            .iter()
            .enumerate()
            .flat_map(|(k, view)| (0..view.columns.len()).map(move |column| [k, column]));
        places
            .zip(self.parameters)
            .find(|(_, own)| *own == parameter && ty.part().is_float())
            .map(|found| found.0)
    }

    fn sweep(&self, outer: &mut GraphBuilder) -> Sweep<'_> {
        let parameter = |node: &Node| Primal {
            column: self.function.operands[node],
            shape: self.argument(node).map(|[k, _]| self.arguments[k].shape.clone()),
        };
        Sweep::forward(outer, &self.graph, &parameter, self.memory_budget)
    }

    /// The results. They are computed as [`pullback`](Self::pullback) computes them, so the two share that
    /// work.
    pub fn values(&self, outer: &mut GraphBuilder) -> Vec<View> {
        let sweep = self.sweep(outer);
        self.graph.outputs.iter().map(|view| sweep.view(view)).collect()
    }

    /// The cotangents of the arguments, from those of the results. A column that is not a float keeps the
    /// argument's value.
    pub fn pullback(&self, outer: &mut GraphBuilder, cotangents: &[View]) -> Vec<View> {
        let (sweep, w) = (self.sweep(outer), &mut Writer::new(outer, &self.origin));
        let mut seeds = Vec::new();
        for (result, cotangent) in self.graph.outputs.iter().zip(cotangents) {
            require_alike(w, &sweep.view(result), cotangent);
            let floats = result
                .columns
                .iter()
                .zip(&cotangent.columns)
                .filter(|(column, _)| self.graph.ty(**column).part().is_float());
            seeds.extend(floats.map(|(&column, &seed)| (column, Term::Dense(seed))));
        }
        let (mut terms, mut gradients) = (sweep.backward(w.builder, seeds), self.arguments.to_vec());
        let floats = Vec::from_iter(
            self.parameters.iter().filter_map(|parameter| Some((parameter, self.argument(parameter)?))),
        );
        let column = |&(parameter, [k, index]): &(&Node, [usize; 2])| {
            let View { shape, columns } = &self.arguments[k];
            (shape.clone(), w.builder.graph().ty(columns[index]), terms.remove(parameter).unwrap_or_default())
        };
        let columns = floats.iter().map(column).collect();
        floats
            .iter()
            .zip(reverse::totals(w, columns))
            .for_each(|(&(_, [k, index]), total)| gradients[k].columns[index] = total);
        gradients
    }

    /// The results and then their tangents, from the tangents of the arguments. A column that is not a float
    /// keeps the result's value. It fails if the rule of a `custom_vjp` is not linear.
    pub fn pushforward(&self, outer: &mut GraphBuilder, tangents: &[View]) -> Result<Vec<View>> {
        if let Some(location) = activity::nonlinear_rule(&self.graph) {
            return Err(Error::new(ErrorKind::InvalidProgram, NONLINEAR).at(location));
        }
        let w = &mut Writer::new(outer, &self.origin);
        self.arguments
            .iter()
            .zip(tangents)
            .for_each(|(argument, tangent)| require_alike(w, argument, tangent));
        let parameter = |node: &Node| Dual {
            column: self.function.operands[node],
            tangent: self.argument(node).map(|[k, column]| tangents[k].columns[column]),
        };
        let duals = forward::sweep(w.builder, &self.graph, &parameter, self.memory_budget);
        let dual = |column: Column| duals[column.node][column.index as usize];
        let values = Vec::from_iter(
            self.graph.outputs.iter().map(|view| view.renamed(&mut |column, _| dual(column).column)),
        );
        let tangents = self.graph.outputs.iter().zip(&values).map(|(result, View { shape, .. })| {
            let tangent = |&column: &Column| match self.graph.ty(column).part().is_float() {
                true => dual(column).tangent_or_zeros(w, shape),
                false => dual(column).column,
            };
            View { shape: shape.clone(), columns: result.columns.iter().map(tangent).collect() }
        });
        let tangents = Vec::from_iter(tangents);
        Ok([values, tangents].concat())
    }
}

/// Has the host check that a tangent or a cotangent has the shape of its primal value.
fn require_alike(w: &mut Writer, primal: &View, other: &View) {
    if primal.shape != other.shape {
        w.add(Node::Require(Rule::SameShape, [primal.shape.clone(), other.shape.clone()]));
    }
}
