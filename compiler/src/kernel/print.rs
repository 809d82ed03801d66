//! Prints a kernel's functions, for plans and for debugging.

use std::fmt::{self, Display, Formatter};

use super::Kernel;

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "element {}", self.element)?;
        for fold in &self.folds {
            write!(f, "\ncombine {}", fold.combine)?;
            if let Some(seed) = &fold.seed {
                write!(f, "\nseed {seed}")?;
            }
        }
        Ok(())
    }
}
