//! Conway's Life on a torus. `cargo run --release --example life`

use std::error::Error;

use accfuse::{Edge, array_while, prelude::*};

/// It moves one cell down and one to the right in four generations.
const GLIDER: [&[u8; 3]; 3] = [b".#.", b"..#", b"###"];

fn generation(board: &Acc<u8, Dim2>) -> Acc<u8, Dim2> {
    board.stencil(Edge::Wrap, |window| {
        let block = (-1..=1).flat_map(|row| (-1..=1).map(move |column| (row, column)));
        let living = block.fold(constant(0u8), |sum, offset| sum + window.at(offset));
        (living.eq(3) | living.eq(4) & window.at((0, 0)).eq(1)).cast::<u8>()
    })
}

/// A glider in each square of 8 by 8 cells, `distance` cells down and to the right of its corner.
fn fleet(side: usize, distance: usize) -> accfuse::Result<Array<u8, Dim2>> {
    let place = |coordinate: usize| (coordinate + 8 - distance % 8) % 8;
    let cell = |k: usize| GLIDER.get(place(k / side)).and_then(|row| row.get(place(k % side)));
    Array::from_shape_vec((side, side), (0..side * side).map(|k| u8::from(cell(k) == Some(&b'#'))).collect())
}

/// `side` is a multiple of 8.
fn run(backend: &Backend, side: usize, distance: usize) -> Result<(), Box<dyn Error>> {
    // The whole loop is one program, and the number of generations is its argument.
    let play = backend.run1(|start: (Acc<u8, Dim2>, Scalar<usize>)| {
        let goes_on = |(_, left): &(_, Scalar<usize>)| left.map(|left| left.gt(0));
        array_while(start, goes_on, |(board, left)| (generation(&board), left - 1)).0
    })?;
    println!("{side} by {side} cells on {}", backend.name());

    let board = play.call((fleet(side, 0)?, 4 * distance))?.to_vec()?;
    for row in board.chunks(side).take(16) {
        println!("{}", String::from_iter(row.iter().take(64).map(|&cell| ['.', '#'][usize::from(cell)])));
    }
    assert!(board == fleet(side, distance)?.to_vec()?, "the gliders are off course");
    println!("After {} generations every glider has moved {distance} cells", 4 * distance);
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    run(&Backend::auto()?, 1024, 101)
}

#[test]
fn small() -> Result<(), Box<dyn Error>> {
    accfuse_examples::on_each_backend(|backend| run(backend, 16, 7))
}
