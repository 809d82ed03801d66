//! Finds the updates whose values are computed from the very elements that they replace, as in
//! `a.set(s, a.part(s) - v)`. The view `a.part(s)` is then an *alias* of what the update writes. A CPU loads
//! each element just before it stores there, so the view need not be copied before the array is overwritten.
//!
//! The view may also be of an earlier version of the array, if the updates in between wrote elsewhere.

use std::collections::BTreeMap;

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

use super::Facts;
use crate::build::{Builder, Val, inline};
use crate::graph::{Closure, Collisions, Column, Node, NodeId, Shape};
use crate::ir::{Inst, Op, Stage, Type};

/// How many earlier updates, and how many steps of the arithmetic on an index, are looked through.
const MOST_DEPTH: usize = 4;

/// For each update and alias of it, the number of the update's column that each column of the alias reads.
pub(crate) type Aliases = BTreeMap<[NodeId; 2], Vec<usize>>;

pub(super) fn aliases(facts: &Facts) -> Aliases {
    let updates = facts.graph.nodes.iter().filter(|(_, node)| matches!(node, Node::Scatter { .. }));
    updates
        .filter_map(|(id, _)| Search::new(facts, &Builder::new(Stage::Simplified)).of(id))
        .flatten()
        .collect()
}

/// A map that reads some arrays of one shape at one index, and does nothing else.
struct Slice<'b> {
    columns: Vec<Column>,
    /// Its own shape, and that of the arrays.
    shapes: [Shape; 2],
    index: Vec<Val<'b>>,
}

/// Builds all indices in one function, so that CSE makes equal indices the same value.
struct Search<'a, 'b> {
    facts: &'a Facts<'a>,
    b: &'b Builder,
    scalars: FxHashMap<Column, Val<'b>>,
}

impl<'a, 'b> Search<'a, 'b> {
    fn new(facts: &'a Facts<'a>, b: &'b Builder) -> Self {
        Self { facts, b, scalars: FxHashMap::default() }
    }

    fn of(mut self, update: NodeId) -> Option<Aliases> {
        let (facts, written) = (self.facts, self.written(update)?);
        let (mut bases, mut last) = (vec![facts.graph.nodes[update].overwritten()], update);
        while bases.len() <= MOST_DEPTH
            && let Some(earlier) = self.earlier_update(last, &written)
        {
            bases.push(facts.graph.nodes[earlier].overwritten());
            last = earlier;
        }
        let (mut aliases, mut seen, mut pending) = (Aliases::default(), EntitySet::new(), vec![update]);
        while let Some(id) = pending.pop() {
            let producers = facts.summaries[id].aligned.iter().map(|column| column.node);
            pending.extend(
                producers.filter(|&id| matches!(facts.graph.nodes[id], Node::Map { .. }) && seen.insert(id)),
            );
            let slice = self
                .slice(id)
                .filter(|slice| (&slice.shapes, &slice.index) == (&written.shapes, &written.index));
            let place = |column| bases.iter().find_map(|base| base.iter().position(|&own| own == column));
            let places = slice.and_then(|slice| slice.columns.into_iter().map(place).collect());
            aliases.extend(places.map(|places| ([update, id], places)));
            // A kernel that faults runs again to find the details. By then it has overwritten the alias, so
            // no fault may depend on that.
            let decides_faults = |inst: &Inst| inst.op == Op::Select || inst.is_check();
            if let Node::Map { input, closure: Closure { func, .. } } = &facts.graph.nodes[id]
                && !input.columns.is_empty()
                && (func.body.nesting() > 0 || func.any(decides_faults))
            {
                return None;
            }
        }
        Some(aliases)
    }

