//! Lets heat spread over a ring-shaped plate on all the processes of a job, and checks that none is lost.
//!
//! `heat [STEPS] [FOLDER]` runs for `STEPS` steps. Given a folder, it saves the plate there after every
//! hundred steps, and resumes from a plate that it finds there, whatever number of processes saved it.

use std::path::PathBuf;

use accfuse::prelude::*;
use accfuse::{Edge, array_for};
use accfuse_cluster::Cluster;

const SIDE: usize = 1000;
const HEAT: u64 = 1 << 40;

/// Each cell gives an eighth of its heat to each neighbour. The same function runs on one process too.
fn spread((plate, steps): (Acc<u64, Dim2>, Scalar<usize>)) -> Acc<u64, Dim2> {
    array_for(0, steps, plate, |plate, _| {
        plate.stencil(Edge::Wrap, |w| {
            let kept = w.at((0, 0)) - w.at((0, 0)) / 8 * 4;
            [(-1, 0), (1, 0), (0, -1), (0, 1)].into_iter().fold(kept, |heat, offset| heat + w.at(offset) / 8)
        })
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let steps: usize = std::env::args().nth(1).map_or(Ok(300), |steps| steps.parse())?;
    let folder = std::env::args_os().nth(2).map(PathBuf::from);
    let cluster = Cluster::mpi(Backend::auto()?)?;
    let mut plate = match folder.as_ref().filter(|folder| folder.join("array.json").exists()) {
        Some(folder) => cluster.open(folder)?,
        None => {
            // Each process makes only its own rows.
            let rows = cluster.even_share(SIDE);
            let cells = (rows.start * SIDE..rows.end * SIDE).map(|cell| if cell == 0 { HEAT } else { 0 });
            cluster.join(Array::from_shape_vec((rows.len(), SIDE), cells.collect())?)?
        }
    };

    let spread = cluster.backend().run1(spread)?;
    for done in (0..steps).step_by(100) {
        plate = spread.call((plate, 100.min(steps - done)))?;
        folder.iter().try_for_each(|folder| cluster.save(&plate, folder))?;
    }

    let cells = plate.acc().flatten();
    let (total, peak) = cluster.backend().run((cells.sum(), cells.maximum()))?;
    assert_eq!(total.value()?, HEAT);
    if cluster.process() == 0 {
        println!(
            "{}\nThe hottest cell has {}, on {} processes.",
            spread.plan(),
            peak.value()?,
            cluster.processes()
        );
    }
    Ok(())
}
