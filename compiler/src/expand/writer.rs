//! Writes the nodes that stand for one node of a graph.

use std::ops::Range;

use crate::build::{Builder, Val, inline};
use crate::graph::{Closure, Column, Flow, GraphBuilder, Node, Operands, Origin, Shape, View};
use crate::ir::{Op, Stage, Type};
use crate::laws::Laws;

/// A graph under construction. All that is added has one origin, which is [extended](Origin::extended).
pub(crate) struct Writer<'g> {
    pub builder: &'g mut GraphBuilder,
    origin: &'g Origin,
}

/// The function of a closure under construction.
pub(crate) struct Scope<'b> {
    pub b: &'b Builder,
    /// The closure of the node that is being expanded, whose slots come first.
    own: Option<&'b Closure>,
    /// The arrays that it reads besides.
    arrays: &'b [&'b View],
    types: &'b [Type],
    site: u32,
}

impl<'b> Scope<'b> {
    /// Applies the node's closure.
    pub fn apply(&self, args: &[&[Val<'b>]]) -> Vec<Val<'b>> {
        inline(self.b, &self.own.expect("the node has a closure").func, &args.concat(), |_, _| None)
    }

    /// The coordinates along some axes.
    pub fn coords(&self, axes: Range<usize>) -> Vec<Val<'b>> {
        axes.map(|axis| self.b.op(Op::Coord(axis as u8), Type::U64, &[])).collect()
    }

    /// An element of one of the arrays, whose index must be in bounds.
    pub fn read(&self, array: usize, index: &[Val<'b>]) -> Vec<Val<'b>> {
        let first: usize = self.arrays[..array].iter().map(|view| view.columns.len()).sum();
        let read = |k: usize| {
            let slot = (self.own.map_or(0, |own| own.reads.len()) + k) as u32;
            self.b.op(Op::Read { slot, site: self.site }, self.types[k], index)
        };
        (first..first + self.arrays[array].columns.len()).map(read).collect()
    }
}

/// The function that builds a body, given its state and a way to bring in other arrays.
pub(crate) type Body<'f> = &'f dyn Fn(&mut Writer, &[View], &mut Import) -> Vec<View>;
type Method<'f> = &'f dyn Fn(&mut Writer, &mut Import) -> View;
type Test<'f> = &'f dyn for<'b> Fn(&[Val<'b>]) -> Val<'b>;

/// Brings the columns of a graph into a body.
pub(crate) struct Import<'o> {
    outer: &'o GraphBuilder,
    operands: &'o mut Operands,
}

impl Import<'_> {
    pub fn view(&mut self, body: &mut Writer, view: &View) -> View {
        view.renamed(&mut |column, is_scalar| self.column(body, column, is_scalar))
    }

    pub fn closure(&mut self, body: &mut Writer, closure: &Closure) -> Closure {
        closure.renamed(&mut |column, is_scalar| self.column(body, column, is_scalar))
    }

    pub fn column(&mut self, body: &mut Writer, column: Column, is_scalar: bool) -> Column {
        body.add(self.operands.capture(self.outer.graph(), column, is_scalar))[0]
    }
}

/// An array of this shape.
pub(crate) fn array(shape: &[Column], columns: &[&[Column]]) -> View {
    View { shape: shape.into(), columns: columns.concat().into() }
}

impl<'g> Writer<'g> {
    pub fn new(builder: &'g mut GraphBuilder, origin: &'g Origin) -> Self {
        Self { builder, origin }
    }

    pub fn add(&mut self, node: Node) -> Vec<Column> {
        self.builder.add_columns(node, self.origin)
    }

    /// The number of elements of a shape.
    pub fn count(&mut self, shape: &[Column]) -> Column {
        if let [extent] = *shape { extent } else { self.add(Node::Count(shape.into()))[0] }
    }

    /// The same elements as a vector.
    pub fn flattened(&mut self, view: &View) -> View {
        array(&[self.count(&view.shape)], &[&view.columns])
    }

    /// A writer of the same graph for another origin.
    pub fn with_origin<'w>(&'w mut self, origin: &'w Origin) -> Writer<'w> {
        Writer { builder: self.builder, origin }
    }

