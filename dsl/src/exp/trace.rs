//! Records what a closure does to its [`Exp`](super::Exp)s, with their types erased.
//!
//! The closures being traced form a stack on the thread that traces them, and nothing is left
//! there afterwards. A mistake never panics: the first one becomes the closure's result.

use std::any::TypeId;
use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use accfuse_compiler::build::{Builder, Val};
use accfuse_compiler::ir::{Func, MAX_NESTING, MAX_OPERATIONS, Op, Site, Stage, Type, Value};
use accfuse_compiler::{Location, Result};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::mistake::Mistake;
use crate::acc::lazy::Lazy;
use crate::acc::nest::Nest;

thread_local! {
    static TRACES: RefCell<Vec<Trace>> = const { RefCell::new(Vec::new()) };
}

/// A number that no other closure or function has, with no counter to outlive them.
pub(crate) fn fresh_identity() -> u64 {
    RandomState::new().hash_one(())
}

/// An `Exp` of any type.
#[derive(Clone)]
pub enum Term {
    /// Its type and its bytes.
    Constant(Type, SmallVec<[u8; 16]>),
    /// Any other.
    Variable(Variable),
}

/// An `Exp` that is no constant.
#[derive(Clone, Copy, Debug)]
pub enum Variable {
    /// A value of the closure with this identity.
    Traced { scope: u64, value: Value },
    /// What a mistake gave. It is reported by the closure that uses it.
    Invalid(Mistake, Location),
}

/// A traced closure.
pub(crate) struct Closure {
    pub func: Arc<Func>,
    /// For each slot of `Op::Read`, an array and one of its columns.
    pub reads: Vec<(Arc<Lazy>, usize)>,
    pub sites: Arc<[Location]>,
    /// Present if array operations inside it use its variables.
    pub nest: Option<Box<Nest>>,
}

impl Closure {
    /// Whether an array that it reads depends on its variables.
    pub fn is_nested(&self, array: &Lazy) -> bool {
        self.nest.as_ref().is_some_and(|nest| array.uses_variables_at(nest.depth))
    }

    /// Fails if an array that it reads depends on its variables. Only the closure of a map or a `tabulate`
    /// may do that, since only there do the variables have axes to lift along.
    pub fn check_plain(&self) -> Result<()> {
        let nested = self.reads.iter().find(|read| self.is_nested(&read.0));
        nested.map_or(Ok(()), |read| Err(Mistake::NestedDependence.error().at(read.0.location)))
    }
}

type Reads = IndexMap<(*const Lazy, usize), Arc<Lazy>, FxBuildHasher>;
type Sites = IndexSet<Location, FxBuildHasher>;

/// A closure being traced.
struct Trace {
    builder: Builder,
    /// The identity of the closure, then of each open closure of `cond` or `while_loop` in it.
    scopes: Vec<u64>,
    reads: RefCell<Reads>,
    sites: RefCell<Sites>,
    /// The scalar that stands for each of its values in the closures within it.
    variables: RefCell<IndexMap<Value, Arc<Lazy>, FxBuildHasher>>,
    /// The fields whose parameters were checked.
    fields: Vec<TypeId>,
    mistake: Option<(Mistake, Location)>,
}

/// The innermost trace, for one operation of the user's.
pub(crate) struct Recorder<'t> {
    pub builder: &'t Builder,
    scopes: &'t mut Vec<u64>,
    reads: &'t RefCell<Reads>,
    sites: &'t RefCell<Sites>,
    enclosing: &'t [Trace],
    location: Location,
}

/// A mistake, and the line where it was made.
pub(crate) type Blame = (Mistake, Location);

