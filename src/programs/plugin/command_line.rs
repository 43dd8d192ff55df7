//! The CNI plugin, and its own installer.

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Read, Write};
use std::process::ExitCode;
use std::time::Instant;

use super::{install, log_file};
use crate::programs::plumbing::logger;
use crate::state::journal::{Entry, Journal};

const USAGE: &str = "\
rdma-cni is a CNI plugin that moves a pod's RDMA device into the pod's
network namespace. It speaks CNI 0.1.0 to 1.1.0.

A container runtime calls it for a network that has \"type\": \"rdma\", with
CNI_COMMAND and the other CNI variables set, and with the network's
configuration on stdin.

Usage:
  rdma-cni install [OPTIONS]
      Copy this program into the CNI directory, as rdma.
  rdma-cni --version
      Print the version.

These options also work without the word install:
  --cni-bin-dir=DIR
      Use this CNI directory. The default is /host/opt/cni/bin.
  --rdma-cni-bin-file=FILE
      Copy this program instead of the one that is running.
  --rdmactl-dir=DIR
      Also copy the rdmactl that is beside the program into DIR.
  --nri-daemon-set=NAMESPACE/NAME
      Have pods wait for the NRI plugin if the node has a pod of this
      DaemonSet, even before that has first started.
  --no-sleep
      Exit at once, instead of waiting for SIGTERM.
  --check
      Copy nothing, and exit with 1 unless the copies are current.
";

pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    if arguments.is_empty() && has_cni_variables() {
        return serve_call();
    }

    if has_flag(&arguments, &["-v", "-version", "--version"]) {
        print(concat!("rdma-cni ", env!("VERSION"), "\n"));
    } else if arguments.is_empty() || has_flag(&arguments, &["-h", "-help", "--help"]) {
        print(USAGE);
    } else if let Err(error) = install::run(&arguments) {
        let _ = writeln!(io::stderr(), "rdma-cni: {error}");
        return error.exit_code();
    }
    ExitCode::SUCCESS
}

fn has_cni_variables() -> bool {
    let is_set = |name: &&str| env::var_os(name).is_some_and(|value| !value.is_empty());
    ["CNI_COMMAND", "CNI_CONTAINERID", "CNI_NETNS", "CNI_IFNAME"]
        .iter()
        .any(is_set)
}

fn has_flag(arguments: &[OsString], spellings: &[&str]) -> bool {
    spellings
        .iter()
        .any(|flag| arguments.contains(&flag.into()))
}

fn serve_call() -> ExitCode {
    let started = Instant::now();

    // VERSION is the one verb that people type, and it needs no input.
    let is_version = env::var_os("CNI_COMMAND").is_some_and(|verb| verb == "VERSION");
    let is_typed = is_version && io::stdin().is_terminal();
    let stdin = io::stdin().take(if is_typed { 0 } else { u64::MAX });

    let reply = super::run(&|name| env::var_os(name), stdin, log_file::start);
    let is_printed = match reply.stdout {
        Some(json) => print(&(json + "\n")),
        None => true,
    };

    if let Some(entry) = reply.entry {
        add_to_journal(entry, started);
    }

    if reply.success && is_printed {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// A journal that cannot be written must not fail a pod.
fn add_to_journal(mut entry: Entry, started: Instant) {
    entry.end(started);
    entry.warnings = logger::take_warnings();

    if let Err(error) = Journal::default().append(entry) {
        log::info!("this call is not in the journal: {error}");
    }
}

/// Returns whether the text was written. Unlike `print!`, this does not panic on a closed pipe.
fn print(text: &str) -> bool {
    io::stdout().write_all(text.as_bytes()).is_ok()
}