    /// A writer for nodes that apply the second closure of the origin.
    pub fn swapped<R>(&mut self, write: impl FnOnce(&mut Writer) -> R) -> R {
        let origin = self.origin.swapped();
        write(&mut self.with_origin(&origin))
    }

    /// A closure that gives zeros of these types.
    pub fn zeros(&self, types: &[Type]) -> Closure {
        self.closure(&[], None, &[], |s, _| types.iter().map(|&ty| s.b.int(ty, 0)).collect())
    }

    pub fn types(&self, columns: &[Column]) -> Vec<Type> {
        columns.iter().map(|&column| self.builder.graph().ty(column)).collect()
    }

    /// A closure with these parameters, which may apply `own` and read `arrays`.
    pub fn closure(
        &self,
        params: &[Type],
        own: Option<&Closure>,
        arrays: &[&View],
        body: impl for<'b> FnOnce(&Scope<'b>, &[Val<'b>]) -> Vec<Val<'b>>,
    ) -> Closure {
        let read =
            arrays.iter().flat_map(|view| view.columns.iter().map(|&column| (column, view.shape.clone())));
        let read: Vec<(Column, Shape)> = read.collect();
        let (b, types) =
            (&Builder::new(Stage::Traced), &self.types(&Vec::from_iter(read.iter().map(|read| read.0))));
        let scope = Scope { b, own, arrays, types, site: self.origin.sites[0].len() as u32 - 1 };
        let func = b.finish(&body(&scope, &Vec::from_iter(params.iter().map(|&ty| b.param(ty)))));
        Closure {
            func: func.into(),
            reads: own.into_iter().flat_map(|own| own.reads.clone()).chain(read).collect(),
        }
    }

    /// Maps an array with such a closure.
    pub fn map(
        &mut self,
        input: &View,
        own: Option<&Closure>,
        arrays: &[&View],
        body: impl for<'b> FnOnce(&Scope<'b>, &[Val<'b>]) -> Vec<Val<'b>>,
    ) -> View {
        let closure = self.closure(&self.types(&input.columns), own, arrays, body);
        array(&input.shape, &[&self.add(Node::Map { input: input.clone(), closure })])
    }

    /// Whether an array of `bool`s has a true one.
    pub fn any(&mut self, flags: &View) -> View {
        let input = self.flattened(flags);
        let combine = self.closure(&[Type::Bool; 2], None, &[], |_, x| vec![x[0] | x[1]]);
        let seed = Some(self.zeros(&[Type::Bool]));
        array(&[], &[&self.add(Node::Fold { input, combine, seed, laws: Laws::BOTH })])
    }

    /// The columns that one of two methods gives: the first if a test of some extents holds.
    pub fn either(
        &mut self,
        flow: Flow,
        (extents, test): (&[Column], Test),
        methods: [Method; 2],
    ) -> Vec<Column> {
        let holds = self.map(&array(&[], &[extents]), None, &[], |_, extents| vec![test(extents)]);
        let arms = methods
            .map(|method| move |w: &mut Writer, _: &[View], import: &mut Import| vec![method(w, import)]);
        self.control(flow, &[holds], [&arms[0], &arms[1]]).remove(0).columns.into_vec()
    }

    /// The results of a loop from a state, or of a branch on a test.
    pub fn control(&mut self, flow: Flow, given: &[View], bodies: [Body; 2]) -> Vec<View> {
        let (mut operands, mut builders) = (Operands::default(), [(); 2].map(|()| GraphBuilder::default()));
        let mut pass = |column, is_scalar| {
            let parameter = operands.pass(self.builder.graph(), column, is_scalar);
            builders.each_mut().map(|body| body.add(parameter.clone(), self.origin).column(0))[0]
        };
        let state = Vec::from_iter(given.iter().map(|view| view.renamed(&mut pass)));
        let import = &mut Import { outer: self.builder, operands: &mut operands };
        let results =
            [0, 1].map(|k| bodies[k](&mut Writer::new(&mut builders[k], self.origin), &state, import));
        let [first, second] = builders;
        operands.finish(self.builder, flow, [(first, &results[0]), (second, &results[1])], self.origin)
    }
}
