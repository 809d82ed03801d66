//! Runs the steps of a sharded program: stages on the local backend, and the collectives between them.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use accfuse_compiler::fault::{byte_count, element_count};
use accfuse_compiler::graph::{Flow, Signature};
use accfuse_compiler::ir::Type;
use accfuse_compiler::shard::{Action, Purpose, Reach, Sharded, Slot, Step, Values};
use accfuse_compiler::{Error, Line, Name, Result};
use accfuse_runtime::{Call, Column, Executable, HostBuffer, Input, Runtime, Section};
use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};

use crate::fetch::fetch;
use crate::group::Communicator;
use crate::route::{gather, route};

/// A single value, as 64-bit words.
pub type Words = SmallVec<[u64; 1]>;

/// The operands or the results of a step or a program.
pub struct Arguments<'a> {
    pub scalars: Vec<Words>,
    pub columns: Vec<Input<'a>>,
}

pub struct Program {
    types: Vec<Type>,
    parameters: Values,
    steps: Vec<Prepared>,
    results: Values,
}

/// A [`Step`] that is ready to run.
struct Prepared {
    work: Work,
    operands: Values,
    results: Values,
    released: Vec<Slot>,
    operation: (Name, Line),
    latest: Mutex<Option<Cost>>,
}

enum Work {
    Stage(Box<dyn Executable>, Signature),
    /// It caches its latest arguments and results, since the next call is likely to have the same.
    Reach(Arc<Reach>, Mutex<[Vec<u64>; 2]>),
    Offsets,
    Neighbour(u64),
    Fetch(Purpose),
    Route,
    Gather,
    Control(Flow, Box<[Program; 2]>),
}

/// What the latest run of a step took on this process.
#[derive(Clone, Copy)]
struct Cost {
    time: Duration,
    bytes_sent: u64,
    bytes_given: u64,
}

fn owned<'a>(buffer: HostBuffer) -> Input<'a> {
    Input::Shared(Cow::Owned(Column::on_host(buffer)))
}

impl Program {
    pub fn new(
        local: &Arc<dyn Runtime>,
        Sharded { types, parameters, steps, results }: Sharded,
    ) -> Result<Self> {
        let prepare = |Step { action, operands, results, released, operation }| {
            let work = match action {
                Action::Stage(graph, signature) => Work::Stage(local.clone().prepare(graph)?, signature),
                Action::Reach(reach) => Work::Reach(reach, Mutex::default()),
                Action::Offsets => Work::Offsets,
                Action::Neighbour(places) => Work::Neighbour(places),
                Action::Fetch(purpose) => Work::Fetch(purpose),
                Action::Route => Work::Route,
                Action::Gather => Work::Gather,
                Action::Control(flow, bodies) => {
                    let [first, second] = bodies.map(|body| Self::new(local, body));
                    Work::Control(flow, Box::new([first?, second?]))
                }
            };
            Ok(Prepared { work, operands, results, released, operation, latest: Mutex::new(None) })
        };
        Ok(Self { types, parameters, steps: steps.into_iter().map(prepare).collect::<Result<_>>()?, results })
    }

