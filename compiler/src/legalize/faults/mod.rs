//! Turns faults into ordinary data, so that they cost no branches and survive vectorisation.
//!
//! A failed check yields a harmless value. Its *companion*, a flag that says the check failed, follows
//! whatever is computed from that value until it is observed. Everything runs on such values except a user's
//! loop, which might not end. A statement that has effects must have a test that cannot fault.

mod companion;
mod taint;

use cranelift_entity::{EntitySet, SecondaryMap};

use crate::build::{Builder, Rewriter, Val};
use crate::ir::{Access, Block, Func, If, Loop, LoopKind, Memory, Op, Site, Stage, Stmt, Type, Value};
use crate::status::{self, Reporting};
use companion::{Companion, record_len};

/// A scheduled kernel as a total one, which writes the faults that it observes to [`Memory::Status`].
pub fn lower(func: &Func, reporting: Reporting) -> Func {
    let b = Builder::continuing(func, Stage::Total);
    let mut lowering = Lowering {
        b: &b,
        copy: Rewriter::with_params(&b, func),
        reporting,
        tainted: taint::tainted(func),
        companions: SecondaryMap::new(),
        unreported: None,
    };
    b.finish(&lowering.block(&func.body, b.bool(true)))
}

struct Lowering<'b, 'f> {
    b: &'b Builder,
    copy: Rewriter<'b, 'f>,
    reporting: Reporting,
    tainted: EntitySet<Value>,
    companions: SecondaryMap<Value, Companion<'b>>,
    /// The key and the faults of the latest observations, which share one branch.
    unreported: Option<(Val<'b>, Companion<'b>)>,
}

