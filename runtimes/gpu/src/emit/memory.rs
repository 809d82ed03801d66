//! Declares each memory as an array of the widest cells that its accesses allow, and reaches into it.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use accfuse_compiler::ir::{Access, Func, Memory, Op, Type};
use accfuse_compiler::{Error, Result};
use naga::{
    AddressSpace, ArraySize, AtomicFunction, BinaryOperator, Expression, Scalar, Span, Statement,
    StorageAccess, StructMember, TypeInner, VectorSize,
};

use super::Interface;
use super::writer::{Expr, Writer, scalar};

/// The variables that a function touches.
pub struct Memories {
    arrays: BTreeMap<Memory, Array>,
    arguments: Option<Expr>,
    argument_words: u32,
}

struct Array {
    pointer: Expr,
    cell: Cell,
}

/// An element of an array: one scalar, or a vector of them.
#[derive(Clone, Copy)]
struct Cell {
    scalar: Type,
    bytes: u32,
    is_atomic: bool,
}

impl Cell {
    /// The best cell for one access of type `ty`.
    fn of(op: Op, access: Access, ty: Type) -> Self {
        let is_aligned = u32::from(access.stride | access.offset) % ty.bytes() == 0;
        let scalar = if is_aligned { ty } else { Type::U32 };
        let is_atomic = matches!(op, Op::AtomicMin(_) | Op::Atomic(..));
        // The limbs of a wide element go in vectors, so that the driver moves up to 16 bytes at once.
        let is_column = matches!(access.memory, Memory::Input(_) | Memory::Output(_));
        let bytes =
            if is_column && !is_atomic { 1 << (access.stride | 16).trailing_zeros() } else { scalar.bytes() };
        Self { scalar, bytes, is_atomic }
    }

    /// The best cell that serves the accesses of both.
    fn merge(self, other: Self) -> Self {
        let narrower = Type::uint(self.scalar.bits().min(other.scalar.bits()));
        Self {
            scalar: if self.scalar == other.scalar { self.scalar } else { narrower },
            bytes: self.bytes.min(other.bytes),
            is_atomic: self.is_atomic || other.is_atomic,
        }
    }

    fn is_vector(self) -> bool {
        self.bytes > self.scalar.bytes()
    }

    fn ty(self) -> TypeInner {
        let scalar = scalar(self.scalar);
        match self.bytes / self.scalar.bytes() {
            1 if self.is_atomic => TypeInner::Atomic(scalar),
            1 => TypeInner::Scalar(scalar),
            2 => TypeInner::Vector { size: VectorSize::Bi, scalar },
            _ => TypeInner::Vector { size: VectorSize::Quad, scalar },
        }
    }
}

impl Memories {
    /// Declares every memory that `func` touches, and its arguments.
    pub fn declare(w: &mut Writer, func: &Func, interface: &Interface) -> Self {
        let mut cells = BTreeMap::<Memory, Cell>::new();
        for inst in func.insts.values() {
            if let Some(access) = inst.op.access() {
                let cell = Cell::of(inst.op, access, inst.ty);
                cells.entry(access.memory).and_modify(|known| *known = known.merge(cell)).or_insert(cell);
            }
        }
        // The buffers come first in the order of memories, so a position there is a binding.
        let declare = |(binding, (&memory, &cell))| {
            (memory, Array { pointer: declare_array(w, func, memory, cell, binding), cell })
        };
        let arrays = (0..).zip(&cells).map(declare).collect();
        let mut memories = Self { arrays, arguments: None, argument_words: interface.argument_words };
        if interface.argument_words > 0 {
            memories.arguments = Some(declare_arguments(w, interface, memories.bindings().len() as u32));
        }
        memories
    }

    /// The memory at each binding.
    pub fn bindings(&self) -> Vec<Memory> {
        self.arrays.keys().copied().filter(|&memory| memory <= Memory::Status).collect()
    }

    /// [`Op::Argument`].
    pub fn argument(&self, w: &mut Writer, word: u32, ty: Type) -> Result<Expr> {
        let Some(arguments) = self.arguments.filter(|_| word + ty.bytes() / 4 <= self.argument_words) else {
            return Err(Error::internal(format!("a shader has no argument at word {word}")));
        };
        Ok(w.join(ty, |w, k| {
            let pointer = w.member(arguments, word + k);
            w.load(pointer)
        }))
    }

