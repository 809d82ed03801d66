//! Finds clusters of points by Lloyd's algorithm. `cargo run --release --example kmeans`

use std::error::Error;

use accfuse::{array_while, prelude::*, random_normal};

type Point = [f32; 2];

/// The points are scattered around these.
const SOURCES: [Point; 5] = [[0.0, 0.0], [6.0, 1.0], [2.0, 7.0], [-5.0, 4.0], [-1.0, -6.0]];
const MOST_ROUNDS: u32 = 100;

fn square_distance([a, b]: [Exp<f32>; 2], [c, d]: [Exp<f32>; 2]) -> Exp<f32> {
    (a - c) * (a - c) + (b - d) * (b - d)
}

/// Moves each centre to the mean of the points that are nearest to it, if there are any.
fn improve(centres: &Acc<Point>, points: &Acc<Point>) -> Acc<Point> {
    let distances =
        tabulate((points.len(), centres.len()), |(i, k)| square_distance(points.at(i), centres.at(k)));
    let totals = fill(centres.len(), [0.0f32; 3]).scatter_with(
        &distances.argmin(),
        &points.map(|[x, y]| [x, y, constant(1.0)]),
        |new, old| std::array::from_fn(|k| new[k] + old[k]),
    );
    totals.zip_with(centres, |[x, y, count], old| count.gt(0.0).select::<Point>([x / count, y / count], old))
}

/// Starts from the first `k` points, and gives the centres and the number of rounds.
fn kmeans((points, k): (Acc<Point>, Scalar<usize>)) -> (Acc<Point>, Scalar<u32>) {
    let (centres, _, rounds) = array_while(
        (points.take(k), fill((), f32::INFINITY), fill((), 0u32)),
        |(_, moved, rounds)| moved.zip_with(rounds, |moved, rounds| moved.gt(1e-10) & rounds.lt(MOST_ROUNDS)),
        |(centres, _, rounds)| {
            let next = improve(&centres, &points);
            (next.clone(), next.zip_with(&centres, square_distance).maximum(), rounds + 1)
        },
    );
    (centres, rounds)
}

fn run(backend: &Backend, count: usize) -> Result<(), Box<dyn Error>> {
    let (sources, noise) = (Array::from(SOURCES.to_vec()).acc(), random_normal::<f32, _>((count, 2), 1));
    let points = backend.run(tabulate(count, |i| {
        let [x, y] = sources.at(i % SOURCES.len());
        [x + noise.at((i, 0)), y + noise.at((i, 1))]
    }))?;
    let kmeans = backend.run1(kmeans)?;
    println!("{count} points on {}", backend.name());
    let (centres, rounds) = kmeans.call((&points, SOURCES.len()))?;
    let centres = centres.to_vec()?;
    println!("After {} rounds the centres are {centres:.2?}", rounds.value()?);

    let distance = |a: Point, b: Point| (a[0] - b[0]).hypot(a[1] - b[1]);
    let mut clusters = vec![Vec::new(); centres.len()];
    for point in points.to_vec()? {
        let distances = centres.iter().map(|&centre| distance(point, centre)).enumerate();
        clusters[distances.min_by(|a, b| a.1.total_cmp(&b.1)).ok_or("no centres")?.0].push(point);
    }
    for ((centre, cluster), source) in centres.into_iter().zip(clusters).zip(SOURCES) {
        let mean = |k: usize| cluster.iter().map(|p| f64::from(p[k])).sum::<f64>() / cluster.len() as f64;
        assert!(distance(centre, [0, 1].map(|k| mean(k) as f32)) < 1e-3, "{centre:?} is no mean");
        assert!(distance(centre, source) < 0.5, "{centre:?} is far from {source:?}");
    }
    println!("Each is near its source, and plain Rust finds it to be the mean of its points");
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    run(&Backend::auto()?, 1_000_000)
}

#[test]
fn small() -> Result<(), Box<dyn Error>> {
    accfuse_examples::on_each_backend(|backend| run(backend, 500))
}
