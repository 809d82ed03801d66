//! The conformance tests of Fourier transforms. Expected values come from the definition, summed on the host.

mod complex;
mod fields;
mod fusion;
mod q15;
mod rearrange;
mod scans;
mod spectra;
