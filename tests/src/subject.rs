//! A backend under test, and the checks that tests make of it.
//!
//! With no GPU adapter a subject compiles programs, which validates their shaders, and runs none.
//! So a test either goes through the checks here, or compiles everything before it asks
//! [`Subject::executes`].

use std::any::TypeId;
use std::cell::Cell;
use std::fmt::Debug;
use std::io::Write;
use std::panic::Location;

use accfuse::prelude::*;
use accfuse::{Arrays, BackendBuilder, Dim, Elem, Error, ErrorKind, Program};

use crate::config::{Config, Kind, adapter, shared};
use crate::{job, setting};

/// The configuration that runs programs as they are loaded from their saved form.
const LOADING: &str = "cpu_baseline";

/// A backend in one configuration.
pub struct Subject {
    /// The backend.
    pub backend: Backend,
    /// How it was set up.
    pub config: Config,
}

/// The line that an error must blame.
#[derive(Default)]
pub struct Line(Cell<Option<&'static Location<'static>>>);

impl Line {
    /// Notes the caller's line, and passes on what was computed there.
    #[track_caller]
    pub fn mark<T>(&self, value: T) -> T {
        self.0.set(Some(Location::caller()));
        value
    }

    /// Expects `error` to be of this kind, to blame this line, and to say each of `phrases`.
    #[track_caller]
    pub fn expect(&self, error: &Error, kind: ErrorKind, phrases: &[&str]) {
        let place = |at: &'static Location<'static>| (at.file(), at.line());
        let marked = self.0.get().expect("a line is marked");
        assert_eq!(error.kind(), kind, "{error}");
        // A loaded program has its lines as text alone.
        let may_be_loaded = std::thread::current().name().is_some_and(|test| test.ends_with(LOADING));
        if error.location().is_some() || !may_be_loaded {
            assert_eq!(error.location().map(place), Some(place(marked)), "{error}");
        }
        let message = error.to_string();
        let (before, after) =
            message.split_once(&format!("{}:{}", marked.file(), marked.line())).expect(&message);
        // The digits of a line or a column must not pass for a number that is expected.
        let after = after.trim_start_matches(|letter: char| letter == ':' || letter.is_ascii_digit());
        for phrase in phrases {
            assert!(before.contains(phrase) || after.contains(phrase), "{message:?} does not say {phrase:?}");
        }
    }
}

/// Like `assert_eq!`, but shows only the first difference.
#[track_caller]
pub fn assert_same<T: PartialEq + Debug>(actual: &[T], expected: &[T]) {
    assert_eq!(actual.len(), expected.len(), "the lengths differ");
    if let Some(k) = actual.iter().zip(expected).position(|(a, e)| a != e) {
        panic!("element {k} of {} is {:?}, not {:?}", actual.len(), actual[k], expected[k]);
    }
}

/// Prints a line that the test runner does not capture, as it would that of `eprintln!`.
fn note(line: &str) {
    std::io::stderr().write_all(format!("{line}\n").as_bytes()).expect("stderr is open");
}

/// Whether there is an adapter. If not, it says that this test is skipped, or fails it where a GPU is required.
pub fn has_gpu() -> bool {
    if adapter().is_none() {
        assert_ne!(setting("ACCFUSE_REQUIRE_GPU"), Some(1), "a GPU is required, but there is no adapter");
        let thread = std::thread::current();
        note(&format!("skipped {}: no GPU adapter, so no shader runs", thread.name().unwrap_or_default()));
    }
    adapter().is_some()
}

impl Subject {
    pub(crate) fn open(config: Config, adjust: impl FnOnce(BackendBuilder) -> BackendBuilder) -> Self {
        let local = config.open(adjust).expect("the backend opens");
        let backend = if job::is_mpi() { job::mpi_cluster(&local, true).backend().clone() } else { local };
        Self { backend, config }
    }

    /// Runs a test, and says so if it can only be compiled, or would only repeat that of `cpu`.
    pub fn test(&self, test: fn(&Subject)) {
        let thread = std::thread::current();
        let name = thread.name().unwrap_or_default();
        if self.repeats_cpu() {
            return note(&format!(
                "skipped {name}: on this processor the cap leaves {}",
                self.backend.name()
            ));
        }
        if self.is_gpu() {
            has_gpu();
        }
        test(self);
    }

