//! Recovers the sharing in a DAG of lazy nodes, and lays it out as the compiler's flat graph.
//! The arrays and host values in it become parameters, after those of the function.

mod bodies;
mod nested;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use accfuse_compiler::graph::{
    self, Graph, GraphBuilder, Node, NodeId, Origin, Rule, Shape, Signature, Twiddles, View,
};
use accfuse_compiler::ir::Type;
use accfuse_compiler::{Error, ErrorKind, Line, Result, autodiff};
use accfuse_runtime::{Column, on_large_stack};
use rustc_hash::{FxHashMap, FxHashSet};

use super::lazy::{Lazy, Operation};
use crate::elem::Columns;
use crate::exp::mistake::Mistake;
use crate::exp::trace::{Closure, fresh_identity};
use crate::shape::Extents;
use bodies::Outside;

/// The data that a graph holds on to, to be passed after the arguments of each call.
#[derive(Default)]
pub(crate) struct Captured {
    pub scalars: Vec<u64>,
    pub columns: Vec<Arc<Column>>,
}

/// What the graphs of a program and of its bodies share.
struct Shared {
    memory_budget: u64,
    has_derivatives: AtomicBool,
}

/// The graph of one function, under construction.
pub(crate) struct Flattener {
    identity: u64,
    shared: Arc<Shared>,
    builder: GraphBuilder,
    origin: Origin,
    parameters: Vec<View>,
    /// Whether a cluster shards the first axis of its arrays. Inside a function of rows, it does not.
    has_parts: bool,
    words: u32,
    signature: Signature,
    captured: Captured,
    views: FxHashMap<*const Lazy, View>,
    /// The results of each loop, branch and function.
    results: FxHashMap<*const Lazy, Vec<View>>,
    snapshots: FxHashMap<(Vec<*const Column>, Extents), View>,
}

/// The nodes that `results` need, each after its dependencies. The walk stops at a node that fails
/// `is_computed`.
fn in_order(results: &[Arc<Lazy>], is_computed: impl Fn(&Arc<Lazy>) -> bool) -> Vec<&Arc<Lazy>> {
    let (mut order, mut seen) = (Vec::new(), FxHashSet::default());
    // Each node is pushed once to push its dependencies, and once more to be added after them.
    let mut stack: Vec<(&Arc<Lazy>, bool)> = results.iter().rev().map(|result| (result, false)).collect();
    while let Some((lazy, is_ready)) = stack.pop() {
        if is_ready {
            order.push(lazy);
        } else if seen.insert(Arc::as_ptr(lazy)) {
            stack.push((lazy, true));
            let first = stack.len();
            stack.extend(
                lazy.dependencies().filter(|_| is_computed(lazy)).map(|dependency| (dependency, false)),
            );
            stack[first..].reverse();
        }
    }
    order
}

impl Flattener {
    pub(crate) fn new(location: impl Into<Line>, memory_budget: u64) -> Self {
        Self::within(
            Arc::new(Shared { memory_budget, has_derivatives: false.into() }),
            fresh_identity(),
            location.into(),
        )
    }

    /// The flattener for a body whose parameters have this identity.
    fn body(&self, identity: u64) -> Self {
        Self {
            has_parts: self.has_parts,
            ..Self::within(self.shared.clone(), identity, self.origin.location)
        }
    }

    fn has_derivatives(&self) -> bool {
        self.shared.has_derivatives.load(Relaxed)
    }

    fn within(shared: Arc<Shared>, identity: u64, location: Line) -> Self {
        Self {
            identity,
            shared,
            builder: GraphBuilder::default(),
            origin: Origin { name: "argument", location, sites: Default::default() },
            parameters: Vec::new(),
            words: 0,
            has_parts: true,
            signature: Signature::default(),
            captured: Captured::default(),
            views: FxHashMap::default(),
            results: FxHashMap::default(),
            snapshots: FxHashMap::default(),
        }
    }

    /// Adds a parameter. One of rank 0 is passed as scalars, any other as extents and columns.
    pub(crate) fn parameter(&mut self, types: &[Type], rank: usize) -> Operation {
        let view = if rank == 0 { self.scalars(types) } else { self.array(types, rank) };
        self.parameters.push(view);
        Operation::Parameter { function: self.identity, index: self.parameters.len() - 1 }
    }

    /// The graph that computes `results`.
    pub(crate) fn finish(mut self, results: &[Arc<Lazy>]) -> Result<(Graph, Signature, Captured)> {
        // It recurses over nested loops and branches, with a few kilobytes for each.
        on_large_stack(|| {
            let outputs = self.add_all(results, None)?;
            let (has_derivatives, graph) = (self.has_derivatives(), self.builder.finish(outputs));
            Ok((
                if has_derivatives { autodiff::finish(&graph) } else { graph },
                self.signature,
                self.captured,
            ))
        })
    }

