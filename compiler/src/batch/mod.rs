//! Lifts a function of arrays to a batch of arguments, by giving each array that differs between the members of
//! the batch more leading axes. So `vmap`, and array operations inside a closure, cost no more than those axes.
//!
//! Only shapes must be the same for all members. A loop or a branch whose test is not runs for all of them under a
//! *mask*. A closure gives zeros for a member that the mask leaves out, and so cannot fault or loop there.

mod control;
pub mod nested;

use cranelift_entity::SecondaryMap;

use crate::build::{Builder, choose, inline};
use crate::expand::ordered::{after_seed, in_order};
use crate::expand::writer::{Writer, array};
use crate::graph::{
    Closure, Column, Graph, GraphBuilder, Lifetime, Node, NodeId, Origin, Shape, Subgraph, View,
};
use crate::ir::{Op, Type};
use crate::kernel::MOST_AXES;
use crate::{Error, ErrorKind, Result};

/// The *members* of a batch: the arguments that a function is applied to.
#[derive(Clone)]
pub struct Batch {
    /// Their axes.
    pub shape: Shape,
    /// A `bool` for each, which says whether its results are needed.
    pub mask: Option<Column>,
}

/// What a column of the function has become.
#[derive(Clone, Copy)]
struct Lifted {
    column: Column,
    /// Whether it has the elements of each member in turn. If not, they all share it.
    is_mapped: bool,
}

/// Adds a function for each member of a batch to the `outer` graph, and gives its results with the axes of the
/// batch in front. The parameters that are `mapped` have those axes too.
pub fn lift(
    outer: &mut GraphBuilder,
    function: &Subgraph,
    mapped: &[Node],
    batch: &Batch,
    origin: &Origin,
) -> Result<Vec<View>> {
    let parameter =
        |node: &Node| Lifted { column: function.operands[node], is_mapped: mapped.contains(node) };
    let (graph, origin) = (&function.graph, &origin.extended());
    let lifter = Lifter::run(outer, graph, batch, &parameter)?;
    let result = |view| lifter.mapped(&mut Writer::new(outer, origin), view, origin);
    graph.outputs.iter().map(result).collect()
}

fn irregular(origin: &Origin) -> Error {
    let message = "a size, a range or a rank here differs between the rows or elements that it is mapped over, and an array \
        is regular: keep rows of unequal lengths in one vector with `Segments`, or loop over them with `fold_range`; \
        for a window of one length at any place, `gather` at `sequence(len) + start`";
    Error::new(ErrorKind::InvalidProgram, message).at(origin.location)
}

/// Whether a closure may fault or loop.
fn may_fault_or_loop(Closure { func, .. }: &Closure) -> bool {
    func.body.has_user_loop() || func.any(|inst| inst.is_check())
}

/// Whether a node is an [`Op::UpperBound`].
fn is_upper_bound(node: &Node) -> bool {
    node.closures().any(|closure| closure.func.any(|inst| inst.op == Op::UpperBound))
}

/// A graph that has been lifted, up to some node.
struct Lifter<'a> {
    graph: &'a Graph,
    batch: &'a Batch,
    columns: SecondaryMap<NodeId, Vec<Lifted>>,
}

impl<'a> Lifter<'a> {
    fn run(
        outer: &mut GraphBuilder,
        graph: &'a Graph,
        batch: &'a Batch,
        parameter: &dyn Fn(&Node) -> Lifted,
    ) -> Result<Self> {
        let mut this = Self { graph, batch, columns: SecondaryMap::new() };
        for (id, node) in &graph.nodes {
            let origin = &graph.origins[id];
            let is_mapped = node.operands().chain(node.extents()).any(|column| this.get(column).is_mapped);
            let all = |columns: Vec<Column>| {
                columns.into_iter().map(|column| Lifted { column, is_mapped }).collect()
            };
            this.columns[id] = match node {
                Node::Scalar { .. } | Node::Input { .. } => vec![parameter(node)],
                _ if !is_mapped => all(outer.add_columns(this.renamed(node), origin)),
                _ if is_upper_bound(node) => {
                    vec![this.shared_bound(&mut Writer::new(outer, &origin.extended()), node)]
                }
                Node::Control(control) => {
                    this.control(&mut Writer::new(outer, &origin.extended()), control, origin)?
                }
                _ if node.extents().any(|extent| this.get(extent).is_mapped) => {
                    return Err(irregular(origin));
                }
                _ => all(this.node(&mut Writer::new(outer, &origin.extended()), node, origin)?),
            };
        }
        Ok(this)
    }

    fn get(&self, column: Column) -> Lifted {
        self.columns[column.node][column.index as usize]
    }

    fn renamed(&self, node: &Node) -> Node {
        node.renamed(&mut |column, _| self.get(column).column)
    }

