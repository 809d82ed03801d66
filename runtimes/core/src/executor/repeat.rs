//! The fast path for a launch that a loop makes at every step, on a CPU.
//!
//! If one pass does all the work, the loop keeps that pass's code and reuses the memory of its outputs. The
//! code is right only for arguments that satisfy its assumptions. So those are proved for a range of each
//! argument that changes, and the range grows geometrically while the proofs hold. A loop counter then
//! needs few proofs.

use std::borrow::Cow;
use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::fault::byte_count;
use accfuse_compiler::ir::Type;
use accfuse_compiler::kernel::Kernel;
use accfuse_compiler::plan::{Launch, Register, Source};

use super::frame::{Frame, History};
use super::launch::{Context, Launcher, Specialised};
use crate::{Addresses, Column, Device, Input};

/// The least that a launch is taken to cost, in positions.
const LEAST_POSITIONS: u64 = 256;
/// All the runs together must cover this many times the positions that make a single launch worth a
/// variant.
const VARIANT_WORK_FACTOR: u64 = 8;

pub(super) struct CachedLaunch<D: Device> {
    arguments: Vec<u64>,
    /// The arguments that change, each with its register.
    changing: Vec<(usize, Register)>,
    /// The least and the greatest arguments that `chosen` is right for.
    bounds: [Vec<u64>; 2],
    /// When an argument leaves the bounds, how far past it the next ones are to reach.
    reach: u64,
    /// The pass and its code, unless several passes are needed.
    chosen: Option<(usize, Specialised<D>)>,
    /// How many more runs it takes until a specialised variant is worth compiling.
    countdown: u64,
    /// The type of each output of the pass, and whether it has an element for each position. The others have one for each row.
    types: Vec<(Type, bool)>,
    /// Those outputs, while it runs. A scan has extra ones that are no outputs of the launch, and those
    /// stay here.
    outputs: Vec<Option<Arc<Column>>>,
    addresses: Vec<*mut u8>,
}

impl<D: Device> History<D> {
    /// Runs launch `k` by the fast path, and says whether it could. If it `may_take` them, it updates in
    /// place the `inputs` that the call owns.
    #[inline]
    pub fn repeat(
        &mut self,
        k: usize,
        context @ &Context { executor, plan, launch, .. }: &Context<D>,
        launcher: &Launcher<D>,
        Frame { registers, buffers, .. }: &mut Frame<D>,
        inputs: &mut [Input],
        may_take: bool,
    ) -> Result<bool> {
        let (device, registers, buffers) = (&executor.device, &registers[..], &mut buffers[..]);
        if device.target().gpu().is_some() {
            return Ok(false);
        }
        let new = || CachedLaunch::new(launch, registers, &self.is_changing, device.target().worth_a_variant);
        let repeat = self.repeats[k].get_or_insert_with(new);
        repeat.prepare(context, launcher, registers)?;
        let CachedLaunch { arguments, chosen: Some((pass, specialised)), types, outputs, addresses, .. } =
            repeat
        else {
            return Ok(false);
        };
        let (read, updated) = launch.inputs.split_at(launch.inputs.len() - launch.donated.len());
        for (&source, &is_donated) in updated.iter().zip(&launch.donated) {
            let own = match source {
                Source::Buffer(buffer) => buffers[buffer].as_mut(),
                Source::Input(k)
                    if let (true, Input::Shared(Cow::Owned(own))) = (may_take, &mut inputs[k]) =>
                {
                    Some(own)
                }
                _ => None,
            };
            let own = own.and_then(Arc::get_mut).and_then(Column::host_alone);
            if !is_donated || own.is_none_or(|own| own.bytes().is_empty()) {
                return Ok(false);
            }
        }
        let (mut addresses, first_updated) = (Addresses::new(addresses), types.len() - updated.len());
        for (k, (output, &(ty, is_stored))) in outputs.iter_mut().zip(&*types).enumerate() {
            let column = match k.checked_sub(first_updated).map(|array| updated[array]) {
                Some(Source::Input(k)) => output.insert(
                    std::mem::replace(&mut inputs[k], Input::Borrowed(&[])).into_column(device.host())?,
                ),
                Some(Source::Buffer(buffer)) => output.insert(buffers[buffer].take().expect("it is live")),
                _ => {
                    let buffer = launch.outputs[k.min(launch.outputs.len() - 1)];
                    let count =
                        arguments[Kernel::ROWS] * if is_stored { arguments[Kernel::COLUMNS] } else { 1 };
                    let spare = output.take().or_else(|| self.spares[buffer].take());
                    let reused =
                        byte_count(ty, count).and_then(|bytes| Column::reused(spare, bytes, device.host()));
                    output.insert(reused.map_err(|error| error.at(plan.buffers[buffer].1))?)
                }
            };
            addresses
                .output(k, Arc::get_mut(column).and_then(Column::host_alone).expect("nothing else holds it"));
        }
        for (k, &source) in read.iter().enumerate() {
            let bytes = match source {
                Source::Input(k) => inputs[k].bytes()?,
                Source::Buffer(buffer) => buffers[buffer].as_ref().expect("it is live").bytes()?,
                Source::Scalar(..) => unreachable!("a kernel takes a scalar as an argument"),
            };
            addresses.input(k, bytes);
        }
        let compiled = launcher.pass(executor, *pass)?;
        compiled.run_with(context, specialised, arguments, &[], |run| device.run_on_host(run, &addresses))?;
        launch.outputs.iter().zip(outputs).for_each(|(&buffer, column)| buffers[buffer] = column.take());
        Ok(true)
    }
}

