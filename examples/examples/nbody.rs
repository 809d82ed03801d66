//! Simulates a random cloud of bodies collapsing under gravity. `cargo run --release --example nbody`

use std::array::from_fn;
use std::error::Error;

use accfuse::{Elem, prelude::*, random};

const TIME_STEP: f32 = 0.01;
/// Added to each squared distance, so that a close pass stays finite and a body does not pull itself.
const SOFTENING: f32 = 0.01;

#[derive(Elem, Clone, Copy, Debug)]
struct Body {
    position: [f32; 3],
    velocity: [f32; 3],
    mass: f32,
}

/// Every body pulls every other, and then each moves.
fn step(bodies: Acc<Body>) -> Acc<Body> {
    bodies.map(|body| {
        let velocity = fold_range(0, bodies.len(), body.velocity, |velocity, j| {
            let other = bodies.at(j);
            let gap @ [x, y, z] = from_fn(|k| other.position[k] - body.position[k]);
            let square = x * x + y * y + z * z + SOFTENING;
            let pull = other.mass * TIME_STEP / (square * square.sqrt());
            from_fn(|k| velocity[k] + gap[k] * pull)
        });
        BodyExp { position: from_fn(|k| body.position[k] + velocity[k] * TIME_STEP), velocity, ..body }
    })
}

/// The same for one body, in plain Rust.
fn plain_step(mut body: Body, bodies: &[Body]) -> Body {
    for other in bodies {
        let gap @ [x, y, z] = from_fn(|k| other.position[k] - body.position[k]);
        let pull = other.mass * TIME_STEP * (x * x + y * y + z * z + SOFTENING).powf(-1.5);
        body.velocity = from_fn(|k| body.velocity[k] + gap[k] * pull);
    }
    Body { position: from_fn(|k| body.position[k] + body.velocity[k] * TIME_STEP), ..body }
}

fn run(backend: &Backend, count: usize, steps: usize) -> Result<(), Box<dyn Error>> {
    let at_rest = |[x, y, z, weight]: [Exp<f32>; 4]| BodyExp {
        position: [x, y, z],
        velocity: constant([0.0f32; 3]),
        mass: (weight + 0.5) / count as f32,
    };
    let mut bodies = backend.run(random::<[f32; 4], _>(count, 7).map(at_rest))?;
    let step = backend.run1(step)?;
    println!("{count} bodies on {}, by this plan:\n{}", backend.name(), step.plan());

    // The bodies stay on the backend from step to step.
    for _ in 1..steps {
        bodies = step.call(bodies)?;
    }
    let (before, after) = (bodies.to_vec()?, step.call(&bodies)?.to_vec()?);
    let close = |a: [f32; 3], b: [f32; 3]| (0..3).all(|k| (a[k] - b[k]).abs() < 1e-4);
    for (&old, new) in before.iter().zip(&after) {
        let plain = plain_step(old, &before);
        assert!(close(new.position, plain.position) && close(new.velocity, plain.velocity), "{new:?}");
    }
    let momentum = from_fn(|k| after.iter().map(|body| body.mass * body.velocity[k]).sum());
    assert!(close(momentum, [0.0; 3]), "the momentum is {momentum:?}");
    println!("After {steps} steps the momentum is still 0, and the last step agrees with plain Rust");
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    run(&Backend::auto()?, 4096, 20)
}

#[test]
fn small() -> Result<(), Box<dyn Error>> {
    accfuse_examples::on_each_backend(|backend| run(backend, 37, 3))
}
