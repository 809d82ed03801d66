//! The suite `prover` under criterion.

mod harness;

fn main() -> accfuse_benches::Result<()> {
    harness::run(&accfuse_benches::suites::prover::SUITE)
}
