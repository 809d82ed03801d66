//! Solves a sparse linear system: one implicit step of heat flow on a square grid.
//! `cargo run --release --example conjugate_gradients`

use std::error::Error;

use accfuse::{Segments, array_while, prelude::*};

const MOST_STEPS: u32 = 1000;

/// Compressed sparse rows: where each row starts, and the column and the value of each entry.
type Matrix = (Acc<usize>, Acc<usize>, Acc<f32>);

/// The `x` with `A x = b`, and the number of steps. `A` is symmetric and positive definite.
fn solve(((offsets, columns, values), b): (Matrix, Acc<f32>)) -> (Acc<f32>, Scalar<u32>) {
    let rows = Segments::from_offsets(&offsets);
    let start = (&b * &b).sum();
    let goal = &start * 1e-12;
    let (x, .., steps) = array_while(
        (fill(b.len(), 0.0f32), b.clone(), b, start, fill((), 0u32)),
        |(.., error, steps)| error.zip_with(steps, |error, steps| error.gt(&goal) & steps.lt(MOST_STEPS)),
        |(x, residual, direction, error, steps)| {
            let image = (&values * direction.gather(&columns)).sum_segments(&rows);
            let length = &error / (&direction * &image).sum();
            let residual = residual - &length * image;
            let next_error = (&residual * &residual).sum();
            let next_direction = &residual + &next_error / error * &direction;
            (x + length * direction, residual, next_direction, next_error, steps + 1)
        },
    );
    (x, steps)
}

fn run(backend: &Backend, side: usize) -> Result<(), Box<dyn Error>> {
    // The right-hand side is made from a known solution.
    let solution = Vec::from_iter((0..side * side).map(|k| (k as f32).sqrt().sin()));
    let (mut offsets, mut columns, mut values, mut b) = (vec![0], Vec::new(), Vec::new(), Vec::new());
    for k in 0..side * side {
        let (y, x) = (k / side, k % side);
        let neighbours = [(y.wrapping_sub(1), x), (y, x.wrapping_sub(1)), (y, x + 1), (y + 1, x)];
        let inside = neighbours.into_iter().filter(|&(y, x)| y < side && x < side);
        let row = Vec::from_iter(inside.map(|(y, x)| (y * side + x, -1.0)).chain([(k, 4.1)]));
        b.push(row.iter().map(|&(column, value)| value * solution[column]).sum::<f32>());
        columns.extend(row.iter().map(|entry| entry.0));
        values.extend(row.iter().map(|entry| entry.1));
        offsets.push(values.len());
    }

    let solve = backend.run1(solve)?;
    println!("{} unknowns on {}", b.len(), backend.name());
    let (x, steps) = solve.call(((&offsets, &columns, &values), &b))?;
    let (x, steps) = (x.to_vec()?, steps.value()?);
    assert_eq!(x.len(), solution.len());
    for (k, (found, known)) in x.iter().zip(&solution).enumerate() {
        assert!((found - known).abs() < 1e-3, "unknown {k} is {found}, not {known}");
    }
    println!("After {steps} steps every unknown is within 0.001 of the solution");
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    run(&Backend::auto()?, 1000)
}

#[test]
fn small() -> Result<(), Box<dyn Error>> {
    accfuse_examples::on_each_backend(|backend| run(backend, 9))
}
