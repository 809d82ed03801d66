//! Runs the invocations of a workgroup from barrier to barrier, each alone until it needs its subgroup.

use std::cell::RefCell;
use std::rc::Rc;

use accfuse_compiler::ir::{Combining, Func, Memory, Op, Subgroup, Value, eval};
use corosensei::Coroutine;
use corosensei::stack::DefaultStack;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, RngExt};

use crate::Counts;
use crate::invocation::{self, Event};

const STACK_BYTES: usize = 128 << 10;

/// What the workgroups of a dispatch share.
pub struct Shared {
    pub func: Func,
    pub arguments: Vec<u32>,
    /// The invocations in a workgroup, and in a subgroup.
    pub size: u32,
    pub width: u32,
    /// The bytes of each binding.
    pub buffers: RefCell<Vec<Vec<u8>>>,
    pub counts: RefCell<Counts>,
}

/// A barrier, a shuffle or a ballot that an invocation waits at.
struct Stop {
    /// Its loops' iterations and then its instruction. A lesser one comes earlier in the program.
    time: Vec<u32>,
    value: Value,
    args: Vec<u64>,
}

struct Lane {
    code: Coroutine<u64, Stop, ()>,
    /// None once it has ended.
    stop: Option<Stop>,
}

impl Lane {
    fn resume(&mut self, answer: u64) {
        self.stop = self.code.resume(answer).as_yield();
    }
}

/// A workgroup's own memory.
struct Scratch {
    bytes: Vec<Vec<u8>>,
    /// For each word and each [`Use`] since the last barrier, who made it, or `MANY`.
    users: Vec<Vec<[Option<u32>; 3]>>,
}

const MANY: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Load,
    Store,
    Atomic,
}

pub struct Workgroup {
    shared: Rc<Shared>,
    scratch: Rc<RefCell<Scratch>>,
    /// Subgroup after subgroup.
    lanes: Vec<Lane>,
    barriers: u32,
}

impl Workgroup {
    /// No API says which local ids a subgroup has, nor what memory holds at first. So both are random.
    pub fn new(shared: &Rc<Shared>, group: u32, rng: &mut SmallRng) -> Self {
        let mut noise = |&len: &u32| {
            let mut bytes = vec![0; len as usize];
            rng.fill_bytes(&mut bytes);
            bytes
        };
        let bytes = Vec::from_iter(shared.func.scratch.iter().map(&mut noise));
        let users = bytes.iter().map(|bytes| vec![[None; 3]; bytes.len() / 4]).collect();
        let scratch = Rc::new(RefCell::new(Scratch { bytes, users }));
        let mut ids = Vec::from_iter(0..shared.size);
        ids.rotate_left(rng.random_range(0..shared.size as usize));
        let lane = |(place, id): (u32, u32)| {
            let (shared, scratch, stack) =
                (shared.clone(), scratch.clone(), DefaultStack::new(STACK_BYTES).unwrap());
            let code = Coroutine::with_stack(stack, move |yielder, _| {
                let mut private = Vec::new();
                let world = &mut |event: Event| match shared.func[event.value].op {
                    Op::Subgroup(Subgroup::Size) => shared.width.into(),
                    Op::Subgroup(Subgroup::Count) => shared.size.div_ceil(shared.width).into(),
                    Op::Subgroup(Subgroup::Id) => (place / shared.width).into(),
                    Op::Subgroup(Subgroup::Lane) => (place % shared.width).into(),
                    Op::Subgroup(_) | Op::Barrier => yielder.suspend(Stop {
                        time: [event.iterations, &[event.value.as_u32()]].concat(),
                        value: event.value,
                        args: event.args.iter().map(|arg| arg.1).collect(),
                    }),
                    _ => access(&shared, &mut scratch.borrow_mut(), &mut private, place, event),
                };
                invocation::run(&shared.func, &shared.arguments, [group.into(), id.into()], world)
            });
            Lane { code, stop: None }
        };
        Self { shared: shared.clone(), lanes: (0..).zip(ids).map(lane).collect(), scratch, barriers: 0 }
    }

    /// Whether it has reached a barrier. If not, it has ended.
    pub fn run_to_barrier(&mut self, rng: &mut SmallRng) -> bool {
        let mut subgroups = Vec::from_iter(self.lanes.chunks_mut(self.shared.width as usize));
        subgroups.shuffle(rng);
        subgroups.into_iter().for_each(|lanes| run_subgroup(&self.shared, lanes, rng));
        let mut times = self.lanes.iter().map(|lane| lane.stop.as_ref().map(|stop| &stop.time));
        let time = times.next().flatten();
        assert!(
            times.all(|other| other == time),
            "invocations wait at different barriers in\n{}",
            self.shared.func
        );
        self.scratch.borrow_mut().users.iter_mut().for_each(|words| words.fill([None; 3]));
        self.barriers += u32::from(time.is_some());
        let most = &mut self.shared.counts.borrow_mut().barriers_passed;
        *most = self.barriers.max(*most);
        time.is_some()
    }
}