    pub fn run<'a>(&self, comm: &mut Communicator, arguments: Arguments<'a>) -> Result<Arguments<'a>> {
        let mut frame = Frame { scalars: vec![Words::new(); self.types.len()], columns: Vec::new() };
        frame.columns.resize_with(self.types.len(), || None);
        frame.scalars[0].push(comm.group.process as u64);
        frame.put(&self.parameters, arguments);
        for (k, step) in self.steps.iter().enumerate() {
            let (start, sent) = (Instant::now(), comm.group.bytes_sent.get());
            let operands = frame.get(&step.operands, &step.released);
            let results =
                self.step(comm.mark(k as u64), step, operands).map_err(|error| error.at(step.operation.1))?;
            let (bytes_sent, bytes_given) =
                (comm.group.bytes_sent.get() - sent, results.columns.iter().map(Input::size).sum());
            *step.latest.lock() = Some(Cost { time: start.elapsed(), bytes_sent, bytes_given });
            frame.put(&step.results, results);
        }
        Ok(frame.get(&self.results, &self.results.columns))
    }

    fn step<'a>(
        &self,
        comm: &mut Communicator,
        step: &Prepared,
        operands: Arguments<'a>,
    ) -> Result<Arguments<'a>> {
        let words = Vec::from_iter(operands.scalars.iter().flatten().copied());
        let sizes = step.operands.columns.iter().map(|&slot| self.types[slot].bytes() as usize);
        let sized = Vec::from_iter(sizes.zip(&operands.columns));
        let (numbers, buffers) = match &step.work {
            Work::Stage(executable, signature) => {
                check_lengths(signature, &operands)?;
                let outputs =
                    executable.call(&mut Call { scalars: words.into(), columns: operands.columns.into() })?;
                let mut words = outputs.extents.into_iter();
                let scalars = step
                    .results
                    .scalars
                    .iter()
                    .map(|&slot| words.by_ref().take(self.types[slot].words()).collect());
                let columns = outputs.columns.into_iter().map(|column| Input::Shared(Cow::Owned(column)));
                return Ok(Arguments { scalars: scalars.collect(), columns: columns.collect() });
            }
            Work::Control(flow, bodies) => return control(comm, *flow, bodies, operands),
            Work::Fetch(_) => {
                let (shape, ranges) = words.split_at((words.len() - 2) / 3);
                let blocks = fetch(comm, shape, ranges, &sized)?.into_iter().zip(operands.columns);
                return Ok(Arguments {
                    scalars: Vec::new(),
                    columns: blocks.map(|(block, own)| block.map_or(own, owned)).collect(),
                });
            }
            Work::Reach(reach, latest) => {
                let latest = &mut *latest.lock();
                if latest[0] != words {
                    *latest = [words.clone(), reach.evaluate(&words)];
                }
                (latest[1].clone(), Vec::new())
            }
            Work::Offsets => {
                let all = comm.all_gather(&words)?;
                ([&all[..comm.group.process], &all].map(|counts| counts.iter().sum()).into(), Vec::new())
            }
            Work::Neighbour(places) => {
                let other = (comm.group.process + *places as usize) % comm.group.processes;
                (comm.all_gather(&[[words[0], words[1]]])?[other].into(), Vec::new())
            }
            Work::Route => route(comm, words[0], &sized).map(|(count, buffers)| (vec![count], buffers))?,
            Work::Gather => (Vec::new(), gather(comm, [words[0], words[1]], &sized)?),
        };
        let scalars = numbers.into_iter().map(|number| smallvec![number]).collect();
        Ok(Arguments { scalars, columns: buffers.into_iter().map(owned).collect() })
    }

    pub fn assembly(&self) -> Result<String> {
        let of_step = |step: &Prepared| match &step.work {
            Work::Stage(executable, _) => executable.assembly(),
            Work::Control(_, bodies) => bodies.iter().map(Self::assembly).collect(),
            _ => Ok(String::new()),
        };
        self.steps.iter().map(of_step).collect()
    }

    /// The sections of its plan. Steps that launch no kernel and send nothing are left out.
    pub fn sections(&self, depth: usize) -> Vec<Section> {
        let mut sections = Vec::new();
        for Prepared { work, operation: (name, line), latest, .. } in &self.steps {
            let (cost, mut add) =
                (*latest.lock(), |heading, kernels| sections.push(Section { depth, heading, kernels }));
            let what = match work {
                Work::Reach(..) => continue,
                Work::Stage(executable, _) => {
                    let (plan, time) = (
                        executable.plan(),
                        cost.map_or(String::new(), |cost| format!(": {:.1?}", cost.time)),
                    );
                    if plan.kernel_count() > 0 {
                        add(format!("each process{time}"), Some((plan, executable.emitters())));
                    }
                    continue;
                }
                Work::Control(flow, bodies) => {
                    add(format!("{name} at {line}"), None);
                    for (heading, body) in flow.headings().into_iter().zip(&**bodies) {
                        sections.push(Section { depth: depth + 1, heading: heading.into(), kernels: None });
                        sections.extend(body.sections(depth + 2));
                    }
                    continue;
                }
                Work::Offsets | Work::Neighbour(_) => "exchange lengths",
                Work::Fetch(Purpose::Alignment) => "realign the shards",
                Work::Fetch(Purpose::Halo) => "fetch a halo",
                Work::Fetch(Purpose::Window) => "fetch a block",
                Work::Fetch(Purpose::Summary) => "exchange summaries",
                Work::Fetch(Purpose::Whole) => "gather the whole array",
                Work::Route => "send each element to its owner",
                Work::Gather => "ask the owners for elements",
            };
            let cost = cost.map_or(
                "its bytes are known after a call".into(),
                |Cost { time, bytes_sent, bytes_given }| {
                    format!("sent {bytes_sent} bytes, and has {bytes_given}, in {time:.1?}")
                },
            );
            add(format!("{what} for {name} at {line}: {cost}"), None);
        }
        sections
    }
}

