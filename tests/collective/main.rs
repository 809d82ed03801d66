//! The conformance tests of collective operations. Expected values come from plain loops on the host.

mod accuracy;
mod axes;
mod edges;
mod filters;
mod indexed;
mod loops;
mod matrices;
mod nests;
mod phases;
mod proofs;
mod ranges;
mod rearrange;
mod row_ends;
mod scans;
mod scatters;
mod schedules;
mod searches;
mod segments;
mod short_rows;
mod sorts;
mod stencils;
mod support;
