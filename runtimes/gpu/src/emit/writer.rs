//! Appends types, expressions and statements to the one function of a module.

use accfuse_compiler::ir::Type;
use naga::{
    BinaryOperator, Binding, Block, BuiltIn, Expression, Handle, Literal, Range, Scalar, ScalarKind, Span,
    Statement, TypeInner, VectorSize,
};

/// An expression of the function.
pub type Expr = Handle<Expression>;

/// A module under construction.
#[derive(Default)]
pub struct Writer {
    pub module: naga::Module,
    /// See [`Interface::has_word_pairs`](super::Interface::has_word_pairs).
    pub has_word_pairs: bool,
    function: naga::Function,
    /// The innermost open block.
    block: Block,
}

/// naga's name for `ty`.
pub fn scalar(ty: Type) -> Scalar {
    let kind = match ty {
        Type::Bool => ScalarKind::Bool,
        Type::Int { signed: true, .. } => ScalarKind::Sint,
        Type::Int { signed: false, .. } => ScalarKind::Uint,
        Type::Record { .. } => unreachable!("a record is not legal"),
        Type::F32 | Type::F64 => ScalarKind::Float,
    };
    Scalar { kind, width: ty.bytes() as u8 }
}

/// A vector of `u32`s.
pub fn words(size: VectorSize) -> TypeInner {
    TypeInner::Vector { size, scalar: Scalar::U32 }
}

impl Writer {
    /// The module, with the function as its entry point.
    pub fn finish(mut self, workgroup_size: u32) -> naga::Module {
        self.statement(Statement::Return { value: None });
        self.module.entry_points.push(naga::EntryPoint {
            name: "main".into(),
            stage: naga::ShaderStage::Compute,
            early_depth_test: None,
            workgroup_size: [workgroup_size, 1, 1],
            workgroup_size_overrides: None,
            function: naga::Function { name: Some("main".into()), body: self.block, ..self.function },
            mesh_info: None,
            task_payload: None,
            incoming_ray_payload: None,
        });
        self.module
    }

    /// Declares a type that has no name.
    pub fn ty(&mut self, inner: TypeInner) -> Handle<naga::Type> {
        self.module.types.insert(naga::Type { name: None, inner }, Span::UNDEFINED)
    }

    /// Declares a variable of the module, and points to it. A binding is in group 0.
    pub fn global(
        &mut self,
        name: String,
        space: naga::AddressSpace,
        binding: Option<u32>,
        ty: Handle<naga::Type>,
    ) -> Expr {
        let variable = naga::GlobalVariable {
            name: Some(name),
            space,
            binding: binding.map(|binding| naga::ResourceBinding { group: 0, binding }),
            ty,
            init: None,
            memory_decorations: naga::MemoryDecorations::empty(),
        };
        let variable = self.module.global_variables.append(variable, Span::UNDEFINED);
        self.expr(Expression::GlobalVariable(variable))
    }

    /// Declares a variable of the function, and points to it.
    pub fn local(&mut self, name: String, ty: Handle<naga::Type>) -> Expr {
        let variable = naga::LocalVariable { name: Some(name), ty, init: None };
        let variable = self.function.local_variables.append(variable, Span::UNDEFINED);
        self.expr(Expression::LocalVariable(variable))
    }

    /// One of the values that the device gives each invocation.
    pub fn built_in(&mut self, name: &str, built_in: BuiltIn, ty: TypeInner) -> Expr {
        let (ty, binding) = (self.ty(ty), Some(Binding::BuiltIn(built_in)));
        let arguments = &mut self.function.arguments;
        let index = arguments.iter().position(|argument| argument.binding == binding).unwrap_or_else(|| {
            arguments.push(naga::FunctionArgument { name: Some(name.into()), ty, binding });
            arguments.len() - 1
        });
        self.expr(Expression::FunctionArgument(index as u32))
    }

    /// The number of workgroups along each dimension of the launch.
    pub fn group_counts(&mut self) -> Expr {
        self.built_in("groups", BuiltIn::NumWorkGroups, words(VectorSize::Tri))
    }

    /// A 1 that the driver's compiler cannot know: no launch has a third dimension.
    pub fn opaque_one(&mut self) -> Expr {
        let groups = self.group_counts();
        self.member(groups, 2)
    }

    /// Evaluates an expression at the end of the open block.
    pub fn expr(&mut self, expression: Expression) -> Expr {
        let is_everywhere = expression.needs_pre_emit();
        let expr = self.function.expressions.append(expression, Span::UNDEFINED);
        if !is_everywhere {
            self.statement(Statement::Emit(Range::new_from_bounds(expr, expr)));
        }
        expr
    }

