//! What gradients cost: their kernels, their scatters and their memory.

use accfuse::prelude::*;
use accfuse::{Edge, array_for, grad, value_and_grad};
use accfuse_tests::config::shared::cpu;

type Matrix = Acc<f32, Dim2>;

fn graph(f: impl FnOnce(Matrix) -> Matrix) -> String {
    cpu().compile(|x: Matrix| grad(x, |x| f(x).map(|y| y * y).sum_all())).graph()
}

#[test]
fn views_stencils_and_windows_need_no_scatter() {
    let stencil = |edge| move |x: Matrix| x.stencil(edge, |w| w.at((-1, 0)) * w.at((1, 2)) + w.at((0, -3)));
    let mut graphs = Vec::from(
        [Edge::Clamp, Edge::Mirror, Edge::Wrap, Edge::Constant(0.0), Edge::Keep]
            .map(|edge| graph(stencil(edge))),
    );
    graphs.extend([
        graph(|x| x.transpose().slice(1, 3).reverse().step_by(2).pad(1, 2, 0.0).roll(3)),
        graph(|x| x.concat(&x).part((1, ..)).replicate(0, 4).broadcast((4, 9))),
        graph(|x| x.matmul(&x) - x.sum().insert_axis(1)),
        graph(|x| {
            tabulate((5, 5, 3, 3), |(i, j, p, q)| x.at((2 * i + p, j * x.len().get() - q))).sum().sum()
        }),
        graph(|x| x.imap(|(i, j), _| x.at((i.max(1) - 1, (j + 1) % x.extents().1.get())))),
    ]);
    graphs.iter().for_each(|graph| assert!(!graph.contains("scatter"), "{graph}"));
    assert!(graph(|x| x.gather_in_rows(&x.argsort())).contains("scatter"));
}

#[test]
fn a_value_and_its_gradient_are_one_kernel() {
    let both = cpu().compile(|(x, a): (Acc<f32>, Scalar<f32>)| {
        value_and_grad((x, a), |(x, a)| (x * a).exp().map(|y| (y + 1.0).ln()).sum())
    });
    assert_eq!(both.plan().kernel_count(), 1, "{}", both.plan());
}

#[test]
fn a_table_of_all_pairs_is_not_stored() {
    let (tight, x) =
        (cpu().with(|builder| builder.memory_budget(1 << 20)), sequence::<u32>(2000).cast::<f32>().compute());
    let energy =
        |x: Acc<f32>| (x.insert_axis(1) - x.insert_axis(0)).map(|d| (d * d + 1.0).sqrt().recip()).sum_all();
    let (_, forces) = tight.run(value_and_grad(x, energy)).unwrap();
    let expected: f64 = (0..2000).map(|d| 2.0 * f64::from(d) / f64::from(d * d + 1).powf(1.5)).sum();
    assert!((f64::from(forces.to_vec().unwrap()[0]) - expected).abs() < 1e-4);
}

#[test]
fn a_linear_loop_has_no_tape() {
    let graph =
        graph(|x| array_for(0, 100, x, |u, _| u.stencil(Edge::Wrap, |w| w.at((0, 1)) * 0.5 + w.at((1, 0)))));
    assert!(!graph.contains("scatter"), "{graph}");
}
