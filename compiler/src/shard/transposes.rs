//! Makes a map read the original of a transposed array, if it indexes the original's sharded axis by its own
//! last axis. That is the axis that a product sums over.
//!
//! So in `x.transpose().matmul(&y)` nothing is transposed: each process multiplies its own rows, and only
//! partial totals are sent.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::build::Rewriter;
use crate::expand::writer::{Writer, array};
use crate::graph::{Closure, Column, Graph, Node, Shape, View};
use crate::ir::{Func, Op, Value};

/// An array, and for each of its axes the one of its transpose that it becomes.
type Transposed = (View, SmallVec<[usize; 3]>);

fn axis(func: &Func, value: Value) -> Option<usize> {
    if let Op::Coord(axis) = func[value].op { Some(axis.into()) } else { None }
}

/// The array that a column is a transpose of, if the transpose moves the first axis.
fn source(graph: &Graph, (column, shape): &(Column, Shape)) -> Option<Transposed> {
    let Node::Map { input, closure: Closure { func, reads } } = &graph.nodes[column.node] else {
        return None;
    };
    let read = &func[func.body.results[column.index as usize]];
    let Op::Read { slot, .. } = read.op else { return None };
    let axes = read.args.iter().map(|&arg| axis(func, arg)).collect::<Option<SmallVec<_>>>()?;
    let (source, extents) = &reads[slot as usize];
    let is_transpose = input.shape == *shape
        && axes.len() == shape.len()
        && (0..shape.len()).all(|k| axes.contains(&k))
        && axes.iter().map(|&axis| shape[axis]).eq(extents.iter().copied())
        && *axes.first()? != 0;
    is_transpose.then(|| (array(extents, &[&[*source]]), axes))
}

/// The columns of a map of `graph`, if it has such a read. `new` gives the name of a column in what `w`
/// writes.
pub(super) fn read_through(
    w: &mut Writer,
    graph: &Graph,
    (input, Closure { func, reads }): (&View, &Closure),
    new: &dyn Fn(Column) -> Column,
) -> Option<Vec<Column>> {
    let (last, renamed) =
        (input.shape.len().checked_sub(1)?, |view: &View| view.renamed(&mut |column, _| new(column)));
    let mut found = FxHashMap::default();
    for (value, inst) in func.insts.iter().filter(|_| last > 0) {
        if let Op::Read { slot, .. } = inst.op
            && let Some((source, axes)) = source(graph, &reads[slot as usize])
            && axis(func, inst.args[axes[0]]) == Some(last)
        {
            // Reading this checks the index, and reports a fault with the extents of the transpose.
            let trues = w.trues(&renamed(&array(&reads[slot as usize].1, &[])).shape);
            found.insert(value, (renamed(&source), axes, trues));
        }
    }
    if found.is_empty() {
        return None;
    }
    let mapped = w.map(&renamed(input), None, |s, params| {
        let mut rewriter = Rewriter::new(s.b, func);
        rewriter.define_each(&func.params, params);
        rewriter.block(&func.body, &mut |rewriter, value| {
            let Op::Read { slot, site } = func[value].op else { return None };
            let ((column, shape), index) =
                (&reads[slot as usize], rewriter.flatten::<Vec<_>>(&func[value].args));
            let Some((source, axes, trues)) = found.get(&value) else {
                return Some(smallvec![s.blaming(site, &renamed(&array(shape, &[&[*column]])), &index)[0]]);
            };
            let is_within = s.blaming(site, trues, &index)[0];
            let element = s.blaming(site, source, &Vec::from_iter(axes.iter().map(|&axis| index[axis])))[0];
            Some(smallvec![is_within.select(element, s.b.int(element.ty(), 0))])
        })
    });
    Some(mapped.columns.into_vec())
}