    /// The slice of its array that an update writes, if it is one.
    fn written(&mut self, update: NodeId) -> Option<Slice<'b>> {
        let nodes = &self.facts.graph.nodes;
        let Node::Scatter { input, collisions: Collisions::Never, .. } = &nodes[update] else { return None };
        let slice = self.slice(input.columns[0].node)?;
        matches!(slice.columns[..], [column] if nodes[column.node].gives_positions()).then_some(slice)
    }

    /// The update that gives the array of this one, if it is sure to write no element of `slice`.
    fn earlier_update(&mut self, update: NodeId, slice: &Slice<'b>) -> Option<NodeId> {
        let base = self.facts.graph.nodes[update].overwritten();
        let earlier = base.first()?.node;
        let other = self.written(earlier).filter(|other| other.shapes[1] == slice.shapes[1])?;
        let is_disjoint = |(&one, &other): (&Val<'b>, &Val<'b>)| is_above(one, other) || is_above(other, one);
        let is_whole = base.iter().copied().eq(self.facts.graph.columns_of(earlier));
        (is_whole && slice.index.iter().zip(&other.index).any(is_disjoint)).then_some(earlier)
    }

    fn slice(&mut self, id: NodeId) -> Option<Slice<'b>> {
        let Node::Map { input, closure: Closure { func, reads } } = &self.facts.graph.nodes[id] else {
            return None;
        };
        if !input.columns.is_empty() || func.body.nesting() > 0 {
            return None;
        }
        let (mut found, mut index) = (Vec::new(), None);
        let results = inline(self.b, func, &[], |inst, args| {
            let Op::Read { slot, .. } = inst.op else { return None };
            let (column, shape) = &reads[slot as usize];
            if shape.is_empty() {
                return Some(self.scalar(*column, MOST_DEPTH));
            }
            let own = (self.facts.canonical(shape), args.to_vec());
            let element = self.b.param(inst.ty);
            found.extend((*index.get_or_insert(own.clone()) == own).then_some((element, *column)));
            Some(element)
        });
        let column = |result: &Val| found.iter().find(|read| read.0.value == result.value).map(|read| read.1);
        let (columns, (whole, index)) = (results.iter().map(column).collect::<Option<_>>()?, index?);
        Some(Slice { columns, shapes: [self.facts.canonical(&input.shape), whole], index })
    }

    /// A scalar as a sum of other scalars and constants, or else as a new parameter.
    fn scalar(&mut self, column: Column, depth: usize) -> Val<'b> {
        if let Some(&known) = self.scalars.get(&column) {
            return known;
        }
        let is_sum = |op| matches!(op, Op::Param | Op::Const(_) | Op::Add | Op::Read { .. });
        let value = match &self.facts.graph.nodes[column.node] {
            Node::Map { input, closure: Closure { func, reads } }
                if depth > 0
                    && input.shape.is_empty()
                    && reads.iter().all(|read| read.1.is_empty())
                    && func.body.nesting() == 0
                    && !func.any(|inst| !is_sum(inst.op) || inst.ty != Type::U64) =>
            {
                let args = Vec::from_iter(input.columns.iter().map(|&arg| self.scalar(arg, depth - 1)));
                inline(self.b, func, &args, |inst, _| {
                    let Op::Read { slot, .. } = inst.op else { return None };
                    Some(self.scalar(reads[slot as usize].0, depth - 1))
                })[column.index as usize]
            }
            _ => self.b.param(self.facts.graph.ty(column)),
        };
        *self.scalars.entry(column).or_insert(value)
    }
}

/// Whether every coordinate of one slice is above the single coordinate of another. It must be the same
/// scalars plus a small positive constant, and perhaps plus the slice's own coordinates. The sum cannot wrap,
/// since both lie within the array. Only scalars cancel: each slice has its own values of `Op::Coord`.
fn is_above(one: Val, other: Val) -> bool {
    let [(mut terms, offset), (others, other_offset)] = [one, other].map(summands);
    let mut cancels = |term: &Val| {
        let place = terms.iter().position(|own| own == term && own.op() == Op::Param);
        place.map(|place| terms.swap_remove(place)).is_some()
    };
    others.iter().all(&mut cancels)
        && terms.iter().all(|term| matches!(term.op(), Op::Coord(_)))
        && (1..1 << 32).contains(&offset.wrapping_sub(other_offset))
}

/// The terms of a sum, and the total of the constants among them.
fn summands(sum: Val) -> (Vec<Val>, u64) {
    let (mut terms, mut offset, mut pending) = (Vec::new(), 0u64, vec![sum]);
    while let Some(term) = pending.pop() {
        match term.constant() {
            Some(constant) => offset = offset.wrapping_add(constant),
            None if term.op() == Op::Add && terms.len() + pending.len() < 2 * MOST_DEPTH => {
                pending.extend([term.arg(0), term.arg(1)])
            }
            None => terms.push(term),
        }
    }
    (terms, offset)
}
