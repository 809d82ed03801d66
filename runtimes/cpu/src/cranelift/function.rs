//! Translates the control flow of a kernel, and hands each instruction to the module for its kind.

use accfuse_compiler::Result;
use accfuse_compiler::ir::{Block, Func, If, Loop, Op, Stmt, Type, Value};
use cranelift::codegen::ir::{self as clif, BlockArg, InstBuilder, UserFuncName};
use cranelift::codegen::isa::TargetIsa;
use cranelift::frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_entity::SecondaryMap;
use smallvec::{SmallVec, smallvec};

use super::kept::{Kept, is_long_constant, opaque};
use super::mask::Masks;
use super::memory::Memories;
use super::scalar;
use super::vector::{registers, vector_of};
use crate::code::signature;
use crate::link::{Role, parameter_count};
use crate::patterns::{carry_pairs, fold_negation};

/// The registers that hold one value.
pub type Regs = SmallVec<[clif::Value; 4]>;

/// The most instructions in the head of a loop that is tested at its end instead.
const SHORT_HEAD: usize = 4;

/// A translation in progress.
pub struct Emitter<'a> {
    pub func: &'a Func,
    pub b: FunctionBuilder<'a>,
    pub memories: Memories,
    /// Each callee, with the number of its parameters.
    pub callees: Vec<(clif::FuncRef, usize)>,
    pub masks: Masks,
    /// The registers of each value. Empty for a constant that is rematerialised at each use.
    pub regs: SecondaryMap<Value, Regs>,
    pub kept: Kept,
}

/// `func` in Cranelift's IR.
pub fn translate(func: &Func, role: Role, isa: &dyn TargetIsa) -> Result<clif::Function> {
    let own = if role == Role::Kernel { signature(isa) } else { callee_signature(func, isa) };
    let mut function = clif::Function::with_name_signature(UserFuncName::default(), own);
    let import = |(k, callee)| {
        let name = function.declare_imported_user_function(clif::UserExternalName::new(0, k));
        let signature = function.import_signature(callee_signature(callee, isa));
        let data = clif::ExtFuncData {
            name: clif::ExternalName::user(name),
            signature,
            colocated: true,
            patchable: false,
        };
        (function.import_function(data), parameter_count(callee))
    };
    let callees = (0..).zip(&func.callees).map(import).collect();
    let mut context = FunctionBuilderContext::new();
    let mut b = FunctionBuilder::new(&mut function, &mut context);
    let entry = b.create_block();
    b.append_block_params_for_function_params(entry);
    b.switch_to_block(entry);
    let params = b.block_params(entry).to_vec();
    let kept = Kept::new(func, isa);
    let memories = Memories::new(&mut b, func, role, &params, &kept);
    let mut emitter = Emitter {
        func,
        b,
        memories,
        callees,
        masks: Masks::new(func, isa),
        regs: SecondaryMap::with_capacity(func.insts.len()),
        kept,
    };
    for (&param, &reg) in func.params.iter().zip(params.iter().skip(3)) {
        emitter.regs[param] = smallvec![reg];
    }
    emitter.block(&func.body)?;
    emitter.b.ins().return_(&[]);
    emitter.b.seal_all_blocks();
    emitter.b.finalize(isa.frontend_config());
    Ok(function)
}

fn callee_signature(callee: &Func, isa: &dyn TargetIsa) -> clif::Signature {
    let params = vec![clif::AbiParam::new(clif::types::I64); parameter_count(callee)];
    clif::Signature { params, ..signature(isa) }
}

