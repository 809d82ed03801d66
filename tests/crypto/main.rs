//! The conformance tests of `accfuse-crypto`. Expected values come from each primitive's reference crate, or from its
//! definition on the host. The benchmarks' tests compare it with Plonky3 and arkworks too.

mod binary;
mod curves;
mod hashes;
mod trees;
