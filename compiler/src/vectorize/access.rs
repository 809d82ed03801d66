//! Finds the loads and the stores of a loop that can be made together, by whole vectors.
//!
//! The lanes of a strided access lie apart, and neighbouring accesses often fill the gaps: the
//! limbs of a wide integer, the parts of a complex number, the channels of a pixel. Such a *group*
//! moves all the memory that it spans, and shuffles sort that into a vector for each *field*.
//! Offsets and steps here count scalars of the accessed type.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::shape::{Shape, Shapes};
use crate::ir::{Access, Block, CHUNK_BYTES, Memory, Op, Stmt, Terms, Type, Value};

/// The greatest step at which lanes are sorted out of consecutive memory.
pub const MOST_INTERLEAVED: u32 = 16;
/// The greatest step and offset in a group, which keeps their arithmetic far from overflow.
const MOST_DISTANCE: i64 = 1 << 16;

/// Where the lanes of an access are.
#[derive(Clone, Copy)]
pub enum Pattern<'g> {
    /// Side by side.
    Consecutive,
    /// In this field of a group.
    Field(&'g Group, u32),
    /// Anywhere.
    Scattered,
}

/// The shuffles that deinterleave the fields of a group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Network {
    /// By unzipping whole vectors. The step is a power of two. Only this can run under a mask.
    Unzip,
    /// Chunk by chunk, for any small step.
    Interleave,
    /// Each lane has a chunk of its own, and squares of those are transposed. The step may be any.
    Transpose,
}

/// Accesses whose lanes are evenly spaced, and that lie within one step.
pub struct Group {
    pub network: Network,
    /// The distance in memory from one lane to the next.
    pub step: i64,
    /// The number of fields, all of which may be touched.
    pub width: u32,
    /// The accesses, each with its field. Stores fill every field, and are made at the last of them.
    pub members: Vec<(Value, u32)>,
    /// Whether they are the parts of single elements.
    pub is_record: bool,
    /// If several groups together cover most of each step, the offset of this one among them. They then share
    /// the prefetches.
    pub place: Option<i64>,
}

/// The groups of one loop.
#[derive(Default)]
pub struct Groups {
    pub all: Vec<Group>,
    fields: FxHashMap<Value, (usize, u32)>,
}

/// What the members of a group have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Stream {
    memory: Memory,
    ty: Type,
    /// The scalars in an element.
    count: u32,
    step: i64,
    terms: Terms,
}

/// An access, and its offset in its stream.
type Member = (Value, i64);

impl Groups {
    /// The groups of a loop's body, whose shapes must be known already.
    pub fn of(shapes: &Shapes, body: &Block) -> Self {
        let mut groups = Self::default();
        groups.block(shapes, body, false);
        groups
    }

