//! Addresses, loads and stores. None touches a byte outside its own lanes.

use accfuse_compiler::Result;
use accfuse_compiler::ir::{Access, Func, Inst, LINE_BYTES, Memory, Op, Type, Value};
use iced_x86::Mnemonic::*;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::assembler::Assembler;
use super::function::{Emitter, Places, illegal};
use super::lanes::{XMM, sized};
use super::machine::{Arg, Base, Call, Cond, Kind, Mem, Opcode, Place, Reg, WORD, imm};
use super::mask::{MOVES, merging, zeroing};
use super::scalar::general;
use crate::link::{Role, parameter};
use crate::patterns::Strided;

const LINE: u32 = LINE_BYTES as u32;

/// Where each memory of a kernel starts.
pub struct Memories {
    /// The address of the arguments. A callee has none.
    arguments: Option<Reg>,
    /// See [`crate::code::Streaming`]. A callee never streams.
    streaming: Option<Reg>,
    starts: FxHashMap<Memory, Mem>,
}

impl Memories {
    /// Finds the memories that `func` touches, from its parameters.
    pub fn new(asm: &mut Assembler, func: &Func, role: Role, params: &[Reg]) -> Self {
        let mut starts = FxHashMap::default();
        for Access { memory, .. } in func.insts.values().filter_map(|inst| inst.op.access()) {
            let mut column = |offset: u32| {
                let pointer = asm.reg(Place::Mem(Mem::at(Base::Reg(params[0]), offset as i32, 8), WORD));
                Mem::at(Base::Reg(pointer), 0, 0)
            };
            let start = match memory {
                _ if starts.contains_key(&memory) => continue,
                _ if role == Role::Callee
                    && let Some(k) = parameter(memory) =>
                {
                    Mem::at(Base::Reg(params[k]), 0, 0)
                }
                Memory::Input(k) => column(16 * k),
                Memory::Output(k) => column(16 * k + 8),
                Memory::Status => Mem::at(Base::Reg(params[2]), 0, 0),
                Memory::Private(id) | Memory::Shared(id) => {
                    let offset = asm.program.frame_bytes;
                    asm.program.frame_bytes =
                        offset.saturating_add(func.scratch[id as usize].next_multiple_of(LINE));
                    Mem::at(Base::Frame, offset as i32, 0)
                }
            };
            starts.insert(memory, start);
        }
        let [arguments, streaming] = [1, 5].map(|k| (role == Role::Kernel).then(|| params[k]));
        Self { arguments, streaming, starts }
    }
}

