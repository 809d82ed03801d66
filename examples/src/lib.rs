//! Example programs. Start with `cargo run --release --example tour`.
//!
//! Each checks its own answer, and runs on the backend that `Backend::auto` picks, which
//! `ACCFUSE_BACKEND` can override.

use std::error::Error;
use std::io::Write;

use accfuse::{Backend, ErrorKind};

/// Tests an example on the interpreter, the CPU and the GPU. With no adapter the last is skipped,
/// unless `ACCFUSE_REQUIRE_GPU` is 1.
pub fn on_each_backend(
    example: impl Fn(&Backend) -> Result<(), Box<dyn Error>>,
) -> Result<(), Box<dyn Error>> {
    example(&Backend::interpreter())?;
    example(&Backend::cpu()?)?;
    let is_required = std::env::var("ACCFUSE_REQUIRE_GPU").is_ok_and(|value| value == "1");
    match Backend::gpu() {
        // The test runner would capture `eprintln!`.
        Err(error) if error.kind() == ErrorKind::NoDevice && !is_required => {
            Ok(writeln!(std::io::stderr(), "skipped an example on the GPU: {error}")?)
        }
        gpu => example(&gpu?),
    }
}

/// Runs the programs in the manual as tests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/guide.md")]
#[doc = include_str!("../../docs/operations.md")]
#[doc = include_str!("../../docs/ecosystem.md")]
#[doc = include_str!("../../docs/transforms.md")]
#[doc = include_str!("../../docs/provers.md")]
#[doc = include_str!("../../docs/gradients.md")]
#[doc = include_str!("../../docs/clusters.md")]
struct Manual;
