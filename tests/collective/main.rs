//! The conformance tests of collective operations. Expected values come from plain loops on the host.

mod axes;
mod indexed;
mod matrices;
mod proofs;
mod ranges;
mod rearrange;
mod scans;
mod searches;
mod stencils;
mod support;
