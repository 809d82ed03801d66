//! The IRs and passes of accfuse. **Internal: no part of this API is stable.** Use `accfuse`.

pub mod analysis;
mod arithmetic;
pub mod autodiff;
pub mod batch;
pub mod bitonic;
pub mod build;
mod calls;
mod error;
pub mod expand;
pub mod fault;
pub mod field;
mod fingerprint;
pub mod float16;
pub mod footprint;
mod fuse;
pub mod graph;
pub mod ir;
pub mod kernel;
pub mod laws;
pub mod legalize;
mod line;
mod pipeline;
pub mod plan;
pub mod q15;
mod reroll;
pub mod saved;
pub mod schedule;
pub mod shard;
pub mod simplify;
pub mod status;
pub mod target;
pub mod transform;
pub mod vectorize;

use std::fmt::Display;

pub use arithmetic::modular;
pub use error::{Error, ErrorKind, Result};
pub use fingerprint::{checksum, fingerprint};
pub use line::{Line, Location, Name};
pub use pipeline::{cpu_loops, gpu_kernel, gpu_routine, lower, plan};

/// The hash of this crate's sources.
pub const SOURCES: u64 = accfuse_sources::source_hash!();

/// The items, separated by commas.
fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The text, with each line indented and ended by a newline.
fn indented(text: impl Display) -> String {
    text.to_string().lines().map(|line| format!("    {line}\n")).collect()
}