impl<D: Device> CachedLaunch<D> {
    #[cold]
    fn new(launch: &Launch, registers: &[u64], is_changing: &[bool], worth_a_variant: u64) -> Self {
        let arguments = Vec::from_iter(launch.arguments.iter().map(|&register| registers[register]));
        let changing = launch.arguments.iter().copied().enumerate().filter(|pair| is_changing[pair.1]);
        let positions = (arguments[Kernel::ROWS] * arguments[Kernel::COLUMNS]).max(LEAST_POSITIONS);
        Self {
            changing: changing.collect(),
            bounds: [arguments.clone(), arguments.clone()],
            arguments,
            reach: 0,
            chosen: None,
            countdown: (VARIANT_WORK_FACTOR * worth_a_variant / positions).max(1),
            types: Vec::new(),
            outputs: Vec::new(),
            addresses: Vec::new(),
        }
    }

    /// Loads the arguments of this step, and makes sure that the chosen code is right for them.
    #[inline]
    fn prepare(&mut self, context: &Context<D>, launcher: &Launcher<D>, registers: &[u64]) -> Result<()> {
        let mut is_covered = self.chosen.is_some() && self.countdown != 1;
        for &(k, register) in &self.changing {
            self.arguments[k] = registers[register];
            is_covered &= (self.bounds[0][k]..=self.bounds[1][k]).contains(&registers[register]);
        }
        self.countdown = self.countdown.saturating_sub(1);
        if is_covered { Ok(()) } else { self.choose(context, launcher) }
    }

    /// Widens the bounds to take in the arguments if the same code stays right, and else chooses anew.
    #[inline(never)]
    fn choose(&mut self, context: &Context<D>, launcher: &Launcher<D>) -> Result<()> {
        let (executor, arguments, changing) = (context.executor, &self.arguments, &self.changing);
        let [least, most] = &mut self.bounds;
        for &(k, _) in changing {
            least[k] =
                if arguments[k] < least[k] { arguments[k].saturating_sub(self.reach) } else { least[k] };
            most[k] = if arguments[k] > most[k] { arguments[k].saturating_add(self.reach) } else { most[k] };
        }
        let work = if self.countdown == 0 {
            VARIANT_WORK_FACTOR * executor.device.target().worth_a_variant
        } else {
            0
        };
        let is_invariant = |argument| changing.iter().all(|pair| pair.0 != argument);
        // No range is tried where the grid changes: the length of a slice may fall as its start rises, and
        // intervals cannot prove that in bounds.
        if let Some((pass, specialised)) = &self.chosen
            && least[..2] == most[..2]
        {
            let compiled = launcher.pass(executor, *pass)?;
            if *compiled.assumptions(executor, [least, most], work, is_invariant) == specialised.0 {
                self.reach = self.reach.saturating_mul(4).saturating_add(1);
                return Ok(());
            }
        }
        least.copy_from_slice(arguments);
        most.copy_from_slice(arguments);
        self.reach /= 16;
        let earlier = self.chosen.take();
        let Some(pass) = launcher.expansion.direct_pass(arguments).filter(|_| !arguments[..2].contains(&0))
        else {
            return Ok(());
        };
        let compiled = launcher.pass(executor, pass)?;
        let assumptions = compiled.assumptions(executor, [arguments; 2], work, is_invariant);
        if earlier.is_none() {
            let kernel = &compiled.kernel;
            self.types = kernel.outputs().enumerate().map(|(k, ty)| (ty, k < kernel.stored)).collect();
            self.outputs = vec![None; self.types.len()];
            self.addresses = vec![Addresses::EMPTY; 2 * kernel.inputs.len().max(self.types.len())];
        }
        self.chosen = match earlier.filter(|earlier| earlier.1.0 == *assumptions) {
            None => Some((pass, compiled.variant(executor, assumptions)?.into_owned())),
            same => same,
        };
        Ok(())
    }
}
