//! To be written.
/// To be written.
pub fn run(func: &crate::ir::Func, _: &crate::target::Target) -> crate::ir::Func {
    func.clone()
}