    fn rank(&self) -> usize {
        self.batch.shape.len()
    }

    /// Lifts an [`Op::UpperBound`] to one size that all members share: the greatest among those that the mask
    /// keeps.
    fn shared_bound(&self, w: &mut Writer, node: &Node) -> Lifted {
        let sizes =
            array(&self.batch.shape, &[&[self.get(node.aligned()[0]).column], self.batch.mask.as_slice()]);
        let needed =
            w.map(&sizes, None, |_, x| vec![x.get(1).map_or(x[0], |is_needed| is_needed.select(x[0], 0))]);
        let most = array(&[], &[&[w.greatest(&needed)]]);
        Lifted {
            column: w.map(&most, None, |s, x| vec![s.b.op(Op::UpperBound, Type::U64, x)]).columns[0],
            is_mapped: false,
        }
    }

    /// An array with the axes of the batch, whether its members share it or not.
    fn mapped(&self, w: &mut Writer, view: &View, origin: &Origin) -> Result<View> {
        let lifted = |columns: &[Column]| Vec::from_iter(columns.iter().map(|&column| self.get(column)));
        self.batch.mapped(w, &[lifted(&view.shape), lifted(&view.columns)], origin)
    }

    /// One of a node's closures, with the coordinates of the batch before its own.
    fn closure(&self, w: &Writer, closure: &Closure, origin: &Origin, which: usize) -> Closure {
        let (b, func) = (&Builder::new(closure.func.stage), &closure.func);
        let member =
            || Vec::from_iter((0..self.rank()).map(|axis| b.op(Op::Coord(axis as u8), Type::U64, &[])));
        let mut results = inline(b, func, &b.params_of(func), |inst, args| match inst.op {
            Op::Coord(axis) => Some(b.op(Op::Coord(axis + self.rank() as u8), Type::U64, &[])),
            Op::Read { slot, .. }
                if let Lifted { column, is_mapped: true } = self.get(closure.reads[slot as usize].0) =>
            {
                let axis = self.batch.axis_of(w.builder.graph(), column).filter(|_| args.is_empty());
                Some(axis.map_or_else(
                    || b.op(inst.op, inst.ty, &[&member(), args].concat()),
                    |axis| member()[axis],
                ))
            }
            _ => None,
        });
        let read = |(column, shape): &(Column, Shape)| {
            let Lifted { column, is_mapped } = self.get(*column);
            let own = shape.iter().map(|&extent| self.get(extent).column);
            (column, self.batch.shape.iter().copied().filter(|_| is_mapped).chain(own).collect())
        };
        let mut reads = Vec::from_iter(closure.reads.iter().map(read));
        if let Some(mask) = self.mask_of(closure) {
            let (slot, site) = (reads.len() as u32, origin.sites[which].len() as u32);
            let is_needed = b.op(Op::Read { slot, site }, Type::Bool, &member());
            results.iter_mut().for_each(|result| *result = is_needed.select(*result, 0));
            reads.push((mask, self.batch.shape.clone()));
        }
        Closure { func: b.finish(&results).into(), reads }
    }

    /// The mask, if a closure needs it.
    fn mask_of(&self, closure: &Closure) -> Option<Column> {
        self.batch.mask.filter(|_| may_fault_or_loop(closure))
    }

    fn is_mapped(&self, closure: &Closure) -> bool {
        closure.reads.iter().any(|read| self.get(read.0).is_mapped)
    }

