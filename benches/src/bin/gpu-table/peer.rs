//! Builds the peers' programs and talks to them.
//!
//! A peer is started as `PROGRAM CARD JOB TYPE SIZE`, and stays alive so that the two sides can take
//! turns. A message on its standard input or output is a little-endian `u64` and as many bytes.
//!
//! 1. It sends why it cannot run on the card, or an empty message.
//! 2. It gets each input, and sends its result.
//! 3. Until its input ends, it gets a `u64` number of runs and sends the `f64` seconds that they took.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use accfuse_benches::Result;

use crate::card::Card;

macro_rules! sources {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../../../peers/", $name)))),*] };
}

const SOURCES: [(&str, &str); 10] = sources!(
    "arithmetic.cuh" "device.cuh" "protocol.cuh" "transform.cuh"
    "cub.cu" "cufft.cu" "fields.cu" "runtime.cu" "thrust.cu" "chain.py"
);

/// A peer, or why there is none. That is no failure.
pub type Optional<T> = std::result::Result<T, String>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Program {
    Thrust,
    Cub,
    CuFft,
    Fields,
    Runtime,
    PyTorch,
}

impl Program {
    pub fn name(self) -> &'static str {
        match self {
            Self::Thrust => "Thrust",
            Self::Cub => "CUB",
            Self::CuFft => "cuFFT",
            Self::Fields | Self::Runtime => "CUDA C",
            Self::PyTorch => "PyTorch",
        }
    }

    fn source(self) -> &'static str {
        match self {
            Self::Thrust => "thrust.cu",
            Self::Cub => "cub.cu",
            Self::CuFft => "cufft.cu",
            Self::Fields => "fields.cu",
            Self::Runtime => "runtime.cu",
            Self::PyTorch => "chain.py",
        }
    }
}

/// What a row asks of a program.
pub struct Request {
    pub program: Program,
    pub job: &'static str,
    pub element: &'static str,
    pub size: usize,
}

/// The programs that were built so far, in a temporary folder.
pub struct Workshop {
    card: Card,
    allows_host: bool,
    folder: Option<PathBuf>,
    commands: HashMap<Program, Optional<Vec<OsString>>>,
}

impl Workshop {
    /// With `allows_host`, the fields' program is built for the host if the card cannot run it.
    pub fn new(card: &Card, allows_host: bool) -> Self {
        Self { card: card.clone(), allows_host, folder: None, commands: HashMap::new() }
    }

    pub fn start(&mut self, request: &Request) -> Result<Optional<Peer>> {
        if !self.commands.contains_key(&request.program) {
            let command = self.build(request.program)?;
            self.commands.insert(request.program, command);
        }
        let arguments = [self.card.name(), request.job, request.element, &request.size.to_string()];
        Ok(self.commands[&request.program]
            .clone()
            .and_then(|words| Peer::start(Command::new(&words[0]).args(&words[1..]).args(arguments))))
    }

    /// The first words of the command that runs it.
    fn build(&mut self, program: Program) -> Result<Optional<Vec<OsString>>> {
        let tool = |variable, default: &str| std::env::var_os(variable).unwrap_or(default.into());
        let mut compiler = match program {
            Program::Fields if self.allows_host && !self.card.runs_cuda() => {
                let mut compiler = Command::new(tool("CXX", "c++"));
                compiler.args(["-O1", "-x", "c++"]);
                compiler
            }
            _ if !self.card.runs_cuda() => return Ok(Err("the adapter does not run CUDA".into())),
            Program::PyTorch => {
                return Ok(Ok(vec![tool("PYTHON", "python3"), self.folder()?.join(program.source()).into()]));
            }
            _ => {
                let mut compiler = Command::new(tool("NVCC", "nvcc"));
                compiler.args(["-O3", "-arch=native"]);
                compiler
            }
        };
        let source = self.folder()?.join(program.source());
        let binary = source.with_extension(std::env::consts::EXE_EXTENSION);
        compiler.arg("-std=c++17").arg(source).arg("-o").arg(&binary).stdout(std::io::stderr());
        compiler.args((program == Program::CuFft).then_some("-lcufft"));
        let name = compiler.get_program().display().to_string();
        Ok(match compiler.status() {
            Ok(status) if status.success() => Ok(vec![binary.into()]),
            Ok(_) => Err(format!("`{name}` could not build {}", program.source())),
            Err(error) => Err(format!("cannot run `{name}`: {error}")),
        })
    }

    fn folder(&mut self) -> Result<PathBuf> {
        if let Some(folder) = &self.folder {
            return Ok(folder.clone());
        }
        let now = std::time::UNIX_EPOCH.elapsed()?.as_nanos();
        let folder = std::env::temp_dir().join(format!("accfuse-peers-{}-{now}", std::process::id()));
        std::fs::create_dir(&folder)?;
        self.folder = Some(folder.clone());
        SOURCES.iter().try_for_each(|(name, text)| std::fs::write(folder.join(name), text))?;
        Ok(folder)
    }
}

impl Drop for Workshop {
    fn drop(&mut self) {
        self.folder.take().map(std::fs::remove_dir_all);
    }
}

/// A running program. It writes the causes of its failures to our standard error.
pub struct Peer(Child);

impl Peer {
    fn start(command: &mut Command) -> Optional<Self> {
        let name = command.get_program().display().to_string();
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut peer = Self(child.map_err(|error| format!("cannot run `{name}`: {error}"))?);
        let obstacle = peer.receive().map_err(|error| error.to_string())?;
        if obstacle.is_empty() { Ok(peer) } else { Err(String::from_utf8_lossy(&obstacle).into()) }
    }

    pub fn compute(&mut self, inputs: &[Vec<u8>]) -> Result<Vec<u8>> {
        inputs.iter().try_for_each(|input| self.send(input))?;
        self.receive()
    }

    pub fn time(&mut self, runs: u32) -> Result<Duration> {
        self.send(&u64::from(runs).to_le_bytes())?;
        Ok(Duration::try_from_secs_f64(f64::from_le_bytes(self.receive()?[..].try_into()?))?)
    }

    fn send(&mut self, message: &[u8]) -> Result<()> {
        let pipe = self.0.stdin.as_mut().expect("it was started with a pipe");
        pipe.write_all(&(message.len() as u64).to_le_bytes())
            .and_then(|()| pipe.write_all(message))
            .map_err(stopped)
    }

    fn receive(&mut self) -> Result<Vec<u8>> {
        let (pipe, mut header) = (self.0.stdout.as_mut().expect("it was started with a pipe"), [0; 8]);
        pipe.read_exact(&mut header).map_err(stopped)?;
        // Stray text would read as an enormous length.
        let len = u32::try_from(u64::from_le_bytes(header)).map_err(|_| "the peer printed stray output")?;
        let mut message = vec![0; len as usize];
        pipe.read_exact(&mut message).map_err(stopped)?;
        Ok(message)
    }
}

fn stopped(cause: std::io::Error) -> Box<dyn std::error::Error> {
    format!("the peer stopped, see standard error ({cause})").into()
}

impl Drop for Peer {
    /// Its memory on the card is free before the next row begins.
    fn drop(&mut self) {
        drop((self.0.stdin.take(), self.0.stdout.take()));
        _ = self.0.wait();
    }
}