    /// Adds all that `results` need, or takes it from `outside`, and gives their views.
    fn add_all(&mut self, results: &[Arc<Lazy>], mut outside: Option<&mut Outside>) -> Result<Vec<View>> {
        let order =
            in_order(results, |lazy| outside.as_ref().is_none_or(|outside| outside.view(lazy).is_none()));
        for lazy in order {
            let given = outside.as_mut().and_then(|outside| Some((outside.view(lazy)?, outside)));
            let view = match given {
                Some((view, outside)) => outside.capture(view, self),
                None => self.node(lazy)?,
            };
            self.views.insert(Arc::as_ptr(lazy), view);
        }
        Ok(results.iter().map(|result| self.view(result)).collect())
    }

    fn view(&self, lazy: &Arc<Lazy>) -> View {
        self.views[&Arc::as_ptr(lazy)].clone()
    }

    fn add(&mut self, node: Node) -> NodeId {
        self.builder.add(node, &self.origin)
    }

    fn add_array(&mut self, shape: Shape, node: Node) -> View {
        View { shape, columns: self.builder.add_columns(node, &self.origin).into() }
    }

    fn scalars(&mut self, types: &[Type]) -> View {
        let scalar = |&ty: &Type| {
            let word = self.words;
            self.words += ty.words() as u32;
            self.signature.scalars.push(ty);
            self.add(Node::Scalar { ty, word }).column(0)
        };
        View { shape: Shape::new(), columns: types.iter().map(scalar).collect() }
    }

    fn array(&mut self, types: &[Type], rank: usize) -> View {
        let shape = self.scalars(&vec![Type::U64; rank]).columns;
        let input = |&ty: &Type| {
            let Signature { scalars, inputs } = &mut self.signature;
            let index = inputs.len() as u32;
            inputs.push((ty, (scalars.len() - rank..scalars.len()).collect()));
            self.add(Node::Input { ty, index }).column(0)
        };
        View { shape, columns: types.iter().map(input).collect() }
    }

    /// Snapshots of one array are one input, so that what reads them can be shared and fused.
    fn snapshot(&mut self, extents: &Extents, columns: &Columns, types: &[Type]) -> View {
        let key = (columns.iter().map(Arc::as_ptr).collect(), extents.clone());
        if let Some(view) = self.snapshots.get(&key) {
            return view.clone();
        }
        self.captured.scalars.extend(extents);
        self.captured.columns.extend_from_slice(columns);
        let view = self.array(types, extents.len());
        self.snapshots.insert(key, view.clone());
        view
    }

    /// A new shape, whose size is checked.
    fn shape(&mut self, extents: &[Arc<Lazy>]) -> Shape {
        let shape: Shape = extents.iter().map(|extent| self.view(extent).columns[0]).collect();
        self.add(Node::Count(shape.clone()));
        shape
    }

    fn require(&mut self, rule: Rule, left: &Shape, right: &Shape) {
        if left != right {
            self.add(Node::Require(rule, [left.clone(), right.clone()]));
        }
    }

    fn closure(&self, closure: &Closure) -> Result<graph::Closure> {
        closure.check_plain()?;
        let read = |(array, column): &(Arc<Lazy>, usize)| {
            let view = self.view(array);
            (view.columns[*column], view.shape)
        };
        Ok(graph::Closure { func: closure.func.clone(), reads: closure.reads.iter().map(read).collect() })
    }

    /// Records the results of a node that has several. The node itself is no array, and gets an empty view.
    fn with_results(&mut self, lazy: &Lazy, results: Vec<View>) -> View {
        self.results.insert(lazy, results);
        View::default()
    }

