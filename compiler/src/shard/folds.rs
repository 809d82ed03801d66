//! The rules of folds and scans that need elements from other processes: those of a vector, sums of columns,
//! and products.
//!
//! Partial totals are always combined in the order of their elements, unless the combiner is known to
//! commute. So integers and field elements get the same bits from any number of processes.

use super::indices::Indices;
use super::layout::{Block, Span, slab};
use super::sharder::Sharder;
use super::{Action, Purpose};
use crate::expand::writer::{array, neutral_of};
use crate::graph::{Closure, Collisions, Node, NodeId, View};
use crate::ir::{Op, Type};
use crate::kernel::Fold;
use crate::laws::Laws;

/// A product fetches a right operand of up to this many elements in one round.
const ONE_ROUND: u64 = 1 << 18;

/// How the elements of a fold's rows are spread over the processes.
enum Distribution {
    /// Each process has all that its own rows need, or gets it as any map would.
    Rows,
    /// Each has a part of every row, as for the sums of columns.
    Columns,
    /// Its rows need a large array that is sharded along the folded axis, as in a product.
    Both,
}

/// A combiner of the local graph.
struct Combiner {
    closure: Closure,
    laws: Laws,
    /// Its neutral element, if it is made of known operations.
    neutral: Option<Closure>,
}

/// Whether each process may fold its own part of a row. A product of floats may not, since a part can
/// overflow where the whole does not.
pub(super) fn can_split(combine: &Closure, laws: Laws) -> bool {
    laws.allow_regrouping(&combine.func) && !Fold::multiplies_floats(&combine.func)
}

