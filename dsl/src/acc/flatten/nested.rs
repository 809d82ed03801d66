//! Flattens a map, with the array operations inside its closure that [use its variables](crate::acc::nest).

use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::batch::{Batch, lift, nested};
use accfuse_compiler::build::rewrite;
use accfuse_compiler::graph::{self, Column, Node, Shape, View};
use accfuse_compiler::ir::{Func, Op, Type};
use indexmap::IndexSet;

use super::Flattener;
use crate::acc::lazy::{Function, Lazy, Operation};
use crate::acc::nest::{Nest, frontier};
use crate::exp::mistake::Mistake;
use crate::exp::trace::Closure;

/// A map whose closure is being flattened.
struct Map<'a> {
    input: &'a View,
    closure: &'a Closure,
    /// What each slot reads, once that is known. A nested array has the axes of the map in front.
    reads: Vec<Option<(Column, Shape)>>,
}

impl Flattener {
    pub(super) fn map(&mut self, input: View, closure: &Closure) -> Result<View> {
        let Some(nest) = &closure.nest else {
            return Ok(
                self.add_array(input.shape.clone(), Node::Map { input, closure: self.closure(closure)? })
            );
        };
        // Slots are numbered in the order of their first reads. So a variable that a nested array uses
        // depends only on earlier slots.
        let mut map = Map { input: &input, closure, reads: vec![None; closure.reads.len()] };
        for (slot, (array, _)) in closure.reads.iter().enumerate() {
            if map.reads[slot].is_none() {
                let slots = Vec::from_iter(
                    (slot..closure.reads.len()).filter(|&other| Arc::ptr_eq(&closure.reads[other].0, array)),
                );
                let view = if closure.is_nested(array) {
                    self.lifted(&map, nest, &slots)?
                } else {
                    self.view(array)
                };
                slots.into_iter().for_each(|slot| {
                    map.reads[slot] = Some((view.columns[closure.reads[slot].1], view.shape.clone()))
                });
            }
        }
        Ok(self.part_of(&map, &closure.func))
    }

    /// Adds a map over the same input whose function is `func`, which is the closure's function or a slice of
    /// it.
    fn part_of(&mut self, map: &Map, func: &Func) -> View {
        let (mut slots, rank) = (IndexSet::<u32>::new(), map.input.shape.len() as u8);
        let func = rewrite(func, func.stage, |b, inst, args| {
            let Op::Read { slot, site } = inst.op else { return None };
            let own = (0..rank).filter(|_| map.closure.is_nested(&map.closure.reads[slot as usize].0));
            let index = own.map(|axis| b.op(Op::Coord(axis), Type::U64, &[])).chain(args.iter().copied());
            Some(b.op(
                Op::Read { slot: slots.insert_full(slot).0 as u32, site },
                inst.ty,
                &Vec::from_iter(index),
            ))
        });
        let reads = slots
            .iter()
            .map(|&slot| map.reads[slot as usize].clone().expect("it was read earlier"))
            .collect();
        let closure = graph::Closure { func: func.into(), reads };
        self.add_array(map.input.shape.clone(), Node::Map { input: map.input.clone(), closure })
    }

    /// Lifts the nested array that `slots` read, so that it has a version for each element of the map.
    fn lifted(&mut self, map: &Map, nest: &Nest, slots: &[usize]) -> Result<View> {
        let (func, array) = (&map.closure.func, &map.closure.reads[slots[0]].0);
        let is_inside = |lazy: &Lazy| {
            lazy.uses_variables_at(nest.depth) && !matches!(lazy.operation, Operation::Variable(_))
        };
        let used = frontier([array], is_inside);
        let variables = Vec::from_iter(
            nest.variables.iter().filter(|(_, variable)| used.iter().any(|used| Arc::ptr_eq(used, variable))),
        );
        let mut columns = Vec::new();
        for (value, variable) in &variables {
            let own = nested::variable(func, *value)
                .ok_or_else(|| Mistake::NestedDependence.error().at(variable.location))?;
            let view = View { shape: Shape::new(), ..self.part_of(map, &own) };
            columns.push(view.columns[0]);
            self.views.insert(Arc::as_ptr(variable), view);
        }
        let mask = nested::condition(func, slots).map(|condition| self.part_of(map, &condition).columns[0]);
        let (subgraph, _) =
            self.subgraph(&[], &Function { identity: 0, given: 0, results: vec![array.clone()] })?;
        variables.iter().for_each(|(_, variable)| _ = self.views.remove(&Arc::as_ptr(variable)));
        let is_variable = |(node, column): &(&Node, &Column)| {
            matches!(node, Node::Scalar { .. }) && columns.contains(column)
        };
        let mapped =
            Vec::from_iter(subgraph.operands.iter().filter(is_variable).map(|operand| operand.0.clone()));
        let batch = Batch { shape: map.input.shape.clone(), mask };
        // A map of rank 0 needs no lifting. Its variables stay scalars, and so may be used as extents.
        let mapped = if batch.shape.is_empty() && mask.is_none() { &[] } else { &mapped[..] };
        Ok(lift(&mut self.builder, &subgraph, mapped, &batch, &self.origin)?.remove(0))
    }
}
