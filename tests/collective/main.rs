//! The conformance tests of collective operations. Expected values come from plain loops on the host.

mod ranges;
mod rearrange;
mod scans;
