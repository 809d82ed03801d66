//! Serves reads whose indices are arithmetic on the coordinates, such as those of stencils and slices.
//!
//! A process can work out beforehand which part of the array it will read, and fetches that *window* in one
//! collective. For a stencil the windows are the halos at the two ends of its block, and the interior reads
//! its own rows in place.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::indices::Indices;
use super::layout::{Span, slab};
use super::maps::Groups;
use super::reach::{Reach, Window};
use super::reads::{LocalBlock, Localised, Side, Source};
use super::sharder::Sharder;
use super::{Action, Purpose};
use crate::build::choose;
use crate::expand::writer::array;
use crate::graph::{Column, Lifetime, Node, Shape, View};

/// Reads that share a window: the shape of their arrays, the [neighbourhoods](Indices::neighbourhoods) of
/// their indices, and whether the window is a halo.
type WindowKey = (Shape, Vec<usize>, bool);

impl Sharder<'_> {
    /// Adds the step that finds the windows at run time. It gives the results that [`Reach`] describes.
    fn find_windows(
        &mut self,
        localised: &Localised,
        indices: &Indices,
        (shape, axis): (&[Column], Option<usize>),
        groups: &Groups<WindowKey>,
    ) -> Vec<Column> {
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
        self.exchange(Action::Reach(Arc::new(reach)), &scalars, &[], count)
    }

    /// Fetches a window for each group of reads, and makes it their source.
    pub fn open_windows(
        &mut self,
        localised: &mut Localised,
        indices: &Indices,
        (shape, axis): (&[Column], Option<usize>),
        groups: &Groups<WindowKey>,
    ) {
        let found = self.find_windows(localised, indices, (shape, axis), groups);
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
            let checked = self.w().map(&array(&extents, &[]), None, |s, _| s.coords(0..rank));
            let mut fetched = FxHashMap::default();
            for &read in reads {
                let own = self.own_rows(&array(shape, &[&[localised.array(read).0]]));
                let locals = fetched.entry(own.columns[0]).or_insert_with(|| {
                    Vec::from_iter(
                        blocks.iter().map(|block| self.fetch(&own, rows, &extents, block, purpose)),
                    )
                });
                let interior = is_halo.then(|| LocalBlock {
                    local: own,
                    block: slab(rank, 0, rows),
                    checked: None,
                    wraps: false,
                });
                let windows = locals.iter().zip(&blocks).map(|(local, block)| LocalBlock {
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

    /// Maps a block that has an interior and two ends.
    ///
    /// The ends are computed first, as a small array: the last rows, then the first rows, and then a row of
    /// zeros so that it is never empty. The main map chooses between that array and the closure, as a
    /// concatenation does. So it gets the same regions and SIMD code as it would on one process.
    pub fn around_interior(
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
        let ends = w.map(&array(&shape, &[]), None, |s, _| {
            let (k, last) = (s.coords(axis..axis + 1)[0], s.scalar(last));
            let at = |place, side| {
                let mut coords = s.coords(0..shape.len());
                coords[axis] = place;
                localised.emit_side(s, (&coords, &s.at(input, &coords)), None, side)
            };
            let zeros = || func.result_types().map(|ty| s.b.int(ty, 0)).collect();
            let first = || s.b.branch(k.lt(s.scalar(outer)), || at(k - last, Side::Start), zeros);
            s.b.branch(k.lt(last), || at(k + s.scalar(end), Side::End), first)
        });
        let ends = array(&shape, &[&w.add(Node::Compute(ends, Lifetime::Call))]);
        w.map(input, None, |s, x| {
            let coords = s.coords(0..shape.len());
            let (place, mut among_ends) = (coords[axis], coords.clone());
            among_ends[axis] =
                (place - s.scalar(end)).min(place + s.scalar(last)).min(s.scalar(shape[axis]) - 1);
            let is_interior = (place - s.scalar(start)).lt(s.scalar(inner));
            let (interior, outer) =
                (|| localised.emit_side(s, (&coords, x), None, Side::Interior), || s.at(&ends, &among_ends));
            // A select would also run the interior's code at the ends, where it reads the wrong elements. A
            // loop might never end on those.
            match func.body.has_loop() {
                true => s.b.branch(is_interior, interior, outer),
                false => choose(is_interior, &interior(), &outer()),
            }
        })
    }
}
