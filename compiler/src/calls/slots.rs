//! Gives each operand and each result of a call its slot in private memory.
//!
//! A slot is filled where its value is defined, and is free again after the last call that reads it.
//! So a result goes on to the next call without a copy, and what a loop does not change is stored once.
//! This is linear scan, which suits long straight code, where a general register allocator is slow.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::{Block, Func, Op, Stmt, Type, Value};
use crate::vectorize::callee::limb_offsets;

/// The alignment of a slot that is at least as large: a cache line.
const LINE: u32 = 64;

/// The most constants that keep their slots throughout. Any more might not fit the stack, and are stored for
/// each call.
const KEPT_CONSTANTS: usize = 4096;

/// The limbs of one number, or the one value that it is.
type Limbs = SmallVec<[Value; 4]>;

/// The memory of one number, laid out as [`limb_offsets`] says.
pub struct Slot {
    /// Where it starts, in bytes.
    pub start: u32,
    pub lanes: u8,
    /// What it holds. A limb of a result is absent if nothing uses it.
    pub limbs: SmallVec<[Option<Value>; 4]>,
    pub types: SmallVec<[Type; 4]>,
    /// The first and the last statement that need it, counted through the whole function.
    life: [u32; 2],
}

impl Slot {
    /// Each limb that is present, with the byte at which it starts.
    pub fn places(&self) -> impl Iterator<Item = (Value, u32)> {
        let limbs = self.limbs.iter().zip(limb_offsets(&self.types, self.lanes));
        limbs.filter_map(|(&limb, offset)| Some((limb?, self.start + offset)))
    }

    fn bytes(&self) -> u32 {
        let bytes = self.types.iter().map(|ty| ty.bytes()).sum::<u32>() * u32::from(self.lanes);
        bytes.next_multiple_of(bytes.next_power_of_two().min(LINE))
    }
}

/// The slots of a function.
#[derive(Default)]
pub struct Slots {
    pub slots: Vec<Slot>,
    /// The bytes that they take together.
    pub bytes: u32,
    /// For a call, the slot of its result and then those of its operands.
    pub of_call: SecondaryMap<Value, SmallVec<[u32; 4]>>,
    /// The slots that the caller fills as soon as a value is defined.
    pub filled_after: SecondaryMap<Value, SmallVec<[u32; 2]>>,
    /// Those that it fills just before a call.
    pub filled_before: SecondaryMap<Value, SmallVec<[u32; 2]>>,
}

impl Slots {
    pub fn of(func: &Func) -> Self {
        let mut walk = Walk {
            func,
            found: Slots::default(),
            time: 0,
            defined: SecondaryMap::new(),
            copies: FxHashMap::default(),
            constants: 0,
            loops: Vec::new(),
        };
        walk.block(&func.body);
        walk.found.place();
        walk.found
    }

    /// Gives each slot its address, by linear scan. A result never shares memory with one of its own
    /// operands, so a callee may store before it has finished loading.
    fn place(&mut self) {
        let by_time = |end: usize| {
            let mut order = Vec::from_iter(self.slots.iter().map(|slot| slot.life[end]).zip(0..));
            order.sort_unstable();
            order.into_iter().peekable()
        };
        let (births, mut deaths) = (by_time(0), by_time(1));
        let mut free = FxHashMap::<u32, Vec<u32>>::default();
        for (now, born) in births {
            while let Some((_, dead)) = deaths.next_if(|&(time, _): &(u32, usize)| time < now) {
                free.entry(self.slots[dead].bytes()).or_default().push(self.slots[dead].start);
            }
            let bytes = self.slots[born].bytes();
            self.slots[born].start = free.get_mut(&bytes).and_then(Vec::pop).unwrap_or_else(|| {
                // No emitter takes a frame that is nearly so large.
                let start = self.bytes.min(1 << 30).next_multiple_of(bytes.min(LINE));
                self.bytes = start + bytes;
                start
            });
        }
    }
}

