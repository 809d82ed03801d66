//! Prints the scalar IR, for plans and for the messages of the verifier.

use std::fmt::{self, Display, Formatter};

use super::{Block, Func, Op, Stmt, Type, Value};
use crate::list;

impl Display for Func {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "fn({}) {{", self.typed(&self.params))?;
        self.print_block(f, &self.body, 1, "return")?;
        f.write_str("}")?;
        self.callees.iter().enumerate().try_for_each(|(k, callee)| write!(f, "\ncallee {k}: {callee}"))
    }
}

impl Func {
    fn typed(&self, values: &[Value]) -> String {
        list(values.iter().map(|&value| match self[value].lanes {
            1 => format!("{value}: {}", self.ty(value)),
            lanes => format!("{value}: {}x{lanes}", self.ty(value)),
        }))
    }

    fn print_block(&self, f: &mut Formatter, block: &Block, depth: usize, exit: &str) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for stmt in &block.stmts {
            f.write_str(&indent)?;
            let is_store = matches!(stmt, Stmt::Let(value) if self[*value].op.has_effect() && self[*value].op != Op::Observe);
            if !is_store && !stmt.outputs().is_empty() {
                write!(f, "{} = ", self.typed(stmt.outputs()))?;
            }
            match stmt {
                Stmt::Let(value) => self.print_inst(f, *value)?,
                Stmt::If(branch) => {
                    writeln!(f, "if {} {{", branch.test)?;
                    self.print_block(f, &branch.arms[0], depth + 1, "yield")?;
                    if branch.arms[1] != Block::default() {
                        writeln!(f, "{indent}}} else {{")?;
                        self.print_block(f, &branch.arms[1], depth + 1, "yield")?;
                    }
                    writeln!(f, "{indent}}}")?;
                }
                Stmt::Loop(repeat) => {
                    writeln!(
                        f,
                        "loop {:?} ({}) from ({}) {{",
                        repeat.kind,
                        list(&repeat.state),
                        list(&repeat.init)
                    )?;
                    self.print_block(f, &repeat.head, depth + 1, "while")?;
                    self.print_block(f, &repeat.body, depth + 1, "next")?;
                    writeln!(f, "{indent}}}")?;
                }
            }
        }
        if !block.results.is_empty() {
            writeln!(f, "{indent}{exit} {}", list(&block.results))?;
        }
        Ok(())
    }

    fn print_inst(&self, f: &mut Formatter, value: Value) -> fmt::Result {
        let inst = &self[value];
        let name = format!("{:?}", inst.op).to_lowercase();
        match (inst.op, inst.op.access()) {
            (Op::Const(bits), _) if inst.ty == Type::Bool => writeln!(f, "{}", bits != 0),
            (Op::Const(bits), _) if inst.ty.is_float() => writeln!(f, "{:?}", inst.ty.float_value(bits)),
            (Op::Const(bits), _) => writeln!(f, "{}", inst.ty.int_value(bits)),
            (Op::Read { slot, .. }, _) => writeln!(f, "read {slot} at ({})", list(&inst.args)),
            (Op::Invoke(callee, access), _) => {
                writeln!(f, "invoke {callee} on {:?}[{}]", access.memory, list(&inst.args))
            }
            (_, Some(access)) => {
                let verb = name.split('(').next().unwrap_or_default();
                let address = format!("{} * {} + {}", inst.args[0], access.stride, access.offset);
                writeln!(f, "{verb} {:?}[{address}] {}", access.memory, list(&inst.args[1..]))
            }
            _ => writeln!(f, "{name} {}", list(&inst.args)),
        }
    }
}
