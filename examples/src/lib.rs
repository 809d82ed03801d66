//! Example programs. Start with `cargo run --release --example tour`.

/// Runs the programs in the manual as tests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/guide.md")]
struct Manual;
