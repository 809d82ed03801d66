//! Keeps the bounds check of a read whose adjoint is a gather. The gather visits only the elements that
//! exist, so it would miss an index that is out of bounds.
//!
//! A linear index is least and greatest at two corners of the map. Only those are checked, once for all
//! elements.

use super::index::Indices;
use crate::autodiff::write::positions;
use crate::expand::writer::Writer;
use crate::graph::{Column, View};
use crate::ir::{Op, Type, Value};

/// The same `cotangents` of an array, which also fault if `read` does anywhere in the map. That takes a
/// linear index: with any other they are unchanged. The two shapes are those of the map and of the array.
pub(super) fn checked(
    w: &mut Writer,
    (indices, read): (&Indices, Value),
    [of_map, of_array]: [&[Column]; 2],
    cotangents: View,
) -> View {
    let inst = &indices.func()[read];
    let Op::Read { site, .. } = inst.op else { unreachable!("it is a read") };
    let Some(polynomials) =
        inst.args.iter().map(|&index| indices.polynomials[index].as_ref()).collect::<Option<Vec<_>>>()
    else {
        return cotangents;
    };
    let places = positions(w, of_array);
    w.map(&cotangents, None, |s, x| {
        let extents = Vec::from_iter(of_map.iter().map(|&extent| s.scalar(extent)));
        let [least, greatest] = [true, false].map(|is_least| {
            let index = inst.args.iter().zip(&polynomials).map(|(&index, polynomial)| {
                let corner = extents.iter().enumerate().map(|(axis, &extent)| {
                    let falls = indices.at(s, &polynomial.split(axis).0, &[]).cast(Type::I64).lt(0);
                    Some(falls.equals(s.b.bool(is_least)).select(extent - 1, 0))
                });
                indices.value_at(s, index, &Vec::from_iter(corner))
            });
            s.blaming(site, &places, &Vec::from_iter(index))[0]
        });
        let is_empty = extents.iter().fold(s.b.bool(false), |any, extent| any | extent.equals(0));
        // This is always true. A fault is reported only if a result depends on it, so the cotangents are made
        // to.
        let is_ordered = is_empty.select(s.b.bool(true), least.le(greatest) | greatest.lt(least));
        x.iter().map(|&cotangent| is_ordered.select(cotangent, 0)).collect()
    })
}
