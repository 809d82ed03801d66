//! The benchmarks, each defined once for both criterion and the scoreboard.
//!
//! A suite is a module of [`suites`] that lists [`Row`]s. A row is only a description until it is
//! prepared: that makes its data, compiles its program, and checks the result against the peer's.

pub mod backends;
pub mod isa;
pub mod peer;
pub mod report;
mod row;
pub mod suites;
pub mod timing;

pub use row::{Contest, Mean, Row, Suite, check_elements, size_label};

/// The result of anything that a backend may refuse or a check may fail.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