    fn node(&mut self, lazy: &Lazy) -> Result<View> {
        (self.origin.name, self.origin.location) = (lazy.name, lazy.location.into());
        for (sites, closure) in self.origin.sites.iter_mut().zip(lazy.closures()) {
            *sites = closure.sites.iter().map(|&site| site.into()).collect();
        }
        self.shared.has_derivatives.fetch_or(lazy.has_derivatives, Relaxed);
        let scalar = |column| View { shape: Shape::new(), columns: [column][..].into() };
        let mut input = lazy
            .inputs
            .first()
            .map_or_else(|| View { shape: Shape::new(), columns: Shape::new() }, |first| self.view(first));
        Ok(match &lazy.operation {
            Operation::Invalid(error) => return Err(error.clone()),
            Operation::Parameter { function, index } if *function == self.identity => {
                self.parameters[*index].clone()
            }
            Operation::Parameter { .. } => {
                let message = "an argument of a function that was given to `run1`, `array_while`, `grad` or the like was used \
                    outside that function; return what depends on it from the function, and `call` it or use its result";
                return Err(Error::new(ErrorKind::InvalidProgram, message).at(lazy.location));
            }
            Operation::Data { extents, columns, types } => self.snapshot(extents, columns, types),
            Operation::Host { words, types } => {
                self.captured.scalars.extend(words);
                self.scalars(types)
            }
            Operation::Extent(axis) => scalar(input.shape[*axis]),
            Operation::Count(1) => scalar(input.shape[0]),
            Operation::Count(axes) => scalar(self.add(Node::Count(input.shape[..*axes].into())).column(0)),
            Operation::Variable(_) => return Err(Mistake::Escaped.error().at(lazy.location)),
            Operation::Tabulate(closure) => {
                let input = View { shape: self.shape(&lazy.inputs), columns: Shape::new() };
                self.map(input, closure)?
            }
            Operation::Map(closure) => self.map(input, closure)?,
            Operation::Assume(_) => input,
            Operation::Zip => {
                for other in &lazy.inputs[1..] {
                    let other = self.view(other);
                    self.require(Rule::SameShape, &input.shape, &other.shape);
                    input.columns.extend(other.columns);
                }
                input
            }
            Operation::Project(range) => {
                View { shape: input.shape, columns: input.columns[range.clone()].into() }
            }
            Operation::Reshape => {
                let shape = self.shape(&lazy.inputs[1..]);
                self.require(Rule::SameCount, &input.shape, &shape);
                View { shape, columns: input.columns }
            }
            Operation::Fold { combine, seed, laws } => {
                if seed.is_none() {
                    self.require(Rule::NoEmptyRow, &input.shape, &Shape::new());
                }
                let (combine, seed) =
                    (self.closure(combine)?, seed.as_ref().map(|seed| self.closure(seed)).transpose()?);
                self.add_array(
                    input.shape[..input.shape.len() - 1].into(),
                    Node::Fold { input, combine, seed, laws: *laws },
                )
            }
            Operation::Scan(combine, laws) => {
                let (combine, axis) = (self.closure(combine)?, input.shape.len() - 1);
                self.add_array(input.shape.clone(), Node::Scan { input, combine, axis, laws: *laws })
            }
            Operation::Recurrence { step, init } => {
                let (step, init, axis) = (self.closure(step)?, self.closure(init)?, input.shape.len() - 1);
                self.add_array(
                    input.shape.clone(),
                    Node::Recurrence { input, step, init, axis, is_implied: false },
                )
            }
            Operation::States(first) => View {
                shape: input.shape[..input.shape.len() - 1].into(),
                columns: input.columns[*first..].into(),
            },
            Operation::Sort(key) => {
                self.add_array(input.shape.clone(), Node::Sort(input, self.closure(key)?))
            }
            Operation::Scatter(combine, collisions) => {
                let (base, combine) =
                    (self.view(&lazy.inputs[1]), combine.as_ref().map(|f| self.closure(f)).transpose()?);
                self.add_array(
                    base.shape.clone(),
                    Node::Scatter { input, base, combine, collisions: *collisions },
                )
            }
            Operation::Split => {
                let mut split = self.add_array(Shape::new(), Node::Split(input));
                split.shape.push(split.columns.remove(0));
                split
            }
            Operation::Control(bodies) => {
                let results = self.control(&lazy.inputs[..bodies.given], bodies)?;
                self.with_results(lazy, results)
            }
            Operation::Mapped(function) => {
                let results = self.mapped(&lazy.inputs[..function.given], function)?;
                self.with_results(lazy, results)
            }
            Operation::Parts(function) => {
                let results = self.parts(input, function)?;
                self.with_results(lazy, results)
            }
            Operation::Shapes(function) => {
                let results = self.shapes(&lazy.inputs[..function.given], function)?;
                self.with_results(lazy, results)
            }
            Operation::Derivative(function, mode) => {
                let results = self.derivative(&lazy.inputs, function, *mode)?;
                self.with_results(lazy, results)
            }
            Operation::Result(index) => self.results[&Arc::as_ptr(&lazy.inputs[0])][*index].clone(),
            Operation::Radix4 => {
                let twiddles = lazy.inputs.get(1).map(|table| {
                    let View { shape, columns } = self.view(table);
                    let sizes =
                        lazy.inputs[2..].iter().map(|size| self.view(size).columns[0]).chain(shape).collect();
                    Twiddles { table: columns[0], sizes }
                });
                self.add_array(input.shape.clone(), Node::Radix4(input, twiddles))
            }
            Operation::Transform(transform) => {
                let (mut shape, last) = (input.shape.clone(), input.shape.len() - 1);
                shape[last] = lazy.inputs.get(1).map_or(shape[last], |len| self.view(len).columns[0]);
                self.add_array(shape.clone(), Node::Transform(input, transform.clone(), shape[last]))
            }
            Operation::Require(rule) => {
                let mut extents = lazy.inputs[1..].iter().map(|extent| self.view(extent).columns[0]);
                let shapes = [extents.by_ref().take(1).collect(), extents.collect()];
                self.add(Node::Require(rule.clone(), shapes));
                input
            }
            Operation::Compute(lifetime) => {
                self.add_array(input.shape.clone(), Node::Compute(input, *lifetime))
            }
        })
    }
}
