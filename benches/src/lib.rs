//! The benchmarks, each defined once for both criterion and the scoreboard.
//!
//! A suite is a module of [`suites`] that lists [`Row`]s. A row is only a description until it is
//! prepared: that makes its data, compiles its program, and checks the result against the peer's.

pub mod backends;
#[cfg(feature = "suites")]
pub mod isa;
pub mod memory;
#[cfg(feature = "suites")]
pub mod peer;
pub mod programs;
pub mod report;
#[cfg(feature = "suites")]
mod row;
#[cfg(all(feature = "suites", target_arch = "x86_64"))]
mod streaming;
#[cfg(feature = "suites")]
pub mod suites;
pub mod timing;

pub use report::{check_elements, size_label};
#[cfg(feature = "suites")]
pub use row::{Contest, Mean, Row, Suite};

/// The result of anything that a backend may refuse or a check may fail.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
