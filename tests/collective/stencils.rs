//! Stencils, against neighbours that are found one step at a time on the host.

use accfuse::prelude::*;
use accfuse::{Axis, Dim3, Edge, ErrorKind, HostShape};
use accfuse_tests::{Line, Subject, conform, noise};

use crate::support::{expect_kernels, indices, matrix};

conform!(vectors, volumes, offsets_at_the_limits);
conform!(the_centre_has_an_index, neighbours_in_branches_and_loops, tuples_and_narrow_elements);
conform!(stencils_fuse, faults_name_their_line);
conform!(long on [gpu_tiny]: edges_are_as_documented, matrices);

const EDGES: [Edge<u32>; 4] = [Edge::Clamp, Edge::Mirror, Edge::Wrap, Edge::Constant(77)];

/// The place that a walk of `offset` steps from `start` ends at, unless it leaves the axis.
fn walk(edge: Edge<u32>, start: usize, offset: isize, extent: usize) -> Option<usize> {
    let (mut place, mut step, axis) = (start as isize, offset.signum(), 0..extent as isize);
    for _ in 0..offset.abs() {
        match edge {
            _ if axis.contains(&(place + step)) => place += step,
            Edge::Constant(_) => return None,
            Edge::Wrap => place = axis.end - 1 - place,
            Edge::Mirror if extent > 1 => (place, step) = (place - step, -step),
            _ => {}
        }
    }
    Some(place as usize)
}

/// Checks a hash of the neighbours at `offsets`, under each rule and in each shape.
fn check<const N: usize, D: Axis<Index: HostShape<Dim = D>>>(
    t: &Subject,
    shapes: &[[usize; N]],
    offsets: &[[isize; N]],
    as_shape: fn([usize; N]) -> D::Index,
    as_offset: fn([isize; N]) -> D::Offset,
) {
    for (&extents, edge) in shapes.iter().flat_map(|extents| EDGES.map(|edge| (extents, edge))) {
        let values = noise::<u32>(extents.iter().product(), 1);
        let neighbour = |index: [usize; N], offset: [isize; N]| {
            let position = (0..N).try_fold(0, |position, axis| {
                Some(position * extents[axis] + walk(edge, index[axis], offset[axis], extents[axis])?)
            });
            position.map_or(77, |position| values[position])
        };
        let expected = indices(extents).map(|index| {
            offsets
                .iter()
                .fold(0u32, |hash, &offset| hash.wrapping_mul(31).wrapping_add(neighbour(index, offset)))
        });
        let x = Array::from_shape_vec(as_shape(extents), values.clone()).unwrap().acc();
        let hashes = x.stencil(edge, |w| {
            offsets.iter().fold(constant(0u32), |hash, &offset| hash * 31 + w.at(as_offset(offset)))
        });
        t.check(hashes, expected);
    }
}

fn edges_are_as_documented(t: &Subject) {
    let x = Array::from(vec![1, 2, 3]).acc();
    let expected = [[1, 1, 3, 3], [3, 2, 2, 1], [2, 3, 1, 2], [77; 4]];
    for (edge, [a, b, c, d]) in EDGES.into_iter().zip(expected) {
        t.check(x.stencil(edge, |w| (w.at(-2), w.at(2))), [(a, 3), (b, c), (1, d)]);
    }
}

fn vectors(t: &Subject) {
    let lengths =
        [0, 1, 2, 3, 4, 7, 8, 9, 17, 31, 32, 33, 63, 64, 65, 1023, 1024, 1025, 2500].map(|len| [len]);
    for offsets in [&[[-1], [0], [1]][..], &[[-9], [-2], [2], [3], [40]]] {
        check::<1, Dim1>(t, &lengths, offsets, |[len]| len, |[offset]| offset);
    }
}

fn matrices(t: &Subject) {
    let shapes = [[0, 3], [3, 0], [1, 1], [1, 9], [9, 1], [2, 2], [3, 17], [5, 66], [37, 33], [3, 1030]];
    let square = Vec::from_iter(indices([3, 3]).map(|index| index.map(|k| k as isize - 1)));
    for offsets in [&square[..], &[[-2, 3], [4, 0], [0, -5], [-2, -5]]] {
        check::<2, Dim2>(t, &shapes, offsets, Into::into, Into::into);
    }
}

