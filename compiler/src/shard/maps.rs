//! Runs a closure on a block of its coordinates, and brings in what it reads of sharded arrays.
//!
//! Views, stencils and gathers are all reads by index, so the index decides how each is served:
//!
//! - A row that is one of the closure's own coordinates names a block outright, as in a transpose.
//! - Any other arithmetic on coordinates has a window, which is [found](super::reach) at run time. If it follows the
//!   sharded axis, the interior reads this process's own rows in place, and only the two ends read windows.
//! - An index from the data is computed first, and the owners are asked for those elements.
//! - Such an index inside a loop cannot be known beforehand, so that array is gathered whole.

use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::indices::Indices;
use super::layout::{Block, Span, slab};
use super::reach::{Reach, Window};
use super::reads::{Localised, Piece, Side, Source};
use super::sharder::{MOST_REPEATED_COST, Sharder};
use super::{Action, Purpose};
use crate::build::choose;
use crate::expand::writer::array;
use crate::graph::{self, Closure, Column, Lifetime, Node, NodeId, Shape, View};
use crate::ir::{Func, Op, Stmt, Type, Value};

/// Each gather of a closure takes a copy of it, to compute the indices.
const MOST_GATHERS: usize = 256;

/// The reads with one key, which are served together.
type Groups<K> = IndexMap<K, Vec<Value>>;

