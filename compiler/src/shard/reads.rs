//! Rewrites a closure for a block of its coordinates, once each of its reads has a source.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::layout::Block;
use crate::build::{Rewriter, Val};
use crate::expand::writer::Scope;
use crate::graph::{Closure, Column, Shape, View};
use crate::ir::{Op, Site, Stmt, Type, Value};

/// The part of a block that an element is in. The order is that of the [windows](Source::Windows) of a halo.
#[derive(Clone, Copy)]
pub(super) enum Side {
    Interior,
    Start,
    End,
}

/// Where one read finds its element.
pub(super) enum Source {
    /// In a local array. For each of its axes there may be an axis of the closure, whose local coordinate is
    /// then the index.
    Direct(View, Vec<Option<usize>>),
    /// In a window. A halo has three: for the interior, and for the start and the end of the block.
    Windows(Vec<LocalBlock>),
    /// In an extra parameter with this number. Reading the array of `true`s checks the index.
    Gathered(usize, View),
    /// It has not been gathered yet.
    Pending,
}

/// A block of an array, in a local one.
pub(super) struct LocalBlock {
    pub local: View,
    pub block: Block,
    /// An array of the whole shape whose elements are their own indices. Reading it checks an index, and
    /// reports a fault with the extents that the user knows. The interior needs none.
    pub checked: Option<View>,
    /// Whether its rows may wrap from the last row of the array to the first.
    pub wraps: bool,
}

/// A closure with the block that it runs on, and the source of each read.
pub(super) struct Localised {
    pub closure: Closure,
    pub block: Block,
    pub sources: FxHashMap<Value, Source>,
    /// The sharded axis, and where the interior starts and ends along it.
    pub interior: Option<(usize, [Column; 2])>,
}

impl Localised {
    /// The array that a read indexes, in the traced graph.
    pub fn array(&self, read: Value) -> &(Column, Shape) {
        let Op::Read { slot, .. } = self.closure.func[read].op else { unreachable!("it is a read") };
        &self.closure.reads[slot as usize]
    }

    /// The results of the closure or, with `index_of`, the index of that read. An index is computed whether
    /// or not the closure would need it, so branches become selects and faults are ignored.
    pub fn emit<'b>(&self, s: &Scope<'b>, params: &[Val<'b>], index_of: Option<Value>) -> Vec<Val<'b>> {
        let coords = s.coords(0..self.block.len());
        let side = |side| self.emit_side(s, (&coords, params), index_of, side);
        let Some((axis, [start, end])) = self.interior else { return side(Side::Interior) };
        let later =
            || s.b.branch(coords[axis].lt(s.scalar(end)), || side(Side::Interior), || side(Side::End));
        s.b.branch(coords[axis].lt(s.scalar(start)), || side(Side::Start), later)
    }

    /// The same at given coordinates of the block, which lie on this `side`.
    pub fn emit_side<'b>(
        &self,
        s: &Scope<'b>,
        (coords, params): (&[Val<'b>], &[Val<'b>]),
        index_of: Option<Value>,
        side: Side,
    ) -> Vec<Val<'b>> {
        let (func, ignores_faults, mut index) = (&*self.closure.func, index_of.is_some(), None);
        // The interior stays within this process's rows, but its bounds checks can be proved only with a
        // clamp. A clamp on each index is the form that the schedule of a stencil recognises. In a loop it
        // would make the loads gathers, so there the coordinate is clamped instead.
        let (clamps_index, coords) = (!func.body.has_loop(), &mut coords.to_vec());
        if let (Side::Interior, false, Some((axis, [start, end]))) = (side, clamps_index, self.interior) {
            coords[axis] = coords[axis].max(s.scalar(start)).min(s.scalar(end) - 1);
        }
        let mut rewriter = Rewriter::new(s.b, func);
        rewriter.define_each(&func.params, params);
        func.body.walk(&mut |stmt| {
            let branch = matches!(stmt, Stmt::If(_)) && ignores_faults;
            rewriter.speculated.extend(stmt.outputs().first().copied().filter(|_| branch))
        });
        let results = rewriter.block(&func.body, &mut |rewriter, value| {
            let (inst, args) = (&func[value], || rewriter.flatten::<Vec<_>>(&func[value].args));
            index = if index_of == Some(value) { Some(args()) } else { index.take() };
            Some(smallvec![match inst.op {
                Op::Coord(axis) => {
                    let (own, span) = (coords[usize::from(axis)], self.block[usize::from(axis)]);
                    span.map_or(own, |span| own + s.scalar(span.start))
                }
                Op::NonZero(_) if ignores_faults => args()[0],
                Op::Read { site, .. } => {
                    Read { s, coords, params, ty: inst.ty, site, ignores_faults, clamps_index }.emit(
                        &self.sources[&value],
                        args(),
                        side,
                    )
                }
                _ => return None,
            }])
        });
        // An arm behind a constant test is never copied, and what it reads is never needed.
        let unreached = |read: Value| vec![s.b.int(Type::U64, 0); func[read].args.len()];
        index.or(index_of.map(unreached)).unwrap_or(results)
    }
}

/// One read that is being rewritten.
struct Read<'a, 'b> {
    s: &'a Scope<'b>,
    coords: &'a [Val<'b>],
    params: &'a [Val<'b>],
    ty: Type,
    site: Site,
    ignores_faults: bool,
    clamps_index: bool,
}

impl<'b> Read<'_, 'b> {
    fn emit(&self, source: &Source, mut index: Vec<Val<'b>>, side: Side) -> Val<'b> {
        let Self { s, site, ignores_faults, .. } = *self;
        let zero = || s.b.int(self.ty, 0);
        let local = match source {
            Source::Pending => return zero(),
            Source::Gathered(param, _) if ignores_faults => return self.params[*param],
            Source::Gathered(param, trues) => {
                return s.blaming(site, trues, &index)[0].select(self.params[*param], zero());
            }
            Source::Direct(local, axes) => {
                for (index, axis) in index.iter_mut().zip(axes) {
                    *index = axis.map_or(*index, |axis| self.coords[axis]);
                }
                local
            }
            Source::Windows(blocks) => {
                let LocalBlock { local, block, checked, wraps } =
                    &blocks[(side as usize).min(blocks.len() - 1)];
                if let Some(checked) = checked.as_ref().filter(|_| !ignores_faults) {
                    index = s.blaming(site, checked, &index);
                }
                if let (true, Some(checked), Some(rows)) = (wraps, checked, block[0]) {
                    index[0] = index[0]
                        .lt(s.scalar(rows.start))
                        .select(index[0] + s.scalar(checked.shape[0]), index[0]);
                }
                for (index, span) in index.iter_mut().zip(block) {
                    *index = span.map_or(*index, |span| *index - s.scalar(span.start));
                }
                if checked.is_none() && self.clamps_index {
                    index[0] = index[0].min(s.scalar(local.shape[0]) - 1);
                }
                local
            }
        };
        if !ignores_faults {
            return s.blaming(site, local, &index)[0];
        }
        let is_within = index.iter().zip(&local.shape).map(|(index, &extent)| index.lt(s.scalar(extent)));
        let is_within = is_within.reduce(|all, one| all & one).unwrap_or_else(|| s.b.bool(true));
        s.b.branch(is_within, || s.blaming(site, local, &index), || vec![zero()])[0]
    }
}
