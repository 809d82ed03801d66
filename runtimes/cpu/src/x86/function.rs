//! Translates the control flow of a kernel, and hands each instruction to the module for its kind.

use accfuse_compiler::ir::{Block, Func, If, Inst, Loop, Op, Stmt, Type, Value};
use accfuse_compiler::{Error, Result};
use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::assembler::Assembler;
use super::machine::{Arg, CALLEE_PARAMETERS, Kind, Label, Opcode, Place, Program, Reg};
use super::memory::Memories;
use super::scalar::general;
use super::uses::Uses;
use crate::link::{Role, parameter_count};
use crate::patterns::{Carry, carry_pairs, lane_bytes};

/// Where a value is, with one entry for each register that it would fill.
pub type Places = SmallVec<[Place; 4]>;

/// The registers of a kernel's parameters: `rdi`, `rsi`, `rdx`, `rcx`, `r8` and `r9`.
const PARAMETERS: [usize; 6] = [7, 6, 2, 1, 8, 9];

/// A translation in progress.
pub struct Emitter<'a> {
    pub func: &'a Func,
    pub asm: Assembler<'a>,
    pub has_adx: bool,
    pub uses: Uses,
    pub memories: Memories,
    pub lane_bytes: SecondaryMap<Value, u32>,
    /// Where each value is. Empty for a constant or a broadcast that is rematerialised at each use.
    pub places: SecondaryMap<Value, Places>,
    /// The vectors that the current block has given lanes of another size.
    pub resized: FxHashMap<(Value, u32), Places>,
    /// For the result of a shuffle, how many rounds within 128-bit halves it has had, and its registers
    /// with the lanes still out of order. See [`super::shuffle`].
    pub unordered: FxHashMap<Value, (u32, Places)>,
    /// Whether there are more loop-invariant splats than vector registers.
    pub has_many_splats: bool,
    /// The factor that `rdx` was last given.
    pub factor: Option<Value>,
}

pub fn translate<'a>(func: &'a Func, role: Role, mut asm: Assembler<'a>, has_adx: bool) -> Result<Program> {
    let numbers = match role {
        Role::Kernel => &PARAMETERS[..],
        Role::Callee => &CALLEE_PARAMETERS[..parameter_count(func)],
    };
    let params = Vec::from_iter(numbers.iter().map(|_| asm.fresh(Kind::General(8))));
    asm.pseudo(Opcode::Entry, params.iter().zip(numbers).map(|(&reg, &number)| Arg::ImpliedOut(reg, number)));
    let memories = Memories::new(&mut asm, func, role, &params);
    let (uses, lane_bytes, places) =
        (Uses::of(func), lane_bytes(func), SecondaryMap::with_capacity(func.insts.len()));
    let is_invariant_splat = |&(value, inst): &(Value, &Inst)| {
        inst.op == Op::Splat && !uses.is_local(value) && func.constant(value).is_none()
    };
    let splatted =
        FxHashSet::from_iter(func.insts.iter().filter(is_invariant_splat).map(|(_, inst)| inst.args[0]));
    let mut emitter = Emitter {
        has_many_splats: splatted.len() > asm.isa.registers() as usize,
        func,
        asm,
        has_adx,
        uses,
        memories,
        lane_bytes,
        places,
        resized: FxHashMap::default(),
        unordered: FxHashMap::default(),
        factor: None,
    };
    if role == Role::Kernel {
        emitter.bind(&func.params, &params[3..5]);
    }
    emitter.block(&func.body)?;
    Ok(emitter.asm.finish())
}

/// The error for an operation that the vectoriser should have expanded.
pub fn illegal(inst: &Inst) -> Error {
    Error::internal(format!("{:?} of {} lanes of {} reached the x86 emitter", inst.op, inst.lanes, inst.ty))
}

