//! Detects a driver that cut a loop short.
//!
//! Mesa's software driver gives all the loops of an invocation one budget of iterations. Once it is
//! spent, each loop ends after one iteration, whatever its test says. So a last loop of known
//! length tells whether any before it was cut.

use super::Schedule;
use super::shader::{Arg, Shader};
use crate::build::{Builder, inline};
use crate::ir::{Access, Func, LoopKind, Memory, Type};
use crate::kernel::Scatter;
use crate::status::EXHAUSTED;

/// The iterations of the last loop.
pub(super) const LEN: u32 = 3;

/// `lowered` with the last loop, unless its only loops are the schedule's own, which are short.
pub(crate) fn guard(lowered: Func, has_arithmetic_loop: bool, schedule: &Schedule) -> Func {
    let has_copies = schedule.kernel.scatter == Some(Scatter::Private) && schedule.kernel.atomics().is_none();
    let may_run_long = has_copies || schedule.kernel.has_loop() || has_arithmetic_loop;
    if !(schedule.gpu().has_loop_budget && may_run_long) {
        return lowered;
    }
    let b = Builder::continuing(&lowered, lowered.stage);
    inline(&b, &lowered, &[], |_, _| None);
    let len = Shader { b: &b, schedule }.arg(Arg::CanaryLen);
    let counted = b.count(LoopKind::Bounded, len.like(0)..len, &[len.like(0)], |_, count| vec![count[0] + 1]);
    b.when(counted[0].differs(len), || {
        b.store(Access::of(Memory::Status, Type::U32), len.like(EXHAUSTED), len);
    });
    b.finish(&[])
}
