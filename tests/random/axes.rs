//! Builds the operations of a recipe that work at any rank.

use std::any::TypeId;

use accfuse::prelude::*;
use accfuse::{Axis, Dim3, Dim4, Edge, Elem, Growable};

use super::carrier::Carrier;
use super::closure::{Value, pick};
use super::collective::Site;
use super::graph::{Column, MOST_ELEMENTS, factors};
use super::operation::{EdgeRule, Ending, Move, Seeding};
use super::recipe::{Code, Combiner, Type};

type Index<D> = <<D as accfuse::Dim>::Index as Elem>::Exp;

/// Converts between the tuples of a rank and slices.
pub trait Rank: Axis<Smaller: Growable<Larger = Self>> + Sized {
    fn host(coordinates: &[usize]) -> Self::Index;
    fn offset(offsets: [isize; 4]) -> Self::Offset;
    fn index(coordinates: &[Exp<usize>]) -> Index<Self>;
    fn coordinates(index: Index<Self>) -> Vec<Exp<usize>>;
    fn extent<C: Elem>(array: &Acc<C, Self>, axis: usize) -> Scalar<usize>;
    fn reshape<C: Elem>(vector: &Acc<C>, extents: &[usize]) -> Acc<C, Self>;
    fn broadcast<C: Elem>(array: &Acc<C, Self>, extents: &[usize]) -> Acc<C, Self>;
}

macro_rules! ranks {
    ($($D:ident $extents:ident: $($k:literal $name:ident),*;)*) => {$(
        #[allow(unused_parens)] // at rank 1
        impl Rank for $D {
            fn host(coordinates: &[usize]) -> Self::Index {
                ($(coordinates[$k]),*)
            }

            fn offset(offsets: [isize; 4]) -> Self::Offset {
                ($(offsets[$k]),*)
            }

            fn index(coordinates: &[Exp<usize>]) -> Index<Self> {
                ($(coordinates[$k]),*)
            }

            fn coordinates(($($name),*): Index<Self>) -> Vec<Exp<usize>> {
                vec![$($name),*]
            }

            fn extent<C: Elem>(array: &Acc<C, Self>, axis: usize) -> Scalar<usize> {
                let ($($name),*) = array.$extents();
                [$($name),*][axis].clone()
            }

            fn reshape<C: Elem>(vector: &Acc<C>, extents: &[usize]) -> Acc<C, Self> {
                vector.reshape(Self::host(extents))
            }

            fn broadcast<C: Elem>(array: &Acc<C, Self>, extents: &[usize]) -> Acc<C, Self> {
                array.broadcast(Self::host(extents))
            }
        }
    )*};
}
ranks! {
    Dim1 len: 0 i;
    Dim2 extents: 0 i, 1 j;
    Dim3 extents: 0 i, 1 j, 2 k;
    Dim4 extents: 0 i, 1 j, 2 k, 3 l;
}

/// An array and its extents, which the host follows.
struct Shaped<'a, C, D> {
    site: &'a Site<'a>,
    acc: Acc<C, D>,
    extents: Vec<usize>,
}

pub fn build<C: Carrier>(
    site: &Site,
    divisors: &[usize],
    moves: &[(usize, Move)],
    ending: &Ending,
) -> Column {
    let (vector, mut extents) = (C::load(site.array), vec![site.array.len]);
    for &divisor in divisors {
        let (rows, columns) = factors(extents[0], divisor);
        extents.splice(..1, [rows, columns]);
    }
    match extents.len() {
        // With no reshape, an extent that depends on data stays so.
        1 => Shaped { site, acc: vector, extents }.build(moves, ending),
        2 => Shaped { site, acc: Dim2::reshape(&vector, &extents), extents }.build(moves, ending),
        3 => Shaped { site, acc: Dim3::reshape(&vector, &extents), extents }.build(moves, ending),
        _ => Shaped { site, acc: Dim4::reshape(&vector, &extents), extents }.build(moves, ending),
    }
}

/// A move of an array whose shape the host does not know, and takes to be a small one. Only a slice and a broadcast
/// need the true extents.
pub fn moved_blindly<C: Carrier, D: Rank>(
    site: &Site,
    acc: Acc<C, D>,
    axis: usize,
    next: &Move,
) -> Acc<C, D> {
    Shaped { site, acc, extents: vec![3; D::RANK] }.moved(axis % D::RANK, next).0
}

pub fn scan<C: Carrier, D: Axis>(
    x: &Acc<C, D>,
    (is_right, seeding): (bool, Seeding),
    seed: C,
    f: impl FnOnce(C::Exp, C::Exp) -> C::Exp,
) -> Acc<C, D> {
    match (is_right, seeding) {
        (false, Seeding::Unseeded) => x.scanl1(f),
        (false, Seeding::Seeded) => x.scanl(constant(seed), f),
        (false, Seeding::Exclusive) => x.scanl_exclusive(constant(seed), f),
        (true, Seeding::Unseeded) => x.scanr1(f),
        (true, Seeding::Seeded) => x.scanr(constant(seed), f),
        (true, Seeding::Exclusive) => x.scanr_exclusive(constant(seed), f),
    }
}