/// Checks that each column has the length that its extents say, since a stage relies on that.
fn check_lengths(signature: &Signature, Arguments { scalars, columns }: &Arguments) -> Result<()> {
    for ((ty, extents), column) in signature.inputs.iter().zip(columns) {
        let shape = Vec::from_iter(extents.iter().map(|&k| scalars[k][0]));
        if byte_count(*ty, element_count(&shape)?)? as u64 != column.size() {
            return Err(Error::internal(format!(
                "a shard of {} bytes has the shape {shape:?}",
                column.size()
            )));
        }
    }
    Ok(())
}

/// Runs a branch, whose bodies are its arms, or a loop, whose bodies are its test and its step.
fn control<'a>(
    comm: &mut Communicator,
    flow: Flow,
    [first, second]: &[Program; 2],
    mut operands: Arguments<'a>,
) -> Result<Arguments<'a>> {
    if flow != Flow::Loop {
        let is_first = operands.scalars[0][0] != 0;
        return if is_first { first } else { second }.run(comm.mark(is_first.into()), operands);
    }
    let columns = second.results.columns.len();
    let (scalars, rows) =
        (second.results.scalars.len() - 2 * columns, operands.scalars.len() - 2 * operands.columns.len());
    loop {
        let lent = Arguments {
            scalars: operands.scalars.clone(),
            columns: operands.columns.iter().map(Input::reborrow).collect(),
        };
        if first.run(comm, lent)?.scalars[0][0] == 0 {
            break;
        }
        // The body may update the state in place.
        let state = Vec::from_iter(operands.columns.drain(..columns));
        let lent = state.into_iter().chain(operands.columns.iter().map(Input::reborrow)).collect();
        let next = second.run(comm, Arguments { scalars: operands.scalars.clone(), columns: lent })?;
        operands.scalars[..scalars].clone_from_slice(&next.scalars[..scalars]);
        operands.scalars[rows..][..2 * columns].clone_from_slice(&next.scalars[scalars..]);
        let state = next.columns.into_iter().map(|column| column.into_column(comm.group.host()));
        let state = state.map(|column| Ok(Input::Shared(Cow::Owned(column?)))).collect::<Result<Vec<_>>>()?;
        operands.columns.splice(..0, state);
    }
    operands.columns.truncate(columns);
    Ok(Arguments {
        scalars: [&operands.scalars[..scalars], &operands.scalars[rows..][..2 * columns]].concat(),
        ..operands
    })
}

/// The values of one run of a program, by their slots.
struct Frame<'a> {
    scalars: Vec<Words>,
    columns: Vec<Option<Input<'a>>>,
}

impl<'a> Frame<'a> {
    fn put(&mut self, slots: &Values, Arguments { scalars, columns }: Arguments<'a>) {
        slots.scalars.iter().zip(scalars).for_each(|(&slot, words)| self.scalars[slot] = words);
        slots.columns.iter().zip(columns).for_each(|(&slot, column)| self.columns[slot] = Some(column));
    }

    /// The values in some slots. The frame lets go of the `released` columns, so that the step may overwrite
    /// them.
    fn get(&mut self, slots: &Values, released: &[Slot]) -> Arguments<'a> {
        let column = |&slot: &Slot| match self.columns[slot].as_ref().expect("an earlier step gave it") {
            Input::Shared(column) => Input::Shared(column.clone()),
            Input::Borrowed(bytes) => Input::Borrowed(bytes),
        };
        let columns = slots.columns.iter().map(column).collect();
        released.iter().for_each(|&slot| self.columns[slot] = None);
        Arguments { scalars: slots.scalars.iter().map(|&slot| self.scalars[slot].clone()).collect(), columns }
    }
}
