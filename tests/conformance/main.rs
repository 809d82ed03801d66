//! The conformance suite: what every backend must do, in every configuration.

mod arrays;
mod auto;
mod backends;
mod buffers;
mod comparisons;
mod control;
mod elements;
mod faults;
mod fields;
mod folds;
mod fusion;
mod hazards;
mod inspection;
mod instruction_sets;
mod long_closures;
mod misuse;
mod pieces;
mod programs;
mod scalar;
mod scale;
mod shaders;
mod submissions;
mod threads;
mod time_slices;
mod values;
mod wide;
