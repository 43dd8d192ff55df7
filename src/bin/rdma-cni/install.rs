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
    #[error("cannot install {} into {}: {cause}", .options.program.display(), .options.directory.display())]
    Copy { options: Options, cause: io::Error },
    #[error("cannot wait for a signal: {0}")]
    Wait(#[from] nix::Error),
}

impl Error {
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(if matches!(self, Self::Usage(_)) { 2 } else { 1 })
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
        let mut arguments = arguments
            .iter()
            .map(OsString::as_os_str)
            .skip_while(|word| *word == "install");
        while let Some(argument) = arguments.next() {
            let mut parts = argument
                .as_bytes()
                .splitn(2, |byte| *byte == b'=')
                .map(OsStr::from_bytes);
            let (flag, attached) = (parts.next().unwrap_or_default(), parts.next());
            let mut value = || {
                let value = attached
                    .or_else(|| arguments.next())
                    .filter(|value| !value.is_empty());
                value
                    .map(PathBuf::from)
                    .ok_or_else(|| Error::Usage(format!("{flag:?} needs a value")))
            };
            match flag.to_str() {
                Some("--cni-bin-dir") => options.directory = value()?,
                Some("--rdma-cni-bin-file") => options.program = value()?,
                Some("--no-sleep") if attached.is_none() => options.sleep = false,
                _ => return Err(Error::Usage(format!("unknown argument {argument:?}"))),
            }
        }
        Ok(options)
    }
}

pub fn run(arguments: &[OsString]) -> Result<(), Error> {
    let options = Options::parse(arguments)?;
    // Blocked before the copy: a container's first process would otherwise ignore an early signal.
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

fn copy(program: &Path, directory: &Path, installed: &Path) -> io::Result<()> {
    let mut source = File::open(program)?;
    let mut draft = tempfile::Builder::new()
        .prefix(".rdma-")
        .tempfile_in(directory)?;
    io::copy(&mut source, &mut draft)?;
    draft
        .as_file()
        .set_permissions(Permissions::from_mode(0o755))?;
    draft.as_file().sync_all()?;
    // Closed before the rename, because a file that is open for writing cannot be run.
    Ok(draft.into_temp_path().persist(installed)?)
}