/// Runs lanes until each is at a barrier or has ended. Those that are earliest in the program go on together.
fn run_subgroup(shared: &Shared, lanes: &mut [Lane], rng: &mut SmallRng) {
    let mut answers = Vec::from_iter((0..lanes.len()).map(|lane| (lane, 0)));
    while !answers.is_empty() {
        answers.shuffle(rng);
        answers.into_iter().for_each(|(lane, answer)| lanes[lane].resume(answer));
        let stops = lanes.iter().filter_map(|lane| lane.stop.as_ref());
        let earliest =
            stops.filter(|stop| shared.func[stop.value].op != Op::Barrier).map(|stop| &stop.time).min();
        let active = |lane: usize| lanes.get(lane)?.stop.as_ref().filter(|stop| Some(&stop.time) == earliest);
        let ballots =
            Vec::from_iter((0..lanes.len()).step_by(32).map(|first| {
                (0..32).filter_map(|k| Some((active(first + k)?.args[0] & 1) << k)).sum::<u64>()
            }));
        let answer = |lane| {
            let stop = active(lane)?;
            let read = || active(stop.args[1] as usize).expect("a shuffle reads an active lane").args[0];
            let is_read = shared.func[stop.value].op == Op::Subgroup(Subgroup::Read);
            Some((lane, if is_read { read() } else { ballots[lane / 32] }))
        };
        answers = (0..lanes.len()).filter_map(answer).collect();
        shared.counts.borrow_mut().subgroup_operations += answers.len() as u64;
    }
}

/// Makes a load, a store or an atomic update, and gives what was there.
fn access(shared: &Shared, scratch: &mut Scratch, private: &mut Vec<Vec<u8>>, who: u32, event: Event) -> u64 {
    let inst = &shared.func[event.value];
    let access = inst.op.access().unwrap_or_else(|| panic!("{:?} has no meaning here", inst.op));
    let start = (event.args[0].1 * u64::from(access.stride)) as usize + usize::from(access.offset);
    let (len, counts, buffers) =
        (inst.ty.bytes() as usize, &mut *shared.counts.borrow_mut(), &mut shared.buffers.borrow_mut());
    let how = match inst.op {
        Op::Load(_) => Use::Load,
        Op::Store(_) => Use::Store,
        _ => Use::Atomic,
    };
    counts.atomics += u64::from(how == Use::Atomic);
    let memory = match access.memory {
        Memory::Input(k) => {
            counts.loaded += len as u64;
            &mut buffers[k as usize]
        }
        Memory::Output(k) => {
            *if how == Use::Store { &mut counts.stored } else { &mut counts.revisited } += len as u64;
            &mut buffers[k as usize]
        }
        Memory::Shared(k) => {
            for users in &mut scratch.users[k as usize][start / 4..(start + len) / 4] {
                let clashes = |other: Use| {
                    (other != how || how == Use::Store)
                        && users[other as usize].is_some_and(|user| user != who)
                };
                assert!(
                    ![Use::Load, Use::Store, Use::Atomic].into_iter().any(clashes),
                    "a race at {} in\n{}",
                    event.value,
                    shared.func
                );
                users[how as usize] =
                    Some(users[how as usize].map_or(who, |user| if user == who { who } else { MANY }));
            }
            &mut scratch.bytes[k as usize]
        }
        Memory::Private(k) => {
            private.resize(scratch.bytes.len(), Vec::new());
            private[k as usize].resize(scratch.bytes[k as usize].len(), 0xa5);
            &mut private[k as usize]
        }
        Memory::Status => panic!("the program faults"),
    };
    let cell = &mut memory[start..start + len];
    let old = cell.iter().rev().fold(0, |high, &byte| high << 8 | u64::from(byte));
    let new = match inst.op {
        Op::Store(_) => event.args[1].1,
        Op::Atomic(op, _) => {
            eval(plain(op), inst.ty, &[(inst.ty, old), event.args[1]]).expect("it is arithmetic")
        }
        _ => return old,
    };
    cell.copy_from_slice(&new.to_le_bytes()[..len]);
    old
}

fn plain(op: Combining) -> Op {
    match op {
        Combining::Add => Op::Add,
        Combining::Min => Op::Min,
        Combining::Max => Op::Max,
        Combining::And => Op::And,
        Combining::Or => Op::Or,
        Combining::Xor => Op::Xor,
    }
}
