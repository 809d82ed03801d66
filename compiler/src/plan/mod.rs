//! The plan.
/// A plan.
pub struct Plan {
    /** Kernels. */
    pub launches: Vec<()>,
}
impl std::fmt::Display for Plan {
    fn fmt(&self, _: &mut std::fmt::Formatter) -> std::fmt::Result {
        Ok(())
    }
}