    /// Whether it has a cap on the instruction set that changes nothing on this processor.
    pub fn repeats_cpu(&self) -> bool {
        self.config.name.starts_with("cpu_avx") && self.backend.name() == shared::cpu().backend.name()
    }

    /// A subject of the same configuration that shares nothing with this one.
    pub fn fresh(&self) -> Self {
        self.with(|builder| builder)
    }

    /// A [`fresh`](Self::fresh) subject with more settings.
    pub fn with(&self, adjust: impl FnOnce(BackendBuilder) -> BackendBuilder) -> Self {
        Self::open(self.config, adjust)
    }

    /// Whether its results mean anything.
    pub fn executes(&self) -> bool {
        !self.is_gpu() || adapter().is_some()
    }

    /// Whether its kernels are fused as far as they can be: its limits are not shrunk, and no collective comes between them.
    pub fn fuses_fully(&self) -> bool {
        !self.config.is_tiny && !job::is_mpi()
    }

    /// Whether it is a GPU, whose floats only roughly follow IEEE 754.
    pub fn is_gpu(&self) -> bool {
        self.config.kind == Kind::Gpu
    }

    /// Whether it is a GPU with so few and small bindings that a gather from some thousands of elements is refused.
    pub fn has_few_bindings(&self) -> bool {
        self.is_gpu() && self.config.is_tiny
    }

    /// Whether it is the interpreter, which fuses and compiles nothing.
    pub fn is_interpreter(&self) -> bool {
        self.config.kind == Kind::Interpreter
    }

    /// Whether it can compute with this primitive.
    pub fn has<T: 'static>(&self) -> bool {
        TypeId::of::<T>() != TypeId::of::<f64>() || self.config.has_f64()
    }

    /// Compiles a function.
    #[track_caller]
    pub fn compile<A: Arrays, R: Arrays>(&self, f: impl FnOnce(A) -> R) -> Compiled<A, R> {
        self.try_compile(f).unwrap()
    }

    /// One configuration saves and loads each program first.
    #[track_caller]
    fn try_compile<A: Arrays, R: Arrays>(&self, f: impl FnOnce(A) -> R) -> accfuse::Result<Compiled<A, R>> {
        if self.config.name != LOADING {
            return self.backend.run1(f);
        }
        let saved = postcard::to_stdvec(&Program::trace(f)?).unwrap();
        self.backend.compile(&postcard::from_bytes(&saved).expect("a saved program loads"))
    }

    /// Compiles a graph, and gives its values if the subject executes.
    #[track_caller]
    pub fn run<R: Arrays>(&self, graph: R) -> Option<R::Values> {
        let compiled = self.compile(|()| graph);
        if self.executes() { Some(compiled.call(()).unwrap()) } else { None }
    }

    /// The elements of a graph, if the subject executes.
    #[track_caller]
    pub fn elements<T: Elem, D: Dim>(&self, graph: Acc<T, D>) -> Option<Vec<T>> {
        Some(self.run(graph)?.to_vec().unwrap())
    }

    /// The elements of a graph or its error, unless it compiles and the subject does not execute.
    pub fn attempt<T: Elem, D: Dim>(&self, graph: Acc<T, D>) -> Option<accfuse::Result<Vec<T>>> {
        match self.try_compile(|()| graph) {
            Ok(compiled) => self.executes().then(|| compiled.call(())?.to_vec()),
            Err(error) => Some(Err(error)),
        }
    }

    /// Expects a graph to have these elements.
    #[track_caller]
    pub fn check<T: Elem + PartialEq + Debug, D: Dim>(
        &self,
        graph: Acc<T, D>,
        expected: impl IntoIterator<Item = T>,
    ) {
        if let Some(actual) = self.elements(graph) {
            assert_same(&actual, &Vec::from_iter(expected));
        }
    }

    /// Expects a graph to fail as [`Line::expect`] says, and the backend to work afterwards.
    #[track_caller]
    pub fn fails<T: Elem, D: Dim>(&self, graph: Acc<T, D>, kind: ErrorKind, line: &Line, phrases: &[&str]) {
        match self.attempt(graph) {
            Some(Ok(_)) => panic!("the program succeeded, but must be {kind:?}"),
            Some(Err(error)) => line.expect(&error, kind, phrases),
            None => {}
        }
        self.check_health();
    }

    /// Expects a small program that could fault not to.
    #[track_caller]
    pub fn check_health(&self) {
        self.check(Array::from(vec![1, 2, 3]).acc().map(|d| 6 / d), [6, 3, 2]);
    }
}