/// Finds the slots, and how long each is needed.
struct Walk<'f> {
    func: &'f Func,
    found: Slots,
    time: u32,
    defined: SecondaryMap<Value, u32>,
    /// The slots of the operands that are not the whole result of a call.
    copies: FxHashMap<Limbs, u32>,
    /// How many slots have been given to constants.
    constants: usize,
    /// For each open loop, when it began, and the older slots that its every step reads.
    loops: Vec<(u32, Vec<u32>)>,
}

impl Walk<'_> {
    fn define(&mut self, values: &[Value]) {
        self.time += 1;
        values.iter().for_each(|&value| self.defined[value] = self.time);
    }

    fn block(&mut self, block: &Block) {
        for stmt in &block.stmts {
            if let Stmt::Loop(repeat) = stmt {
                self.define(&repeat.state);
                self.loops.push((self.time, Vec::new()));
                stmt.blocks().for_each(|inner| self.block(inner));
                for slot in self.loops.pop().expect("it was pushed").1 {
                    self.found.slots[slot as usize].life[1] = self.time;
                }
            } else {
                stmt.blocks().for_each(|inner| self.block(inner));
            }
            self.define(stmt.outputs());
            if let Stmt::Let(value) = *stmt {
                self.inst(value);
            }
        }
    }

    fn inst(&mut self, value: Value) {
        let inst = &self.func[value];
        match inst.op {
            Op::Call(id) => {
                let types: SmallVec<_> = self.func.callees[usize::from(id)].result_types().collect();
                let operands: SmallVec<[u32; 4]> =
                    inst.args.chunks(types.len()).map(|limbs| self.operand(value, limbs)).collect();
                let limbs = (0..types.len()).map(|k| (k == 0).then_some(value)).collect();
                let result =
                    self.add(Slot { start: 0, lanes: inst.lanes, limbs, types, life: [self.time; 2] });
                self.found.of_call[value] = std::iter::once(result).chain(operands).collect();
            }
            Op::Returned(k) => {
                let result = self.found.of_call[inst.args[0]][0];
                self.found.slots[result as usize].limbs[usize::from(k)] = Some(value);
                self.read(result);
            }
            _ => {}
        }
    }

    fn add(&mut self, slot: Slot) -> u32 {
        self.found.slots.push(slot);
        self.found.slots.len() as u32 - 1
    }

    fn operand(&mut self, call: Value, limbs: &[Value]) -> u32 {
        let is_whole = |&result: &u32| {
            self.found.slots[result as usize].limbs.iter().copied().eq(limbs.iter().copied().map(Some))
        };
        let result = self.found.of_call[limbs[0]].first().copied().filter(is_whole);
        let slot =
            result.or_else(|| self.copies.get(limbs).copied()).unwrap_or_else(|| self.copy(call, limbs));
        self.read(slot);
        slot
    }

    /// Adds a slot for an operand that is not the result of a call. It is filled where the last limb is
    /// defined. All the limbs dominate the call, so the others are visible there.
    fn copy(&mut self, call: Value, limbs: &[Value]) -> u32 {
        let last = *limbs.iter().max_by_key(|&&limb| self.defined[limb]).expect("a number has a limb");
        let is_constant = limbs.iter().all(|&limb| self.func.constant(limb).is_some());
        self.constants += usize::from(is_constant);
        let is_kept = !is_constant || self.constants <= KEPT_CONSTANTS;
        let slot = self.add(Slot {
            start: 0,
            lanes: limbs.iter().map(|&limb| self.func[limb].lanes).fold(1, u8::max),
            limbs: limbs.iter().copied().map(Some).collect(),
            types: limbs.iter().map(|&limb| self.func.ty(limb)).collect(),
            life: [if is_kept { self.defined[last] } else { self.time }; 2],
        });
        if is_kept {
            self.copies.insert(limbs.into(), slot);
            self.found.filled_after[last].push(slot);
        } else {
            self.found.filled_before[call].push(slot);
        }
        slot
    }

    /// Keeps a slot alive until now, and to the end of the outermost open loop that began after it was
    /// filled.
    fn read(&mut self, slot: u32) {
        let life = &mut self.found.slots[slot as usize].life;
        life[1] = self.time;
        if let Some((_, needed)) = self.loops.iter_mut().find(|(began, _)| *began > life[0]) {
            needed.push(slot);
        }
    }
}
