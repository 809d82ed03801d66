//! Which rows each process holds, and how it gets any other block of an array.
//!
//! A partition belongs to a first extent and not to an array. So arrays of one shape are partitioned alike,
//! and zip with no communication. An argument or a filter gives its extent the partition that it comes with.
//! A flattened array keeps its elements where they are, and any other extent is split evenly.

use smallvec::SmallVec;

use super::sharder::Sharder;
use super::{Action, Purpose};
use crate::expand::writer::array;
use crate::graph::{Column, Node, NodeId, Shape, View};
use crate::ir::Type;

/// A range along one axis, as two scalars of the local graph.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Span {
    pub start: Column,
    pub len: Column,
}

/// A part of an array: for each axis a span, or else all of it.
pub(super) type Block = SmallVec<[Option<Span>; 3]>;

/// The block that has a span of one axis, and all of the others.
pub(super) fn slab(rank: usize, axis: usize, span: Span) -> Block {
    (0..rank).map(|k| (k == axis).then_some(span)).collect()
}

/// The shape of a block of an array with these extents.
pub(super) fn shape_within(extents: &[Column], block: &Block) -> Shape {
    extents.iter().zip(block).map(|(&extent, span)| span.map_or(extent, |span| span.len)).collect()
}

impl Sharder<'_> {
    /// A single value in the local graph. Extents that are known to be equal give the same column.
    pub fn extent(&mut self, scalar: Column) -> Column {
        self.whole(self.equal.class(scalar))
    }

    pub fn extents(&mut self, shape: &[Column]) -> Shape {
        shape.iter().map(|&extent| self.extent(extent)).collect()
    }

    /// All of a column, which is gathered if need be.
    pub fn whole(&mut self, column: Column) -> Column {
        self.wholes.get(&column).copied().unwrap_or_else(|| {
            let shape = self.shapes.of(self.graph, column);
            self.part(column, &shape, &Block::from_elem(None, shape.len()))
        })
    }

    /// The rows of this process in an array with this first extent.
    pub fn partition(&mut self, extent: Column) -> Span {
        let extent = self.equal.class(extent);
        if let Some(&span) = self.partitions.get(&extent) {
            return span;
        }
        let span = match &self.graph.nodes[extent.node] {
            Node::Count(shape)
                if shape
                    .first()
                    .is_some_and(|&first| self.partitions.contains_key(&self.equal.class(first))) =>
            {
                let (rows, inner) = (self.partition(shape[0]), self.extents(&shape[1..]));
                self.flattened.insert(extent, self.root(shape[0]));
                self.positions(rows, &inner)
            }
            _ => {
                let rows = self.extent(extent);
                self.share(rows, self.local.process)
            }
        };
        self.partitions.insert(extent, span);
        span
    }

    /// Computes [`even_share`](super::even_share) at run time.
    pub fn share(&mut self, rows: Column, process: Column) -> Span {
        let count = self.processes;
        let start = self.calculate(&[rows, process], |x| x[0] / count * x[1] + x[1].min(x[0] % count));
        let len = self.calculate(&[rows, process], |x| x[0] / count + x[1].lt(x[0] % count).cast(Type::U64));
        Span { start, len }
    }

    /// The row-major positions of the elements in some rows. `inner` has the other extents.
    pub fn positions(&mut self, rows: Span, inner: &[Column]) -> Span {
        let [start, len] = [rows.start, rows.len].map(|count| self.w().count(&[&[count], inner].concat()));
        Span { start, len }
    }

    /// The first extent before any flattening. Arrays with one root and equally many elements hold the same
    /// positions on each process.
    fn root(&self, extent: Column) -> Column {
        let class = self.equal.class(extent);
        self.flattened.get(&class).copied().unwrap_or(class)
    }

    /// The block of this process in an array of this shape.
    pub fn own_block(&mut self, shape: &[Column]) -> Block {
        shape.first().map_or_else(Block::new, |&first| slab(shape.len(), 0, self.partition(first)))
    }

    /// The rows of an array that this process holds, or all of a single value.
    pub fn own_rows(&mut self, view: &View) -> View {
        let block = self.own_block(&view.shape);
        self.block(view, &block)
    }

    /// A block of an array, which is fetched if this process does not hold it.
    pub fn block(&mut self, view: &View, block: &Block) -> View {
        let shape = shape_within(&self.extents(&view.shape), block);
        View {
            shape,
            columns: view.columns.iter().map(|&column| self.part(column, &view.shape, block)).collect(),
        }
    }

    /// A block of a column that is seen with this shape.
    pub fn part(&mut self, column: Column, shape: &[Column], block: &Block) -> Column {
        let key = (column, self.equal.classes(shape), block.clone());
        if let Some(&known) = self.blocks.get(&key) {
            return known;
        }
        let (is_own, is_all) = (*block == self.own_block(shape), block.iter().all(Option::is_none));
        let is_as_made = self.equal.classes(&self.shapes.of(self.graph, column)) == key.1;
        let part = match (self.shards.get(&column).copied(), self.wholes.get(&column).copied()) {
            (Some(shard), _) if is_own && is_as_made => shard,
            (_, Some(whole)) if is_all => whole,
            (_, Some(whole)) => {
                let whole = array(&self.extents(shape), &[&[whole]]);
                self.slice(&whole, block).columns[0]
            }
            _ if is_all && !is_as_made => self.whole(column),
            _ if is_own => self.reshaped(column, shape),
            _ => {
                let (own, extents) = (self.own_rows(&array(shape, &[&[column]])), self.extents(shape));
                let (rows, purpose) =
                    (self.partition(shape[0]), if is_all { Purpose::Whole } else { Purpose::Window });
                self.fetch(&own, rows, &extents, block, purpose).columns[0]
            }
        };
        self.blocks.insert(key, part);
        part
    }

    /// The rows of this process in a shard that is seen with another shape.
    fn reshaped(&mut self, column: Column, shape: &[Column]) -> Column {
        let made = self.shapes.of(self.graph, column);
        let [held, wanted] = [&made[..], shape].map(|shape| {
            let (rows, inner) = (self.partition(shape[0]), self.extents(&shape[1..]));
            self.positions(rows, &inner)
        });
        let (shard, extents) = (self.shards[&column], self.extents(shape));
        if self.root(made[0]) == self.root(shape[0]) {
            return shard;
        }
        let count = self.w().count(&extents);
        self.fetch(&array(&[held.len], &[&[shard]]), held, &[count], &slab(1, 0, wanted), Purpose::Alignment)
            .columns[0]
    }

    /// A block of an array of the local graph.
    pub fn slice(&mut self, whole: &View, block: &Block) -> View {
        self.w().map(&array(&shape_within(&whole.shape, block), &[]), None, |s, _| {
            let index = s.coords(0..block.len()).into_iter().zip(block);
            s.at(
                whole,
                &Vec::from_iter(index.map(|(k, span)| span.map_or(k, |span| k + s.scalar(span.start)))),
            )
        })
    }

    /// Fetches a block of an array with these `extents`. This process holds its `rows` in `own`.
    pub fn fetch(
        &mut self,
        own: &View,
        rows: Span,
        extents: &[Column],
        block: &Block,
        purpose: Purpose,
    ) -> View {
        let (zero, shape) = (self.number(0), shape_within(extents, block));
        let wanted =
            block.iter().zip(&shape).flat_map(|(span, &len)| [span.map_or(zero, |span| span.start), len]);
        let scalars = Vec::from_iter(extents.iter().copied().chain([rows.start, rows.len]).chain(wanted));
        self.exchange(Action::Fetch(purpose), &scalars, &[own], 0);
        let columns = self.w().types(&own.columns).into_iter().map(|ty| self.received(ty, &shape)).collect();
        View { shape, columns }
    }

    /// Given that this process has `len` rows, their span among those of all processes in order, and the
    /// total.
    pub fn offsets(&mut self, len: Column) -> (Span, Column) {
        let sums = self.exchange(Action::Offsets, &[len], &[], 2);
        (Span { start: sums[0], len }, sums[1])
    }

    /// Gives a node the shards of all its columns.
    pub fn define_all(&mut self, id: NodeId, columns: &[Column]) {
        self.shards.extend(columns.iter().enumerate().map(|(k, &column)| (id.column(k), column)));
    }

    /// Gives a column a shard with these rows. If its extent has another partition, it is moved to that.
    pub fn define_at(&mut self, column: Column, mut shard: Column, rows: Span) {
        let shape = self.shapes.of(self.graph, column);
        let wanted = *self.partitions.entry(self.equal.class(shape[0])).or_insert(rows);
        if wanted != rows {
            let extents = self.extents(&shape);
            let own = array(&shape_within(&extents, &slab(shape.len(), 0, rows)), &[&[shard]]);
            shard = self
                .fetch(&own, rows, &extents, &slab(shape.len(), 0, wanted), Purpose::Alignment)
                .columns[0];
        }
        self.shards.insert(column, shard);
    }

    /// Defines a node whose array is the concatenation of every process's `own`. Its first column is the
    /// total length.
    pub fn concatenate_shards(&mut self, id: NodeId, own: &View) {
        let (rows, len) = self.offsets(own.shape[0]);
        self.wholes.insert(id.column(0), len);
        self.partitions.insert(id.column(0), rows);
        own.columns.iter().enumerate().for_each(|(k, &shard)| self.define_at(id.column(k + 1), shard, rows));
    }
}