fn volumes(t: &Subject) {
    let shapes = [[2, 0, 2], [1, 1, 1], [2, 1, 3], [3, 4, 17], [9, 11, 13]];
    let offsets = [[0, 0, 0], [-1, 0, 0], [0, 1, 0], [0, 0, -1], [1, -1, 1], [2, -3, 2]];
    check::<3, Dim3>(t, &shapes, &offsets, Into::into, Into::into);
}

fn offsets_at_the_limits(t: &Subject) {
    let offsets = [isize::MIN, -1 << 32, 1 << 32, isize::MAX];
    let rules: [fn(i128) -> i128; 4] =
        [|x| x.clamp(0, 10), |x| 10 - (x.rem_euclid(20) - 10).abs(), |x| x.rem_euclid(11), |_| 77];
    for (edge, rule) in EDGES.into_iter().zip(rules) {
        let far =
            sequence::<u32>(11).compute().stencil(edge, |w| <(_, _, _, _)>::from(offsets.map(|k| w.at(k))));
        t.check(far, (0..11).map(|j| offsets.map(|k| rule(j + k as i128) as u32).into()));
    }
}

fn the_centre_has_an_index(t: &Subject) {
    let (x, rows) = matrix(5, 19);
    let expected = indices([5, 19]).map(|[i, j]| ((i, j), rows[(i + 1) % 5][j]));
    t.check(x.stencil(Edge::Wrap, |w| (w.index(), w.at((1, 0)))), expected);
}

fn neighbours_in_branches_and_loops(t: &Subject) {
    let sums = sequence::<u32>(21).compute().stencil(Edge::Wrap, |w| {
        let chosen = cond((w.index() % 2).eq(0), || w.at(3), || w.at(-3) + w.at(3));
        fold_range(0, 2, chosen, |sum, _| sum + w.at(-3)) + w.at(3)
    });
    t.check(sums, (0..21).map(|j| 2 * ((j + 3) % 21) + (2 + j % 2) * ((j + 18) % 21)));
}

fn tuples_and_narrow_elements(t: &Subject) {
    let element = |k: usize| (k as u8, k.is_multiple_of(3), (k as u128) << 70);
    let x = Array::from_iter((0..70).map(element)).acc();
    let expected = (0..70).map(|k| if k < 69 { element(k + 1) } else { (9, true, 5) });
    t.check(x.stencil(Edge::Constant((9, true, 5)), |w| w.at(1)), expected);
}

fn stencils_fuse(t: &Subject) {
    let blur = |x: Acc<f32, Dim2>, edge| {
        let offsets = (-1..=1).flat_map(|i| (-1..=1).map(move |j| (i, j)));
        x.stencil(edge, |w| offsets.fold(constant(0f32), |sum, offset| sum + w.at(offset)))
    };
    for edge in [Edge::Clamp, Edge::Mirror, Edge::Wrap, Edge::Constant(0.0)] {
        expect_kernels(t, 1, |x: Acc<u8, Dim2>| {
            (blur(x.map(|x| x.cast::<f32>() * 0.5), edge) / 9.0).sum_all()
        });
    }
    expect_kernels(t, 1, |x: Acc<f32, Dim2>| blur(x.transpose().drop(1), Edge::Clamp).step_by(2));
    // What is costly is stored, and not computed nine times.
    expect_kernels(t, 2, |x: Acc<f32, Dim2>| blur(x.map(|x| x.exp()), Edge::Clamp));
    expect_kernels(t, 2, |x| blur(blur(x, Edge::Clamp), Edge::Clamp));
}

fn faults_name_their_line(t: &Subject) {
    let (line, x) = (Line::default(), (sequence::<i32>(40) + 1).compute());
    let ratios = |edge| x.stencil(edge, |w| line.mark(w.at(0) / w.at(1)));
    t.fails(ratios(Edge::Constant(0)), ErrorKind::DivideByZero, &line, &["divide 40"]);
    t.check(ratios(Edge::Wrap), (0..40).map(|j| if j < 39 { 0 } else { 40 }));
}
