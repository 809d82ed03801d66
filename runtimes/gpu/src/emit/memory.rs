//! Loads and stores. Each memory is declared as an array of the widest *cells* that its accesses allow, up
//! to a vector of 16 bytes, and neighbouring accesses to one cell are merged.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use accfuse_compiler::ir::{Access, Func, Memory, Op, Type};
use accfuse_compiler::{Error, Result};
use indexmap::IndexMap;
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
    has_immediates: bool,
    /// The cells of inputs that the open blocks have loaded, oldest first.
    pub loaded: IndexMap<Address, Expr>,
    /// The cell of any other memory that was loaded last, while nothing can have changed it.
    latest: Option<(Address, Expr)>,
    /// For each output, the cell whose components are being stored, so that it goes in one access.
    unstored: BTreeMap<Memory, (Address, Vec<Option<Expr>>)>,
}

/// A cell of a memory: `index * scale + offset`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Address {
    memory: Memory,
    index: Expr,
    scale: u32,
    offset: u32,
}

#[derive(Clone, Copy)]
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
        // The limbs of a wide element, or the elements of a run, go in vectors, so that the driver moves up to 16 bytes at once.
        let has_cells = matches!(access.memory, Memory::Input(_) | Memory::Output(_) | Memory::Shared(_));
        let bytes =
            if has_cells && !is_atomic { 1 << (access.stride | 16).trailing_zeros() } else { scalar.bytes() };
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
        let mut memories = Self {
            arrays,
            arguments: None,
            argument_words: interface.argument_words,
            has_immediates: interface.has_immediates,
            loaded: IndexMap::new(),
            latest: None,
            unstored: BTreeMap::new(),
        };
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
            let loaded = w.load(pointer);
            if self.has_immediates {
                return loaded;
            }
            // Mesa 22.3 takes exponential time over branches that depend on a uniform buffer alone.
            let one = w.opaque_one();
            w.binary(BinaryOperator::Multiply, loaded, one)
        }))
    }

    /// [`Op::Load`].
    pub fn load(&mut self, w: &mut Writer, access: Access, ty: Type, index: Expr) -> Expr {
        self.finish_store(w, access.memory);
        let array = &self.arrays[&access.memory];
        let mut load = |w: &mut Writer, word| {
            let (address, component) = array.locate(access, index, word);
            let mut fetch = || {
                let pointer = array.pointer(w, address);
                w.load(pointer)
            };
            let cell = match access.memory {
                Memory::Input(_) => *self.loaded.entry(address).or_insert_with(fetch),
                _ => {
                    let known = self.latest.filter(|latest| latest.0 == address);
                    self.latest.insert(known.unwrap_or_else(|| (address, fetch()))).1
                }
            };
            component.map_or(cell, |component| w.member(cell, component))
        };
        if array.cell.scalar.bits() < ty.bits() {
            return w.join(ty, load);
        }
        let loaded = load(w, 0);
        w.bitcast(loaded, array.cell.scalar, ty)
    }

    /// [`Op::Store`]. A store of one component waits for the rest of its cell, or for
    /// [`Self::finish_stores`].
    pub fn store(&mut self, w: &mut Writer, access: Access, ty: Type, index: Expr, value: Expr) {
        let (memory, array) = (access.memory, self.arrays[&access.memory]);
        let scalar = array.cell.scalar;
        self.latest = None;
        for word in 0..ty.bits() / scalar.bits() {
            let value = if scalar.bits() < ty.bits() {
                w.split(value, ty, word)
            } else {
                w.bitcast(value, ty, scalar)
            };
            let (address, component) = array.locate(access, index, word);
            let Some(component) = component else {
                let pointer = array.pointer(w, address);
                w.statement(Statement::Store { pointer, value });
                continue;
            };
            if self.unstored.get(&memory).is_some_and(|(waiting, _)| *waiting != address) {
                self.finish_store(w, memory);
            }
            let empty = || (address, vec![None; (array.cell.bytes / scalar.bytes()) as usize]);
            self.unstored.entry(memory).or_insert_with(empty).1[component as usize] = Some(value);
        }
    }

    /// Makes every store that is waiting. None may wait past a branch, a loop or a barrier.
    pub fn finish_stores(&mut self, w: &mut Writer) {
        self.latest = None;
        while let Some(&memory) = self.unstored.keys().next() {
            self.finish_store(w, memory);
        }
    }

    fn finish_store(&mut self, w: &mut Writer, memory: Memory) {
        let Some((address, values)) = self.unstored.remove(&memory) else { return };
        let array = &self.arrays[&memory];
        let cell = array.pointer(w, address);
        if let Some(components) = values.iter().copied().collect() {
            let ty = w.ty(array.cell.ty());
            let value = w.expr(Expression::Compose { ty, components });
            return w.statement(Statement::Store { pointer: cell, value });
        }
        for (component, value) in (0..).zip(values).filter_map(|(k, value)| Some((k, value?))) {
            let pointer = w.member(cell, component);
            w.statement(Statement::Store { pointer, value });
        }
    }

    /// An atomic operation on a word, which gives the old one.
    pub fn update(
        &mut self,
        w: &mut Writer,
        access: Access,
        fun: AtomicFunction,
        [index, value]: [Expr; 2],
    ) -> Expr {
        self.latest = None;
        let array = &self.arrays[&access.memory];
        let pointer = array.pointer(w, array.locate(access, index, 0).0);
        let ty = w.ty(TypeInner::Scalar(scalar(array.cell.scalar)));
        let old = Expression::AtomicResult { ty, comparison: false };
        w.result(old, |result| Statement::Atomic { pointer, fun, value, result: Some(result) })
    }
}

impl Array {
    /// The cell that holds a word of an element, and its component if the cell is a vector.
    fn locate(&self, access: Access, index: Expr, word: u32) -> (Address, Option<u32>) {
        let (cell, byte) = (self.cell, u32::from(access.offset) + 4 * word);
        let (scale, offset) = (u32::from(access.stride) / cell.bytes, byte / cell.bytes);
        let component = cell.is_vector().then(|| byte % cell.bytes / cell.scalar.bytes());
        (Address { memory: access.memory, index, scale, offset }, component)
    }

    fn pointer(&self, w: &mut Writer, Address { mut index, scale, offset, .. }: Address) -> Expr {
        let steps = [(BinaryOperator::Multiply, scale, 1), (BinaryOperator::Add, offset, 0)];
        for (op, operand, _) in steps.into_iter().filter(|(_, operand, neutral)| operand != neutral) {
            let operand = w.word(operand);
            index = w.binary(op, index, operand);
        }
        w.expr(Expression::Access { base: self.pointer, index })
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
