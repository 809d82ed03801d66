//! Views, stencils, windows, products and gathers.

use accfuse::prelude::*;
use accfuse::{Edge, einsum, stack};

use crate::differences::{Matrix, differentiable};

fn stencil(x: &Matrix, edge: Edge<f64>) -> Matrix {
    x.stencil(edge, |w| {
        w.at((0, 0)) * w.at((-1, 1)) + w.at((1, 0)).sin() + w.at((0, -3)) * 0.5 - w.at((2, 2))
    })
}

differentiable! {
    transposes in [(0, 2), (1, 1)]: |x| x.transpose().reverse() * x.reshape((x.extents().1, x.extents().0));
    slices: |x| x.slice(1, 4).concat(&x.drop(3)).concat(&x.take(2)).concat(&x.step_by(2)).concat(&x.step_by(7));
    parts: |x| x.part((1, ..)) * x.part((2, 3)) + x.part((.., 0)).pad(1, 1, x.part((0, 0))) + x.part((1..3, ..)).transpose().sum();
    rolls in [(1, 1), (2, 0)]: |x| x.roll(2) * x.roll(-6);
    concatenations in [(2, 0), (0, 2)]: |x| x.concat_along(0, &(&x * &x)).concat(&x.concat_along(0, &x));
    stacks: |x| stack(1, [&x, &x.exp(), &x.reverse()]);
    broadcasts in [(1, 1)]: |x| x.take(1).broadcast((2, x.extents().0, 4)).sum() * x.broadcast((2, x.extents().0, x.extents().1)).sum();
    inserted_axes in [(0, 2)]: |x| (&x - x.mean().insert_axis(1)) * x.transpose().sum().insert_axis(0);
    scalars in [(0, 2)]: |x| &x / (x.sum_all() + 1.0) * x.map(|a| a * a).sum_all();
    diagonal: |x| tabulate(3, |i| x.at((i, i)) * x.at((i, 2 * i)) * x.at((2 - i, 4 - i)));
    clamped in [(1, 1), (2, 2), (0, 2), (4, 3)]: |x| stencil(&x, Edge::Clamp);
    mirrored in [(1, 1), (2, 2), (4, 3)]: |x| stencil(&x, Edge::Mirror);
    wrapped in [(1, 1), (2, 2), (4, 3)]: |x| stencil(&x, Edge::Wrap);
    padded in [(1, 1), (4, 3)]: |x| stencil(&x, Edge::Constant(0.3));
    kept in [(1, 1), (5, 7)]: |x| stencil(&x, Edge::Keep);
    edges_by_hand in [(1, 1), (2, 2)]: |x| x.imap(|(i, j), a| {
        let n = x.extents().1.get();
        let signed = (j.cast::<i64>() - 2).clamp(0, n.cast::<i64>() - 1).cast::<usize>();
        a * x.at((i, (j + 1) % n)) + x.at((i, (j + n - 1) % n)) * x.at((i, j.max(1) - 1)) + x.at((i, (j + 1).min(n - 1))) * x.at((i, signed))
    });
    both_edges_of_a_short_axis in [(1, 1), (2, 2), (1, 3)]: |x| x.imap(|(i, j), a| {
        let inside = j.cast::<i64>().max(2).min(x.extents().1.get().cast::<i64>() - 2).max(0);
        a * x.at((i, inside.cast::<usize>()))
    });
    traced_offsets: |x| x.stencil(Edge::Constant(0.0), |w| fold_range(0, x.extents().0.get(), lit::<f64>(0), |sum, k| sum + w.at((0, k.cast::<i32>() - 1)).sin()))
        + x.stencil(Edge::Wrap, |w| w.at((0, x.extents().0.get().cast::<i32>())));
    windows: |x| {
        let (all, taps) = (x.flatten(), x.part((0, 1..)));
        let convolved = tabulate((all.len() - 3, taps.len()), |(i, q)| all.at(i + 3 - q) * taps.at(q)).sum();
        convolved.concat(&tabulate((taps.len(), all.len() - 3), |(q, i)| all.at(i + q) * taps.at(q)).flatten())
    };
    strided_windows: |x| {
        let (all, hop) = (x.flatten(), x.extents().0);
        let framed = tabulate((3, 7), |(i, q)| all.at(i * hop.get() + q + 1) * all.at(i * 2 + q) * all.at(14 - i * hop.get() - q));
        framed.concat(&tabulate((3, 2), |(i, q)| all.at(i * 5 + q) * all.at(i + q * hop.get()) * all.at(i * (hop.get() - 3) + q)))
    };
    windows_in_two_axes: |x| tabulate((2, 3, 2, 3), |(i, j, p, q)| x.at((i + p, j + q)) * x.at((p, q)) * x.at((i, i + q))).sum().sum();
    pooling: |x| x.take(4).reshape((3, 2, 2)).maximum();
    quotients: |x| tabulate((6, 7), |(i, j)| x.at((i / 2, j % 5)) * x.at(((i * j) % 3, 2)));
    products in [(1, 1), (0, 2), (2, 0)]: |x| x.matmul(&x.transpose().matmul(&x.exp()));
    products_with_vectors: |x| x.matmul(&x.part((0, ..))).outer(&x.part((.., 1)).matmul(&x));
    einsums: |x| einsum::<_, Dim2>("ij,kj,kl->li", (&x, &x, &x));
    gathers in [(1, 1)]: |x| {
        let places = tabulate(9, |k| (k * k + 1) % x.len().get());
        x.flatten().gather(&places) * x.flatten().gather(&places.reverse())
    };
    gathers_of_rows: |x| {
        let rows = Array::from(vec![2usize, 0, 2, 2]).acc();
        tabulate((4, 5, 2), |(k, j, _)| x.at((rows.at(k), j)).exp())
    };
    gathers_that_are_not_chosen in [(0, 0)]: |x| {
        let (all, places) = (x.flatten(), Array::from(vec![3usize, 99, 3, 14, 15]).acc());
        places.map(|place| place.lt(all.len().get()).select(all.at(place).max(0.5) * all.at(place), 1.0))
    };
    interpolation: |x| x.imap(|(i, _), a| {
        let (cell, share) = ((a * 4.0).cast::<usize>(), (a * 4.0).fract());
        x.at((i, cell)) * (1.0 - share) + x.at((i, cell + 1)) * share
    });
}
