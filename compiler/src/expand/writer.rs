//! A builder for passes that write new nodes into a graph. It makes closures, maps and controls from Rust
//! closures, as the DSL does for users, so that an expansion reads like an array program.

use std::cell::RefCell;
use std::ops::Range;

use indexmap::IndexSet;

use crate::build::{Builder, Val, inline};
use crate::graph::{Closure, Column, Flow, Graph, GraphBuilder, Node, Operands, Origin, Shape, View};
use crate::ir::{Op, Site, Stage, Type};
use crate::kernel::Fold;
use crate::laws::Laws;

/// A graph under construction. All that is added has one origin, which is [extended](Origin::extended).
pub(crate) struct Writer<'g> {
    pub builder: &'g mut GraphBuilder,
    origin: &'g Origin,
}

/// The function of a closure under construction.
pub(crate) struct Scope<'b> {
    pub b: &'b Builder,
    /// The user's closure that [`apply`](Self::apply) inlines. Its slots come first.
    own: Option<&'b Closure>,
    /// What its later slots read.
    reads: &'b RefCell<IndexSet<(Column, Shape)>>,
    graph: &'b Graph,
    site: Site,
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

    /// An element of an array, whose index must be in bounds.
    pub fn at(&self, array: &View, index: &[Val<'b>]) -> Vec<Val<'b>> {
        self.blaming(self.site, array, index)
    }

    /// A single value.
    pub fn scalar(&self, column: Column) -> Val<'b> {
        self.at(&array(&[], &[&[column]]), &[])[0]
    }

    /// An element whose index may be out of bounds. A fault is blamed on `site`.
    pub fn blaming(&self, site: Site, array: &View, index: &[Val<'b>]) -> Vec<Val<'b>> {
        let read = |&column: &Column| {
            let slot = self.own.map_or(0, |own| own.reads.len())
                + self.reads.borrow_mut().insert_full((column, array.shape.clone())).0;
            self.b.op(Op::Read { slot: slot as u32, site }, self.graph.ty(column), index)
        };
        array.columns.iter().map(read).collect()
    }
}

/// The function that builds a body, given its state and a way to bring in other arrays.
pub(crate) type Body<'f> = &'f dyn Fn(&mut Writer, &[View], &mut Import) -> Vec<View>;
type Method<'f> = &'f dyn Fn(&mut Writer, &mut Import) -> View;
type Rerun<'f> = &'f dyn Fn(&mut Writer, &Node) -> Vec<Column>;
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

/// A closure that gives the neutral element of a combiner, if that is made of known operations.
pub(crate) fn neutral_of(combine: &Closure) -> Option<Closure> {
    Fold::neutral(&combine.func).map(|func| Closure { func: func.into(), reads: Vec::new() })
}

impl<'g> Writer<'g> {
    pub fn new(builder: &'g mut GraphBuilder, origin: &'g Origin) -> Self {
        Self { builder, origin }
    }

    pub fn origin(&self) -> &'g Origin {
        self.origin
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

    /// Writes nodes whose closure is made of the origin's second one, such as a seed, so that its faults get
    /// the right lines.
    pub fn swapped<R>(&mut self, write: impl FnOnce(&mut Writer) -> R) -> R {
        let origin = self.origin.swapped();
        write(&mut Writer::new(self.builder, &origin))
    }

    /// A closure that gives zeros of these types.
    pub fn zeros(&self, types: &[Type]) -> Closure {
        self.closure(&[], None, |s, _| types.iter().map(|&ty| s.b.int(ty, 0)).collect())
    }

    pub fn types(&self, columns: &[Column]) -> Vec<Type> {
        columns.iter().map(|&column| self.builder.graph().ty(column)).collect()
    }

    /// A closure with these parameters, which may apply `own`.
    pub fn closure(
        &self,
        params: &[Type],
        own: Option<&Closure>,
        body: impl for<'b> FnOnce(&Scope<'b>, &[Val<'b>]) -> Vec<Val<'b>>,
    ) -> Closure {
        let (b, reads, site) =
            (&Builder::new(Stage::Traced), &RefCell::default(), self.origin.sites[0].len() as u32 - 1);
        let scope = Scope { b, own, reads, graph: self.builder.graph(), site };
        let func = b.finish(&body(&scope, &Vec::from_iter(params.iter().map(|&ty| b.param(ty)))));
        Closure {
            func: func.into(),
            reads: own.into_iter().flat_map(|own| own.reads.clone()).chain(reads.take()).collect(),
        }
    }

    /// Maps an array with such a closure.
    pub fn map(
        &mut self,
        input: &View,
        own: Option<&Closure>,
        body: impl for<'b> FnOnce(&Scope<'b>, &[Val<'b>]) -> Vec<Val<'b>>,
    ) -> View {
        let closure = self.closure(&self.types(&input.columns), own, body);
        array(&input.shape, &[&self.add(Node::Map { input: input.clone(), closure })])
    }

    /// An array of `true`s that is never stored. Reading it checks an index against `shape`.
    pub fn trues(&mut self, shape: &[Column]) -> View {
        self.map(&array(shape, &[]), None, |s, _| vec![s.b.bool(true)])
    }

    /// The sort key that is the first column of an array.
    pub fn first_column_key(&self, elements: &View) -> Closure {
        self.closure(&self.types(&elements.columns), None, |_, x| vec![x[0]])
    }

    /// Folds each row of a one-column array with an associative and commutative `op`, from its `neutral`
    /// element.
    pub fn reduce(&mut self, input: View, op: Op, neutral: u64) -> Column {
        let ty = self.builder.graph().ty(input.columns[0]);
        let combine = self.closure(&[ty; 2], None, |_, x| vec![x[0].binary(op, x[1])]);
        let seed = Some(self.closure(&[], None, |s, _| vec![s.b.bits(ty, neutral)]));
        self.add(Node::Fold { input, combine, seed, laws: Laws::BOTH })[0]
    }

    /// Whether an array of `bool`s has a true one.
    pub fn any(&mut self, flags: &View) -> View {
        let input = self.flattened(flags);
        array(&[], &[&[self.reduce(input, Op::Or, 0)]])
    }

    /// The greatest of an array of `u64`s, or 0.
    pub fn greatest(&mut self, sizes: &View) -> Column {
        let input = self.flattened(sizes);
        self.reduce(input, Op::Max, 0)
    }

    /// The columns that one of two methods gives: the first if a test of some extents holds.
    pub fn either(
        &mut self,
        flow: Flow,
        (extents, test): (&[Column], Test),
        methods: [Method; 2],
    ) -> Vec<Column> {
        let holds = self.map(&array(&[], &[extents]), None, |_, extents| vec![test(extents)]);
        let arms = methods
            .map(|method| move |w: &mut Writer, _: &[View], import: &mut Import| vec![method(w, import)]);
        self.control(flow, &[holds], [&arms[0], &arms[1]]).remove(0).columns.into_vec()
    }

    /// The columns of `results`, unless one of their numbers `is_wrong`. Then `method` computes `node`
    /// instead, and is compiled only then.
    pub fn unless_any(
        &mut self,
        results: &View,
        is_wrong: &dyn Fn(Val) -> Val,
        (node, method): (&Node, Rerun),
    ) -> Vec<Column> {
        let flags =
            self.map(results, None, |s, x| vec![x.iter().fold(s.b.bool(false), |any, &x| any | is_wrong(x))]);
        let any = self.any(&flags);
        let test = self.map(&any, None, |_, any| vec![!any[0]]);
        let usual: Body = &|w, _, import| vec![import.view(w, results)];
        let rare: Body = &|w, _, import| {
            let node = node.renamed(&mut |column, is_scalar| import.column(w, column, is_scalar));
            vec![array(&import.view(w, &array(&results.shape, &[])).shape, &[&method(w, &node)])]
        };
        self.control(Flow::Fallback, &[test], [usual, rare]).remove(0).columns.into_vec()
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