impl<'t> Recorder<'t> {
    pub fn val(&self, term: &Term) -> Result<Val<'t>, Blame> {
        match *term {
            Term::Constant(ty, ref bytes) => {
                let word = |k: usize| {
                    bytes.iter().skip(8 * k).take(8).rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
                };
                Ok(self.builder.words(ty, word))
            }
            Term::Variable(Variable::Invalid(mistake, location)) => Err((mistake, location)),
            Term::Variable(Variable::Traced { scope, value }) if self.scopes.contains(&scope) => {
                Ok(self.builder.val(value))
            }
            Term::Variable(Variable::Traced { scope, value }) => {
                let depth = self.enclosing.iter().position(|trace| trace.scopes.contains(&scope));
                let depth = depth.ok_or((Mistake::Escaped, self.location))?;
                let Trace { builder, variables, .. } = &self.enclosing[depth];
                let variable =
                    Nest::variable(depth, self.location).ok_or((Mistake::NestedTooDeep, self.location))?;
                let slot = self.slot(variables.borrow_mut().entry(value).or_insert(variable), 0);
                Ok(self.builder.op(Op::Read { slot, site: self.site() }, builder.val(value).ty(), &[]))
            }
        }
    }

    pub fn vals(&self, terms: &[Term]) -> Result<SmallVec<[Val<'t>; 4]>, Blame> {
        terms.iter().map(|term| self.val(term)).collect()
    }

    pub fn term(&self, val: Val) -> Term {
        Term::Variable(Variable::Traced { scope: self.scopes[self.scopes.len() - 1], value: val.value })
    }

    pub fn terms(&self, vals: &[Val]) -> Vec<Term> {
        vals.iter().map(|&val| self.term(val)).collect()
    }

    /// The site of the operation being recorded.
    pub fn site(&self) -> Site {
        self.site_at(self.location)
    }

    /// The site that blames this line.
    pub fn site_at(&self, location: Location) -> Site {
        self.sites.borrow_mut().insert_full(location).0 as Site
    }

    /// The slot through which the closure reads a column.
    pub fn slot(&self, array: &Arc<Lazy>, column: usize) -> u32 {
        self.reads.borrow_mut().insert_full((Arc::as_ptr(array), column), array.clone()).0 as u32
    }

    /// Begins a closure of `cond` or `while_loop`.
    pub fn open_scope(&mut self) -> Result<(), Blame> {
        self.scopes.push(fresh_identity());
        if self.scopes.len() > MAX_NESTING + 1 { Err((Mistake::TooDeep, self.location)) } else { Ok(()) }
    }

    /// Ends it, and gives its results.
    pub fn close_scope(&mut self, results: &[Term]) -> Result<SmallVec<[Val<'t>; 4]>, Blame> {
        let results = self.vals(results);
        self.scopes.pop();
        results
    }
}

/// Adds to the innermost closure. After a mistake nothing more is added, and this gives a term
/// that stands for the mistake.
pub(crate) fn record<R>(
    location: Location,
    add: impl FnOnce(&mut Recorder) -> Result<R, Blame>,
) -> Result<R, Term> {
    TRACES.with_borrow_mut(|traces| {
        let (trace, enclosing) = traces.split_last_mut().ok_or_else(|| Mistake::NoClosure.at(location))?;
        let Trace { builder, scopes, reads, sites, mistake, .. } = trace;
        let outcome = match *mistake {
            Some(blame) => Err(blame),
            None if builder.size() > MAX_OPERATIONS => Err((Mistake::TooLarge, location)),
            None => add(&mut Recorder { builder, scopes, reads, sites, enclosing, location }),
        };
        outcome.map_err(|blame| mistake.insert(blame).0.at(blame.1))
    })
}

/// Traces a closure that gets `params`, and after them the coordinates of `rank` axes.
pub(crate) fn trace(
    location: Location,
    params: &[Type],
    rank: usize,
    body: impl FnOnce(Vec<Term>) -> Vec<Term>,
) -> Result<Closure> {
    /// Pops the trace even if the closure panics.
    struct Unwind(usize);
    impl Drop for Unwind {
        fn drop(&mut self) {
            TRACES.with_borrow_mut(|traces| traces.truncate(self.0));
        }
    }

    let depth = TRACES.with_borrow(Vec::len);
    let _unwind = Unwind(depth);
    let (builder, scopes) = (Builder::new(Stage::Traced), vec![fresh_identity()]);
    TRACES.with_borrow_mut(|traces| {
        traces.push(Trace {
            builder,
            scopes,
            reads: RefCell::default(),
            sites: RefCell::default(),
            variables: RefCell::default(),
            fields: Vec::new(),
            mistake: None,
        })
    });
    let closure = record(location, |recorder| {
        let b = recorder.builder;
        let coords = (0..rank).map(|axis| b.op(Op::Coord(axis as u8), Type::U64, &[]));
        Ok(recorder.terms(&params.iter().map(|&ty| b.param(ty)).chain(coords).collect::<Vec<_>>()))
    })
    .map(body)
    .and_then(|results| {
        record(location, |recorder| {
            let func = Arc::new(recorder.builder.finish(&recorder.vals(&results)?));
            let reads =
                recorder.reads.take().into_iter().map(|((_, column), array)| (array, column)).collect();
            Ok(Closure { func, reads, sites: recorder.sites.take().into_iter().collect(), nest: None })
        })
    })
    .map(|closure| {
        let variables = TRACES.with_borrow(|traces| traces[depth].variables.take());
        Closure { nest: Nest::of(depth, variables.into_iter().collect(), &closure.reads), ..closure }
    });
    closure.map_err(|term| match term {
        Term::Variable(Variable::Invalid(mistake, location)) => mistake.error().at(location),
        _ => unreachable!("`record` fails only with a mistake"),
    })
}

