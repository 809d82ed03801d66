//! The serialised form, which `docs/ecosystem.md` defines. Every later release must read what this writes.

mod array;
mod extension;
mod floats;
mod number;
mod program;
