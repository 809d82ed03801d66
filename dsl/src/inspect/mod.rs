//! Shows people what a program is and what it did, as text and in notebooks.

mod markup;
mod picture;
mod plan;
mod profile;
mod table;

use accfuse_compiler::plan::Launch;

pub use plan::Plan;
pub use profile::{KernelProfile, Profile};

/// The names of a kernel's operations, in order. A run of one name stands once, with its length.
fn operation_names<'l>(launches: impl IntoIterator<Item = &'l Launch>) -> String {
    const MOST_NAMES: usize = 12;
    let names =
        Vec::from_iter(launches.into_iter().flat_map(Launch::all_operations).map(|operation| operation.0.0));
    let run = |run: &[&str]| {
        if let [name] = run { name.to_string() } else { format!("{} ×{}", run[0], run.len()) }
    };
    let mut runs = Vec::from_iter(names.chunk_by(|a, b| a == b).map(run));
    if runs.len() > MOST_NAMES {
        runs.splice(MOST_NAMES / 2..runs.len() - MOST_NAMES / 2, ["…".into()]);
    }
    runs.join(", ")
}
