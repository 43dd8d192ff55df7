//! Copies the plugin into the CNI directory, with the flags of the Go plugin's image.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use nix::sys::signal::{SigSet, Signal};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}; see rdma-cni --help")]
    Usage(String),
    #[error(
        "cannot install {} into {}: {cause}",
        .options.program.display(),
        .options.directory.display()
    )]
    Copy { options: Options, cause: io::Error },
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

#[derive(Debug)]
pub struct Options {
    directory: PathBuf,
    program: PathBuf,
    sleep: bool,
}

impl Options {
    fn parse(arguments: &[OsString]) -> Result<Self, Error> {
        let mut options = Self {
            directory: "/host/opt/cni/bin".into(),
            program: "/proc/self/exe".into(),
            sleep: true,
        };
        let mut words = arguments
            .iter()
            .map(OsString::as_os_str)
            .skip_while(|word| *word == "install");

        while let Some(word) = words.next() {
            // A value follows its flag after `=`, or as the next word.
            let (flag, attached) = split_at_equals(word);
            let mut value = || match attached.or_else(|| words.next()) {
                Some(value) if !value.is_empty() => Ok(PathBuf::from(value)),
                _ => Err(Error::Usage(format!("{flag:?} needs a value"))),
            };

            match flag.to_str() {
                Some("--cni-bin-dir") => options.directory = value()?,
                Some("--rdma-cni-bin-file") => options.program = value()?,
                Some("--no-sleep") if attached.is_none() => options.sleep = false,
                _ => return Err(Error::Usage(format!("unknown argument {word:?}"))),
            }
        }
        Ok(options)
    }
}

fn split_at_equals(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word.as_bytes().splitn(2, |byte| *byte == b'=');
    let flag = parts.next().unwrap_or_default();
    (OsStr::from_bytes(flag), parts.next().map(OsStr::from_bytes))
}

pub fn run(arguments: &[OsString]) -> Result<(), Error> {
    let options = Options::parse(arguments)?;

    // The signals are blocked before the copy, because a container's first process would otherwise
    // ignore an early one.
    let stop = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]);
    stop.thread_block()?;

    let installed = options.directory.join("rdma");
    if let Err(cause) = copy(&options.program, &options.directory, &installed) {
        return Err(Error::Copy { options, cause });
    }
    let _ = writeln!(io::stderr(), "rdma-cni: installed {}", installed.display());

    if options.sleep {
        stop.wait()?;
    }
    Ok(())
}

/// Replaces the plugin by rename, so that a pod which starts meanwhile never runs half of it.
fn copy(program: &Path, directory: &Path, installed: &Path) -> io::Result<()> {
    let mut source = File::open(program)?;
    let mut temporary = tempfile::Builder::new()
        .prefix(".rdma-")
        .tempfile_in(directory)?;

    io::copy(&mut source, &mut temporary)?;
    let file = temporary.as_file();
    file.set_permissions(Permissions::from_mode(0o755))?;
    file.sync_all()?;

    // This closes the file before the rename, because one that is open for writing cannot be run.
    Ok(temporary.into_temp_path().persist(installed)?)
}