    /// The columns of a node that differs between the members, though its sizes do not.
    fn node(&self, w: &mut Writer, node: &Node, origin: &Origin) -> Result<Vec<Column>> {
        let input = self.mapped(w, node.input().ok_or_else(|| irregular(origin))?, origin)?;
        let refusal = |what: &str| {
            let message =
                format!("the {what} of `{}` must be the same for all that it is mapped over", origin.name);
            Err(Error::new(ErrorKind::InvalidProgram, message).at(origin.location))
        };
        let (mut lifted, last) = (self.renamed(node), input.shape.len().saturating_sub(1));
        let has_coordinates = matches!(node, Node::Map { .. } | Node::Recurrence { .. });
        // The function of a scatter has no coordinates, and so takes its mask as data.
        let is_masked = |closure| self.mask_of(closure).is_some() && !matches!(node, Node::Scatter { .. });
        let are_mapped =
            Vec::from_iter(node.closures().map(|closure| self.is_mapped(closure) || is_masked(closure)));
        for (which, (new, old)) in lifted.closures_mut().zip(node.closures()).enumerate() {
            if has_coordinates || are_mapped[which] {
                *new = self.closure(w, old, origin, which);
            }
        }
        *lifted.input_mut().expect("it has an input") = input;
        match &mut lifted {
            Node::Split(_) => return Err(irregular(origin)),
            Node::Scatter { .. } if are_mapped == [true] => return refusal("function"),
            Node::Radix4(..)
                if node.twiddles().is_some_and(|twiddles| self.get(twiddles.table).is_mapped) =>
            {
                return refusal("table");
            }
            // The combiner needs the coordinates of its member, and only a recurrence has those.
            Node::Fold { .. } | Node::Scan { .. } if are_mapped[0] => return Ok(in_order(w, &lifted)),
            Node::Fold { input, seed, .. } if are_mapped.get(1) == Some(&true) => {
                let seed = seed.take().expect("it is the second closure");
                *input = w.swapped(|w| after_seed(w, input, &seed));
            }
            // A sort moves the elements, and so must find their keys first.
            Node::Sort(input, key) if are_mapped[0] => {
                let keyed = w.map(input, Some(key), |s, x| [&s.apply(&[x]), x].concat());
                let first = w.closure(&w.types(&keyed.columns), None, |_, x| vec![x[0]]);
                return Ok(w.add(Node::Sort(keyed, first)).split_off(1));
            }
            Node::Scan { axis, .. } | Node::Recurrence { axis, .. } => *axis = last,
            Node::Compute(_, lifetime) => *lifetime = Lifetime::Call,
            Node::Scatter { input, base, combine, .. } => {
                let Node::Scatter { base: own, .. } = node else { unreachable!("it keeps its kind") };
                let mut all = self.mapped(w, own, origin)?;
                if let Some(f) = combine
                    && let Some(mask) = self.mask_of(f)
                {
                    self.mask_updates(w, mask, [input, &mut all], f);
                }
                let positions = w.map(&array(&input.shape, &[&input.columns[..1]]), None, |s, x| {
                    let index = s
                        .coords(0..self.rank())
                        .into_iter()
                        .chain([x[0]])
                        .zip(s.at(&array(&[], &[&all.shape]), &[]));
                    vec![index.fold(x[0].like(0), |position, (coord, extent)| position * extent + coord)]
                });
                (input.columns[0], *base) = (positions.columns[0], w.flattened(&all));
            }
            _ => {}
        }
        let mut columns = w.add(lifted);
        columns.truncate(node.width());
        Ok(columns)
    }

    /// Appends the mask as a last column to the updates and the base of a scatter, and makes its function
    /// keep the old element where the mask is false.
    fn mask_updates(&self, w: &mut Writer, mask: Column, arrays: [&mut View; 2], f: &mut Closure) {
        let (mask, types) =
            (&array(&self.batch.shape, &[&[mask]]), [w.types(&arrays[1].columns), vec![Type::Bool]].concat());
        for view in arrays {
            let flags = w.map(&array(&view.shape, &[]), None, |s, _| s.at(mask, &s.coords(0..self.rank())));
            view.columns.extend(flags.columns);
        }
        *f = w.closure(&types.repeat(2), Some(f), |s, x| {
            let [new, old] = [0, types.len()].map(|first| &x[first..][..types.len() - 1]);
            let is_needed = x[new.len()];
            [choose(is_needed, &s.apply(&[new, old]), old), vec![is_needed]].concat()
        });
    }
}

impl Batch {
    /// An array with the axes of the batch, from its extents and its columns.
    fn mapped(&self, w: &mut Writer, [extents, columns]: &[Vec<Lifted>; 2], origin: &Origin) -> Result<View> {
        if extents.iter().any(|extent| extent.is_mapped) {
            return Err(irregular(origin));
        }
        let own = Vec::from_iter(extents.iter().map(|extent| extent.column));
        let shape = [&self.shape[..], &own].concat();
        if shape.len() > MOST_AXES {
            let message = format!("with the axes that it is mapped over, an array has more than {MOST_AXES}");
            return Err(Error::new(ErrorKind::InvalidProgram, message).at(origin.location));
        }
        w.count(&shape);
        let column = |lifted: &Lifted| match lifted.is_mapped {
            true => lifted.column,
            false => {
                let shared = &array(&own, &[&[lifted.column]]);
                w.map(&array(&shape, &[]), None, |s, _| {
                    s.at(shared, &s.coords(self.shape.len()..shape.len()))
                })
                .columns[0]
            }
        };
        Ok(View { columns: columns.iter().map(column).collect(), shape: shape.into() })
    }

    /// If a column just holds the coordinate along an axis of the batch, that axis. Using the coordinate
    /// itself lets fusion see that an index does not depend on data.
    fn axis_of(&self, graph: &Graph, column: Column) -> Option<usize> {
        let Node::Map { input, closure: Closure { func, .. } } = &graph.nodes[column.node] else {
            return None;
        };
        let Op::Coord(axis) = func[func.body.results[column.index as usize]].op else { return None };
        (input.shape == self.shape).then_some(axis.into())
    }
}
