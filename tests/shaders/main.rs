//! What shaders do on a simulated GPU.

mod banks;
mod sectors;
mod subgroups;
mod traffic;