    /// [`Op::Load`].
    pub fn load(&self, w: &mut Writer, access: Access, ty: Type, index: Expr) -> Expr {
        let array = &self.arrays[&access.memory];
        let load = |w: &mut Writer, word| {
            let (pointer, component) = array.locate(w, access, index, word);
            let cell = w.load(pointer);
            component.map_or(cell, |component| w.member(cell, component))
        };
        if array.cell.scalar.bits() < ty.bits() {
            return w.join(ty, load);
        }
        let loaded = load(w, 0);
        w.bitcast(loaded, array.cell.scalar, ty)
    }

    /// [`Op::Store`].
    pub fn store(&self, w: &mut Writer, access: Access, ty: Type, index: Expr, value: Expr) {
        let array = &self.arrays[&access.memory];
        let scalar = array.cell.scalar;
        for word in 0..ty.bits() / scalar.bits() {
            let value = if scalar.bits() < ty.bits() {
                w.split(value, ty, word)
            } else {
                w.bitcast(value, ty, scalar)
            };
            let (cell, component) = array.locate(w, access, index, word);
            let pointer = component.map_or(cell, |component| w.member(cell, component));
            w.statement(Statement::Store { pointer, value });
        }
    }

    /// An atomic operation on a word.
    pub fn update(&self, w: &mut Writer, access: Access, fun: AtomicFunction, index: Expr, value: Expr) {
        let (pointer, _) = self.arrays[&access.memory].locate(w, access, index, 0);
        w.statement(Statement::Atomic { pointer, fun, value, result: None });
    }
}

impl Array {
    /// A pointer to the cell that holds a word of an element, and its component if the cell is a vector.
    fn locate(&self, w: &mut Writer, access: Access, mut index: Expr, word: u32) -> (Expr, Option<u32>) {
        let (cell, offset) = (self.cell, u32::from(access.offset) + 4 * word);
        let steps = [
            (BinaryOperator::Multiply, u32::from(access.stride) / cell.bytes, 1),
            (BinaryOperator::Add, offset / cell.bytes, 0),
        ];
        for (op, operand, _) in steps.into_iter().filter(|(_, operand, neutral)| operand != neutral) {
            let operand = w.word(operand);
            index = w.binary(op, index, operand);
        }
        let component = cell.is_vector().then(|| offset % cell.bytes / cell.scalar.bytes());
        (w.expr(Expression::Access { base: self.pointer, index }), component)
    }
}

fn declare_array(w: &mut Writer, func: &Func, memory: Memory, cell: Cell, binding: u32) -> Expr {
    let size = match memory {
        Memory::Shared(id) | Memory::Private(id) => {
            let cells = func.scratch[id as usize].div_ceil(cell.bytes);
            ArraySize::Constant(NonZeroU32::new(cells).unwrap_or(NonZeroU32::MIN))
        }
        _ => ArraySize::Dynamic,
    };
    let base = w.ty(cell.ty());
    let ty = w.ty(TypeInner::Array { base, size, stride: cell.bytes });
    let mut buffer = |name, access| w.global(name, AddressSpace::Storage { access }, Some(binding), ty);
    let writable = StorageAccess::LOAD | StorageAccess::STORE;
    match memory {
        Memory::Input(id) => buffer(format!("input{id}"), StorageAccess::LOAD),
        Memory::Output(id) => buffer(format!("output{id}"), writable),
        Memory::Status => buffer("status".into(), writable),
        Memory::Shared(id) => w.global(format!("shared{id}"), AddressSpace::WorkGroup, None, ty),
        Memory::Private(id) => w.local(format!("private{id}"), ty),
    }
}

/// The words are members of a struct, since a uniform buffer would spread an array over 16 bytes each.
fn declare_arguments(w: &mut Writer, interface: &Interface, binding: u32) -> Expr {
    let (space, binding, words) = match interface.has_immediates {
        true => (AddressSpace::Immediate, None, interface.argument_words),
        false => (AddressSpace::Uniform, Some(binding), interface.argument_words.next_multiple_of(4)),
    };
    let word = w.ty(TypeInner::Scalar(Scalar::U32));
    let member = |k| StructMember { name: Some(format!("word{k}")), ty: word, binding: None, offset: 4 * k };
    let inner = TypeInner::Struct { members: (0..words).map(member).collect(), span: 4 * words };
    let ty = w.module.types.insert(naga::Type { name: Some("Arguments".into()), inner }, Span::UNDEFINED);
    w.global("arguments".into(), space, binding, ty)
}
