//! The one error type of the compiler and the runtimes.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Line, Location};

/// The result of anything that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in a form that a program can match on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Arrays that must have one shape, or one number of elements, do not.
    ShapeMismatch,
    /// An index lies outside its array.
    OutOfBounds,
    /// An integer or a field element was divided by zero.
    DivideByZero,
    /// A size overflows, or is not one that the operation or setting accepts.
    InvalidSize,
    /// The program breaks a rule of the language. The message says how to write it instead.
    InvalidProgram,
    /// The backend cannot run this program rightly.
    Unsupported,
    /// The memory could not be allocated, or would exceed the backend's budget.
    OutOfMemory,
    /// The backend that was asked for is not there.
    NoDevice,
    /// The device or its driver failed.
    Device,
    /// Text that should be a number is empty or malformed.
    InvalidNumber,
    /// A number does not fit the type that it is parsed as or converted to.
    OutOfRange,
    /// A file is damaged, or holds another type than was asked for.
    InvalidData,
    /// A file could not be read or written.
    Io,
}

/// A kind, a message with the values at fault, and the user's line where there is one.
#[derive(Debug, Clone, thiserror::Error, Serialize, Deserialize)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    message: String,
    line: Option<Line>,
}

impl Error {
    /// An error with no location yet.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), line: None }))
    }

    /// A broken promise of the compiler, as opposed to a mistake of the user.
    pub fn internal(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unsupported, format!("internal error in accfuse, please report it: {what}"))
    }

    /// Blames `line`, unless a more exact one is already known.
    pub fn at(mut self, line: impl Into<Line>) -> Self {
        self.0.line.get_or_insert(line.into());
        self
    }

    /// If only the text of its line is known, as after a plan is read from a cache, replaces that with the
    /// one of `lines` that prints the same. So [`location`](Self::location) still works.
    #[cold]
    pub fn among(mut self, lines: impl FnOnce() -> Vec<Line>) -> Self {
        if let Some(Line::Named(name)) = self.0.line {
            self.0.line = lines().into_iter().find(|line| line.to_string() == name.0).or(self.0.line);
        }
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The line to blame, if it is one of this process.
    pub fn location(&self) -> Option<Location> {
        if let Some(Line::Traced(location)) = self.0.line { Some(location) } else { None }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.message)?;
        match self.0.line {
            Some(line) => write!(f, " (at {line})"),
            None => Ok(()),
        }
    }
}
