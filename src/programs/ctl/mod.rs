//! The operator's command: sees every RDMA device on the node, those in pods included.

mod commands;
mod context;
mod device;
mod disguise;
mod error;
mod output;
mod server;
mod system;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::commands::{
    attach, bundle, cdi, doctor, env, events, gc, helper, list, man_pages, metrics, nri, res,
    resolve, show, stats, topology, validate, verify,
};
use self::context::{Context, Filter, PodFilter};
use self::error::{Error, Result};
use self::output::terminal::Terminal;
use self::system::node_root;
use super::plumbing::logger;

const EXAMPLES: &str = "\
Examples:
  rdmactl doctor                      # Find out why pods would fail here.
  rdmactl verify --all                # Prove that this node works for pods.
  rdmactl events --failed             # Find out why pods have failed.
  rdmactl list                        # See which pod has which device.
  rdmactl resolve net1 --pod web      # Find an interface's GID index.
  rdmactl stats --pod web --watch 1   # Watch one pod's traffic.
  rdmactl validate network.yaml       # Check a network before it ships.
  rdmactl exec -- torchrun train.py   # Give a job its NCCL variables.";

/// Inspect the RDMA devices of a node, including those that are in pods
#[derive(Parser)]
#[command(name = "rdmactl", version = env!("VERSION"), after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

#[derive(Subcommand)]
enum Command {
    /// List every device, and who holds it
    List(Filter),
    /// Show a device's ports, GUIDs, GIDs and character devices
    Show(show::Args),
    /// Draw which GPUs are nearest which adapters
    Topology,
    /// Find the device, port and RoCE v2 GID index of an interface or a bus ID
    Resolve(resolve::Args),
    /// Print the variables that point NCCL and UCX at a pod's devices
    Env(PodFilter),
    /// Run a command inside a pod with those variables, keeping any that are set
    Exec(env::ExecArgs),
    /// Show counters, or live rates
    Stats(stats::Args),
    /// Show the queue pairs, connections and memory regions that are open, and whose they are
    Res(res::Args),
    /// Show the plugin's latest calls, and why any of them failed
    Events(events::Args),
    /// Check a node or a pod, and give a remedy for each fault
    Doctor(doctor::Args),
    /// Take devices through a pod's life, with traffic, and say which steps work
    Verify(verify::Args),
    /// Write a support bundle, without the names of pods and hosts
    Bundle(bundle::Args),
    /// Check networks before they ship, and exit with 1 for a bad value or an unknown key
    Validate(validate::Args),
    /// Move devices into a container or a namespace, without CNI
    Attach(attach::AttachArgs),
    /// Give back the devices that attach has moved
    Detach(attach::DetachArgs),
    /// Restore the devices of pods that died without a DEL, and remove their records
    Gc(gc::Args),
    /// Print or serve Prometheus metrics
    Metrics(metrics::Args),
    /// Give each new container its pod's device files and locked memory, as an NRI plugin
    Nri(nri::Args),
    /// Write a CDI spec with each device's character devices
    Cdi(cdi::Args),
    /// Print a shell's completion script
    Completions {
        /// Print the script for this shell
        shell: clap_complete::Shell,
    },
    /// Write a manual page for each command into a directory
    ManPages {
        /// Write the pages into this directory, which must exist
        directory: PathBuf,
    },
    #[command(hide = true)]
    Helper(helper::Args),
}

impl Command {
    /// Whether it is about the node, and opens no file of its user's.
    fn needs_only_the_nodes_files(&self) -> bool {
        match self {
            Self::List(_) | Self::Show(_) | Self::Stats(_) | Self::Res(_) => true,
            Self::Topology | Self::Events(_) | Self::Gc(_) => true,
            Self::Doctor(args) => !args.asks_for_a_pods_checks(),
            _ => false,
        }
    }
}

fn run(Cli { command, context }: Cli) -> Result<()> {
    if context.sysfs.is_none() && command.needs_only_the_nodes_files() {
        node_root::enter_if_mounted();
    }

    match command {
        Command::List(filter) => list::run(&context, &filter),
        Command::Show(args) => show::run(&context, args),
        Command::Topology => topology::run(&context),
        Command::Resolve(args) => resolve::run(&context, &args),
        Command::Env(pod) => env::print(&context, &pod),
        Command::Exec(args) => env::exec(&context, args),
        Command::Stats(args) => stats::run(&context, &args),
        Command::Res(args) => res::run(&context, &args),
        Command::Events(args) => events::run(&context, &args),
        Command::Doctor(args) => doctor::run(&context, &args),
        Command::Verify(args) => verify::run(&context, &args),
        Command::Bundle(args) => bundle::run(&context, &args),
        Command::Helper(args) => helper::run(args).map_err(Error::Helper),
        Command::Validate(args) => validate::run(&context, &args),
        Command::Attach(args) => attach::attach(&context, args),
        Command::Detach(args) => attach::detach(&context, args),
        Command::Gc(args) => gc::run(&context, &args),
        Command::Metrics(args) => metrics::run(context, &args),
        Command::Nri(args) => nri::run(&context, args),
        Command::Cdi(args) => cdi::run(&context, &args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "rdmactl", &mut script);
            output::print(&String::from_utf8_lossy(&script))
        }
        Command::ManPages { directory } => man_pages::run(Cli::command(), &directory),
    }
}

/// The help is wrapped only for a terminal.
fn parse_arguments() -> Cli {
    let width = Terminal::on_stdout().map_or(0, |terminal| terminal.columns);
    let matches = Cli::command().term_width(width.into()).get_matches();
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

pub fn main() -> ExitCode {
    logger::start(log::LevelFilter::Warn, |_, line| output::note(line));
    let Err(error) = run(parse_arguments()) else {
        return ExitCode::SUCCESS;
    };

    // The reader has had enough, as `head` does.
    if matches!(&error, Error::Stdout(cause) if cause.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }

    output::note(&error);
    match error {
        Error::NeedsKernel(_) | Error::Usage(_) => ExitCode::from(2),
        // A shell has these two for a command that it cannot find, and one that it cannot run.
        Error::Exec { cause, .. } if cause.kind() == ErrorKind::NotFound => ExitCode::from(127),
        Error::Exec { .. } => ExitCode::from(126),
        _ => ExitCode::FAILURE,
    }
}