impl Sharder<'_> {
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

    /// A block of a map. `axis` is the one whose span is this process's share of it.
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
            None => self.w().map(&local, None, &[], |s, x| localised.emit(s, x, None)).columns.into_vec(),
        }
    }

    /// The two ends of a block are a small array of their own: the last rows, then the first, and then one of zeros
    /// so that it is never empty. The interior chooses between that and the closure as a concatenation does, and
    /// so gets the regions and the vectors that it would on one process.
    fn around_interior(
        &mut self,
        localised: &Localised,
        input: &View,
        (axis, [start, end]): (usize, [Column; 2]),
    ) -> View {
        let (len, mut shape, func) = (input.shape[axis], input.shape.clone(), &localised.closure.func);
        let [inner, last] = [[end, start], [len, end]].map(|bounds| self.calculate(&bounds, |x| x[0] - x[1]));
        let outer = self.calculate(&[last, start], |x| x[0] + x[1]);
        shape[axis] = self.calculate(&[outer], |x| x[0] + 1);
        let w = &mut self.w();
        let ends = w.map(&array(&shape, &[]), None, &[input], |s, _| {
            let (k, last) = (s.coords(axis..axis + 1)[0], s.scalar(last));
            let at = |place, side| {
                let mut coords = s.coords(0..shape.len());
                coords[axis] = place;
                localised.emit_side(s, (&coords, &s.read(0, &coords)), None, side)
            };
            let zeros = || func.result_types().map(|ty| s.b.int(ty, 0)).collect();
            let first = || s.b.branch(k.lt(s.scalar(outer)), || at(k - last, Side::Start), zeros);
            s.b.branch(k.lt(last), || at(k + s.scalar(end), Side::End), first)
        });
        let ends = array(&shape, &[&w.add(Node::Compute(ends, Lifetime::Call))]);
        w.map(input, None, &[&ends], |s, x| {
            let coords = s.coords(0..shape.len());
            let (place, mut among_ends) = (coords[axis], coords.clone());
            among_ends[axis] =
                (place - s.scalar(end)).min(place + s.scalar(last)).min(s.scalar(shape[axis]) - 1);
            let is_interior = (place - s.scalar(start)).lt(s.scalar(inner));
            let (interior, outer) =
                (|| localised.emit_side(s, (&coords, x), None, Side::Interior), || s.read(0, &among_ends));
            // A loop might never end on elements that are not its own.
            match func.body.has_loop() {
                true => s.b.branch(is_interior, interior, outer),
                false => choose(is_interior, &interior(), &outer()),
            }
        })
    }

    /// The closure of a node that keeps its parameters, for this process's rows.
    pub fn shifted(&mut self, closure: &Closure, shape: &[Column], block: &Block) -> Closure {
        let (localised, _) = self.localise(closure, shape, block, Some(0), 0);
        let params = Vec::from_iter(closure.func.params.iter().map(|&param| closure.func.ty(param)));
        self.w().closure(&params, None, &[], |s, x| localised.emit(s, x, None))
    }

    /// Finds a source for each read but those that it gives to be gathered.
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

    fn whole_source(&mut self, column: Column, shape: &[Column]) -> Source {
        Source::Direct(array(&self.extents(shape), &[&[self.whole(column)]]), vec![None; shape.len()])
    }

    fn open_windows(
        &mut self,
        localised: &mut Localised,
        indices: &Indices,
        (shape, axis): (&[Column], Option<usize>),
        groups: &Groups<(Shape, Vec<usize>, bool)>,
    ) {
        let (zero, extents) = (self.number(0), self.extents(shape));
        let spans =
            localised.block.iter().zip(extents).map(|(span, len)| span.unwrap_or(Span { start: zero, len }));
        let (mut scalars, mut count) = (Vec::from_iter(spans.flat_map(|span| [span.start, span.len])), 2);
        for (shape, _, is_halo) in groups.keys() {
            let rows = self.partition(shape[0]);
            scalars.extend([rows.start, rows.len].into_iter().chain(self.extents(shape)));
            count += 2 * if *is_halo { 2 } else { shape.len() };
        }
        let windows = groups
            .keys()
            .map(|(shape, _, is_halo)| Window { rank: shape.len(), is_halo: *is_halo })
            .collect();
        let reads =
            groups.values().enumerate().flat_map(|(k, reads)| reads.iter().map(move |&read| (read, k)));
        let reach =
            Reach::new((&localised.closure.func, indices), (shape.len(), axis), windows, reads.collect());
        scalars
            .extend(reach.scalars.iter().map(|&slot| self.whole(localised.closure.reads[slot as usize].0)));
        let found = self.exchange(Action::Reach(Arc::new(reach)), &scalars, &[], count);
        localised.interior =
            axis.filter(|_| groups.keys().any(|key| key.2)).map(|axis| (axis, [found[0], found[1]]));

        let mut spans = found[2..].chunks(2).map(|span| Span { start: span[0], len: span[1] });
        for (&(ref shape, _, is_halo), reads) in groups {
            let (rank, rows, extents) = (shape.len(), self.partition(shape[0]), self.extents(shape));
            let (blocks, purpose) = match is_halo {
                true => {
                    (Vec::from_iter(spans.by_ref().take(2).map(|span| slab(rank, 0, span))), Purpose::Halo)
                }
                false => (vec![spans.by_ref().take(rank).map(Some).collect()], Purpose::Window),
            };
            let checked = self.w().map(&array(&extents, &[]), None, &[], |s, _| s.coords(0..rank));
            let mut fetched = FxHashMap::default();
            for &read in reads {
                let own = self.own_rows(&array(shape, &[&[localised.array(read).0]]));
                let locals = fetched.entry(own.columns[0]).or_insert_with(|| {
                    Vec::from_iter(
                        blocks.iter().map(|block| self.fetch(&own, rows, &extents, block, purpose)),
                    )
                });
                let interior = is_halo.then(|| Piece {
                    local: own,
                    block: slab(rank, 0, rows),
                    checked: None,
                    wraps: false,
                });
                let windows = locals.iter().zip(&blocks).map(|(local, block)| Piece {
                    local: local.clone(),
                    block: block.clone(),
                    checked: Some(checked.clone()),
                    wraps: is_halo,
                });
                localised
                    .sources
                    .insert(read, Source::Windows(interior.into_iter().chain(windows).collect()));
            }
        }
    }

    /// Adds to the `input` of a map the elements that some reads with one index find.
    fn gather(&mut self, localised: &mut Localised, input: &mut View, reads: &[Value]) {
        let shape = localised.array(reads[0]).1.clone();
        let (extents, types) = (self.extents(&shape), self.w().types(&input.columns));
        let closure = self.w().closure(&types, None, &[], |s, x| {
            let (mut position, mut is_within) = (s.b.int(Type::U64, 0), s.b.bool(true));
            for (index, &extent) in localised.emit(s, x, Some(reads[0])).into_iter().zip(&extents) {
                let extent = s.scalar(extent);
                (position, is_within) = (position * extent + index, is_within & index.lt(extent));
            }
            vec![is_within.select(position, u64::MAX)]
        });
        let positions = graph::sliced(input, &closure, &[0]);
        // A `while_loop` may never end where its result is not needed.
        let func = &localised.closure.func;
        let chooses = func.any(|inst| inst.op == Op::Select) || has_branch(func);
        if chooses && matches!(&positions, Node::Map { closure, .. } if closure.func.body.has_user_loop()) {
            for &read in reads {
                let source = self.whole_source(localised.array(read).0, &shape);
                localised.sources.insert(read, source);
            }
            return;
        }
        let positions = array(&input.shape, &[&self.w().add(positions)]);
        let columns =
            indexmap::IndexSet::<Column>::from_iter(reads.iter().map(|&read| localised.array(read).0));
        let own = self.own_rows(&array(&shape, &[&Vec::from_iter(columns.iter().copied())]));
        let rows = self.partition(shape[0]);
        let (held, first) = (self.positions(rows, &extents[1..]), input.columns.len());
        let trues = self.w().map(&array(&extents, &[]), None, &[], |s, _| vec![s.b.bool(true)]);
        self.exchange(Action::Gather, &[held.start, held.len], &[&positions, &own], 0);
        input
            .columns
            .extend(columns.iter().map(|&column| self.received(self.graph.ty(column), &input.shape)));
        for &read in reads {
            let param = first + columns.get_index_of(&localised.array(read).0).expect("it was gathered");
            localised.sources.insert(read, Source::Gathered(param, trues.clone()));
        }
    }

    /// A block of an array, with the maps that compute it run for just that block.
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

    /// The nodes that give an array its elements through maps of its own shape, in order.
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
}

fn has_branch(func: &Func) -> bool {
    let mut found = false;
    func.body.walk(&mut |stmt| found |= matches!(stmt, Stmt::If(_)));
    found
}
