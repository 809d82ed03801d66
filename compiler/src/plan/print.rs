//! Prints a plan: its kernels, and with `{:#}` also their code and the host's steps.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use super::{Control, Group, Launch, Plan, Register, Source, Step, Transformed};
use crate::kernel::Form;
use crate::{Line, indented, list};

/// How many operations of a kernel are named, unless all detail is asked for.
const OPERATIONS_SHOWN: usize = 12;

impl Display for Source {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Source::Input(index) => write!(f, "input {index}"),
            Source::Buffer(buffer) => write!(f, "buffer {buffer}"),
            Source::Scalar(_, register) => write!(f, "scalar r{register}"),
        }
    }
}

fn registers(registers: impl IntoIterator<Item = Register>) -> String {
    list(registers.into_iter().map(|register| format!("r{register}")))
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.print(f, &Emitters::new())
    }
}

/// A backend's description of each launch, by its number. The first line names the emitter, and any others
/// describe the schedule.
pub type Emitters = BTreeMap<usize, String>;

impl Plan {
    /// Prints it, with what a backend says of the code of each kernel.
    pub fn print(&self, f: &mut Formatter, emitters: &Emitters) -> fmt::Result {
        for (step, location) in &self.steps {
            match step {
                Step::Launch(k) => self.print_launch(f, &self.launches[*k], emitters)?,
                Step::Phases(k) => writeln!(f, "{}", self.describe_group(&self.groups[*k]))?,
                Step::Control(k) => print_control(f, &self.controls[*k], location, emitters)?,
                Step::ReadBack(source, _, register) => writeln!(f, "read back {source} as r{register}")?,
                Step::Release(buffer) => writeln!(f, "release buffer {buffer}")?,
                _ if !f.alternate() => {}
                Step::CheckSizes(lookahead) => {
                    let numbers = lookahead.launches(self).map(|launch| launch.number);
                    writeln!(f, "check the sizes of launches {}", list(numbers))?
                }
                Step::Count(shape, result) => {
                    writeln!(f, "r{result} = count [{}]", registers(shape.clone()))?
                }
                Step::Require(rule, shapes) => {
                    let [left, right] = shapes.clone().map(registers);
                    writeln!(f, "require {rule:?} [{left}] [{right}]")?
                }
                Step::Eval { op, args, result, .. } => {
                    writeln!(f, "r{result} = {op:?} {}", registers(args.iter().map(|arg| arg.1)))?
                }
            }
        }
        write!(f, "return {}", list(&self.columns))
    }

    /// What a group does, in a line.
    pub fn describe_group(&self, Group { launches, scratch, .. }: &Group) -> String {
        let [first, last] = [launches.start, launches.end - 1].map(|k| self.launches[k].number);
        let scratch = match list(scratch.iter().map(|&buffer| Source::Buffer(buffer))) {
            buffers if buffers.is_empty() => buffers,
            buffers => format!(", with {buffers} in scratch space"),
        };
        format!(
            "phases {first} to {last} run as one kernel, band by band{scratch}; apart if rows are too long or too few"
        )
    }

    fn print_launch(&self, f: &mut Formatter, launch: &Launch, emitters: &Emitters) -> fmt::Result {
        let mut lines = emitters.get(&launch.number).into_iter().flat_map(|text| text.lines());
        let emitter = lines.next().map_or(String::new(), |emitter| format!(" ({emitter})"));
        writeln!(f, "kernel {}{emitter}", launch.number)?;
        lines.try_for_each(|line| writeln!(f, "    {line}"))?;
        if launch.kernel.form == (Form::Recurrence { is_implied: true }) {
            writeln!(
                f,
                "    in order, since its function is not known to be associative; `assume_associative` says that it is"
            )?;
        }
        launch.expansion.describe().map_or(Ok(()), |passes| writeln!(f, "    passes: {passes}"))?;
        launch.parts().try_for_each(|part| self.print_part(f, part))?;
        for ((name, location), refusal) in launch.parts().flat_map(|part| &part.refusals) {
            writeln!(f, "    not fused further: {name} at {location}, since {refusal}")?;
        }
        Ok(())
    }

    fn print_part(&self, f: &mut Formatter, launch: &Launch) -> fmt::Result {
        let Launch { kernel, arguments, inputs, outputs, operations, .. } = launch;
        if let Some(Transformed { transform, .. }) = launch.transformed.as_deref() {
            writeln!(
                f,
                "    {transform}, whose buffer is stored only if a neighbour cannot join its passes"
            )?;
        }
        let shown = if f.alternate() { operations.len() } else { OPERATIONS_SHOWN };
        for (name, location) in operations.iter().take(shown) {
            writeln!(f, "    {name} at {location}")?;
        }
        if operations.len() > shown {
            writeln!(f, "    and {} more operations", operations.len() - shown)?;
        }
        if !inputs.is_empty() {
            let typed = inputs.iter().zip(&kernel.inputs).map(|(source, ty)| format!("{source}: {ty}"));
            writeln!(f, "    reads {}", list(typed))?;
        }
        let typed = outputs.iter().map(|&buffer| format!("buffer {buffer}: {}", self.buffers[buffer].0));
        writeln!(f, "    writes {}", list(typed))?;
        if f.alternate() {
            writeln!(f, "    takes {}", registers(arguments.iter().copied()))?;
            f.write_str(&indented(kernel))?;
        }
        Ok(())
    }
}

fn print_control(f: &mut Formatter, control: &Control, location: &Line, emitters: &Emitters) -> fmt::Result {
    let Control { flow, inputs, outputs, bodies, name, .. } = control;
    let outputs = list(outputs.iter().map(|&buffer| Source::Buffer(buffer)));
    writeln!(f, "{name} at {location}, from [{}] to [{outputs}]", list(inputs))?;
    let headings = flow.headings();
    headings.iter().zip(bodies).try_for_each(|(heading, body)| {
        let body = fmt::from_fn(|f| body.print(f, emitters));
        let text = if f.alternate() { format!("{body:#}") } else { body.to_string() };
        f.write_str(&indented(format_args!("{heading}\n{}", indented(text))))
    })
}