    /// The pattern of a load or a store.
    pub fn pattern(&self, shapes: &Shapes, access: Value) -> Pattern<'_> {
        let inst = &shapes.context.func[access];
        let is_packed = inst.op.access().is_some_and(|at| u32::from(at.stride) == inst.ty.bytes());
        match self.fields.get(&access) {
            Some(&(group, field)) => Pattern::Field(&self.all[group], field),
            None if is_packed && shapes.shape(inst.args[0]) == Shape::Step(1) => Pattern::Consecutive,
            None => Pattern::Scattered,
        }
    }

    /// Finds the groups of a block. A group never spans blocks, and between two of its members nothing else
    /// may write its memory, or read what it stores.
    fn block(&mut self, shapes: &Shapes, block: &Block, is_masked: bool) {
        let func = shapes.context.func;
        let mut open = IndexMap::<(Stream, bool), Vec<Member>, FxBuildHasher>::default();
        for stmt in &block.stmts {
            let (touched, member) = match *stmt {
                Stmt::Let(value) => match func[value].op {
                    Op::Load(at) => (Some((at.memory, false)), stream(shapes, value, at)),
                    Op::Store(at) => {
                        (Some((at.memory, true)), stream(shapes, value, at).filter(|_| !is_masked))
                    }
                    _ => continue,
                },
                _ => (None, None),
            };
            if !matches!(touched, Some((Memory::Input(_), _))) {
                let ends = |(other, stores): &(Stream, bool), _: &mut Vec<Member>| match touched {
                    None => !matches!(other.memory, Memory::Input(_)),
                    Some((memory, is_store)) if memory == other.memory && (is_store || *stores) => {
                        is_store != *stores || member.as_ref().is_none_or(|(own, _)| own != other)
                    }
                    Some(_) => false,
                };
                open.extract_if(.., ends).for_each(|(key, members)| self.add(shapes, key, members));
            }
            if let (Some((_, is_store)), Some((stream, member))) = (touched, member) {
                open.entry((stream, is_store)).or_default().push(member);
            }
            let diverges = match stmt {
                Stmt::Let(_) => false,
                Stmt::If(branch) => shapes.is_varying(branch.test),
                Stmt::Loop(repeat) => shapes.is_varying(repeat.head.results[0]),
            };
            stmt.blocks().for_each(|inner| self.block(shapes, inner, is_masked || diverges));
        }
        open.into_iter().for_each(|(key, members)| self.add(shapes, key, members));
    }

    fn add(&mut self, shapes: &Shapes, (stream, is_store): (Stream, bool), mut members: Vec<Member>) {
        if is_store {
            let runs = members.chunk_by(|a, b| a.1 + 1 == b.1);
            // A store that is put off must not pass a later one to the same place.
            if runs.clone().count() == 1 || members.is_sorted_by(|a, b| a.1 < b.1) {
                runs.for_each(|run| self.add_stores(&stream, run));
            }
            return;
        }
        members.sort_by_key(|member| member.1);
        let (count, mut rest) = (i64::from(stream.count), &members[..]);
        while let Some(&(_, first)) = rest.first() {
            // What lies between two loaded elements can be loaded too.
            let start = first - first.rem_euclid(count);
            let (near, far) =
                rest.split_at(rest.partition_point(|member| member.1 < start + stream.step.abs()));
            let last = near[near.len() - 1].1;
            self.add_loads(shapes, &stream, near, start..last - last.rem_euclid(count) + count);
            rest = far;
        }
    }

    fn add_loads(&mut self, shapes: &Shapes, stream: &Stream, loads: &[Member], span: std::ops::Range<i64>) {
        let (chunk, width, distance) = (stream.chunk(), span.end - span.start, stream.step.abs());
        if stream.unzips() && (width == distance || shapes.context.isa.can_mask(stream.ty)) {
            self.push(stream, Network::Unzip, span, loads);
        } else if distance > chunk && width >= chunk {
            let mut rest = loads;
            while let Some(&(_, first)) = rest.first() {
                let start = first.min(span.end - chunk);
                let (near, far) = rest.split_at(rest.partition_point(|load| load.1 < start + chunk));
                if near.len() > 1 {
                    let place = (2 * width > distance).then_some(start - span.start);
                    self.push(stream, Network::Transpose, start..start + chunk, near).place = place;
                }
                rest = far;
            }
        } else if distance <= MOST_INTERLEAVED.into() && distance < chunk * loads.len() as i64 {
            self.push(stream, Network::Interleave, span, loads);
        }
    }

    fn add_stores(&mut self, stream: &Stream, run: &[Member]) {
        let (chunk, len) = (stream.chunk() as usize, run.len());
        let mut push = |network, stores: &[Member]| {
            let is_part = network == Network::Transpose && 2 * len as i64 > stream.step;
            self.push(stream, network, stores[0].1..stores[0].1 + stores.len() as i64, stores).place =
                is_part.then_some(stores[0].1 - run[0].1)
        };
        if len as i64 == stream.step && (stream.unzips() || len <= chunk) {
            push(if stream.unzips() { Network::Unzip } else { Network::Interleave }, run);
        } else if (chunk as i64..=stream.step).contains(&(len as i64)) {
            // The last square overlaps the one before. A store in both is the one that triggers the earlier
            // square, so that square is added later and claims it.
            for first in (0..len).step_by(chunk).rev() {
                push(Network::Transpose, &run[first.min(len - chunk)..][..chunk]);
            }
        }
    }

    fn push(
        &mut self,
        stream: &Stream,
        network: Network,
        span: std::ops::Range<i64>,
        members: &[Member],
    ) -> &mut Group {
        let members = Vec::from_iter(members.iter().map(|&(value, at)| (value, (at - span.start) as u32)));
        self.fields.extend(members.iter().map(|&(value, field)| (value, (self.all.len(), field))));
        let (width, is_record) = ((span.end - span.start) as u32, stream.is_record());
        self.all.push_mut(Group { network, step: stream.step, width, members, is_record, place: None })
    }
}

impl Stream {
    /// The scalars in a chunk.
    fn chunk(&self) -> i64 {
        (CHUNK_BYTES / self.ty.bytes()).into()
    }

    fn is_record(&self) -> bool {
        self.step == self.count.into()
    }

    /// Lanes of a word or more are unzipped by one instruction.
    fn unzips(&self) -> bool {
        let most = if self.is_record() { MOST_INTERLEAVED } else { 4 };
        self.ty.bytes() >= 4 && (2..=most.into()).contains(&self.step) && self.step.count_ones() == 1
    }
}

/// The stream of an access and its offset there, if it is strided and may be grouped.
fn stream(shapes: &Shapes, access: Value, at: Access) -> Option<(Stream, Member)> {
    let (func, inst) = (shapes.context.func, &shapes.context.func[access]);
    let (index, ty, size) = (inst.args[0], inst.ty, inst.ty.bytes() as u16);
    let Shape::Step(step) = shapes.shape(index) else { return None };
    // Another thread may be writing between the lanes of an output.
    let is_shared = matches!((inst.op, at.memory), (Op::Load(_), Memory::Output(_)));
    let is_whole = at.stride.is_multiple_of(size) && at.offset.is_multiple_of(size) && at.offset < at.stride;
    let count = at.stride / size;
    let scalars = |elements: u64| {
        (elements as i64).checked_mul(count.into()).filter(|x| (-MOST_DISTANCE..MOST_DISTANCE).contains(x))
    };
    let step = scalars(step).filter(|step| step.abs() > 1 && is_whole && !is_shared && ty != Type::Bool)?;
    let (terms, constant) = func.linear(index);
    let offset = scalars(constant as u64)? + i64::from(at.offset / size);
    Some((Stream { memory: at.memory, ty, count: count.into(), step, terms }, (access, offset)))
}
