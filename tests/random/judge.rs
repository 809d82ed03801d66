//! Compares what a backend gives with what the interpreter does, and allows what `docs/semantics.md` leaves open.

use std::sync::LazyLock;

use accfuse::prelude::*;
use accfuse::{Dim, Error, ErrorKind};
use accfuse_tests::Subject;
use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

use super::recipe::Program;

/// Opening a backend asks the system about its memory, so all cases share this one.
pub static INTERPRETER: LazyLock<Backend> = LazyLock::new(Backend::interpreter);

/// The bits of each result, with one pattern for every NaN.
pub type Outcome = accfuse::Result<Vec<Vec<i64>>>;

/// The outcome of a program with one result.
pub fn words<D: Dim>(result: accfuse::Result<Array<u32, D>>) -> Outcome {
    Ok(vec![result?.to_vec()?.into_iter().map(i64::from).collect()])
}

/// What a program may do besides giving the interpreter's values.
#[derive(Default)]
pub struct Judge {
    /// Every element is needed, so a fault must be reported, and in the interpreter's words.
    pub must_report_faults: bool,
    /// Two operations can fault, and then fusion decides which is shown.
    pub has_rival_faults: bool,
    /// A shape or a size may be wrong.
    pub slips: bool,
    /// A gather or a transform needs all pieces of its array at once, and the device may have too few bindings.
    pub may_lack_bindings: bool,
}

impl Judge {
    pub fn of(t: &Subject, program: &Program) -> Self {
        Self {
            must_report_faults: false,
            has_rival_faults: program.has_stray_indices(),
            slips: program.slips(),
            may_lack_bindings: t.has_few_bindings() && program.binds_whole_arrays(),
        }
    }

    pub fn compare(&self, expected: &Outcome, actual: &Outcome) -> TestCaseResult {
        match (expected, actual) {
            (_, Err(error)) if self.is_out_of_bindings(error) => {}
            (Ok(expected), Ok(actual)) => {
                for (k, (expected, actual)) in expected.iter().zip(actual).enumerate() {
                    prop_assert_eq!(expected.len(), actual.len(), "the length of result {}", k);
                    let difference = expected.iter().zip(actual).enumerate().find(|(_, (e, a))| e != a);
                    prop_assert!(
                        difference.is_none(),
                        "result {k}: (position, (right, found)) {difference:x?}"
                    );
                }
            }
            (Ok(_), Err(error)) => prop_assert!(false, "only the backend fails: {error:?}"),
            (Err(fault), Ok(_)) => {
                prop_assert!(self.is_fault(fault) && !self.must_report_faults, "missed {fault:?}")
            }
            (Err(fault), Err(error)) => {
                let are_rivals = self.has_rival_faults && fault.location() != error.location();
                let agree = fault.to_string() == error.to_string() || are_rivals || !self.must_report_faults;
                prop_assert!(
                    self.is_fault(fault) && self.is_fault(error) && agree,
                    "{error:?}, not {fault:?}"
                );
            }
        }
        Ok(())
    }

    /// Whether the recipe itself can cause this error.
    fn is_fault(&self, error: &Error) -> bool {
        match error.kind() {
            ErrorKind::OutOfBounds | ErrorKind::DivideByZero => true,
            ErrorKind::ShapeMismatch | ErrorKind::InvalidSize => self.slips,
            _ => false,
        }
    }

    pub fn is_out_of_bindings(&self, error: &Error) -> bool {
        let is_refusal =
            error.kind() == ErrorKind::Unsupported && !error.to_string().contains("internal error");
        self.may_lack_bindings && is_refusal
    }
}
