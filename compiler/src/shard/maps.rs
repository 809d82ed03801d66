//! The rule of a map: runs its closure on a block of its coordinates, and brings in what it reads of sharded
//! arrays.
//!
//! Views, stencils and gathers are all reads by index, so the index decides how each is served:
//!
//! - If the row is one of the closure's own coordinates, as in a transpose, the block is known and is
//!   fetched.
//! - Any other arithmetic on coordinates reads a [window](super::windows), which is found at run time.
//! - An index from the data is a [gather](super::gathers).
//! - Such an index inside a loop cannot be computed beforehand, so every process gets that whole array.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::indices::Indices;
use super::layout::Block;
use super::reads::{Localised, Source};
use super::sharder::{MOST_REPEATED_COST, Sharder};
use crate::expand::writer::array;
use crate::graph::{Closure, Column, Node, NodeId, Shape, View};
use crate::ir::{Op, Value};

/// The most gathers in one closure. Each takes a copy of the closure to compute its indices.
const MOST_GATHERS: usize = 256;

/// The reads with one key, which are served together.
pub(super) type Groups<K> = IndexMap<K, Vec<Value>>;

impl Sharder<'_> {
    /// Gives a map its shards. A cheap map of replicated columns is also replicated, so that reading it takes
    /// no communication.
    pub fn map(&mut self, id: NodeId, input: &View, closure: &Closure) {
        let operands = || self.graph.nodes[id].operands();
        let cost =
            closure.func.cost() + operands().filter_map(|column| self.costs.get(&column.node)).sum::<usize>();
        if operands().all(|column| self.wholes.contains_key(&column)) {
            if input.shape.is_empty() {
                return self.replicate(id);
            }
            if cost <= MOST_REPEATED_COST {
                self.costs.insert(id, cost);
                self.replicate(id);
            }
        }
        let block = self.own_block(&input.shape);
        let columns = self.map_block(input, closure, &block, (!block.is_empty()).then_some(0));
        let known = if block.is_empty() { &mut self.wholes } else { &mut self.shards };
        known.extend(columns.into_iter().enumerate().map(|(k, column)| (id.column(k), column)));
    }

    /// Computes a block of a map. `axis` is the axis along which the block is this process's share.
    pub fn map_block(
        &mut self,
        input: &View,
        closure: &Closure,
        block: &Block,
        axis: Option<usize>,
    ) -> Vec<Column> {
        let mut local = self.block(input, block);
        let (mut localised, gathers) = self.localise(closure, &input.shape, block, axis, MOST_GATHERS);
        gathers.values().for_each(|reads| self.gather(&mut localised, &mut local, reads));
        match localised.interior {
            Some(interior) => self.around_interior(&localised, &local, interior).columns.into_vec(),
            None => self.w().map(&local, None, |s, x| localised.emit(s, x, None)).columns.into_vec(),
        }
    }

    /// A block of an array, which is computed here by running the maps that produce it for just that block.
    pub fn recomputed(&mut self, view: &View, block: &Block, axis: usize) -> View {
        let origin = self.origin.clone();
        for id in self.producers(view) {
            let (true, Node::Map { input, closure }) = (self.is_map_like(id, view), &self.graph.nodes[id])
            else {
                continue;
            };
            self.origin = self.graph.origins[id].extended();
            for (k, column) in self.map_block(input, closure, block, Some(axis)).into_iter().enumerate() {
                self.blocks.insert((id.column(k), self.equal.classes(&view.shape), block.clone()), column);
            }
        }
        self.origin = origin;
        self.block(view, block)
    }

    /// The nodes that produce an array, in order. The search goes on through maps of the same shape.
    pub fn producers(&self, view: &View) -> Vec<NodeId> {
        let (mut found, mut pending) = (std::collections::BTreeSet::new(), view.columns.to_vec());
        while let Some(column) = pending.pop() {
            if !self.wholes.contains_key(&column)
                && found.insert(column.node)
                && self.is_map_like(column.node, view)
            {
                pending.extend(self.graph.nodes[column.node].aligned());
            }
        }
        Vec::from_iter(found)
    }

    /// Whether a node is a map with the shape of an array.
    pub fn is_map_like(&self, id: NodeId, view: &View) -> bool {
        matches!(&self.graph.nodes[id], Node::Map { input, .. }
            if self.equal.classes(&input.shape) == self.equal.classes(&view.shape))
    }

    /// The closure of a recurrence, for this process's rows. It cannot take more parameters, so it gathers
    /// nothing.
    pub fn shifted(&mut self, closure: &Closure, shape: &[Column], block: &Block) -> Closure {
        let (localised, _) = self.localise(closure, shape, block, Some(0), 0);
        let params = Vec::from_iter(closure.func.params.iter().map(|&param| closure.func.ty(param)));
        self.w().closure(&params, None, |s, x| localised.emit(s, x, None))
    }

    /// Chooses a source for each read of a closure. Those that are to be gathered are left pending, and are
    /// returned in groups with one index.
    fn localise(
        &mut self,
        closure: &Closure,
        shape: &[Column],
        block: &Block,
        axis: Option<usize>,
        most_gathers: usize,
    ) -> (Localised, Groups<(Shape, Vec<usize>)>) {
        let closure = closure.sliced(&Vec::from_iter(0..closure.func.body.results.len()), usize::MAX).0;
        let (func, indices) = (closure.func.clone(), Indices::new(&closure.func));
        let mut localised =
            Localised { closure, block: block.clone(), sources: FxHashMap::default(), interior: None };
        let (mut gathers, mut windows) = (Groups::new(), Groups::new());
        for &(read, is_in_loop) in &indices.reads {
            let (args, (column, extents)) = (&func[read].args, localised.array(read).clone());
            let classes = self.equal.classes(&extents);
            let own_axis = |k: usize| match func[args[k]].op {
                Op::Coord(axis) if self.equal.class(shape[usize::from(axis)]) == classes[k] => {
                    Some(usize::from(axis))
                }
                _ => None,
            };
            let mut axes =
                Vec::from_iter((0..args.len()).map(|k| own_axis(k).filter(|&axis| block[axis].is_some())));
            let names_block = !args.is_empty() && own_axis(0).is_some() && axes.iter().any(Option::is_some);
            let source = if args.is_empty() || self.wholes.contains_key(&column) {
                self.whole_source(column, &extents)
            } else if names_block {
                if axes[0].is_some_and(|axis| block[axis] == Some(self.partition(extents[0]))) {
                    axes[1..].fill(None);
                }
                let part = axes.iter().map(|axis| axis.and_then(|axis| block[axis])).collect();
                Source::Direct(self.block(&array(&extents, &[&[column]]), &part), axes)
            } else if !indices.of[args[0]].is_irregular {
                let is_halo = axis.is_some_and(|axis| {
                    indices.of[args[0]].has(axis) && (axis == 0 || func[args[0]].op != Op::Coord(axis as u8))
                });
                let key = Vec::from_iter(
                    args[..if is_halo { 1 } else { args.len() }]
                        .iter()
                        .map(|&arg| indices.neighbourhoods[arg]),
                );
                windows.entry((classes, key, is_halo)).or_insert_with(Vec::new).push(read);
                continue;
            } else if is_in_loop || gathers.len() >= most_gathers {
                self.whole_source(column, &extents)
            } else {
                let key = (classes, Vec::from_iter(args.iter().map(|&arg| indices.formulas[arg])));
                gathers.entry(key).or_insert_with(Vec::new).push(read);
                Source::Pending
            };
            localised.sources.insert(read, source);
        }
        if !windows.is_empty() {
            self.open_windows(&mut localised, &indices, (shape, axis), &windows);
        }
        (localised, gathers)
    }

    /// Serves a read from a copy of the whole array.
    pub fn whole_source(&mut self, column: Column, shape: &[Column]) -> Source {
        Source::Direct(array(&self.extents(shape), &[&[self.whole(column)]]), vec![None; shape.len()])
    }
}
