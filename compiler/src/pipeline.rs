//! The passes, in the order in which they run.

use crate::ir::{self, Func};
use crate::legalize::{division, faults, limbs, machine, math, narrow, subword};
use crate::status::Reporting;
use crate::target::Target;
use crate::{Result, vectorize};

/// Turns a scheduled kernel into one that an emitter can translate operation by operation.
pub fn lower(scheduled: &Func, reporting: Reporting, target: &Target) -> Result<Func> {
    let passes: [fn(&Func, &Target) -> Func; 7] = [
        narrow::lower,
        math::lower,
        division::lower,
        limbs::lower,
        subword::lower,
        machine::lower,
        vectorize::run,
    ];
    let total = checked(faults::lower(scheduled, reporting))?;
    passes.iter().try_fold(total, |func, pass| checked(pass(&func, target)))
}

fn checked(func: Func) -> Result<Func> {
    if cfg!(debug_assertions) {
        ir::verify(&func)?;
    }
    Ok(func)
}
