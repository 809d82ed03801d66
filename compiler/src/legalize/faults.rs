//! To be written.
/// To be written.
pub fn lower(func: &crate::ir::Func, _: crate::status::Reporting) -> crate::ir::Func {
    crate::build::rewrite(func, crate::ir::Stage::Total, |_, _, _| None)
}