impl Emitter<'_> {
    /// [`Op::Argument`]. A word is left where it is, which is as good as a spill slot.
    pub fn argument(&mut self, word: u32, ty: Type) -> Place {
        let arguments = self.memories.arguments.expect("only a kernel has arguments");
        let mem = Mem::at(Base::Reg(arguments), 4 * word as i32, ty.bytes());
        self.load_scalar(mem, ty, true)
    }

    fn load_scalar(&mut self, mem: Mem, ty: Type, may_fold: bool) -> Place {
        let place = Place::Mem(mem, if ty.is_float() { XMM } else { general(ty) });
        match ty.bytes() {
            ..4 => self.extended(place, ty),
            _ if may_fold => place,
            _ => self.asm.reg(place).into(),
        }
    }

    /// [`Op::Invoke`].
    pub fn invoke(&mut self, callee: u16, access: Access, slots: &[Value]) -> Places {
        let start = self.memories.starts[&access.memory].offset;
        let offset = |&slot: &Value| {
            start.saturating_add(self.func.constant(slot).expect("a slot is constant") as i32)
        };
        self.asm.call(Call { callee, offsets: slots.iter().map(offset).collect() });
        Places::new()
    }

    /// An operation that touches memory.
    pub fn access(&mut self, value: Value) -> Result<Places> {
        let inst = &self.func[value];
        let (access, bytes) = (inst.op.access().expect("it touches memory"), inst.ty.bytes());
        let first = Strided::of(self.func, access, inst.args[0]).map(|Strided { index, offset, step }| {
            let index = index.map(|index| self.scalar(index));
            (
                self.asm
                    .element(self.memories.starts[&access.memory], index, access.stride)
                    .part(offset, bytes),
                step,
            )
        });
        // An input never changes, so its load may be folded into the instruction that uses it.
        let may_fold = self.uses.is_local(value) && (inst.op.is_pure() || self.is_splatted_at_once(value));
        match (inst.op, first) {
            (Op::Load(_), Some((mem, _))) if inst.lanes == 1 => {
                return Ok(smallvec![self.load_scalar(mem, inst.ty, may_fold)]);
            }
            (Op::Load(_), _) => {
                let loaded = self.load(inst, access, first, may_fold && self.uses.is_single(value));
                let as_mask = |x| if inst.ty == Type::Bool { self.asm.mask_of_bytes(x) } else { x };
                return Ok(loaded.into_iter().map(as_mask).collect());
            }
            (Op::Store(_), Some((mem, _))) if let Some(addend) = self.added_in_place(value) => {
                let addend = self.scalar(addend);
                let addend = if matches!(addend, Place::Imm(-128..128, _)) {
                    addend
                } else {
                    self.asm.reg(addend).into()
                };
                self.asm.store(Add, mem, &[addend], None);
            }
            (Op::Store(_), Some((mem, _))) if inst.lanes == 1 => {
                let stored = self.scalar(inst.args[1]);
                self.asm.store_exactly(mem, stored);
            }
            (Op::Store(_), _) => self.store(inst, access, first),
            (Op::Prefetch(_), Some((mem, _))) => self.asm.store(Prefetcht0, mem, &[], None),
            // Each task has a status of its own, so this need not be atomic.
            (Op::AtomicMin(Access { memory: Memory::Status, .. }), Some((mem, _))) if inst.lanes == 1 => {
                let (key, old) = (self.scalar(inst.args[1]), Place::Mem(mem, general(inst.ty)));
                let key = self.asm.reg(key).into();
                self.asm.test(Cmp, [old, key]);
                let least = self.asm.update(Cmovb, key, &[old]);
                self.asm.store_exactly(mem, least.into());
            }
            _ => return Err(illegal(inst)),
        }
        Ok(Places::new())
    }

    /// Whether `user` is the one use of `value`, and follows it before anything is stored.
    fn is_used_at_once(&self, value: Value, user: Value) -> bool {
        let between = value.as_u32()..user.as_u32();
        self.uses.is_single(value)
            && between.len() < 32
            && between.map(Value::from_u32).all(|value| !self.func[value].op.has_effect())
    }

    fn is_splatted_at_once(&self, load: Value) -> bool {
        self.uses
            .last(load)
            .is_some_and(|user| self.func[user].op == Op::Splat && self.is_used_at_once(load, user))
    }

    /// If a store is `*p = *p + x`, gives `x`, so that one `add` to memory does it all.
    fn added_in_place(&self, store: Value) -> Option<Value> {
        let (func, Inst { op, ty, args, .. }) = (self.func, &self.func[store]);
        let (Op::Add, &[x, y]) = (func[args[1]].op, &func[args[1]].args[..]) else { return None };
        let is_old = |&(old, _): &(Value, Value)| {
            let is_same_place =
                func[old].op == op.access().map_or(*op, Op::Load) && func[old].args[0] == args[0];
            is_same_place && self.is_used_at_once(old, store) && self.is_used_at_once(args[1], store)
        };
        [(x, y), (y, x)]
            .into_iter()
            .filter(|_| self.is_general(store) && ty.bits() >= 32)
            .find(is_old)
            .map(|pair| pair.1)
    }

    /// The memory of each register of consecutive lanes.
    fn run(&self, first: Mem, inst: &Inst) -> (Kind, Vec<Mem>) {
        let (kind, count) = self.asm.layout(inst.lanes, inst.ty.bytes());
        let bytes = u32::from(inst.lanes) * inst.ty.bytes() / count as u32;
        (kind, (0..count as u32).map(|k| first.part((k * bytes) as i32, bytes)).collect())
    }

    /// The registers of operand `k`, if there is one, as masks for the memory of whole registers.
    fn access_masks(&mut self, inst: &Inst, k: usize) -> Option<Vec<Reg>> {
        let (masks, bytes) = (self.mask(*inst.args.get(k)?, inst.ty.bytes()), inst.ty.bytes());
        Some(masks.into_iter().map(|mask| self.asm.exact_mask(mask, inst.lanes, bytes)).collect())
    }

    fn load(&mut self, inst: &Inst, access: Access, first: Option<(Mem, i32)>, may_fold: bool) -> Places {
        let (bytes, lanes, start) = (inst.ty.bytes(), inst.lanes, self.memories.starts[&access.memory]);
        let scalar = |mem: Mem| Place::Mem(mem.part(0, bytes), general(inst.ty.unsigned()));
        match first {
            Some((first, step)) if step == bytes as i32 => {
                let ((kind, run), masks) = (self.run(first, inst), self.access_masks(inst, 1));
                let part = |(k, mem): (usize, Mem)| {
                    let whole = Place::Mem(mem.part(0, kind.bytes()), kind);
                    Place::Reg(match masks.as_ref().map(|masks| masks[k]) {
                        None if may_fold && mem.bytes >= 16 => return whole,
                        None => self.asm.reg(Place::Mem(mem, kind)),
                        Some(mask) if mask.kind == Kind::Mask => {
                            self.asm.def_masked(sized(bytes, MOVES), kind, &[whole], zeroing(mask))
                        }
                        Some(mask) => self.asm.def(Vpmaskmovd, kind, &[mask.into(), whole]),
                    })
                };
                run.into_iter().enumerate().map(part).collect()
            }
            Some((first, step)) if step == -(bytes as i32) => {
                let (kind, run) = self.run(first.part(step * i32::from(lanes - 1), 0), inst);
                // Sizes are powers of two, so flipping these bits of a byte's place reverses the lanes.
                run.into_iter()
                    .rev()
                    .map(|mem| self.asm.flip_bytes(Place::Mem(mem, kind), mem.bytes - bytes))
                    .collect()
            }
            Some((first, step)) => {
                self.asm.assemble(lanes, bytes, |_, k| scalar(first.part(step * i32::from(k), 0)))
            }
            None => {
                let (index_bytes, indices) = (self.func.ty(inst.args[0]).bytes(), self.vector(inst.args[0]));
                let start = start.part(access.offset.into(), bytes);
                // The unused lanes of a register that is not full are undefined, and must not be used as
                // indices.
                if self.asm.isa.can_gather(inst.ty, access.stride)
                    && u32::from(lanes) * bytes.max(index_bytes) >= 16
                {
                    return self.asm.gather(start, access.stride, &indices, lanes, [index_bytes, bytes]);
                }
                self.asm.assemble(lanes, bytes, |asm, k| {
                    let index = asm.lane(&indices, k, index_bytes);
                    scalar(asm.element(start, Some(index), access.stride))
                })
            }
        }
    }

    fn store(&mut self, inst: &Inst, access: Access, first: Option<(Mem, i32)>) {
        let (bytes, value) = (inst.ty.bytes(), inst.args[1]);
        let stored = if inst.ty == Type::Bool { self.where_true(value, 1, 1) } else { self.vector(value) };
        let stored: Places = stored.into_iter().map(|place| self.asm.reg(place).into()).collect();
        let Some((first, _)) = first.filter(|&(_, step)| step == bytes as i32) else {
            let start = self.memories.starts[&access.memory].part(access.offset.into(), bytes);
            for k in 0..inst.lanes {
                let mem =
                    first.map(|(first, step)| first.part(step * i32::from(k), bytes)).unwrap_or_else(|| {
                        let index = self.lane(inst.args[0], k);
                        self.asm.element(start, Some(index), access.stride)
                    });
                let lane = self.asm.lane(&stored, k, bytes);
                self.asm.store_exactly(mem, lane);
            }
            return;
        };
        let (kind, run) = self.run(first, inst);
        let parts = || run.iter().copied().zip(stored.iter().copied());
        let plainly = |asm: &mut Assembler| parts().for_each(|(mem, x)| asm.store_exactly(mem, x));
        if let Some(masks) = self.access_masks(inst, 2) {
            for ((mem, x), mask) in parts().zip(masks) {
                match mask.kind {
                    Kind::Mask => {
                        self.asm.store(sized(bytes, MOVES), mem.part(0, kind.bytes()), &[x], merging(mask))
                    }
                    _ => self.asm.store(Vpmaskmovd, mem.part(0, kind.bytes()), &[mask.into(), x], None),
                }
            }
        } else if let (Memory::Output(_), Some(streaming)) = (access.memory, self.memories.streaming)
            && u32::from(inst.lanes) * bytes >= LINE
        {
            let asm = &mut self.asm;
            let address = asm.address_of(first, WORD);
            asm.test(Test, [address.into(), streaming.into()]);
            let ([streamed, cached], after, was_cold) =
                (asm.branch(Cond::Equal), asm.label(&[]), asm.is_cold);
            // Non-temporal stores are bound by memory, so two more jumps to a cold block cost nothing.
            asm.is_cold = true;
            asm.enter(streamed);
            parts().for_each(|(mem, x)| asm.store(Vmovntps, mem, &[x], None));
            asm.jump(after, &[]);
            asm.is_cold = was_cold;
            asm.enter(cached);
            plainly(asm);
            asm.jump(after, &[]);
            asm.enter(after);
        } else {
            plainly(&mut self.asm);
        }
    }
}

