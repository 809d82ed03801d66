//! The environment of the test process, and tests that need another one.

use std::env;
use std::process::Command;

/// The variable that is set in a process that a test has started.
pub const CHILD: &str = "ACCFUSE_TEST_CHILD";

/// The number in an environment variable, if it is set.
pub fn setting(name: &str) -> Option<u64> {
    let text = env::var(name).ok().filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a number, but is {text:?}")))
}

/// `full` under `ACCFUSE_LONG_TESTS=1`, else `quick`.
pub fn scaled<T>(quick: T, full: T) -> T {
    if setting("ACCFUSE_LONG_TESTS") == Some(1) { full } else { quick }
}

/// Whether [`run_in_child`] started this process.
pub fn is_child() -> bool {
    env::var_os(CHILD).is_some()
}

/// Runs one test of this binary in a process with these variables, and expects it to pass.
#[track_caller]
pub fn run_in_child(test: &str, variables: &[(&str, &str)]) {
    let program = env::current_exe().expect("the path of the test binary");
    let mut words = env::var_os("ACCFUSE_TEST_RUNNER").into_iter().chain([program.into()]);
    let mut command = Command::new(words.next().expect("there is a program"));
    command.args(words);
    // The parent is running this test, so it was asked for even if it is a long one.
    command.args(["--include-ignored", "--exact", test]).env(CHILD, "1").envs(variables.iter().copied());
    let output = command.output().expect("the test binary starts");
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    // A name that matches no test would succeed too.
    assert!(output.status.success() && stdout.contains(" 1 passed"), "with {variables:?}:\n{stdout}{stderr}");
}
