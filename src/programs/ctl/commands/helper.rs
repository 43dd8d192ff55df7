//! `rdmactl helper`, a hidden command for the few steps that need a process of their own.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use nix::sys::prctl::set_pdeathsig;
use nix::sys::resource::{RLIM_INFINITY, Resource, setrlimit};
use nix::sys::signal::Signal;
use nix::unistd::{AccessFlags, Gid, Uid, access, setgid, setgroups, setuid};

const NOBODY: u32 = 65534;

#[derive(clap::Args)]
pub struct Args {
    /// First become what a pod's process is: no user, but with unlimited locked memory
    #[arg(long)]
    unprivileged: bool,
    #[command(subcommand)]
    job: Job,
}

#[derive(clap::Subcommand)]
enum Job {
    /// Open a device's file
    Open { file: PathBuf },
    /// Join a control group, and ask whether that may use a device's file
    Access { group: PathBuf, file: PathBuf },
    /// Become a program that does not outlive its parent
    Run {
        program: PathBuf,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

/// This program, as the helper.
pub fn command() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("rdmactl").arg("helper");
    command
}

pub fn run(args: Args) -> io::Result<()> {
    if args.unprivileged {
        // Without it, a test has only the usual limit, which is enough for a small one.
        let _ = setrlimit(Resource::RLIMIT_MEMLOCK, RLIM_INFINITY, RLIM_INFINITY);
        setgroups(&[])?;
        setgid(Gid::from_raw(NOBODY))?;
        setuid(Uid::from_raw(NOBODY))?;
    }

    match args.job {
        Job::Open { file } => File::options().read(true).write(true).open(file).map(drop),
        Job::Access { group, file } => {
            // A group that cannot be joined says nothing of the file.
            if fs::write(group.join("cgroup.procs"), "0").is_ok() {
                access(&file, AccessFlags::R_OK | AccessFlags::W_OK)?;
            }
            Ok(())
        }
        Job::Run { program, arguments } => {
            // A change of user clears this, so it comes last.
            set_pdeathsig(Signal::SIGKILL)?;
            Err(Command::new(program).args(arguments).exec())
        }
    }
}
