//! Proves an AIR with Plonky3's prover on our transforms and commitments, and has stock Plonky3 verify it.
//!
//! `cargo run --release -p accfuse-benches --example proof -- [BITS OF THE HEIGHT]`. `ACCFUSE_BACKEND` chooses where.
//! The AIR and both configurations are in `src/suites/prover/stark.rs`.

use std::time::Instant;

use accfuse::Backend;
use accfuse_benches::Result;
use accfuse_benches::suites::prover::stark::{Cubes, on, stock};
use p3_uni_stark::{prove, verify};

fn main() -> Result<()> {
    let bits: u32 = std::env::args().nth(1).map_or(Ok(14), |text| text.parse())?;
    if !(2..=22).contains(&bits) {
        return Err("the height has 2 to 22 bits".into());
    }
    let ((trace, public), backend) = (Cubes::trace(1 << bits), Backend::auto()?);
    let (ours, stock) = (on(&backend)?, stock());

    let start = Instant::now();
    let bytes =
        postcard::to_allocvec(&prove(&ours, &Cubes, trace.clone(), &public).map_err(|e| format!("{e:?}"))?)?;
    println!("{} bytes from {} in {:.2?}", bytes.len(), backend.name(), start.elapsed());
    assert_eq!(
        bytes,
        postcard::to_allocvec(&prove(&stock, &Cubes, trace.clone(), &public).map_err(|e| format!("{e:?}"))?)?
    );
    println!("stock Plonky3 gives the same bytes");
    verify(&stock, &Cubes, &postcard::from_bytes(&bytes)?, &public).map_err(|e| format!("{e:?}"))?;
    println!("its verifier accepts them");

    // With debug assertions, Plonky3's prover checks the trace itself, and panics.
    if !cfg!(debug_assertions) {
        let mut corrupted = trace;
        corrupted.values.swap(100, 101);
        let bytes =
            postcard::to_allocvec(&prove(&ours, &Cubes, corrupted, &public).map_err(|e| format!("{e:?}"))?)?;
        assert!(verify(&stock, &Cubes, &postcard::from_bytes(&bytes)?, &public).is_err());
        println!("and refuses the proof of a corrupted trace");
    }
    Ok(())
}
