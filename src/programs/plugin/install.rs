//! Copies the plugin into the CNI directory, with the flags of the Go plugin's image, and `rdmactl`
//! beside it if that is asked for.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::ExitCode;

use lexopt::Arg::{Long, Value};
use lexopt::ValueExt;
use nix::sys::signal::{SigSet, Signal};

use crate::files;
use crate::state::presence;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}; see rdma-cni --help")]
    Usage(#[from] lexopt::Error),
    #[error("the directory {} does not exist; create it, or mount the node's there", .0.display())]
    NoDirectory(PathBuf),
    #[error("cannot install {} as {}: {cause}", .file.source.display(), .file.target.display())]
    Copy { file: Installed, cause: io::Error },
    #[error("{} is not this release's program: {cause}", .file.target.display())]
    Outdated { file: Installed, cause: io::Error },
    #[error("cannot make the node expect the NRI plugin: {0}")]
    Expect(crate::Error),
    #[error("cannot wait for a signal: {0}")]
    Wait(#[from] nix::Error),
}

impl Error {
    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::Usage(_) => ExitCode::from(2),
            _ => ExitCode::FAILURE,
        }
    }
}

struct InstallOptions {
    directory: PathBuf,
    program: PathBuf,
    rdmactl_directory: Option<PathBuf>,
    nri_daemon_set: Option<String>,
    sleep: bool,
    only_check: bool,
}

/// A program, and where it belongs on the node.
#[derive(Debug)]
pub struct Installed {
    source: PathBuf,
    target: PathBuf,
}

impl InstallOptions {
    fn parse(arguments: &[OsString]) -> Result<Self, lexopt::Error> {
        let mut options = Self {
            directory: "/host/opt/cni/bin".into(),
            program: "/proc/self/exe".into(),
            rdmactl_directory: None,
            nri_daemon_set: None,
            sleep: true,
            only_check: false,
        };

        let mut parser = lexopt::Parser::from_args(arguments);
        while let Some(argument) = parser.next()? {
            match argument {
                Long("cni-bin-dir") => options.directory = path(&mut parser)?,
                Long("rdma-cni-bin-file") => options.program = path(&mut parser)?,
                Long("rdmactl-dir") => options.rdmactl_directory = Some(path(&mut parser)?),
                Long("nri-daemon-set") => {
                    let name = parser.value()?.parse_with(presence::daemon_set_name)?;
                    options.nri_daemon_set = Some(name);
                }
                Long("check") => options.only_check = true,
                Long("no-sleep") => options.sleep = false,
                Value(word) if word == "install" => {}
                _ => return Err(argument.unexpected()),
            }
        }
        Ok(options)
    }

    /// The plugin comes first, because pods wait for it.
    fn files(&self) -> Vec<Installed> {
        let mut files = vec![Installed {
            source: self.program.clone(),
            target: self.directory.join("rdma"),
        }];

        if let Some(directory) = &self.rdmactl_directory {
            let program = fs::canonicalize(&self.program).unwrap_or(self.program.clone());
            files.push(Installed {
                source: program.with_file_name("rdmactl"),
                target: directory.join("rdmactl"),
            });
        }
        files
    }
}

/// An empty value, as from a variable that is not set, would mean the working directory.
fn path(parser: &mut lexopt::Parser) -> Result<PathBuf, lexopt::Error> {
    match parser.value()? {
        value if value.is_empty() => Err("a path cannot be empty".into()),
        value => Ok(value.into()),
    }
}

pub fn run(arguments: &[OsString]) -> Result<(), Error> {
    let options = InstallOptions::parse(arguments)?;
    if options.only_check {
        return check(&options);
    }

    // In a container a missing directory is a missing mount, so making it would hide the mistake.
    for directory in [&options.directory]
        .into_iter()
        .chain(&options.rdmactl_directory)
    {
        if matches!(fs::exists(directory), Ok(false)) {
            return Err(Error::NoDirectory(directory.clone()));
        }
    }

    // The signals are blocked before the copy, because a container's first process would otherwise
    // ignore an early one.
    let stop = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]);
    stop.thread_block()?;

    // Pods can start as soon as the CNI plugin is there, so the mark comes before the copy.
    if let Some(daemon_set) = &options.nri_daemon_set {
        presence::expect_plugin(daemon_set).map_err(Error::Expect)?;
    }
    for file in options.files() {
        if let Err(cause) = copy(&file) {
            return Err(Error::Copy { file, cause });
        }
        let _ = writeln!(
            io::stderr(),
            "rdma-cni: installed {}",
            file.target.display()
        );
    }

    if options.sleep {
        stop.wait()?;
    }
    Ok(())
}

/// A pod that starts meanwhile never runs half of the program.
fn copy(Installed { source, target }: &Installed) -> io::Result<()> {
    files::publish(target, 0o755, &fs::read(source)?)
}

/// Fails if a program has been deleted, or replaced by another installer.
fn check(options: &InstallOptions) -> Result<(), Error> {
    for file in options.files() {
        if let Err(cause) = ensure_is_installed(&file) {
            return Err(Error::Outdated { file, cause });
        }
    }
    Ok(())
}

fn ensure_is_installed(Installed { source, target }: &Installed) -> io::Result<()> {
    let status = fs::metadata(target)?;
    if status.permissions().mode() & 0o100 == 0 {
        return Err(io::Error::other("it is not executable"));
    }

    // The sizes come first, so that nothing larger than our own program is read.
    if status.len() != fs::metadata(source)?.len() || fs::read(target)? != fs::read(source)? {
        return Err(io::Error::other("its content differs"));
    }
    Ok(())
}
