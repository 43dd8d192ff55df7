//! The CNI plugin, and its own installer.

mod install;
mod logger;

use std::env;
use std::io::{self, IsTerminal, Read, Write};
use std::process::ExitCode;

const USAGE: &str = "\
rdma-cni: a CNI plugin that moves a pod's RDMA device into its network namespace.

A container runtime calls it, as \"type\": \"rdma\", with CNI_COMMAND and the other CNI
variables set and the network's configuration on stdin. It speaks CNI 0.1.0 to 1.1.0.

Usage:
  rdma-cni install [OPTIONS]   copy this program into the CNI directory as `rdma`
  rdma-cni --version

Options, which also work without the word `install`:
  --cni-bin-dir=DIR            the CNI directory [default: /host/opt/cni/bin]
  --rdma-cni-bin-file=FILE     the program to copy [default: this one]
  --no-sleep                   exit at once, instead of waiting for SIGTERM
";

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let has = |names: &[&str]| {
        arguments
            .iter()
            .any(|argument| names.iter().any(|name| argument == name))
    };
    let is_called = || {
        ["CNI_COMMAND", "CNI_CONTAINERID", "CNI_NETNS", "CNI_IFNAME"]
            .map(env::var_os)
            .iter()
            .flatten()
            .any(|value| !value.is_empty())
    };
    if arguments.is_empty() && is_called() {
        // VERSION is the one verb that people type, and it needs no input.
        let is_typed = env::var_os("CNI_COMMAND").is_some_and(|verb| verb == "VERSION")
            && io::stdin().is_terminal();
        let stdin = io::stdin().take(if is_typed { 0 } else { u64::MAX });
        let reply =
            rdma_cni::cni::run_on_main_thread(&|name| env::var_os(name), stdin, logger::start);
        let printed = reply.stdout.is_none_or(|json| print(&(json + "\n")));
        return ExitCode::from(u8::from(!(printed && reply.success)));
    }
    if has(&["-v", "-version", "--version"]) {
        print(concat!("rdma-cni ", env!("CARGO_PKG_VERSION"), "\n"));
    } else if arguments.is_empty() || has(&["-h", "-help", "--help"]) {
        print(USAGE);
    } else if let Err(error) = install::run(&arguments) {
        let _ = writeln!(io::stderr(), "rdma-cni: {error}");
        return error.exit_code();
    }
    ExitCode::SUCCESS
}

/// Unlike `print!`, this does not panic on a closed pipe.
fn print(text: &str) -> bool {
    io::stdout().write_all(text.as_bytes()).is_ok()
}