impl Assembler<'_> {
    /// The memory `index * stride` bytes after `start`.
    fn element(&mut self, start: Mem, index: Option<Place>, stride: u16) -> Mem {
        let index = index.map(|index| {
            let (index, scale) = (self.reg(index).resized(8), 1 << stride.trailing_zeros().min(3));
            match u32::from(stride) / scale {
                1 => (index, scale),
                rest => (self.shared(Imul, WORD, &[index.into(), imm(rest)]), scale),
            }
        });
        Mem { index, ..start }
    }

    /// Stores as much of the low end of `x` as fills `mem`.
    fn store_exactly(&mut self, mem: Mem, x: Place) {
        let x = if let Place::Mem(..) = x { self.reg(x).into() } else { x };
        match (x.kind(), mem.bytes) {
            (Kind::General(_), bytes) => self.store(Mov, mem, &[x.low(bytes)], None),
            (_, 2) => self.store(Vpextrw, mem, &[x, imm(0)], None),
            (_, 4) => self.store(Vmovd, mem, &[x], None),
            (_, 8) => self.store(Vmovq, mem, &[x], None),
            _ => self.store(Vmovups, mem, &[x], None),
        }
    }

    fn gather(&mut self, start: Mem, stride: u16, indices: &[Place], lanes: u8, sizes: [u32; 2]) -> Places {
        let mnemonic = match sizes {
            [4, 4] => Vpgatherdd,
            [4, _] => Vpgatherdq,
            [_, 4] => Vpgatherqd,
            _ => Vpgatherqq,
        };
        self.convert(indices, lanes, sizes, |asm, kind, indices| {
            let mem = Mem { index: Some((asm.reg(indices), stride.into())), ..start };
            let (result, mask) =
                (asm.fresh(kind), asm.fresh(if asm.has_avx512() { Kind::Mask } else { kind }));
            asm.pseudo(
                Opcode::Gather(mnemonic),
                [Arg::EarlyOut(result), Arg::In(Place::Mem(mem, kind)), Arg::EarlyOut(mask)],
            );
            result
        })
    }
}
