//! The rules of the nodes that write at data-dependent positions: filters, sorts and scatters of sharded
//! vectors.

use smallvec::smallvec;

use super::folds::can_split;
use super::layout::Span;
use super::sharder::Sharder;
use super::{Action, Purpose};
use crate::expand::writer::{array, neutral_of};
use crate::graph::{Closure, Collisions, Column, Lifetime, Node, NodeId, View};
use crate::ir::Type;

/// The number of samples that a sort takes for each process. The shares are then even to a few percent.
const SAMPLES: u64 = 2048;
/// An odd number whose multiples spread well: 2^64 over the golden ratio.
const SCRAMBLER: u64 = 0x9e37_79b9_7f4a_7c15;

impl Sharder<'_> {
    /// Each process filters its own rows and keeps them, so only the lengths are exchanged.
    pub fn filter(&mut self, id: NodeId, input: &View) {
        let own = self.own_rows(input);
        let kept = self.w().add(Node::Split(own));
        self.concatenate_shards(id, &array(&kept[..1], &[&kept[1..]]));
    }

    /// Sends each element to the process that owns its key. This process owns the keys from `first_key` on.
    fn route(&mut self, first_key: Column, keys: &View, elements: &View) -> View {
        let len = self.exchange(Action::Route, &[first_key], &[keys, elements], 1);
        let columns =
            self.w().types(&elements.columns).into_iter().map(|ty| self.received(ty, &len)).collect();
        View { shape: len.into(), columns }
    }

    /// A sample sort. Ties go by position, so it is stable, and equal keys are shared out like any others.
    pub fn sort(&mut self, id: NodeId, input: &View, key: &Closure) {
        let (own, rows, count) = (self.own_rows(input), self.partition(input.shape[0]), self.processes);
        let splitters = self.splitters(&own, key, rows, input.shape[0]);
        let owners = self.w().map(&own, Some(key), |s, x| {
            let (key, position) = (s.apply(&[x])[0], s.coords(0..1)[0] + s.scalar(rows.start));
            let steps = (0..count.next_power_of_two().ilog2()).rev();
            let owner = steps.enumerate().fold(s.b.int(Type::U64, 0), |owner, (k, bit)| {
                let next = if k == 0 {
                    s.b.bits(Type::U64, 1 << bit)
                } else {
                    (owner + (1u64 << bit)).min(count - 1)
                };
                let splitter = s.at(&splitters, &[next]);
                (splitter[0].lt(key) | splitter[0].equals(key) & splitter[1].le(position)).select(next, owner)
            });
            vec![owner.cast(if count <= 256 { Type::uint(8) } else { Type::U32 })]
        });
        let arrived = self.route(self.local.process, &owners, &own);
        let (held, _) = self.offsets(arrived.shape[0]);
        let sorted = self.w().add(Node::Sort(arrived, key.clone()));
        sorted.into_iter().enumerate().for_each(|(k, shard)| self.define_at(id.column(k), shard, held));
    }

    /// For each process, the key and the position from which it owns the elements. It is empty if the vector
    /// is.
    fn splitters(&mut self, own: &View, key: &Closure, rows: Span, extent: Column) -> View {
        let (count, len) = (self.processes, self.extent(extent));
        let stride = self.calculate(&[len], |len| (len[0] / (SAMPLES * count)).max(1));
        let end = self.calculate(&[rows.start, rows.len], |rows| rows[0] + rows[1]);
        let [start, end, all] =
            [rows.start, end, len].map(|n| self.calculate(&[n, stride], |x| (x[0] + x[1] - 1) / x[1]));
        let held = Span { start, len: self.calculate(&[start, end], |x| x[1] - x[0]) };
        // A sample lies anywhere in its stride, so that data with a period are sampled fairly.
        let samples = self.w().map(&array(&[held.len], &[]), Some(key), |s, _| {
            let (k, stride, first) =
                (s.coords(0..1)[0] + s.scalar(start), s.scalar(stride), s.scalar(rows.start));
            let place = (k * stride + ((k * SCRAMBLER) >> 32) % stride - first).min(s.scalar(rows.len) - 1);
            vec![s.apply(&[&s.at(own, &[place])])[0], place + first]
        });
        let samples = self.fetch(&samples, held, &[all], &smallvec![None], Purpose::Summary);
        let wanted = self.calculate(&[all], |all| all[0].min(1) * count);
        let w = &mut self.w();
        let by_key = w.first_column_key(&samples);
        let sorted = array(&[all], &[&w.add(Node::Sort(samples, by_key))]);
        let picked = w.map(&array(&[wanted], &[]), None, |s, _| {
            s.at(&sorted, &[s.coords(0..1)[0] * s.scalar(all) / count])
        });
        array(&[wanted], &[&w.add(Node::Compute(picked, Lifetime::Call))])
    }

    /// Each update goes to the process that holds its position, where they arrive in their order.
    pub fn scatter(
        &mut self,
        id: NodeId,
        [input, base]: [&View; 2],
        combine: Option<&Closure>,
        collisions: Collisions,
    ) {
        let (mut updates, own, rows) =
            (self.own_rows(input), self.own_rows(base), self.partition(base.shape[0]));
        if updates.shape.is_empty() {
            // Every process has a copy of a single update, so only the first sends it.
            let count = self.calculate(&[self.local.process], |process| process[0].equals(0).cast(Type::U64));
            updates = self.w().map(&array(&[count], &[]), None, |s, _| s.at(&updates, &[]));
        }
        let (mut updates, combine) = (self.w().flattened(&updates), combine.map(|f| self.whole_closure(f)));
        if let (Some(f), Collisions::Any(laws)) = (&combine, collisions)
            && let Some(neutral) = neutral_of(f).filter(|_| can_split(f, laws))
        {
            let bins = self.extent(base.shape[0]);
            updates = self.binned(&updates, bins, [f, &neutral], collisions);
        }
        let arrived = self.route(rows.start, &array(&updates.shape, &[&updates.columns[..1]]), &updates);
        let input = self.w().map(&arrived, None, |s, x| [&[x[0] - s.scalar(rows.start)], &x[1..]].concat());
        // The kernel trusts its positions, so they are checked where they have arrived.
        let places = self.w().map(&array(&own.shape, &[]), None, |s, _| s.coords(0..1));
        let input = self.w().map(&input, None, |s, x| [&s.at(&places, &x[..1]), &x[1..]].concat());
        let columns = self.w().add(Node::Scatter { input, base: own, combine, collisions });
        self.define_all(id, &columns);
    }

    /// Where a process has more updates than there are `bins`, as in a histogram, it sends one total for
    /// each.
    fn binned(
        &mut self,
        updates: &View,
        bins: Column,
        [f, neutral]: [&Closure; 2],
        collisions: Collisions,
    ) -> View {
        let len = updates.shape[0];
        let is_dense = self.calculate(&[len, bins], |x| x[1].lt(x[0]) & x[1].differs(0));
        let [taken, filled] =
            [len, bins].map(|count| self.calculate(&[is_dense, count], |x| x[0].select(x[1], 0)));
        let sent = self.calculate(&[is_dense, bins, len], |x| x[0].select(x[1], x[2]));
        let w = &mut self.w();
        let input = w.map(&array(&[taken], &[]), None, |s, _| s.at(updates, &s.coords(0..1)));
        let base =
            array(&[filled], &[&w.add(Node::Map { input: array(&[filled], &[]), closure: neutral.clone() })]);
        let totals =
            array(&[filled], &[&w.add(Node::Scatter { input, base, combine: Some(f.clone()), collisions })]);
        w.map(&array(&[sent], &[]), None, |s, _| {
            let k = s.coords(0..1);
            s.b.branch(s.scalar(is_dense), || [k.clone(), s.at(&totals, &k)].concat(), || s.at(updates, &k))
        })
    }
}
