//! Serves reads whose indices come from the data, which no analysis can bound.
//!
//! A copy of the closure first computes only the positions. A collective then asks their owners for those
//! elements, and the closure itself gets them as extra parameters.

use indexmap::IndexSet;

use super::Action;
use super::reads::{Localised, Source};
use super::sharder::Sharder;
use crate::expand::writer::array;
use crate::graph::{self, Column, Node, View};
use crate::ir::{Type, Value};

impl Sharder<'_> {
    /// Gathers the elements for some reads that have one index, and adds them to the `input` of the map as
    /// columns.
    pub fn gather(&mut self, localised: &mut Localised, input: &mut View, reads: &[Value]) {
        let shape = localised.array(reads[0]).1.clone();
        let (extents, types) = (self.extents(&shape), self.w().types(&input.columns));
        let closure = self.w().closure(&types, None, |s, x| {
            let (mut position, mut is_within) = (s.b.int(Type::U64, 0), s.b.bool(true));
            for (index, &extent) in localised.emit(s, x, Some(reads[0])).into_iter().zip(&extents) {
                let extent = s.scalar(extent);
                (position, is_within) = (position * extent + index, is_within & index.lt(extent));
            }
            vec![is_within.select(position, u64::MAX)]
        });
        let positions = graph::sliced(input, &closure, &[0]);
        // The positions are computed for every element, and with faults ignored. A `while_loop` that the
        // closure would skip, or that a fault would stop, might then never end.
        if matches!(&positions, Node::Map { closure, .. } if closure.func.body.has_user_loop()) {
            for &read in reads {
                let source = self.whole_source(localised.array(read).0, &shape);
                localised.sources.insert(read, source);
            }
            return;
        }
        let positions = array(&input.shape, &[&self.w().add(positions)]);
        let columns = IndexSet::<Column>::from_iter(reads.iter().map(|&read| localised.array(read).0));
        let own = self.own_rows(&array(&shape, &[&Vec::from_iter(columns.iter().copied())]));
        let rows = self.partition(shape[0]);
        let (held, first) = (self.positions(rows, &extents[1..]), input.columns.len());
        let trues = self.w().trues(&extents);
        self.exchange(Action::Gather, &[held.start, held.len], &[&positions, &own], 0);
        input
            .columns
            .extend(columns.iter().map(|&column| self.received(self.graph.ty(column), &input.shape)));
        for &read in reads {
            let param = first + columns.get_index_of(&localised.array(read).0).expect("it was gathered");
            localised.sources.insert(read, Source::Gathered(param, trues.clone()));
        }
    }
}