impl<'b> Lowering<'b, '_> {
    /// The first fault among `values`.
    fn first(&self, values: &[Value]) -> Companion<'b> {
        values.iter().fold(Companion::default(), |first, &value| first.or(&self.companions[value]))
    }

    /// The fault records of the `values` whose numbers are in `places`.
    fn records(&self, values: &[Value], places: &[usize]) -> Vec<Val<'b>> {
        places.iter().flat_map(|&k| self.companions[values[k]].record(self.b, self.reporting)).collect()
    }

    /// Defines `values` from `vals`, which has one for each and then the fault records of those in `places`.
    /// The `shared` fault takes precedence over their own.
    fn define(&mut self, values: &[Value], places: &[usize], vals: &[Val<'b>], shared: &Companion<'b>) {
        self.copy.define_each(values, vals);
        values.iter().for_each(|&value| self.companions[value] = shared.clone());
        for (&k, record) in places.iter().zip(vals[values.len()..].chunks(record_len(self.reporting))) {
            self.companions[values[k]] = shared.clone().or(&Companion::of(record));
        }
    }

    /// Copies a block. `is_intended` is false where the block runs only because a fault's harmless value led
    /// there.
    fn block(&mut self, block: &Block, is_intended: Val<'b>) -> Vec<Val<'b>> {
        for stmt in &block.stmts {
            if !matches!(stmt, Stmt::Let(_)) {
                self.report();
            }
            match stmt {
                Stmt::Let(value) => self.inst(*value),
                Stmt::If(branch) => self.branch(branch, is_intended),
                Stmt::Loop(repeat) => self.repeat(repeat, is_intended),
            }
        }
        self.report();
        self.copy.flatten(&block.results)
    }

    fn inst(&mut self, value: Value) {
        let (b, inst) = (self.b, &self.copy.func[value]);
        let arg = |k: usize| self.copy.val(inst.args[k]);
        let fault = |k: usize| &self.companions[inst.args[k]];
        let check = |fails: Val<'b>, site: Site, values: [Val<'b>; 2]| {
            let record = [fails, b.bits(Type::U32, site.into()), values[0], values[1]];
            self.first(&inst.args).or(&Companion::of(&record[..record_len(self.reporting)]))
        };
        let (val, companion) = match inst.op {
            Op::NonZero(site) => {
                (arg(0), check(arg(0).equals(0), site, [arg(1).cast(Type::U64), b.bits(Type::U64, 0)]))
            }
            Op::InBounds(site) => {
                let passes = arg(0).lt(arg(1));
                (passes.select(arg(0), 0), check(!passes, site, [arg(0), arg(1)]))
            }
            // A test that faults takes one more step, whatever the counter is.
            Op::Counter if fault(0).is_empty() && fault(1).is_empty() => (arg(0), Companion::default()),
            Op::Counter => (arg(0).lt(arg(1)).select(arg(0), 0), self.first(&inst.args)),
            Op::Select => {
                let [yes, no] = [1, 2].map(|k| fault(k).without(fault(0)));
                (self.copy.copy(value), fault(0).clone().or(&Companion::select(arg(0), yes, no)))
            }
            Op::After => (arg(0), fault(1).clone().or(fault(0))),
            Op::Holds => (arg(0) & !fault(0).happened(b), Companion::default()),
            Op::Observe => {
                let (val, key, fault) = (arg(0), arg(1), fault(0).clone());
                self.observe(key, fault);
                (val, Companion::default())
            }
            op => {
                if op == Op::Exit || op.access().is_some_and(|access| access.memory == Memory::Status) {
                    self.report();
                }
                (self.copy.copy(value), self.first(&inst.args))
            }
        };
        self.copy.define_each(&[value], &[val]);
        if !companion.is_empty() {
            self.companions[value] = companion;
        }
    }

    fn observe(&mut self, key: Val<'b>, fault: Companion<'b>) {
        if self.unreported.as_ref().is_some_and(|(earlier, _)| *earlier != key) {
            self.report();
        }
        let earlier = self.unreported.take().map(|(_, earlier)| earlier);
        self.unreported = Some((key, earlier.unwrap_or_default().or(&fault)));
    }

    fn report(&mut self) {
        let Some((key, fault)) = self.unreported.take() else { return };
        let (b, access) = (self.b, Access::of(Memory::Status, Type::U32));
        let word = |k: u32| b.bits(Type::U32, k.into());
        b.when(fault.happened(b), || match self.reporting {
            Reporting::Fast => {
                b.op(Op::AtomicMin(access), Type::U32, &[word(status::LOWEST), key]);
            }
            Reporting::Diagnostic => {
                let is = |k: u32, wanted: Val<'b>| b.load(access, Type::U32, word(k)).equals(wanted);
                b.when(is(status::LOWEST, key) & is(status::SITE, word(status::NONE)), || {
                    let record = fault.record(b, self.reporting);
                    b.store(access, word(status::SITE), record[1]);
                    let halves = record[2..].iter().flat_map(|&value| [value, value >> 32]);
                    for (k, half) in (status::VALUES..).zip(halves) {
                        b.store(access, word(k), half.cast(Type::U32));
                    }
                });
            }
        });
    }

    fn branch(&mut self, branch: &If, is_intended: Val<'b>) {
        let (b, test, test_fault) = (self.b, self.copy.val(branch.test), self.first(&[branch.test]));
        let is_intended = is_intended & !test_fault.happened(b);
        let is_tainted = |&k: &usize| branch.arms.iter().any(|arm| self.tainted.contains(arm.results[k]));
        let places: Vec<usize> = (0..branch.outputs.len()).filter(is_tainted).collect();
        let mut arm = |k: usize| {
            let arm = &branch.arms[k];
            [self.block(arm, is_intended), self.records(&arm.results, &places)].concat()
        };
        let outputs = match test.constant() {
            Some(bits) => arm(usize::from(bits == 0)),
            None => {
                b.begin_if(test);
                b.begin_else(&arm(0));
                b.end_if(&arm(1))
            }
        };
        self.define(&branch.outputs, &places, &outputs, &test_fault);
    }

    /// Copies a loop. A fault that ends it is carried as one more state, the last. A loop cannot return what
    /// its head computed, so a test that faults takes one more step, only to put its fault in that state.
    fn repeat(&mut self, repeat: &Loop, is_intended: Val<'b>) {
        let (b, reporting, no_fault) = (self.b, self.reporting, Companion::default());
        let (is_users, test, next) =
            (repeat.kind == LoopKind::User, repeat.head.results[0], &repeat.body.results);
        let (init_fault, fatal) = match is_users {
            true => (self.first(&repeat.init), [&[test], &next[..]].concat()),
            false => (no_fault.clone(), vec![test]),
        };
        let is_intended = is_intended & !init_fault.happened(b);
        let can_stop = fatal.iter().any(|&value| self.tainted.contains(value));
        let places: Vec<usize> =
            (0..next.len()).filter(|&k| self.tainted.contains(repeat.state[k])).collect();
        let mut init = [self.copy.flatten(&repeat.init), self.records(&repeat.init, &places)].concat();
        let carried = init.len();
        let stop =
            |state: &[Val<'b>]| if can_stop { Companion::of(&state[carried..]) } else { no_fault.clone() };
        if can_stop {
            init.extend(no_fault.record(b, reporting));
        }
        // The steps of a diagnostic kernel read the record that earlier ones wrote.
        let is_ordered = repeat.kind.is_independent() && reporting == Reporting::Diagnostic;
        let state = b.begin_loop(if is_ordered { LoopKind::Bounded } else { repeat.kind }, &init);
        self.define(&repeat.state, &places, &state, &no_fault);

        let is_running = !stop(&state).happened(b);
        let holds = self.block(&repeat.head, is_intended & is_running)[0];
        let test_fails = self.companions[test].happened(b);
        let (may_step, is_step_intended) = if is_users {
            (is_intended & is_running, !test_fails)
        } else {
            (is_running, is_intended & !test_fails)
        };
        b.begin_body(may_step & (holds | test_fails));

        let mut stepped = [self.block(&repeat.body, is_step_intended), self.records(next, &places)].concat();
        if can_stop {
            stepped.extend(self.first(&fatal).record(b, reporting));
        }
        let outputs = b.end_loop(&stepped);
        self.define(&repeat.outputs, &places, &outputs, &init_fault.or(&stop(&outputs)));
    }
}