impl Emitter<'_> {
    /// Whether a value is in a general register. A float is a vector of one lane.
    pub fn is_general(&self, value: Value) -> bool {
        self.func[value].lanes == 1 && !self.func.ty(value).is_float()
    }

    /// The place of a scalar.
    pub fn scalar(&mut self, value: Value) -> Place {
        let Inst { op, ty, .. } = self.func[value];
        match op {
            Op::Const(_) if ty.is_float() => self.vector(value)[0],
            Op::Const(bits) => {
                Place::Imm(ty.int_value(bits) as i64, Kind::General(8)).low(general(ty).bytes())
            }
            _ => self.places[value][0],
        }
    }

    fn block(&mut self, block: &Block) -> Result<()> {
        let carry_pairs = carry_pairs(self.func, block);
        for stmt in &block.stmts {
            match *stmt {
                Stmt::Let(value)
                    if self.is_general(value)
                        && let Some((_, half)) = Carry::of(self.func[value].op) =>
                {
                    let mut halves = carry_pairs.get(&value).map_or([None; 2], |pair| pair.map(Some));
                    halves[half] = Some(value);
                    if self.places[value].is_empty() {
                        self.halves(value, halves);
                    }
                }
                Stmt::Let(value) => self.places[value] = self.inst(value)?,
                Stmt::If(ref branch) => self.branch(branch)?,
                Stmt::Loop(ref repeat) => self.repeat(repeat)?,
            }
        }
        Ok(())
    }

    fn inst(&mut self, value: Value) -> Result<Places> {
        let inst = &self.func[value];
        Ok(match inst.op {
            _ if self.func.constant(value).is_some() => Places::new(),
            Op::Iota(_) => Places::new(),
            Op::Exit => {
                self.asm.pseudo(Opcode::Exit, []);
                Places::new()
            }
            Op::Argument(word) => smallvec![self.argument(word, inst.ty)],
            Op::Invoke(callee, access) => self.invoke(callee, access, &inst.args),
            op if op.access().is_some() => self.access(value)?,
            _ if self.is_general(value) => smallvec![self.scalar_inst(value)?],
            _ if inst.ty == Type::Bool => self.mask_inst(value, self.lane_bytes[value])?,
            _ => self.vector_inst(value)?,
        })
    }

    /// New registers for `values`, and a block that has them for parameters.
    fn label_for(&mut self, values: &[Value]) -> (Label, Vec<Reg>) {
        let kinds: Vec<(Kind, usize)> = values.iter().map(|&value| self.registers(value)).collect();
        let kinds = kinds.into_iter().flat_map(|(kind, count)| std::iter::repeat_n(kind, count));
        let params: Vec<Reg> = kinds.map(|kind| self.asm.fresh(kind)).collect();
        (self.asm.label(&params), params)
    }

    /// The kind and the number of the registers of a value.
    pub fn registers(&self, value: Value) -> (Kind, usize) {
        let Inst { ty, lanes, .. } = self.func[value];
        let (kind, count) = self.asm.layout(lanes, self.lane_bytes[value]);
        match ty {
            _ if self.is_general(value) => (general(ty), 1),
            Type::Bool if self.asm.has_avx512() => (Kind::Mask, count),
            _ => (kind, count),
        }
    }

    fn bind(&mut self, values: &[Value], regs: &[Reg]) {
        let mut regs = regs.iter().map(|&reg| Place::Reg(reg));
        for &value in values {
            self.places[value] = regs.by_ref().take(self.registers(value).1).collect();
        }
    }

    fn enter(&mut self, label: Label) {
        self.asm.enter(label);
        self.resized.clear();
    }

    /// Jumps with `values`, in the form of the parameters `like`.
    fn jump(&mut self, to: Label, values: &[Value], like: &[Value]) {
        let mut arguments = Vec::new();
        for (&value, &like) in values.iter().zip(like) {
            let places = match self.func.ty(value) {
                _ if self.is_general(value) => smallvec![self.scalar(value)],
                Type::Bool => self.mask(value, self.lane_bytes[like]),
                _ => self.vector(value),
            };
            arguments.extend(places.into_iter().map(|place| self.asm.reg(place)));
        }
        self.asm.jump(to, &arguments);
    }

    fn branch(&mut self, branch: &If) -> Result<()> {
        let (cond, was_cold) = (self.condition(branch.test), self.asm.is_cold);
        let (starts, (after, outputs)) = (self.asm.branch(cond), self.label_for(&branch.outputs));
        for (arm, start) in branch.arms.iter().zip(starts) {
            self.asm.is_cold = was_cold || arm.reports_fault(self.func);
            self.enter(start);
            self.block(arm)?;
            self.jump(after, &arm.results, &branch.outputs);
        }
        self.asm.is_cold = was_cold;
        self.enter(after);
        self.bind(&branch.outputs, &outputs);
        Ok(())
    }

    fn repeat(&mut self, repeat: &Loop) -> Result<()> {
        let (head, state) = self.label_for(&repeat.state);
        self.jump(head, &repeat.init, &repeat.state);
        let start = self.asm.program.layout.len();
        self.enter(head);
        self.bind(&repeat.state, &state);
        self.block(&repeat.head)?;
        let cond = self.condition(repeat.head.results[0]);
        let ([body, after], head_blocks) = (self.asm.branch(cond), self.asm.program.layout.len() - start);
        self.enter(body);
        self.block(&repeat.body)?;
        self.jump(head, &repeat.body.results, &repeat.state);
        // With the body before the head, a step takes one jump instead of two.
        self.asm.program.layout[start..].rotate_left(head_blocks);
        self.asm.program.blocks[body.0].is_aligned = !repeat.body.has_loop();
        self.enter(after);
        self.bind(&repeat.outputs, &state);
        Ok(())
    }
}