    /// An expression that a statement evaluates.
    pub fn result(&mut self, expression: Expression, statement: impl FnOnce(Expr) -> Statement) -> Expr {
        let result = self.function.expressions.append(expression, Span::UNDEFINED);
        self.statement(statement(result));
        result
    }

    /// Makes a writer of text give `expr` a line of its own.
    pub fn name(&mut self, expr: Expr, name: String) {
        if !self.function.expressions[expr].needs_pre_emit() {
            self.function.named_expressions.insert(expr, name);
        }
    }

    /// Appends a statement to the open block.
    pub fn statement(&mut self, statement: Statement) {
        self.block.push(statement, Span::UNDEFINED);
    }

    /// Makes `block` the open one, and gives the one that was.
    pub fn swap_block(&mut self, block: Block) -> Block {
        std::mem::replace(&mut self.block, block)
    }

    /// The constant with these bits.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Expr {
        let literal = match ty {
            // naga has no literal for a NaN or an infinity.
            _ if ty.is_float() && !ty.float_value(bits).is_finite() => {
                return self.join(ty, |writer, k| writer.word((bits >> (32 * k)) as u32));
            }
            Type::Bool => Literal::Bool(bits != 0),
            Type::F32 => Literal::F32(f32::from_bits(bits as u32)),
            Type::F64 => Literal::F64(f64::from_bits(bits)),
            Type::U64 => Literal::U64(bits),
            Type::I64 => Literal::I64(bits as i64),
            Type::I32 => Literal::I32(bits as i32),
            _ => Literal::U32(bits as u32),
        };
        self.expr(Expression::Literal(literal))
    }

    /// A constant `u32`.
    pub fn word(&mut self, word: u32) -> Expr {
        self.constant(Type::U32, word.into())
    }

    /// An operation on two operands.
    pub fn binary(&mut self, op: BinaryOperator, left: Expr, right: Expr) -> Expr {
        self.expr(Expression::Binary { op, left, right })
    }

    /// A component or a member of `base`, or a pointer to one if `base` is a pointer.
    pub fn member(&mut self, base: Expr, index: u32) -> Expr {
        self.expr(Expression::AccessIndex { base, index })
    }

    /// What `pointer` points to.
    pub fn load(&mut self, pointer: Expr) -> Expr {
        self.expr(Expression::Load { pointer })
    }

    /// The bits of `expr`, which is a `from`, as a `to`.
    pub fn bitcast(&mut self, expr: Expr, from: Type, to: Type) -> Expr {
        if from == to { expr } else { self.reinterpret(expr, TypeInner::Scalar(scalar(to))) }
    }

    /// Word `k` of `expr`, which is a `ty`.
    pub fn split(&mut self, expr: Expr, ty: Type, k: u32) -> Expr {
        if ty.bits() == 32 {
            return self.bitcast(expr, ty, Type::U32);
        }
        if ty.is_float() || self.has_word_pairs && k == 1 {
            let pair = self.reinterpret(expr, words(VectorSize::Bi));
            return self.member(pair, k);
        }
        let (whole, bits) = (self.bitcast(expr, ty, Type::U64), self.word(32 * k));
        let expr = self.binary(BinaryOperator::ShiftRight, whole, bits);
        self.expr(Expression::As { expr, target: Scalar::U32 })
    }

    /// The `ty` whose words, least significant first, are `word(0)` and perhaps `word(1)`.
    pub fn join(&mut self, ty: Type, mut word: impl FnMut(&mut Self, u32) -> Expr) -> Expr {
        let low = word(self, 0);
        if ty.bits() == 32 {
            return self.bitcast(low, Type::U32, ty);
        }
        let halves = [low, word(self, 1)];
        if ty.is_float() || self.has_word_pairs {
            let pair = self.ty(words(VectorSize::Bi));
            let pair = self.expr(Expression::Compose { ty: pair, components: halves.into() });
            return self.reinterpret(pair, TypeInner::Scalar(scalar(ty)));
        }
        let [low, high] = halves.map(|expr| self.expr(Expression::As { expr, target: Scalar::U64 }));
        let bits = self.word(32);
        let high = self.binary(BinaryOperator::ShiftLeft, high, bits);
        let whole = self.binary(BinaryOperator::InclusiveOr, high, low);
        self.bitcast(whole, Type::U64, ty)
    }

    fn reinterpret(&mut self, expr: Expr, ty: TypeInner) -> Expr {
        let ty = self.ty(ty);
        self.expr(Expression::Bitcast { expr, ty })
    }
}