impl<C: Carrier, D: Rank> Shaped<'_, C, D> {
    fn build(mut self, moves: &[(usize, Move)], ending: &Ending) -> Column {
        for (axis, next) in moves {
            if self.len() <= MOST_ELEMENTS {
                let axis = axis % D::RANK;
                (self.acc, self.extents[axis]) = self.moved(axis, next);
            }
        }
        self.end(ending)
    }

    fn len(&self) -> usize {
        self.extents.iter().product()
    }

    /// The array with its floats made small again, so that their sums are exact.
    fn summable(&self) -> Acc<C, D> {
        let is_float = TypeId::of::<C>() == TypeId::of::<f32>();
        if is_float { self.acc.map(|x| C::pack(C::unpack(x))) } else { self.acc.clone() }
    }

    /// For some seeds, the combiner works only if it reads the length of the array rightly.
    fn combine(&self, combiner: Combiner, seed: i64, a: C::Exp, b: C::Exp) -> C::Exp {
        let combined = || C::combine(combiner, a, b);
        if seed % 4 == 1 { cond(self.acc.len().get().eq(self.len()), combined, || a) } else { combined() }
    }

    fn fold(&self, axis: usize, combiner: Combiner, seed: Option<i64>) -> Acc<C, D::Smaller> {
        let f = |a, b| self.combine(combiner, seed.unwrap_or(0), a, b);
        let seed = seed.or((self.extents[axis] == 0 && !self.site.slips).then_some(0));
        self.summable().fold_along(axis, |x| match (combiner.asserted(x), seed) {
            (x, Some(seed)) => x.fold(constant(C::host(seed)), f),
            (x, None) => x.fold1(f),
        })
    }

    /// The next array, and its extent along the axis.
    fn moved(&mut self, axis: usize, next: &Move) -> (Acc<C, D>, usize) {
        let (extent, slip) = (self.extents[axis], usize::from(self.site.slips));
        let within = |place: usize| place % (extent + 1);
        let tail = |place| self.acc.along(axis, |x| x.drop(within(place)));
        match *next {
            Move::Slice(start, cut) => {
                let start = within(start);
                let end = extent - cut % (extent - start + 1);
                (self.acc.along(axis, |x| x.slice(start, end + slip * extent)), end - start)
            }
            Move::Take(count) => (self.acc.along(axis, |x| x.take(count)), extent.min(count)),
            Move::Drop(count) => (self.acc.along(axis, |x| x.drop(count)), extent.saturating_sub(count)),
            Move::StepBy(step) => {
                (self.acc.along(axis, |x| x.step_by(step * (1 - slip))), extent.div_ceil(step))
            }
            Move::Reverse => (self.acc.along(axis, |x| x.reverse()), extent),
            Move::Pad(before, after, value) => {
                (self.acc.along(axis, |x| x.pad(before, after, C::host(value))), before + extent + after)
            }
            Move::Concat(place) => {
                (tail(place).concat_along((axis + slip) % D::RANK, &self.acc), 2 * extent - within(place))
            }
            Move::ZipCommon(place) => {
                let pairs = self.acc.zip_common(&tail(place));
                (pairs.map(|(a, b)| C::combine(Combiner::Affine, a, b)), extent - within(place))
            }
            Move::Permute(exchanges) => {
                let mut axes = Vec::from_iter(0..D::RANK);
                axes.rotate_left(axis);
                axes.swap(0, usize::from(exchanges) % D::RANK);
                self.extents = axes.iter().map(|&axis| self.extents[axis]).collect();
                (self.acc.permute_axes(D::host(&axes)), self.extents[axis])
            }
            Move::Rotate(distance) => {
                let period = (D::extent(&self.acc, axis) + slip).max(1);
                let source = |index| {
                    let mut coordinates = D::coordinates(index);
                    coordinates[axis] = (coordinates[axis] + distance) % &period;
                    D::index(&coordinates)
                };
                (self.acc.backpermute(self.acc.shape(), source), extent)
            }
            Move::Broadcast(count) => {
                self.extents[axis] = count * extent.min(1);
                (D::broadcast(&self.acc.along(axis, |x| x.take(1 + slip)), &self.extents), self.extents[axis])
            }
            Move::Replicate(combiner, count) => {
                (self.fold(axis, combiner, None).replicate(axis, count), count)
            }
            Move::WithTotal(combiner) => {
                let totals = self.fold(axis, combiner, None).replicate(axis, D::extent(&self.acc, axis));
                (self.summable().zip_with(&totals, |x, total| C::combine(Combiner::Affine, x, total)), extent)
            }
            Move::Scan { is_right, seeding, combiner, seed } => {
                let f = |a, b| self.combine(combiner, seed, a, b);
                let scanned = self
                    .summable()
                    .along(axis, |x| scan(&combiner.asserted(x), (is_right, seeding), C::host(seed), f));
                (scanned, extent + usize::from(seeding == Seeding::Seeded))
            }
            Move::Stencil { edge, ref offsets, ref code } => (self.stencil(edge, offsets, code), extent),
            Move::Imap(ref code) => {
                let element = |index, x| {
                    let mut values = Vec::from_iter(D::coordinates(index).into_iter().map(Value::Usize));
                    values.push(C::unpack(x));
                    C::pack(self.site.trace(&values, code))
                };
                (self.acc.imap(element), extent)
            }
            Move::Compute => (self.acc.compute(), extent),
        }
    }

    /// The closure sees each neighbour, and last a mixture of them all.
    fn stencil(&self, edge: EdgeRule, offsets: &[[isize; 4]], code: &Code) -> Acc<C, D> {
        let edge = match edge {
            EdgeRule::Clamp => Edge::Clamp,
            EdgeRule::Mirror => Edge::Mirror,
            EdgeRule::Wrap => Edge::Wrap,
            EdgeRule::Constant => Edge::Constant(C::host(-3)),
        };
        self.summable().stencil(edge, |window| {
            let neighbours = Vec::from_iter(offsets.iter().map(|&offset| window.at(D::offset(offset))));
            let mixture = neighbours.iter().copied().reduce(|a, b| C::combine(Combiner::Affine, a, b));
            let values = Vec::from_iter(neighbours.into_iter().chain(mixture).map(C::unpack));
            C::pack(self.site.trace(&values, code))
        })
    }

    fn end(&self, ending: &Ending) -> Column {
        let site = self.site;
        let without = |axis: usize| (0..D::RANK).filter(|&k| k != axis).map(|k| self.extents[k]).product();
        match *ending {
            Ending::Flatten => C::store(self.len(), self.acc.flatten()),
            Ending::Fold(axis, combiner, seed) => {
                C::store(without(axis % D::RANK), self.fold(axis % D::RANK, combiner, seed).flatten())
            }
            Ending::FoldAll(combiner, seed) => {
                let total =
                    self.summable().fold_all(constant(C::host(seed)), |a, b| C::combine(combiner, a, b));
                C::store(1, total.flatten())
            }
            Ending::Extreme { axis, .. } if self.extents[axis % D::RANK] == 0 && !site.slips => {
                self.end(&Ending::Flatten)
            }
            Ending::Extreme { axis, is_greatest } => {
                // Narrow keys often tie.
                let (axis, keys) = (axis % D::RANK, self.acc.map(|x| C::unpack(x).to::<i16>()));
                let places = keys.fold_along(axis, |x| if is_greatest { x.argmax() } else { x.argmin() });
                Column::of_places(without(axis), &places.flatten())
            }
            Ending::Filter(ref code) => {
                let kept = self.acc.filter(|x| site.trace(&[C::unpack(x)], code).to());
                Column::measured(kept, self.len() / 2)
            }
            Ending::Gather(other, ref code) => {
                let (other, indices) = indices::<D>(site, pick(site.arrays, other), &self.extents, code);
                C::store(other.len, self.acc.gather(&indices))
            }
            Ending::Scatter(other, ref code, combiner) => {
                let source = pick(site.arrays, other);
                C::store(self.len(), scatter(site, &self.summable(), &self.extents, source, code, combiner))
            }
        }
    }
}

