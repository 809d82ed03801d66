//! Evaluates the nodes whose data decide where each element goes: scatters, sorts and splits.

use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::graph::{self, Closure, Collisions, NodeId, View};
use accfuse_compiler::ir::Type;
use accfuse_compiler::kernel::Fold;
use accfuse_runtime::Column;

use crate::arrays::Run;
use crate::closure::Element;
use crate::datum::Datum;
use crate::folds::pairwise;

impl Run<'_, '_> {
    pub fn scatter(
        &self,
        id: NodeId,
        [input, base]: [&View; 2],
        combine: Option<&Closure>,
        collisions: Collisions,
    ) -> Result<Vec<Arc<Column>>> {
        let (len, update) = (self.extents(&input.shape)?.iter().product(), self.elements(input)?);
        let is_pairwise = match (combine, collisions) {
            (Some(Closure { func, .. }), Collisions::Any(laws)) => {
                Fold::rounds(func) && !Fold::multiplies_floats(func) && laws.allow_reordering(func)
            }
            _ => false,
        };
        let mut combine = combine.map(|combine| self.evaluator(id, 0, combine)).transpose()?;
        let table =
            |&column| Ok((self.graph.ty(column), self.interpreter.pool.copy(self.column(column).bytes()?)?));
        let mut tables = base.columns.iter().map(table).collect::<Result<Vec<_>>>()?;
        self.interpreter.counters.kernels_launched.add(1);
        // The values are sorted by their positions, so that the floats for each position can be summed
        // pairwise.
        let position = |&k: &u64| update(k)[0].low_bits();
        self.interpreter.pool.check_room(3 * len * size_of::<u64>() as u64)?;
        let mut order = Vec::from_iter(0..len);
        order.sort_by_cached_key(position);
        for run in order.chunk_by(|a, b| is_pairwise && position(a) == position(b)) {
            let value = |k: u64| -> Element { update(run[k as usize]).into_iter().skip(1).collect() };
            let (position, count) = (position(&run[0]) as usize, run.len() as u64);
            let cell = |ty: Type| position * ty.bytes() as usize..(position + 1) * ty.bytes() as usize;
            let new = match &mut combine {
                Some(combine) => {
                    let old = tables.iter().map(|(ty, table)| Datum::read(*ty, &table.bytes()[cell(*ty)]));
                    let total = pairwise(0, count, &value, combine)?;
                    combine.apply(total.into_iter().chain(old))?
                }
                None => value(0),
            };
            new.iter()
                .zip(&mut tables)
                .for_each(|(field, (ty, table))| field.write(&mut table.bytes_mut()[cell(*ty)]));
        }
        Ok(tables.into_iter().map(|(_, table)| Column::on_host(table)).collect())
    }

    pub fn sort(&self, id: NodeId, input: &View, key: &Closure) -> Result<Vec<Arc<Column>>> {
        let extents = self.extents(&input.shape)?;
        let (len, element, mut evaluator) =
            (extents.iter().product::<u64>(), self.elements(input)?, self.evaluator(id, 0, key)?);
        let size = key.func.result_types().map(|ty| ty.bytes() as usize).sum();
        let mut keys = self.interpreter.pool.allocate(len as usize * size)?;
        for (position, bytes) in (0..).zip(keys.bytes_mut().chunks_mut(size)) {
            evaluator.apply(element(position))?[0].write(bytes);
            // Big-endian keys compare as byte strings.
            bytes.reverse();
        }
        self.rearrange(&input.columns, len as usize, |order| {
            order.sort_by_key(|k| (*k as u64 / extents[extents.len() - 1], &keys.bytes()[k * size..][..size]))
        })
    }

    pub fn split(&self, input: &View) -> Result<Vec<Arc<Column>>> {
        let (keys, filters) =
            (self.column(input.columns[0]).bytes()?, self.graph.ty(input.columns[0]) == Type::Bool);
        let is_kept = |&k: &usize| !filters || keys[k] != 0;
        let mut columns = self.rearrange(&input.columns[1..], keys.len(), |order| {
            order.retain(is_kept);
            order.sort_by_key(|&k| keys[k]);
        })?;
        columns.insert(0, self.copy(&(0..keys.len()).filter(is_kept).count().to_le_bytes())?);
        Ok(columns)
    }

    /// The elements of some columns of this length, in the order that `choose` puts their positions in.
    fn rearrange(
        &self,
        columns: &[graph::Column],
        len: usize,
        choose: impl FnOnce(&mut Vec<usize>),
    ) -> Result<Vec<Arc<Column>>> {
        // The order, and the space that sorting takes.
        self.interpreter.pool.check_room(2 * (len * size_of::<usize>()) as u64)?;
        let mut order = Vec::from_iter(0..len);
        choose(&mut order);
        self.interpreter.counters.kernels_launched.add(1);
        let rearranged = |&column: &graph::Column| {
            let (bytes, size) = (self.column(column).bytes()?, self.graph.ty(column).bytes() as usize);
            let mut buffer = self.interpreter.pool.allocate(order.len() * size)?;
            for (cell, &k) in buffer.bytes_mut().chunks_mut(size).zip(&order) {
                cell.copy_from_slice(&bytes[k * size..][..size]);
            }
            Ok(Column::on_host(buffer))
        };
        columns.iter().map(rearranged).collect()
    }
}
