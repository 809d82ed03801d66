//! Runs the code of each notebook, without Jupyter. `build.rs` extracts it.

#![allow(clippy::type_complexity, reason = "evcxr needs the types of variables written out")]

include!(concat!(env!("OUT_DIR"), "/notebooks.rs"));
