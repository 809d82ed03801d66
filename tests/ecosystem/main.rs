//! The features that join accfuse to other crates. Expected values come from those crates, or
//! from the form that `docs/ecosystem.md` defines.

mod arkworks;
mod cache;
mod damaged;
mod element_types;
mod floats;
mod fuzz;
mod ndarray;
mod npy;
mod num_bigint;
mod programs;
mod programs_fuzz;
mod rand;
mod ruint;
mod stored;
mod support;
mod tracing;
