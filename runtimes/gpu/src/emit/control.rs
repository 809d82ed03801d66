//! Walks the blocks of a function. naga's expressions are single assignments too, but what leaves
//! a branch or goes round a loop has to pass through a variable.

use accfuse_compiler::Result;
use accfuse_compiler::ir::{Block, Func, If, Loop, Stmt, Value};
use cranelift_entity::SecondaryMap;
use naga::{Statement, TypeInner};

use super::memory::Memories;
use super::paths::PathCounts;
use super::writer::{Expr, Writer, scalar};
use super::{Interface, detours};

/// naga's text back ends recurse over operands until they meet a named expression. So a name is given at
/// least this often.
const LONGEST_CHAIN: u8 = 16;

/// The statement that a variable belongs to.
#[derive(Clone, Copy)]
enum Owner {
    Branch,
    Loop,
}

/// A translation in progress.
pub struct Emitter<'f> {
    pub func: &'f Func,
    pub writer: Writer,
    pub memories: Memories,
    exprs: SecondaryMap<Value, Option<Expr>>,
    /// The length of the longest chain of nameless operations that ends in each value.
    chains: SecondaryMap<Value, u8>,
    paths: PathCounts,
    needs_detours: bool,
}

impl<'f> Emitter<'f> {
    /// Declares what `func` touches.
    pub fn new(func: &'f Func, interface: &Interface) -> Self {
        let mut writer = Writer::default();
        writer.has_word_pairs = interface.has_word_pairs;
        let memories = Memories::declare(&mut writer, func, interface);
        let (exprs, chains) = (SecondaryMap::new(), SecondaryMap::new());
        Self {
            func,
            writer,
            memories,
            exprs,
            chains,
            paths: PathCounts::default(),
            needs_detours: interface.needs_detours,
        }
    }

    /// What `value` has become.
    pub fn expr(&self, value: Value) -> Expr {
        self.exprs[value].expect("a value is defined before it is used")
    }

    /// Appends the statements of `block` to the open block.
    pub fn block(&mut self, block: &Block) -> Result<()> {
        let visible = self.memories.loaded.len();
        for stmt in &block.stmts {
            if !matches!(stmt, Stmt::Let(_)) {
                self.memories.finish_stores(&mut self.writer);
            }
            match stmt {
                Stmt::Let(value) => self.define(*value),
                Stmt::If(branch) => self.branch(branch),
                Stmt::Loop(repeat) => self.repeat(repeat),
            }?;
        }
        self.memories.finish_stores(&mut self.writer);
        self.memories.loaded.truncate(visible);
        Ok(())
    }

    fn define(&mut self, value: Value) -> Result<()> {
        let inst = &self.func[value];
        if inst.op.has_effect() {
            self.exprs[value] = self.effect(inst)?;
            return Ok(());
        }
        let expr = self.operation(inst)?;
        self.exprs[value] = Some(expr);
        if inst.op.access().is_none() {
            self.paths.define(value, &inst.args);
        }
        match inst.args.iter().map(|&arg| self.chains[arg]).max().unwrap_or(0) {
            LONGEST_CHAIN.. => self.writer.name(expr, value.to_string()),
            chain => self.chains[value] = chain + 1,
        }
        Ok(())
    }

    fn branch(&mut self, branch: &If) -> Result<()> {
        let variables = self.variables(&branch.outputs);
        let mut arm = |arm: &Block| {
            let outer = self.writer.swap_block(naga::Block::new());
            self.block(arm)?;
            self.assign(&variables, &arm.results, Owner::Branch);
            Result::Ok(self.writer.swap_block(outer))
        };
        let (accept, reject) = (arm(&branch.arms[0])?, arm(&branch.arms[1])?);
        self.writer.statement(Statement::If { condition: self.expr(branch.test), accept, reject });
        self.read(&branch.outputs, &variables, branch.arms.each_ref().map(|arm| &arm.results[..]));
        Ok(())
    }

    fn repeat(&mut self, repeat: &Loop) -> Result<()> {
        let variables = self.variables(&repeat.state);
        self.assign(&variables, &repeat.init, Owner::Loop);
        let outer = self.writer.swap_block(naga::Block::new());
        self.read(&repeat.state, &variables, [&repeat.init]);
        self.block(&repeat.head)?;
        self.writer.statement(Statement::If {
            condition: self.expr(repeat.head.results[0]),
            accept: naga::Block::new(),
            reject: naga::Block::from_vec(vec![Statement::Break]),
        });
        self.block(&repeat.body)?;
        self.assign(&variables, &repeat.body.results, Owner::Loop);
        let mut body = self.writer.swap_block(outer);
        if self.needs_detours {
            detours::add(&mut self.writer, &mut body);
        }
        self.writer.statement(Statement::Loop { body, continuing: naga::Block::new(), break_if: None });
        self.read(&repeat.outputs, &variables, [&repeat.init, &repeat.body.results]);
        Ok(())
    }

    fn variables(&mut self, values: &[Value]) -> Vec<Expr> {
        let declare = |&value: &Value| {
            let ty = self.writer.ty(TypeInner::Scalar(scalar(self.func.ty(value))));
            self.writer.local(value.to_string(), ty)
        };
        values.iter().map(declare).collect()
    }

    fn assign(&mut self, variables: &[Expr], values: &[Value], owner: Owner) {
        for (&pointer, &value) in variables.iter().zip(values) {
            let expr = self.expr(value);
            let value = match owner {
                Owner::Branch => expr,
                Owner::Loop => self.paths.entering_loop(&mut self.writer, self.func, value, expr),
            };
            self.writer.statement(Statement::Store { pointer, value });
        }
    }

    /// The variables hold one of the `sources`.
    fn read<const N: usize>(&mut self, values: &[Value], variables: &[Expr], sources: [&[Value]; N]) {
        for (k, (&value, &pointer)) in values.iter().zip(variables).enumerate() {
            self.exprs[value] = Some(self.writer.load(pointer));
            self.paths.define(value, &sources.map(|source| source[k]));
        }
    }
}
