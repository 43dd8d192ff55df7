//! Another program, run within limits on its time and its output.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{self, Command, ExitStatus};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};

const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// It is killed when this is dropped. Its input and output are files, which unlike pipes cannot
/// block.
pub struct Child {
    process: process::Child,
    stdout: File,
    stderr: File,
}

pub struct Ended {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Child {
    /// It gets a process group of its own, so that Ctrl-C reaches only us.
    pub fn start(command: &mut Command, input: &str) -> io::Result<Self> {
        let new_file = || memfd_create("rdmactl", MemfdFlags::CLOEXEC).map(File::from);
        let (mut stdin, stdout, stderr) = (new_file()?, new_file()?, new_file()?);
        stdin.write_all(input.as_bytes())?;
        stdin.rewind()?;

        command
            .stdin(stdin)
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?);
        Ok(Self {
            process: command.process_group(0).spawn()?,
            stdout,
            stderr,
        })
    }

    /// How it ended, if it has.
    pub fn poll(&mut self) -> io::Result<Option<Ended>> {
        let Some(status) = self.process.try_wait()? else {
            return Ok(None);
        };
        Ok(Some(Ended {
            status,
            stdout: text_of(&self.stdout)?,
            stderr: text_of(&self.stderr)?,
        }))
    }

    pub fn finish(mut self, timeout: Duration) -> io::Result<Ended> {
        let start = Instant::now();
        loop {
            if let Some(ended) = self.poll()? {
                return Ok(ended);
            }
            if start.elapsed() >= timeout {
                return Err(io::Error::other("it does not end"));
            }
            sleep(POLL_INTERVAL);
        }
    }
}

impl Drop for Child {
    /// This waits only a moment, since no signal ends a process whose move hangs.
    fn drop(&mut self) {
        let _ = self.process.kill();
        for _ in 0..1000 {
            if !matches!(self.process.try_wait(), Ok(None)) {
                break;
            }
            sleep(POLL_INTERVAL);
        }
    }
}

impl Ended {
    /// Why it failed, in its own last words. The very last line often only says that it has.
    pub fn complaint(&self) -> String {
        const MAX_LINES: usize = 4;

        let text = if self.stderr.trim().is_empty() {
            &self.stdout
        } else {
            &self.stderr
        };
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let mut last = Vec::from_iter(lines.rev().take(MAX_LINES));
        last.reverse();

        if last.is_empty() {
            return format!("it ended with {}", self.status);
        }
        format!("{:.400}", last.join(", "))
    }
}

fn text_of(mut file: &File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