/// An index into a shape from each element of `source`, and the source, emptied if the shape is empty.
pub fn indices<D: Rank>(
    site: &Site,
    source: &Column,
    extents: &[usize],
    code: &Code,
) -> (Column, Acc<D::Index>) {
    let is_usable = site.slips || !extents.contains(&0);
    let source = if is_usable { source.clone() } else { Column::new(0, Type::U8, fill(0, 0u8)) };
    let indices = source.map(&|x| {
        let mut rest = site.trace(&[x], code).to::<u32>().cast::<usize>();
        let coordinate = |extent: &usize| {
            let coordinate;
            (rest, coordinate) = rest.quot_rem((extent + usize::from(site.slips)).max(1));
            coordinate
        };
        D::index(&Vec::from_iter(extents.iter().map(coordinate)))
    });
    (source, indices)
}

pub fn scatter<C: Carrier, D: Rank>(
    site: &Site,
    target: &Acc<C, D>,
    extents: &[usize],
    source: &Column,
    code: &Code,
    combiner: Option<Combiner>,
) -> Acc<C> {
    let (source, indices) = indices::<D>(site, source, extents, code);
    let values = C::load(&source);
    match combiner {
        Some(combiner) => combiner
            .asserted(target)
            .scatter_with(&indices, &values, |new, old| C::combine(combiner, new, old)),
        None => target.scatter(&indices, &values),
    }
    .flatten()
}
