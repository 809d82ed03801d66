//! The chart of all suites: a dot for each row and a bar for each geometric mean, on a logarithmic scale.

use accfuse_benches::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::run::Run;

const WIDTH: u32 = 860;
const LINE_HEIGHT: u32 = 30;
/// The height of the title and the axis together.
const FRAME_HEIGHT: u32 = 100;
/// Blue and vermilion, which the colour-blind can tell apart. The runs take them in turn.
const COLOURS: [RGBColor; 2] = [RGBColor(0, 114, 178), RGBColor(213, 94, 0)];

pub fn svg(runs: &[Run]) -> Result<String> {
    let names = Vec::from_iter(runs[0].means.iter().map(|mean| &mean.name));
    let ratios = || runs.iter().flat_map(|run| &run.means).flat_map(|mean| &mean.rows).map(|row| row.value());
    let powers = ratios().fold(0.5, f64::min).log2().floor()..ratios().fold(2.0, f64::max).log2().ceil();
    let bottom = -(names.len() as f64);

    let mut svg = String::new();
    let height = FRAME_HEIGHT + LINE_HEIGHT * names.len() as u32;
    let area = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .caption("A dot is a row, and a bar is the geometric mean", ("sans-serif", 20))
        .margin(14)
        .margin_left(210)
        .x_label_area_size(44)
        .build_cartesian_2d(powers.clone(), bottom..0.0)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .x_max_light_lines(0)
        .x_labels((powers.end - powers.start) as usize + 1)
        .x_label_formatter(&|&power| format!("{}{}", if power < 0.0 { "1/" } else { "" }, power.abs().exp2()))
        .x_desc("Our time ÷ the peer's. Left of 1, accfuse is faster")
        .label_style(("sans-serif", 17))
        .draw()?;
    chart.draw_series([PathElement::new([(0.0, bottom), (0.0, 0.0)], BLACK)])?;
    for (line, name) in names.iter().enumerate() {
        let (x, y) = chart.backend_coord(&(powers.start, -0.5 - line as f64));
        let style = TextStyle::from(("sans-serif", 17)).pos(Pos::new(HPos::Right, VPos::Center));
        area.draw_text(name, &style, (x - 8, y))?;
    }

    for ((place, run), colour) in runs.iter().enumerate().zip(COLOURS.into_iter().cycle()) {
        let share = 1.0 / runs.len() as f64;
        for (line, name) in names.iter().enumerate() {
            let Some(mean) = run.means.iter().find(|mean| &mean.name == *name) else { continue };
            let height = |part: f64| -(line as f64) - share * (place as f64 + part);
            // Dots take heights in turn, so that equal ratios do not hide each other.
            let dots = mean
                .rows
                .iter()
                .enumerate()
                .map(|(k, row)| (row.value().log2(), height(0.3 + 0.1 * (k % 5) as f64)));
            chart.draw_series(dots.map(|dot| Circle::new(dot, 2, colour.mix(0.55).filled())))?;
            let bar = [0.1, 0.9].map(|part| (mean.value().log2(), height(part)));
            chart.draw_series([PathElement::new(bar, BLACK.stroke_width(3))])?;
        }
        let key = chart.draw_series(std::iter::empty::<Circle<_, i32>>())?;
        key.label(&run.label).legend(move |(x, y)| Circle::new((x + 10, y), 4, colour.filled()));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::LowerLeft)
        .label_font(("sans-serif", 17))
        .draw()?;
    area.present()?;
    drop((chart, area));
    Ok(svg)
}
