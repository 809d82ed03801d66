//! Evaluates the nodes that write where the data say, and those that run other graphs.

use std::borrow::Cow;
use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::fault::byte_count;
use accfuse_compiler::graph::{self, Closure, Control, Flow, NodeId, View};
use accfuse_compiler::ir::Type;
use accfuse_runtime::{Call, Column, Input, Outputs};

use crate::arrays::{Run, evaluate, pairwise};
use crate::datum::Datum;

impl Run<'_, '_> {
    fn copy(&self, bytes: &[u8]) -> Result<Arc<Column>> {
        Ok(Column::on_host(self.interpreter.pool.copy(bytes)?))
    }

    pub fn histogram(
        &self,
        id: NodeId,
        input: &View,
        bins: graph::Column,
        [combine, neutral]: [&Closure; 2],
    ) -> Result<Vec<Arc<Column>>> {
        let (len, bins, element) =
            (self.extents(&input.shape)?[0], self.extents(&[bins])?[0], self.elements(input)?);
        let (mut combine, neutral) =
            (self.evaluator(id, 0, combine)?, self.evaluator(id, 1, neutral)?.apply([])?);
        let mut tables = Vec::new();
        for (&column, value) in input.columns[1..].iter().zip(&neutral) {
            let ty = self.graph.ty(column);
            let mut table = self.interpreter.pool.allocate(byte_count(ty, bins)?)?;
            table.bytes_mut().chunks_mut(ty.bytes() as usize).for_each(|cell| value.write(cell));
            tables.push((ty, table));
        }
        self.interpreter.counters.kernels_launched.add(1);
        // Floats are sorted by their keys, so that those of one bin can be summed by halves.
        let (has_floats, key) = (self.has_floats(input), |&position: &u64| element(position)[0].low_bits());
        self.interpreter.pool.check_room(3 * len * size_of::<u64>() as u64)?;
        let mut order = Vec::from_iter(0..len);
        if has_floats {
            order.sort_by_cached_key(key);
        }
        for run in order.chunk_by(|a, b| has_floats && key(a) == key(b)) {
            let value = |k: u64| element(run[k as usize]).into_iter().skip(1).collect();
            let (key, new) = (key(&run[0]) as usize, pairwise(0, run.len() as u64, &value, &mut combine)?);
            let cell = |ty: Type| key * ty.bytes() as usize..(key + 1) * ty.bytes() as usize;
            let old = tables.iter().map(|(ty, table)| Datum::read(*ty, &table.bytes()[cell(*ty)]));
            let total = combine.apply(new.into_iter().chain(old))?;
            tables
                .iter_mut()
                .zip(total)
                .for_each(|((ty, table), value)| value.write(&mut table.bytes_mut()[cell(*ty)]));
        }
        let totals = tables.into_iter().map(|(_, table)| Ok(Column::on_host(table)));
        [self.copy(&bins.to_le_bytes())].into_iter().chain(totals).collect()
    }

    pub fn split(&self, input: &View) -> Result<Vec<Arc<Column>>> {
        let (keys, filters) =
            (self.column(input.columns[0]).bytes()?, self.graph.ty(input.columns[0]) == Type::Bool);
        // The order, as much again while it grows, and the space that sorting takes.
        self.interpreter.pool.check_room(3 * (keys.len() * size_of::<usize>()) as u64)?;
        let mut order = Vec::from_iter((0..keys.len()).filter(|&k| !filters || keys[k] != 0));
        order.sort_by_key(|&k| keys[k]);
        self.interpreter.counters.kernels_launched.add(1);
        let rearranged = |&column: &graph::Column| {
            let (bytes, size) = (self.column(column).bytes()?, self.graph.ty(column).bytes() as usize);
            let mut buffer = self.interpreter.pool.allocate(order.len() * size)?;
            for (cell, &k) in buffer.bytes_mut().chunks_mut(size).zip(&order) {
                cell.copy_from_slice(&bytes[k * size..][..size]);
            }
            Ok(Column::on_host(buffer))
        };
        [self.copy(&order.len().to_le_bytes())]
            .into_iter()
            .chain(input.columns[1..].iter().map(rearranged))
            .collect()
    }

    pub fn control(&self, control: &Control) -> Result<Vec<Arc<Column>>> {
        let mut scalars = self.extents(&control.scalars)?;
        let mut columns = Vec::from_iter(control.columns.iter().map(|&column| self.column(column).clone()));
        let run = |body: usize, scalars: &[u64], columns: &[Arc<Column>]| {
            let columns = columns.iter().map(|column| Input::Shared(Cow::Borrowed(column))).collect();
            evaluate(self.interpreter, &control.bodies[body].0, &Call { scalars: scalars.into(), columns })
        };
        if control.flow == Flow::Loop {
            while run(0, &scalars, &columns)?.extents[0] != 0 {
                let next = run(1, &scalars, &columns)?;
                scalars.splice(..next.extents.len(), next.extents);
                columns.splice(..next.columns.len(), next.columns);
            }
        } else {
            let Outputs { extents, columns: results } =
                run(usize::from(scalars[0] == 0), &scalars, &columns)?;
            (scalars, columns) = (extents.into_vec(), results.into_vec());
        }
        let ((graph, [own_scalars, own_columns]), mut words) = (control.results(), &scalars[..]);
        let scalar = |&column: &graph::Column| {
            let ty = graph.ty(column);
            let own = words.split_off(..ty.words()).expect("there are words for each scalar");
            self.copy(&bytemuck::cast_slice(own)[..ty.bytes() as usize])
        };
        own_scalars.iter().map(scalar).chain(columns.into_iter().take(own_columns.len()).map(Ok)).collect()
    }
}
