//! A cache of bind groups, since making one costs more than recording a dispatch.
//!
//! A bind group keeps its buffers alive, so it is forgotten when the backend lets go of one of them.

use std::ops::{Deref, Range};
use std::sync::Arc;

use accfuse_compiler::Result;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wgpu::{BindGroup, BindGroupLayout, BindingResource, Buffer, BufferBinding, BufferSize};

use crate::context::Context;

const MOST_GROUPS: usize = 2048;

/// Some bytes of a buffer.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct BufferRange {
    pub buffer: Buffer,
    pub bytes: Range<u64>,
}

pub type BufferRanges = SmallVec<[BufferRange; 6]>;

#[derive(Default)]
pub struct BindGroups(Mutex<FxHashMap<(BindGroupLayout, BufferRanges), BindGroup>>);

/// A buffer that may be bound. Dropping it removes the bind groups that have it from the cache.
pub struct Bindable {
    pub buffer: Buffer,
    pub groups: Arc<BindGroups>,
}

impl Bindable {
    pub fn whole(&self) -> BufferRange {
        BufferRange { buffer: self.buffer.clone(), bytes: 0..self.buffer.size() }
    }
}

impl Deref for Bindable {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        &self.buffer
    }
}

impl Drop for Bindable {
    fn drop(&mut self) {
        self.groups.0.lock().retain(|(_, ranges), _| ranges.iter().all(|range| range.buffer != self.buffer));
    }
}

impl Context {
    /// The group that binds these ranges in order. Each must be of a [`Bindable`].
    pub fn bind_group(&self, layout: &BindGroupLayout, ranges: BufferRanges) -> Result<BindGroup> {
        let key = (layout.clone(), ranges);
        if let Some(group) = self.groups.0.lock().get(&key) {
            return Ok(group.clone());
        }
        let entries: SmallVec<[_; 8]> = key.1.iter().zip(0..).map(entry).collect();
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
        let group = self.catching(|| Ok(self.device.create_bind_group(&descriptor)))?;
        drop(entries);
        self.counters.gpu_allocations.add(1);
        let mut groups = self.groups.0.lock();
        if groups.len() >= MOST_GROUPS {
            groups.clear();
        }
        groups.insert(key, group.clone());
        Ok(group)
    }
}

fn entry((BufferRange { buffer, bytes }, binding): (&BufferRange, u32)) -> wgpu::BindGroupEntry<'_> {
    let range = BufferBinding { buffer, offset: bytes.start, size: BufferSize::new(bytes.end - bytes.start) };
    wgpu::BindGroupEntry { binding, resource: BindingResource::Buffer(range) }
}
