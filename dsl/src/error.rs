//! The public face of the compiler's error.

use std::fmt;

pub use accfuse_compiler::ErrorKind;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A mistake in a program, a fault while it ran, or a failure of the backend.
///
/// Its message gives the values at fault and the line to blame. The backend works afterwards,
/// unless its device was lost.
#[derive(Clone)]
pub struct Error(pub(crate) accfuse_compiler::Error);

impl Error {
    /// An error of your own, for a library that is built on this one.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(accfuse_compiler::Error::new(kind, message))
    }

    /// Not part of the API. An error of an inner crate.
    #[doc(hidden)]
    pub fn __from_inner(error: accfuse_compiler::Error) -> Self {
        Self(error)
    }

    /// The same error, with a line to blame.
    pub(crate) fn at(self, caller: accfuse_compiler::Location) -> Self {
        Self(self.0.at(caller))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind()
    }

    /// The line of your code that is to blame, if one is. For a loaded [`Program`](crate::Program) it is
    /// `None`, and the line is only in the message.
    pub fn location(&self) -> Option<&'static std::panic::Location<'static>> {
        self.0.location()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Readable, because this is what `unwrap` and a failing `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}
