//! Translates loads, stores and atomics. Consecutive lanes go as whole registers, and any others lane by
//! lane.

use accfuse_compiler::ir::{Access, Combining, Func, Inst, Memory, Op, Type, Value};
use accfuse_compiler::{Error, Result};
use cranelift::codegen::ir::types::I64;
use cranelift::codegen::ir::{
    self as clif, AtomicRmwOp, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind,
};
use cranelift::frontend::FunctionBuilder;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::function::{Emitter, Regs};
use super::kept::{Kept, opaque};
use super::scalar::{bitcast, type_of};
use super::vector::{BYTES, shuffle, vector_of};
use crate::link::{Role, parameter};
use crate::patterns::Strided;

/// Every access is in bounds, and aligned only as its element is.
const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();

/// Where each memory of a kernel starts.
pub struct Memories {
    /// The address of the arguments. A callee has none.
    arguments: Option<clif::Value>,
    bases: FxHashMap<Memory, Base>,
}

#[derive(Clone, Copy)]
enum Base {
    Pointer(clif::Value),
    /// A stack slot, with its address if that is kept in a register.
    Stack(clif::StackSlot, Option<clif::Value>),
}

/// A register plus a number of bytes.
#[derive(Clone, Copy)]
struct Address(clif::Value, i32);

impl Address {
    fn plus(self, bytes: i32) -> Self {
        Self(self.0, self.1 + bytes)
    }
}

impl Memories {
    /// Finds the memories that `func` touches, from its parameters.
    pub fn new(
        b: &mut FunctionBuilder,
        func: &Func,
        role: Role,
        params: &[clif::Value],
        kept: &Kept,
    ) -> Self {
        let mut bases = FxHashMap::default();
        for Access { memory, .. } in func.insts.values().filter_map(|inst| inst.op.access()) {
            bases.entry(memory).or_insert_with(|| match memory {
                _ if role == Role::Callee
                    && let Some(k) = parameter(memory) =>
                {
                    Base::Pointer(params[k])
                }
                Memory::Input(k) => Base::Pointer(b.ins().load(I64, FLAGS, params[0], 16 * k as i32)),
                Memory::Output(k) => Base::Pointer(b.ins().load(I64, FLAGS, params[0], 16 * k as i32 + 8)),
                Memory::Status => Base::Pointer(params[2]),
                Memory::Private(id) | Memory::Shared(id) => {
                    let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, func.scratch[id as usize], 4);
                    let slot = b.create_sized_stack_slot(slot);
                    let start = kept.has_addresses.then(|| b.ins().stack_addr(I64, slot, 0));
                    Base::Stack(slot, start.map(|start| opaque(b, start)))
                }
            });
        }
        Self { arguments: (role == Role::Kernel).then(|| params[1]), bases }
    }
}

