//! Faults as data and loops on demand, against the definition of a closure.

#[path = "../common/mod.rs"]
mod common;
mod oracle;
mod random;

use accfuse_compiler::build::{Builder, Val, inline};
use accfuse_compiler::ir::{Access, Func, Loop, LoopKind, Memory, Op, Stage, Stmt, Type, verify};
use accfuse_compiler::legalize::faults;
use accfuse_compiler::simplify;
use accfuse_compiler::status::{Reporting, Status};
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use oracle::{EXTENT, Fault};

const BYTE: Type = Type::uint(8);
const KEY: u32 = 7;

fn built(stage: Stage, build: impl for<'b> Fn(&'b Builder, [Val<'b>; 2]) -> Vec<Val<'b>>) -> Func {
    let b = Builder::new(stage);
    b.finish(&build(&b, [b.param(BYTE), b.param(BYTE)]))
}

fn loops(func: &Func) -> Vec<&Loop> {
    let mut loops = Vec::new();
    func.body.walk(&mut |stmt| {
        if let Stmt::Loop(repeat) = stmt {
            loops.push(&**repeat);
        }
    });
    loops
}

/// A function that observes the results of `func`.
fn scheduled(func: &Func) -> Func {
    let b = Builder::new(Stage::Scheduled);
    let params: Vec<Val> = func.params.iter().map(|&param| b.param(func.ty(param))).collect();
    let results = inline(&b, func, &params, |inst, args| match inst.op {
        Op::Read { site, .. } => {
            Some(b.op(Op::InBounds(site), Type::U64, &[args[0], args[0].like(EXTENT)]).cast(BYTE))
        }
        _ => None,
    });
    b.finish(&results.iter().map(|result| result.observe(b.bits(Type::U32, KEY.into()))).collect::<Vec<_>>())
}

/// Both variants of a function, which take the status before their parameters and give it before their results.
struct Compiled([Func; 2]);

impl Compiled {
    fn new(func: &Func) -> Self {
        verify(func).unwrap();
        Self([Reporting::Fast, Reporting::Diagnostic].map(|reporting| {
            let total = faults::lower(&scheduled(func), reporting);
            verify(&total).unwrap();
            let b = Builder::new(Stage::Total);
            let (status, word) = (b.scratch(Memory::Private, Type::U32, 8), |k| b.bits(Type::U32, k));
            (0..8).for_each(|k| b.store(status, word(k), b.param(Type::U32)));
            let params: Vec<Val> = total.params.iter().map(|&param| b.param(total.ty(param))).collect();
            let results = inline(&b, &total, &params, |inst, args| {
                let load = || b.load(status, Type::U32, args[0]);
                let store = |value| b.op(Op::Store(status), Type::U32, &[args[0], value]);
                match inst.op {
                    Op::Load(_) => Some(load()),
                    Op::Store(_) => Some(store(args[1])),
                    Op::AtomicMin(_) => Some(store(load().min(args[1]))),
                    _ => None,
                }
            });
            b.finish(&(0..8).map(|k| b.load(status, Type::U32, word(k))).chain(results).collect::<Vec<_>>())
        }))
    }

    fn run(&self, args: &[u64]) -> Result<Vec<u64>, Fault> {
        let run = |func: &Func, status: Status| {
            let results = common::run(func, &[&status.0.map(u64::from), args].concat());
            (Status(std::array::from_fn(|k| results[k] as u32)), results[8..].to_vec())
        };
        let (status, results) = run(&self.0[0], Status::CLEAN);
        if status == Status::CLEAN {
            return Ok(results);
        }
        assert_eq!(status.0[..2], [KEY, u32::MAX]);
        assert_eq!(run(&self.0[1], Status::CLEAN).0, Status::CLEAN, "only the lowest key is diagnosed");
        Err(run(&self.0[1], status).0.diagnosis().expect("both variants find the fault"))
    }
}

#[test]
fn random_closures_keep_their_meaning() {
    let mut rng = SmallRng::seed_from_u64(1);
    let (mut values, mut faults, mut retried) = (0, 0, 0);
    for _ in 0..1000 {
        let traced = random::closure(&mut rng);
        let simple = simplify::closure(&traced);
        retried += u32::from(loops(&simple).iter().any(|repeat| repeat.kind == LoopKind::Bounded));
        let compiled = Compiled::new(&simple);
        for _ in 0..12 {
            let args = [(); 3].map(|()| rng.random_range(0..230));
            let Some(expected) = oracle::evaluate(&traced, &args) else { continue };
            *if expected.is_ok() { &mut values } else { &mut faults } += 1;
            assert_eq!(compiled.run(&args), expected, "{args:?} in {traced}\nas {simple}");
        }
    }
    assert!(values > 3000 && faults > 300 && (15..300).contains(&retried), "{values} {faults} {retried}");
}

/// Never ends for an odd number.
fn half(n: Val) -> Val {
    let b = n.builder;
    let state = b.begin_loop(LoopKind::User, &[n, n.like(0)]);
    b.begin_body(state[0].differs(0));
    b.end_loop(&[state[0] - 2, state[1] + 1])[1]
}

fn divided<'b>(x: Val<'b>, y: Val<'b>, site: u32) -> Val<'b> {
    x / x.builder.op(Op::NonZero(site), x.ty(), &[y, x])
}

#[test]
fn loops_that_are_always_needed_get_no_guard() {
    let traced = built(Stage::Traced, |b, [x, y]| {
        let (first, second) = (half(x), half(y));
        let inside = b.branch(x.lt(y), || vec![half(x + y)], || vec![x]);
        vec![first.lt(9).select(first, y), x.lt(9).select(second, second + 1), inside[0]]
    });
    let simple = simplify::closure(&traced);
    assert_eq!(loops(&simple).len(), 3);
    assert!(!simple.any(|inst| matches!(inst.op, Op::And | Op::Or | Op::Holds)), "{simple}");
}

#[test]
fn guards_add_no_loops_and_no_nesting() {
    let traced = built(Stage::Traced, |b, [x, y]| {
        let (in_a_step, in_an_arm, later) = (half(x), half(x + 2), half(x + 4));
        let state = b.begin_loop(LoopKind::User, &[y, y]);
        b.begin_body(state[0].differs(0));
        let sum = b.end_loop(&[state[0] - 1, state[1] + in_a_step])[1];
        let arm = b.branch(y.differs(0), || vec![in_an_arm], || vec![x])[0];
        vec![arm, sum.differs(0).select(later, 1), y.gt(5).select(later, 2)]
    });
    let simple = simplify::closure(&traced);
    assert_eq!((loops(&simple).len(), simple.body.nesting()), (4, 1), "{simple}");
    let compiled = Compiled::new(&simple);
    assert_eq!(compiled.run(&[3, 0]), Ok(vec![3, 1, 2]));
    assert_eq!(compiled.run(&[4, 6]), Ok(vec![3, 4, 4]));
}

#[test]
fn a_loop_may_decide_its_own_demand() {
    let compiled = Compiled::new(&simplify::closure(&built(Stage::Traced, |_, [n, _]| {
        let half = half(n);
        vec![(n & 1).equals(0).select(half, 0).gt(3).select(half, 99)]
    })));
    for n in 0..20 {
        assert_eq!(compiled.run(&[n, 0]), Ok(vec![if n % 2 == 0 && n > 6 { n / 2 } else { 99 }]));
    }
}

#[test]
fn long_chains_of_selects_stay_linear() {
    let traced = built(Stage::Traced, |b, [x, y]| {
        let (half, key) = (half(x), y.cast(Type::U32) * 2);
        vec![(0..30_000).fold(b.int(BYTE, 1), |rest, k| key.equals(3 * k).select(half + k, rest))]
    });
    let simple = simplify::closure(&traced);
    assert!(simple.insts.len() < 3 * traced.insts.len() && loops(&simple).len() == 1);
    let compiled = Compiled::new(&simple);
    assert_eq!((compiled.run(&[5, 1]), compiled.run(&[8, 3])), (Ok(vec![1]), Ok(vec![6])));
}

#[test]
fn what_no_check_reaches_gains_nothing() {
    let kernel = |stage, divide: bool| {
        built(stage, |b, [x, y]| {
            b.count(LoopKind::Independent, x..y, &[], |i, _| {
                let sum = b.count(LoopKind::Bounded, x..i, &[x], |k, sum| vec![sum[0] + half(k)])[0];
                let chosen = b.branch(sum.lt(y), || vec![sum], || vec![i])[0];
                let (mut value, index) =
                    (if divide { divided(chosen, i, 0) } else { chosen }, i.cast(Type::U32));
                for output in 0..2 {
                    let stored = if stage == Stage::Total { value } else { value.observe(index) };
                    b.store(Access::of(Memory::Output(output), BYTE), index, stored);
                    value = value * value + value;
                }
                Vec::new()
            })
        })
    };
    let plain = kernel(Stage::Total, false);
    assert_eq!(faults::lower(&kernel(Stage::Scheduled, false), Reporting::Fast), plain);
    let checked = faults::lower(&kernel(Stage::Scheduled, true), Reporting::Fast);
    let form = |func| loops(func).iter().map(|repeat| (repeat.kind, repeat.state.len())).collect::<Vec<_>>();
    assert_eq!(form(&checked), form(&plain));
    let count = |test: fn(Op) -> bool| checked.insts.values().filter(|inst| test(inst.op)).count();
    assert_eq!((count(|op| matches!(op, Op::AtomicMin(_))), count(|op| op == Op::Or)), (1, 0), "{checked}");
}

#[test]
fn bounded_loops_carry_a_flag_for_each_state() {
    let sums = |result: usize| {
        Compiled::new(&built(Stage::Scheduled, |b, [x, y]| {
            let limit = divided(b.int(BYTE, 12), x, 0);
            let step = |k, sums: &[_]| vec![sums[0] + divided(k, k - y, 1), sums[1] + k];
            vec![b.count(LoopKind::Bounded, b.int(BYTE, 0)..limit, &[x, x], step)[result]]
        }))
    };
    assert_eq!(sums(0).run(&[3, 2]), Err((1, [2, 0])));
    assert_eq!(sums(1).run(&[3, 2]), Ok(vec![9]));
    assert_eq!(sums(1).run(&[0, 2]), Err((0, [12, 0])));
}

#[test]
fn after_puts_the_other_fault_first() {
    let compiled = Compiled::new(&built(Stage::Scheduled, |_, [x, y]| {
        vec![divided(x + 6, x, 0).after(divided(y + 5, y, 1))]
    }));
    let outcomes = [[0, 0], [0, 1], [2, 1]].map(|args| compiled.run(&args));
    assert_eq!(outcomes, [Err((1, [5, 0])), Err((0, [6, 0])), Ok(vec![4])]);
}