impl Emitter<'_> {
    /// The register of a scalar. A constant that is not [kept](Kept) in one is rematerialised.
    pub fn scalar(&mut self, value: Value) -> clif::Value {
        match self.func[value].op {
            Op::Const(bits) if self.regs[value].is_empty() => {
                scalar::constant(&mut self.b, self.func.ty(value), bits)
            }
            _ => self.regs[value][0],
        }
    }

    fn block(&mut self, block: &Block) -> Result<()> {
        let carry_pairs = carry_pairs(self.func, block);
        for stmt in &block.stmts {
            match stmt {
                Stmt::Let(value) => match carry_pairs.get(value) {
                    None => self.regs[*value] = self.inst(*value)?,
                    Some(&[low, high]) if *value == low.min(high) => {
                        [self.regs[low], self.regs[high]] = self.halves(*value)?;
                    }
                    Some(_) => {}
                },
                Stmt::If(branch) => self.branch(branch)?,
                Stmt::Loop(repeat) => self.repeat(repeat)?,
            }
        }
        Ok(())
    }

    fn inst(&mut self, value: Value) -> Result<Regs> {
        let inst = &self.func[value];
        Ok(match inst.op {
            Op::Const(bits) if self.kept.has_long_constants && is_long_constant(inst) => {
                let constant = scalar::constant(&mut self.b, inst.ty, bits);
                smallvec![opaque(&mut self.b, constant)]
            }
            Op::Const(_) => Regs::new(),
            Op::Exit => {
                self.b.ins().return_(&[]);
                let unreachable = self.b.create_block();
                self.b.switch_to_block(unreachable);
                Regs::new()
            }
            Op::Argument(word) => smallvec![self.argument(word, inst.ty)],
            Op::Invoke(callee, access) => self.invoke(callee, access, &inst.args),
            op if op.access().is_some() => self.access(inst)?,
            _ if inst.lanes > 1 || inst.args.first().is_some_and(|&arg| self.func[arg].lanes > 1) => {
                self.vector_inst(value)?
            }
            _ => {
                let (inst, negated) = fold_negation(self.func, inst);
                let args: Regs = inst.args.iter().map(|&arg| self.scalar(arg)).collect();
                smallvec![scalar::apply(&mut self.b, self.func, inst, negated, &args)?]
            }
        })
    }

    /// The low and high half of the operation that `value` is one half of.
    fn halves(&mut self, value: Value) -> Result<[Regs; 2]> {
        let inst = &self.func[value];
        if inst.lanes > 1 {
            return self.by_lane(inst, |this, args| Ok(scalar::halves(&mut this.b, this.func, inst, args)));
        }
        let args: Regs = inst.args.iter().map(|&arg| self.scalar(arg)).collect();
        Ok(scalar::halves(&mut self.b, self.func, inst, &args).map(|half| smallvec![half]))
    }

    /// The type of the registers of a value.
    pub fn register_type(&self, value: Value) -> clif::Type {
        match (self.func[value].lanes, self.func.ty(value)) {
            (1, ty) => scalar::type_of(ty),
            (_, Type::Bool) => vector_of(Type::uint(8 * self.lane_bytes(value))),
            (_, ty) => vector_of(ty),
        }
    }

    fn register_count(&self, value: Value) -> usize {
        registers(self.func[value].lanes, self.lane_bytes(value))
    }

    /// A block with parameters for `values`.
    fn block_for(&mut self, values: &[Value]) -> clif::Block {
        let block = self.b.create_block();
        for &value in values {
            for _ in 0..self.register_count(value) {
                self.b.append_block_param(block, self.register_type(value));
            }
        }
        block
    }

    /// Continues in `block`, whose parameters are `values`.
    fn enter(&mut self, block: clif::Block, values: &[Value]) {
        self.b.switch_to_block(block);
        let params = self.b.block_params(block).to_vec();
        self.bind(values, &params);
    }

    fn bind(&mut self, values: &[Value], regs: &[clif::Value]) {
        let mut regs = regs.iter().copied();
        for &value in values {
            self.regs[value] = regs.by_ref().take(self.register_count(value)).collect();
        }
        self.kept.leave_block();
    }

    /// The registers of `values`, in the form of the parameters `like`.
    fn pass(&mut self, values: &[Value], like: &[Value]) -> Vec<clif::Value> {
        values.iter().zip(like).flat_map(|(&value, &like)| self.read(value, self.lane_bytes(like))).collect()
    }

    fn jump(&mut self, to: clif::Block, values: &[Value], like: &[Value]) {
        let args = block_args(&self.pass(values, like));
        self.b.ins().jump(to, &args);
    }

    fn branch(&mut self, branch: &If) -> Result<()> {
        let (starts, after) = ([(); 2].map(|()| self.b.create_block()), self.block_for(&branch.outputs));
        let test = self.scalar(branch.test);
        self.b.ins().brif(test, starts[0], &[], starts[1], &[]);
        for (arm, start) in branch.arms.iter().zip(starts) {
            if arm.reports_fault(self.func) {
                self.b.set_cold_block(start);
            }
            self.enter(start, &[]);
            self.block(arm)?;
            self.jump(after, &arm.results, &branch.outputs);
        }
        self.enter(after, &branch.outputs);
        Ok(())
    }

    fn repeat(&mut self, repeat: &Loop) -> Result<()> {
        let is_pure = |stmt: &Stmt| matches!(stmt, Stmt::Let(value) if self.func[*value].op.is_pure());
        let (top, after) = (self.block_for(&repeat.state), self.block_for(&repeat.outputs));
        if repeat.head.stmts.len() <= SHORT_HEAD && repeat.head.stmts.iter().all(is_pure) {
            // Loop rotation: one branch a step instead of two. Cranelift drops what the body does not use
            // of the head.
            self.test(repeat, &repeat.init, top, after)?;
            self.enter(top, &repeat.state);
            self.block(&repeat.head)?;
            self.block(&repeat.body)?;
            self.test(repeat, &repeat.body.results, top, after)?;
        } else {
            self.jump(top, &repeat.init, &repeat.state);
            self.enter(top, &repeat.state);
            self.block(&repeat.head)?;
            let (test, body) = (self.scalar(repeat.head.results[0]), self.b.create_block());
            let last = block_args(self.b.block_params(top));
            self.b.ins().brif(test, body, &[], after, &last);
            self.enter(body, &[]);
            self.block(&repeat.body)?;
            self.jump(top, &repeat.body.results, &repeat.state);
        }
        self.enter(after, &repeat.outputs);
        Ok(())
    }

    /// Runs the head of a loop on `state`, which then goes to `top` or `after`.
    fn test(&mut self, repeat: &Loop, state: &[Value], top: clif::Block, after: clif::Block) -> Result<()> {
        let state = self.pass(state, &repeat.state);
        self.bind(&repeat.state, &state);
        self.block(&repeat.head)?;
        let (test, args) = (self.scalar(repeat.head.results[0]), block_args(&state));
        self.b.ins().brif(test, top, &args, after, &args);
        Ok(())
    }
}

fn block_args(regs: &[clif::Value]) -> Vec<BlockArg> {
    regs.iter().copied().map(BlockArg::Value).collect()
}