impl Emitter<'_> {
    /// [`Op::Argument`].
    pub fn argument(&mut self, word: u32, ty: Type) -> clif::Value {
        let arguments = self.memories.arguments.expect("only a kernel has arguments");
        self.b.ins().load(type_of(ty), FLAGS, arguments, 4 * word as i32)
    }

    /// [`Op::Invoke`].
    pub fn invoke(&mut self, callee: u16, access: Access, slots: &[Value]) -> Regs {
        let Base::Stack(memory, _) = self.memories.bases[&access.memory] else {
            unreachable!("slots are private")
        };
        let (callee, count) = self.callees[usize::from(callee)];
        let address = |&slot: &Value| {
            self.b.ins().stack_addr(I64, memory, self.func.constant(slot).expect("a slot is constant") as i32)
        };
        let addresses: Regs = slots[..count].iter().map(address).collect();
        self.b.ins().call(callee, &addresses);
        Regs::new()
    }

    /// An operation that touches memory.
    pub fn access(&mut self, inst: &Inst) -> Result<Regs> {
        let access = inst.op.access().expect("it touches memory");
        if inst.lanes > 1 {
            return self.vector_access(inst, access);
        }
        let (address, _) = self.strided(access, inst.args[0]).expect("one lane is evenly spaced");
        let value = inst.args.get(1).map(|&value| self.scalar(value));
        Ok(self.access_element(inst, address, value)?.map_or_else(Regs::new, |loaded| smallvec![loaded]))
    }

    fn vector_access(&mut self, inst: &Inst, access: Access) -> Result<Regs> {
        let (ty, index) = (inst.ty, inst.args[0]);
        let stored = inst.args.get(1).map(|&value| self.stored_form(value));
        let strided = self.strided(access, index);
        let is_plain = matches!(inst.op, Op::Load(_) | Op::Store(_));
        let loaded = match (strided, &stored) {
            (Some((first, step)), None) if step == ty.bytes() as i32 => self.load_run(first, ty, inst.lanes),
            (Some((first, step)), None) if step == -(ty.bytes() as i32) => {
                self.load_reversed(first.plus(step * i32::from(inst.lanes - 1)), ty, inst.lanes)
            }
            (Some((first, step)), Some(regs)) if is_plain && step == ty.bytes() as i32 => {
                self.store_run(first, regs, u32::from(inst.lanes) * ty.bytes());
                Regs::new()
            }
            _ => {
                let (mut loaded, count) = (Regs::new(), (BYTES / ty.bytes()) as u8);
                for k in 0..inst.lanes {
                    let address = match strided {
                        Some((first, step)) => first.plus(step * i32::from(k)),
                        None => {
                            let index = self.lane(index, k);
                            self.element(access, Some(index))
                        }
                    };
                    let extract =
                        |regs: &Regs| self.b.ins().extractlane(regs[usize::from(k / count)], k % count);
                    let value = stored.as_ref().map(extract);
                    if let Some(lane) = self.access_element(inst, address, value)? {
                        self.push_lane(&mut loaded, ty, k, lane);
                    }
                }
                loaded
            }
        };
        Ok(if ty == Type::Bool {
            loaded.into_iter().map(|bytes| self.b.ins().ineg(bytes)).collect()
        } else {
            loaded
        })
    }

    /// A vector as it is in memory, where `true` is 1 and not all ones.
    fn stored_form(&mut self, value: Value) -> Regs {
        match self.func.ty(value) {
            Type::Bool => self.read(value, 1).into_iter().map(|mask| self.b.ins().ineg(mask)).collect(),
            _ => self.vector(value),
        }
    }

    /// The address of the first lane and the bytes to the next, if the lanes are evenly spaced.
    fn strided(&mut self, access: Access, index: Value) -> Option<(Address, i32)> {
        let Strided { index, offset, step } = Strided::of(self.func, access, index)?;
        let index = index.map(|index| self.scalar(index));
        Some((self.element(Access { offset: 0, ..access }, index).plus(offset), step))
    }

    /// Loads consecutive elements, and no byte past them.
    fn load_run(&mut self, Address(base, offset): Address, ty: Type, lanes: u8) -> Regs {
        let bytes = u32::from(lanes) * ty.bytes();
        if bytes < BYTES {
            let whole = Type::uint(8 * bytes);
            let bits = self.b.ins().load(type_of(whole), FLAGS, base, offset);
            let reg = self.b.ins().scalar_to_vector(vector_of(whole), bits);
            return smallvec![bitcast(&mut self.b, vector_of(ty), reg)];
        }
        // Floats are loaded as integers. Cranelift 0.135 would fold their load into SSE's `cmpps`,
        // which crashes on an address that is not aligned to 16 bytes.
        let load = |start: u32| {
            let bits =
                self.b.ins().load(vector_of(Type::uint(8 * ty.bytes())), FLAGS, base, offset + start as i32);
            bitcast(&mut self.b, vector_of(ty), bits)
        };
        (0..bytes).step_by(BYTES as usize).map(load).collect()
    }

    fn load_reversed(&mut self, last: Address, ty: Type, lanes: u8) -> Regs {
        // Lanes and their sizes are powers of two, so flipping these bits of a byte's place reverses the lanes.
        let flip = (u32::from(lanes) * ty.bytes()).min(BYTES) - ty.bytes();
        let regs = self.load_run(last, ty, lanes);
        regs.into_iter()
            .rev()
            .map(|reg| shuffle(&mut self.b, vector_of(ty), [reg; 2], |k| k ^ flip))
            .collect()
    }

    fn store_run(&mut self, Address(base, offset): Address, regs: &[clif::Value], bytes: u32) {
        for (k, mut reg) in regs.iter().copied().enumerate() {
            if bytes < BYTES {
                let whole = bitcast(&mut self.b, vector_of(Type::uint(8 * bytes)), reg);
                reg = self.b.ins().extractlane(whole, 0);
            }
            self.b.ins().store(FLAGS, reg, base, offset + (BYTES * k as u32) as i32);
        }
    }

    /// Performs the access `inst` on one element.
    fn access_element(
        &mut self,
        inst: &Inst,
        Address(base, offset): Address,
        value: Option<clif::Value>,
    ) -> Result<Option<clif::Value>> {
        let value = match (inst.op, value) {
            (Op::Load(_), None) => return Ok(Some(self.b.ins().load(type_of(inst.ty), FLAGS, base, offset))),
            (Op::Store(_), Some(value)) => value,
            // Each task has a status of its own, so this need not be atomic.
            (Op::AtomicMin(Access { memory: Memory::Status, .. }), Some(value)) => {
                let old = self.b.ins().load(type_of(inst.ty), FLAGS, base, offset);
                self.b.ins().umin(old, value)
            }
            (Op::Atomic(op, _), Some(value)) => {
                let (op, address) = (atomic(op, inst.ty), self.b.ins().iadd_imm_s(base, i64::from(offset)));
                self.b.ins().atomic_rmw(type_of(inst.ty), FLAGS, op, address, value);
                return Ok(None);
            }
            (op, _) => return Err(Error::internal(format!("{op:?} reached Cranelift"))),
        };
        self.b.ins().store(FLAGS, value, base, offset);
        Ok(None)
    }

    /// The address of element `index`, or of the first.
    fn element(&mut self, access: Access, index: Option<clif::Value>) -> Address {
        let b = &mut self.b;
        let base = match self.memories.bases[&access.memory] {
            Base::Pointer(pointer) | Base::Stack(_, Some(pointer)) => pointer,
            Base::Stack(slot, None) => b.ins().stack_addr(I64, slot, 0),
        };
        let Some(mut index) = index else { return Address(base, access.offset.into()) };
        let key = (access.memory, index, access.stride);
        if let Some(&address) = self.kept.addresses.get(&key) {
            return Address(address, access.offset.into());
        }
        if b.func.dfg.value_type(index) != I64 {
            index = b.ins().uextend(I64, index);
        }
        let bytes = match access.stride {
            1 => index,
            stride if stride.is_power_of_two() => b.ins().ishl_imm_u(index, i64::from(stride.ilog2())),
            stride => b.ins().imul_imm_u(index, i64::from(stride)),
        };
        let address = b.ins().iadd(base, bytes);
        // The first use may fold the sum into its addressing mode. If there is no second use, the copy is
        // dead code.
        if self.kept.has_addresses {
            self.kept.addresses.insert(key, opaque(b, address));
        }
        Address(address, access.offset.into())
    }
}

fn atomic(op: Combining, ty: Type) -> AtomicRmwOp {
    match (op, ty.is_signed()) {
        (Combining::Add, _) => AtomicRmwOp::Add,
        (Combining::Min, true) => AtomicRmwOp::Smin,
        (Combining::Min, false) => AtomicRmwOp::Umin,
        (Combining::Max, true) => AtomicRmwOp::Smax,
        (Combining::Max, false) => AtomicRmwOp::Umax,
        (Combining::And, _) => AtomicRmwOp::And,
        (Combining::Or, _) => AtomicRmwOp::Or,
        (Combining::Xor, _) => AtomicRmwOp::Xor,
    }
}
