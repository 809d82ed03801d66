//! Draws a plan: its steps as boxes from top to bottom, with arrows on their left for the arrays.

use accfuse_compiler::plan::{Emitters, Launch, Plan, Source, Step};
use accfuse_runtime::Section;
use rustc_hash::FxHashMap;

use super::markup::escaped;
use super::operation_names;

const MOST_BOXES: usize = 60;
const MOST_REFUSALS: usize = 4;
/// The letters in a line of a box.
const LETTERS: usize = 76;
/// In pixels: a line of text, the space between boxes, the room for arrows, a level of nesting, and the whole.
const LINE: usize = 17;
const SPACE: usize = 12;
const GUTTER: usize = 110;
const INDENT: usize = 24;
const WIDTH: usize = GUTTER + 580;

const KERNEL: &str = "#e3effc";
const CONTROL: &str = "#efe6fa";
const DATA: &str = "#eeeeee";
const INK: &str = "#1c1c1c";
const WARNING: &str = "#9a4a00";

/// Where an arrow meets the left edge of a box.
type Anchor = (usize, usize);

struct Picture<'a> {
    emitters: &'a Emitters,
    body: String,
    height: usize,
    width: usize,
    boxes: usize,
}

pub fn svg<'a>(
    plan: &Plan,
    emitters: &'a Emitters,
    sections: &'a [Section],
    placement: Option<String>,
) -> String {
    let mut picture = Picture { emitters, body: String::new(), height: 1, width: WIDTH, boxes: 0 };
    if let Some(placement) = placement {
        picture.add(0, DATA, "backend", &[(INK, placement)], []);
    }
    if sections.is_empty() {
        picture.plan(plan, 0, "arguments");
    }
    for Section { depth, heading, kernels } in sections {
        match kernels {
            Some((plan, emitters)) => {
                picture.emitters = emitters;
                picture.plan(plan, *depth, heading)
            }
            None => _ = picture.add(*depth, CONTROL, "all processes", &[(INK, heading.clone())], []),
        }
    }
    let Picture { mut body, mut height, width, boxes, .. } = picture;
    if boxes > MOST_BOXES {
        height += LINE;
        body += &text(
            GUTTER,
            height - SPACE,
            "gray",
            "",
            &format!("and {} more: print the plan", boxes - MOST_BOXES),
        );
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="monospace" font-size="12">{body}</svg>"#
    )
}

fn text(x: usize, y: usize, colour: &str, style: &str, text: &str) -> String {
    format!(r#"<text x="{x}" y="{y}" fill="{colour}"{style}>{}</text>"#, escaped(text))
}

impl Picture<'_> {
    fn plan(&mut self, plan: &Plan, depth: usize, heading: &str) {
        let types = Vec::from_iter(plan.inputs.iter().map(ToString::to_string)).join(", ");
        let start = self.add(depth, DATA, heading, &[(INK, types)], []);
        let mut writers =
            FxHashMap::<Source, Anchor>::from_iter((0..plan.inputs.len()).map(|k| (Source::Input(k), start)));
        for (step, _) in &plan.steps {
            let (anchor, outputs) = match *step {
                Step::Launch(k) => {
                    let launch = &plan.launches[k];
                    let inputs = launch.parts().flat_map(Launch::stored_inputs);
                    (
                        self.launch(launch, depth, inputs.filter_map(|input| writers.get(input))),
                        &launch.outputs,
                    )
                }
                Step::Control(k) => {
                    let control = &plan.controls[k];
                    let inputs = control.inputs.iter().filter_map(|input| writers.get(input));
                    let anchor = self.add(depth, CONTROL, control.name.0, &[], inputs);
                    let headings = control.flow.headings();
                    control
                        .bodies
                        .iter()
                        .zip(headings)
                        .for_each(|(body, heading)| self.plan(body, depth + 1, heading));
                    (anchor, &control.outputs)
                }
                Step::Phases(k) => {
                    self.add(depth, CONTROL, "phases", &[(INK, plan.describe_group(&plan.groups[k]))], []);
                    continue;
                }
                _ => continue,
            };
            writers.extend(outputs.iter().map(|&buffer| (Source::Buffer(buffer), anchor)));
        }
        if depth == 0 {
            self.add(
                depth,
                DATA,
                "results",
                &[],
                plan.columns.iter().filter_map(|column| writers.get(column)),
            );
        }
    }

    fn launch<'w>(
        &mut self,
        launch: &Launch,
        depth: usize,
        writers: impl Iterator<Item = &'w Anchor>,
    ) -> Anchor {
        let refusals = launch.parts().flat_map(|part| &part.refusals).take(MOST_REFUSALS);
        let refusals =
            refusals.map(|((name, _), refusal)| (WARNING, format!("{name} is not fused further: {refusal}")));
        let emitter = self.emitters.get(&launch.number).into_iter().flat_map(|text| text.lines());
        let emitter = emitter.map(|line| ("#555555", line.into()));
        let lines =
            Vec::from_iter([(INK, operation_names([launch]))].into_iter().chain(refusals).chain(emitter));
        self.add(depth, KERNEL, &format!("kernel {}", launch.number), &lines, writers)
    }

    /// Adds a box, with a colour for each paragraph and an arrow from each writer.
    fn add<'w>(
        &mut self,
        depth: usize,
        fill: &str,
        title: &str,
        paragraphs: &[(&str, String)],
        writers: impl IntoIterator<Item = &'w Anchor>,
    ) -> Anchor {
        let (left, top) = (GUTTER + depth * INDENT, self.height);
        self.boxes += 1;
        if self.boxes > MOST_BOXES {
            return (left, top);
        }
        let paragraphs = paragraphs.iter().filter(|paragraph| !paragraph.1.is_empty());
        let lines = Vec::from_iter(paragraphs.flat_map(|(colour, words)| {
            textwrap::wrap(words, LETTERS).into_iter().map(move |line| (colour, line))
        }));
        let (width, height) = (WIDTH - GUTTER - 2, (lines.len() + 1) * LINE + 8);
        self.body += &format!(
            r#"<rect x="{left}" y="{top}" width="{width}" height="{height}" rx="5" fill="{fill}" stroke="gray"/>"#
        );
        self.body += &text(left + 10, top + LINE, INK, r#" font-weight="bold""#, title);
        for (k, (colour, line)) in lines.iter().enumerate() {
            self.body += &text(left + 10, top + (k + 2) * LINE, colour, "", line);
        }
        let mut writers = Vec::from_iter(writers);
        writers.sort_unstable();
        writers.dedup();
        writers.into_iter().for_each(|&writer| self.arrow(writer, (left, top + 10)));
        (self.height, self.width) = (top + height + SPACE, self.width.max(WIDTH + depth * INDENT));
        (left, top + height - 7)
    }

    /// A longer arrow bows further out, so that it clears the shorter ones.
    fn arrow(&mut self, (x, from): Anchor, (_, to): Anchor) {
        let (bow, tail) = (x - (28 + (to - from) / 4).min(GUTTER), x - 7);
        self.body += &format!(
            r#"<path d="M{x} {from}C{bow} {from} {bow} {to} {tail} {to}" fill="none" stroke="gray" stroke-width="1.5"/><path d="M{x} {to}l-8 -4v8z" fill="gray"/>"#
        );
    }
}
