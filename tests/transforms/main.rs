//! The conformance tests of Fourier transforms. Expected values come from the definition, summed on the host.

mod caches;
mod columns;
mod complex;
mod fields;
mod fusion;
mod inverses;
mod q15;
mod real;
mod spectra;
