//! To be written.
/// A traced closure as a simplified one.
pub fn closure(func: &crate::ir::Func) -> crate::ir::Func {
    crate::build::rewrite(func, crate::ir::Stage::Simplified, |_, _, _| None)
}