impl Sharder<'_> {
    pub fn fold(
        &mut self,
        id: NodeId,
        input: &View,
        (combine, laws): (&Closure, Laws),
        seed: Option<&Closure>,
    ) {
        let last = input.shape.len() - 1;
        let distribution = if last == 0 { Distribution::Columns } else { self.distribution(input) };
        if matches!(distribution, Distribution::Rows) || !can_split(combine, laws) {
            return if last == 0 { self.replicate(id) } else { self.along_rows(id) };
        }
        let laws = Laws { is_associative: true, ..laws };
        let f = &Combiner { closure: self.whole_closure(combine), laws, neutral: neutral_of(combine) };
        let seed = seed.map(|seed| self.whole_closure(seed));
        let totals = match distribution {
            Distribution::Both => self.in_rounds(input, f, seed),
            _ if last > 1 && f.neutral.is_some() => self.in_a_ring(input, f, seed),
            _ => self.by_partials(input, f, seed),
        };
        let known = if last == 0 { &mut self.wholes } else { &mut self.shards };
        known.extend(totals.columns.into_iter().enumerate().map(|(k, column)| (id.column(k), column)));
    }

    /// Finds along which axis of a fold's input the arrays that it is computed from are sharded.
    fn distribution(&self, input: &View) -> Distribution {
        let last = input.shape.len() - 1;
        // The highest rank among the arrays that are sharded along the first axis, and among those that are
        // sharded along the folded one.
        let (mut ranks, mut has_halo) = ([0; 2], false);
        for id in self.producers(input) {
            let (true, Node::Map { closure, .. }) = (self.is_map_like(id, input), &self.graph.nodes[id])
            else {
                ranks[0] = last + 1;
                continue;
            };
            let (func, indices) = (&closure.func, Indices::new(&closure.func));
            for (read, _) in indices.reads {
                let (Op::Read { slot, .. }, args @ [row, ..]) = (func[read].op, &func[read].args[..]) else {
                    continue;
                };
                let (is_sharded, own) =
                    (!self.wholes.contains_key(&closure.reads[slot as usize].0), indices.of[*row]);
                if is_sharded && !own.is_irregular && (own.has(0) || own.has(last)) {
                    let side = &mut ranks[usize::from(!own.has(0))];
                    (*side, has_halo) =
                        (args.len().max(*side), has_halo || own.has(0) && func[*row].op != Op::Coord(0));
                }
            }
        }
        match ranks {
            [0, columns] if columns > 0 => Distribution::Columns,
            // Otherwise the second operand is fetched whole: one of a lower rank, or the weights of a filter,
            // take less room than a shard of the first.
            [rows, columns] if columns >= rows.max(1) && !has_halo => Distribution::Both,
            _ => Distribution::Rows,
        }
    }

    fn totals(&mut self, input: View, f: &Combiner, seed: Option<Closure>) -> View {
        let shape = input.shape[..input.shape.len() - 1].into();
        View {
            shape,
            columns: self
                .w()
                .add(Node::Fold { input, combine: f.closure.clone(), seed, laws: f.laws })
                .into(),
        }
    }

    /// The totals of some rows, with a new first axis of extent 1. If the rows are empty, that extent is 0,
    /// so no neutral element is needed.
    fn totals_if_any(&mut self, rows: &View, f: &Combiner) -> View {
        let count = self.calculate(&rows.shape[rows.shape.len() - 1..], |len| len[0].min(1));
        let shape = array(&[&[count], &rows.shape[..]].concat(), &[]);
        let input = self.w().map(&shape, None, |s, _| s.at(rows, &s.coords(1..shape.shape.len())));
        self.totals(input, f, f.neutral.clone())
    }

    /// Each process folds its part of every row, and then the partial totals of its own rows.
    fn by_partials(&mut self, input: &View, f: &Combiner, seed: Option<Closure>) -> View {
        let last = input.shape.len() - 1;
        let block = slab(last + 1, last, self.partition(input.shape[last]));
        let part = if last == 0 { self.own_rows(input) } else { self.recomputed(input, &block, last) };
        let (partials, (held, count)) = if f.neutral.is_some() {
            let (totals, one) = (self.totals(part, f, f.neutral.clone()), self.number(1));
            let place = (Span { start: self.local.process, len: one }, self.number(self.processes));
            (array(&[&[one], &totals.shape[..]].concat(), &[&totals.columns]), place)
        } else {
            let totals = self.totals_if_any(&part, f);
            let place = self.offsets(totals.shape[0]);
            (totals, place)
        };
        let wanted = Block::from_iter([None].into_iter().chain(self.own_block(&input.shape[..last])));
        let all = self.fetch(
            &partials,
            held,
            &[&[count], &partials.shape[1..]].concat(),
            &wanted,
            Purpose::Summary,
        );
        let rows = self.w().map(&array(&[&all.shape[1..], &[count]].concat(), &[]), None, |s, _| {
            s.at(&all, &[s.coords(last..last + 1), s.coords(0..last)].concat())
        });
        self.totals(rows, f, seed)
    }

    /// The same where every process's partial totals would be as large as the whole result. In each round, a
    /// process folds its part of one other process's rows, and sends the totals there.
    fn in_a_ring(&mut self, input: &View, f: &Combiner, seed: Option<Closure>) -> View {
        let (last, count, shape) =
            (input.shape.len() - 1, self.processes, &input.shape[..input.shape.len() - 1]);
        let (mut block, extents) =
            (slab(last + 1, last, self.partition(input.shape[last])), self.extents(shape));
        let (own, held) = (self.own_block(shape), self.partition(shape[0]));
        block[0] = own[0];
        let first = self.recomputed(input, &block, last);
        let mut totals = self.totals(first, f, seed.or(f.neutral.clone()));
        for round in 1..count {
            self.after = totals.columns.to_vec();
            let other = self.exchange(Action::Neighbour(round), &[held.start, held.len], &[], 2);
            let rows = Span { start: other[0], len: other[1] };
            block[0] = Some(rows);
            let part = self.recomputed(input, &block, last);
            let partials = self.totals(part, f, f.neutral.clone());
            let more = self.fetch(&partials, rows, &extents, &own, Purpose::Window);
            totals = self.merged(&totals, &more, f);
        }
        self.after.clear();
        totals
    }

    /// Each process folds its own rows. It takes the folded axis in rounds, and so fetches only a part of the
    /// other operand at a time.
    fn in_rounds(&mut self, input: &View, f: &Combiner, seed: Option<Closure>) -> View {
        let (last, count, extents) = (input.shape.len() - 1, self.processes, self.extents(&input.shape));
        let size = self.w().count(&extents[1..]);
        let step = self.calculate(&[extents[last], size], |x| {
            x[1].le(ONE_ROUND).select(x[0], (x[0] + (count - 1)) / count)
        });
        let (mut block, mut totals) = (self.own_block(&input.shape), None);
        for round in 0..count {
            let start = self.calculate(&[extents[last], step], |x| x[0].min(x[1] * round));
            block[last] = Some(Span {
                start,
                len: self.calculate(&[extents[last], step, start], |x| x[1].min(x[0] - x[2])),
            });
            let part = self.recomputed(input, &block, 0);
            let so_far = match totals {
                None => self.totals(part, f, seed.clone()),
                Some(totals) => {
                    let more = self.totals_if_any(&part, f);
                    self.merged(&totals, &more, f)
                }
            };
            self.after = so_far.columns.to_vec();
            totals = Some(so_far);
        }
        self.after.clear();
        totals.expect("there is a process")
    }

    /// Combines each total in place with the `later` one at its position. `later` may be empty.
    fn merged(&mut self, totals: &View, later: &View, f: &Combiner) -> View {
        let w = &mut self.w();
        let (base, later) = (w.flattened(totals), w.flattened(later));
        let input = w.map(&later, None, |s, x| [&s.coords(0..1), x].concat());
        let combine = w.closure(&w.types(&totals.columns).repeat(2), Some(&f.closure), |s, x| {
            let (new, old) = x.split_at(x.len() / 2);
            s.apply(&[old, new])
        });
        let node = Node::Scatter { input, base, combine: Some(combine), collisions: Collisions::Never };
        array(&totals.shape, &[&w.add(node)])
    }

    /// Each process scans its part of a vector, and puts the total of the earlier parts in front of each
    /// result.
    pub fn scan(&mut self, id: NodeId, input: &View, combine: &Closure, laws: Laws) {
        if !can_split(combine, laws) {
            return self.replicate(id);
        }
        let (own, f, laws) =
            (self.own_rows(input), self.whole_closure(combine), Laws { is_associative: true, ..laws });
        let scan = |this: &mut Self, input: View| {
            array(
                &input.shape.clone(),
                &[&this.w().add(Node::Scan { input, combine: f.clone(), axis: 0, laws })],
            )
        };
        let (len, scanned) = (own.shape[0], scan(self, own));
        let count = self.calculate(&[len], |len| len[0].min(1));
        let total = self.w().map(&array(&[count], &[]), None, |s, _| s.at(&scanned, &[s.scalar(len) - 1]));
        let (held, all) = self.offsets(count);
        let totals = self.fetch(&total, held, &[all], &smallvec::smallvec![None], Purpose::Summary);
        let running = scan(self, totals);
        let types = self.w().types(&running.columns);
        let before = self.w().map(&array(&[], &[&[held.start]]), None, |s, place| {
            let zeros = || types.iter().map(|&ty: &Type| s.b.int(ty, 0)).collect();
            s.b.branch(place[0].equals(0), zeros, || s.at(&running, &[place[0] - 1]))
        });
        let results = self.w().map(&scanned, Some(&f), |s, x| {
            s.b.branch(s.scalar(held.start).equals(0), || x.to_vec(), || s.apply(&[&s.at(&before, &[]), x]))
        });
        self.define_all(id, &results.columns);
    }
}
