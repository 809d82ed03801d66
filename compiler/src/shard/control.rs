//! Loops and branches. Their tests are the same on every process, and each body is a sharded program of its
//! own.

use super::Action;
use super::layout::Span;
use super::sharder::{Sharder, shard};
use crate::Result;
use crate::expand::writer::array;
use crate::graph::{Control, NodeId, View};
use crate::ir::Type;

impl Sharder<'_> {
    pub fn control(&mut self, id: NodeId, control: &Control) -> Result<()> {
        let (scalars, signature) =
            self.shapes.signature(self.graph, control, |extent| self.equal.class(extent));
        let mut own_scalars = self.extents(&scalars).into_vec();
        let (mut arrays, mut is_whole) = (Vec::new(), Vec::new());
        for (k, (&column, (_, extents))) in control.columns.iter().zip(&signature.inputs).enumerate() {
            let view = array(&Vec::from_iter(extents.iter().map(|&place| scalars[place])), &[&[column]]);
            let stays_whole = k >= control.state_len()[1] && !self.shards.contains_key(&column);
            let (own, rows) = match stays_whole {
                true => (array(&self.extents(&view.shape), &[&[self.whole(column)]]), [self.number(0); 2]),
                false => {
                    let Span { start, len } = self.partition(view.shape[0]);
                    (self.own_rows(&view), [start, len])
                }
            };
            arrays.push(own);
            is_whole.push(stays_whole);
            own_scalars.extend(rows);
        }
        let [first, second] = [0, 1].map(|k| {
            let arrays = |outputs: &[View]| control.views_of(k, &outputs[0]);
            shard(
                &control.bodies[k].graph,
                (&signature, &is_whole),
                self.processes,
                &self.graph.origins[id],
                &arrays,
            )
        });

        let [scalars, columns] = control.results().1.map(<[_]>::len);
        let types = (0..scalars).map(|k| self.graph.ty(id.column(k))).chain(vec![Type::U64; 2 * columns]);
        let action = Action::Control(control.flow, Box::new([first?, second?]));
        let results =
            self.typed_exchange(action, &own_scalars, &Vec::from_iter(&arrays), &Vec::from_iter(types));
        self.wholes.extend(results[..scalars].iter().enumerate().map(|(k, &scalar)| (id.column(k), scalar)));
        let shards = results[scalars..].chunks(2).enumerate().map(|(k, rows)| {
            let column = id.column(scalars + k);
            let shape = [&rows[1..], &self.extents(&self.shapes.of(self.graph, column)[1..])].concat();
            (column, self.received(self.graph.ty(column), &shape), Span { start: rows[0], len: rows[1] })
        });
        Vec::from_iter(shards)
            .into_iter()
            .for_each(|(column, shard, rows)| self.define_at(column, shard, rows));
        Ok(())
    }
}