/// Applies an operation: at once if its operands are constants, so that the result is one too.
pub(crate) fn apply(op: Op, ty: Type, args: &[Term], location: Location) -> Term {
    let constants: Option<SmallVec<[_; 3]>> = args.iter().map(Term::as_constant).collect();
    if let Some(constants) = constants {
        let mut bytes = SmallVec::from_elem(0, ty.bytes() as usize);
        accfuse_interpreter::apply(op, ty, constants.into_iter(), &mut bytes);
        return Term::Constant(ty, bytes);
    }
    record_on(args, location, |recorder, args| recorder.term(recorder.builder.op(op, ty, args)))
        .unwrap_or_else(|mistake| mistake)
}

/// The mistake in using `args` here, if there is one. An operation that is made of others asks
/// first, so that the user's line is blamed and not theirs.
pub(crate) fn misuse(args: &[Term], location: Location) -> Option<Term> {
    let has_variable = args.iter().any(|arg| arg.as_constant().is_none());
    has_variable.then(|| record_on(args, location, |_, _| ()).err()).flatten()
}

/// [`record`] with the values of `args`, of which some are variables.
fn record_on<R>(
    args: &[Term],
    location: Location,
    add: impl FnOnce(&Recorder, &[Val]) -> R,
) -> Result<R, Term> {
    if TRACES.with_borrow(Vec::is_empty) {
        let earlier = args.iter().find(|arg| matches!(arg, Term::Variable(Variable::Invalid(..))));
        return Err(earlier.cloned().unwrap_or_else(|| Mistake::Escaped.at(location)));
    }
    record(location, |recorder| Ok(add(recorder, &recorder.vals(args)?)))
}

/// [`apply`] on operands of type `from`, with a fault where an integer is divided by zero.
pub(crate) fn operate(op: Op, from: Type, ty: Type, args: &[Term], location: Location) -> Term {
    match args {
        [dividend, divisor] if from.is_int() && matches!(op, Op::Div | Op::Rem) => {
            let divisor = non_zero(from, divisor.clone(), dividend.clone(), location);
            apply(op, ty, &[dividend.clone(), divisor], location)
        }
        _ => apply(op, ty, args, location),
    }
}

/// The integer or the nearest float of type `ty`, or a mistake if that cannot hold `value`.
pub(crate) fn literal(value: f64, ty: Type, location: Location) -> Term {
    let fits = if ty.is_float() {
        ty.float_value(ty.float_bits(value)).is_finite() == value.is_finite()
    } else {
        let limit = 2f64.powi((ty.bits() - u32::from(ty.is_signed())) as i32);
        value.fract() == 0.0 && value < limit && value >= if ty.is_signed() { -limit } else { 0.0 }
    };
    if !fits {
        return Mistake::Literal(value, ty).at(location);
    }
    apply(Op::Cast, ty, &[Term::Constant(Type::F64, value.to_le_bytes()[..].into())], location)
}

/// Makes the innermost closure invalid if the parameters of a field cannot work. It checks once for each closure.
pub(crate) fn require_field(field: TypeId, check: fn() -> crate::Result<()>, location: Location) {
    TRACES.with_borrow_mut(|traces| {
        if let Some(trace) = traces.last_mut().filter(|trace| !trace.fields.contains(&field)) {
            trace.fields.push(field);
            if check().is_err() {
                trace.mistake.get_or_insert((Mistake::Parameters(check), location));
            }
        }
    });
}

/// `divisor`, with a fault where it is zero.
pub(crate) fn non_zero(ty: Type, divisor: Term, dividend: Term, location: Location) -> Term {
    if divisor.as_constant().is_some_and(|(_, bytes)| bytes.iter().any(|&byte| byte != 0)) {
        return divisor;
    }
    if TRACES.with_borrow(Vec::is_empty) {
        return match (&divisor, apply(Op::Cast, Type::U64, &[dividend], location)) {
            (Term::Constant(..), Term::Constant(_, low)) => {
                Mistake::DivideByZero(ty, bytemuck::pod_read_unaligned(&low)).at(location)
            }
            _ => divisor,
        };
    }
    let checked = record(location, |recorder| {
        let op = Op::NonZero(recorder.site());
        Ok(recorder.term(recorder.builder.op(op, ty, &recorder.vals(&[divisor, dividend])?)))
    });
    checked.unwrap_or_else(|mistake| mistake)
}

impl Term {
    fn as_constant(&self) -> Option<(Type, &[u8])> {
        match self {
            Term::Constant(ty, bytes) => Some((*ty, bytes)),
            Term::Variable(_) => None,
        }
    }
}
