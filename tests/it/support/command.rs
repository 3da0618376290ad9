//! Runs the binary in a temporary directory, apart from the user's environment and state.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::until_some;

/// The working directory of every command. The data directory is `data` inside it.
pub struct Sandbox {
    root: TempDir,
    env: Vec<(String, String)>,
}

impl Default for Sandbox {
    fn default() -> Sandbox {
        Sandbox {
            root: tempfile::tempdir().unwrap(),
            env: Vec::new(),
        }
    }
}

impl Sandbox {
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn set_env(&mut self, name: &str, value: &str) {
        self.env.push((name.to_owned(), value.to_owned()));
    }

    /// The arguments are split at white space; add any that hold some with `arg`.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_batchd"));
        command
            .args(arguments.split_whitespace())
            .current_dir(self.root.path())
            .env_clear()
            .env("HOME", self.root.path())
            .env("TMPDIR", self.root.path())
            .env("BATCHD_DATA_DIR", self.path("data"))
            .envs(self.env.iter().cloned());
        command
    }

    pub fn spawn(&self, arguments: &str) -> Process {
        Process::spawn(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn run(&self, arguments: &str) -> Ran {
        self.spawn(arguments).finish()
    }
}

/// A running command. It is killed when dropped.
pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

fn so_far(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

impl Process {
    pub fn spawn(command: &mut Command) -> Process {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let command = command
            .stdin(Stdio::piped())
            .stdout(File::create(&stdout).unwrap())
            .stderr(File::create(&stderr).unwrap());
        Process {
            child: command.spawn().unwrap(),
            stdout,
            stderr,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn feed(mut self, input: impl AsRef<[u8]>) -> Process {
        let mut stdin = self.child.stdin.take().unwrap();
        stdin.write_all(input.as_ref()).unwrap();
        self
    }

    pub fn stdout(&self) -> String {
        so_far(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        so_far(&self.stderr)
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn finish(&mut self) -> Ran {
        drop(self.child.stdin.take());
        let status = until_some("the command ends", || self.child.try_wait().unwrap());
        Ran {
            code: status.code(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        assert_eq!(self.code, Some(code), "{}", self.all());
        self
    }

    /// Asserts that one of the two streams holds these words.
    #[track_caller]
    pub fn says(self, words: &str) -> Ran {
        assert!(
            self.all().contains(words),
            "no `{words}` in:\n{}",
            self.all()
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {}", self.all()))
    }
}
