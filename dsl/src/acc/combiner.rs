//! A user's function of two elements, traced once and applied wherever an operation needs it.

use std::marker::PhantomData;
use std::panic::Location;

use accfuse_compiler::build::inline;
use accfuse_compiler::ir::Op;

use super::trace_fn;
use crate::Elem;
use crate::exp::trace::{Closure, Term, record};
use crate::exp::{assemble, terms};

pub(super) struct Combiner<T>(pub Closure, pub PhantomData<T>);

impl<T: Elem> Combiner<T> {
    #[track_caller]
    pub fn trace(f: impl FnOnce(T::Exp, T::Exp) -> T::Exp) -> accfuse_compiler::Result<Self> {
        Ok(Self(trace_fn::<(T, T), _, _>(0, |(a, b)| f(a, b))?, PhantomData))
    }

    pub fn apply(&self, a: T::Exp, b: T::Exp) -> T::Exp {
        apply::<T>(&self.0, &terms((a, b)))
    }
}

/// Applies a closure inside another. Its faults still blame its own lines.
pub(super) fn apply<T: Elem>(Closure { func, reads, sites }: &Closure, args: &[Term]) -> T::Exp {
    assemble(record(Location::caller(), |recorder| {
        let (builder, args) = (recorder.builder, recorder.vals(args)?);
        let results = inline(builder, func, &args, |inst, args| {
            let op = match inst.op {
                Op::NonZero(site) => Op::NonZero(recorder.site_at(sites[site as usize])),
                Op::Read { slot, site } => {
                    let (array, column) = &reads[slot as usize];
                    Op::Read {
                        slot: recorder.slot(array, *column),
                        site: recorder.site_at(sites[site as usize]),
                    }
                }
                _ => return None,
            };
            Some(builder.op(op, inst.ty, args))
        });
        Ok(recorder.terms(&results))
    }))
}
