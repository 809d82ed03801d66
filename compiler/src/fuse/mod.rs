//! Fusion: decides which nodes share a pass over the data, and writes each pass as one kernel.
//!
//! A producer is inlined into its consumers where that repeats no costly work. Otherwise it is
//! stored, if possible by the very kernel that consumes it, or else beside a sibling of its shape.

mod cluster;
mod facts;
mod inline;
mod refusal;
mod space;
mod summary;

pub(crate) use cluster::{Cluster, Clustering};
pub(crate) use facts::Facts;
pub(crate) use inline::{Operands, fuse};
pub use refusal::Refusal;
