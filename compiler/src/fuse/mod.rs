//! Fusion: decides which nodes share a pass over the data.
//!
//! A producer is inlined into its consumers where that repeats no costly work. Otherwise it is
//! stored, if possible by the very kernel that consumes it, or else beside a sibling of its shape.

mod aliases;
mod cluster;
mod cones;
mod facts;
mod refusal;
mod reversals;
mod sink;
mod space;
mod summary;

pub(crate) use cluster::{Cluster, Clustering};
pub(crate) use cones::{costly_maps, tables};
pub(crate) use facts::Facts;
pub use refusal::Refusal;
pub(crate) use reversals::cancel_reversals;
pub(crate) use sink::sink_maps;
pub(crate) use space::IterationSpace;
