//! Finds the edges in a picture. `cargo run --release --example sobel -- photo.png edges.png`
//!
//! With no path it draws a picture of its own. The edges go to the temporary directory by default.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};

use accfuse::{Edge, prelude::*};
use image::{GrayImage, Luma};

/// The strength of the gradient at each pixel.
fn sobel(picture: Acc<u8, Dim2>) -> Acc<u8, Dim2> {
    picture.map(|pixel| pixel.cast::<f32>()).stencil(Edge::Clamp, |w| {
        let column = |x| w.at((-1, x)) + 2.0 * w.at((0, x)) + w.at((1, x));
        let row = |y| w.at((y, -1)) + 2.0 * w.at((y, 0)) + w.at((y, 1));
        let (across, down) = (column(1) - column(-1), row(1) - row(-1));
        // The cast saturates.
        (across * across + down * down).sqrt().round().cast::<u8>()
    })
}

/// The same for one pixel, in plain Rust.
fn plain_sobel(picture: &GrayImage, x: u32, y: u32) -> u8 {
    let near = |at: u32, offset, extent: u32| at.saturating_add_signed(offset).min(extent - 1);
    let (mut across, mut down) = (0, 0);
    for (dx, dy) in (-1..=1).flat_map(|dx| (-1..=1).map(move |dy| (dx, dy))) {
        let pixel = i32::from(picture[(near(x, dx, picture.width()), near(y, dy, picture.height()))][0]);
        across += dx * (2 - dy * dy) * pixel;
        down += dy * (2 - dx * dx) * pixel;
    }
    f64::from(across).hypot(down.into()).round() as u8
}

/// Rings around a point, over a ramp.
fn rings(width: u32, height: u32) -> GrayImage {
    GrayImage::from_fn(width, height, |x, y| {
        let radius = (x.abs_diff(width / 3).pow(2) + y.abs_diff(height / 2).pow(2)).isqrt();
        Luma([(radius * 12 / width % 2 * 50 + x * 200 / width) as u8])
    })
}

fn run(backend: &Backend, picture: &GrayImage, output: &Path) -> Result<(), Box<dyn Error>> {
    let (width, height) = picture.dimensions();
    let sobel = backend.run1(sobel)?;
    println!("{width} by {height} pixels on {}, by this plan:\n{}", backend.name(), sobel.plan());

    let pixels = Array::from_shape_vec((height as usize, width as usize), picture.to_vec())?;
    let edges = GrayImage::from_vec(width, height, sobel.call(pixels)?.to_vec()?).ok_or("too few pixels")?;
    for (x, y, edge) in edges.enumerate_pixels() {
        assert_eq!(edge[0], plain_sobel(picture, x, y), "at ({x}, {y})");
    }
    edges.save(output).map_err(|error| format!("cannot write {}: {error}", output.display()))?;
    println!("Every pixel agrees with plain Rust. The edges are in {}", output.display());
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut paths = env::args_os().skip(1).map(PathBuf::from);
    let read = |path| image::open(&path).map_err(|error| format!("cannot read {path:?}: {error}"));
    let picture = paths.next().map(read).transpose()?.map_or_else(|| rings(1920, 1080), |png| png.to_luma8());
    run(&Backend::auto()?, &picture, &paths.next().unwrap_or_else(|| env::temp_dir().join("edges.png")))
}

#[test]
fn small() -> Result<(), Box<dyn Error>> {
    let output = env::temp_dir().join(format!("edges-{}.png", std::process::id()));
    accfuse_examples::on_each_backend(|backend| run(backend, &rings(67, 21), &output))?;
    assert_eq!(image::image_dimensions(&output)?, (67, 21));
    Ok(std::fs::remove_file(output)?)
}
