//! `rdmactl nri`

use std::net::SocketAddr;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io, thread};

use bytesize::ByteSize;
use nix::sys::signal::{SigSet, Signal};

use crate::pod::Library;
use crate::programs::ctl::context::Context;
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output;
use crate::programs::ctl::server::{self, Page};
use crate::programs::nri::{Options, Plugin};
use crate::programs::plumbing::logger;
use crate::programs::plumbing::mounts;
use crate::programs::plumbing::probe::{self, Probe};

#[derive(clap::Args)]
pub struct Args {
    /// Also set these libraries' variables: any of nccl, ucx and nvshmem, with commas. A pod's annotation wins
    #[arg(long, value_name = "LIST", default_value = "none", value_parser = Library::parse_list)]
    // clap would take a plain `Vec` for an option that is repeated.
    env: std::vec::Vec<Library>,
    /// Limit each container's locked memory to this, such as 64GiB
    #[arg(long, value_name = "SIZE", default_value = "unlimited", value_parser = limit)]
    memlock: u64,
    /// Also give containers the umad and issm files, which reach the fabric's management
    #[arg(long)]
    management_devices: bool,
    /// Also give locked memory and the variables to any container that has a uverbs file already
    #[arg(long)]
    any_uverbs: bool,
    /// Fail no container, and have no pod wait for this plugin
    #[arg(long)]
    optional: bool,
    /// Connect to this NRI socket of the runtime's
    #[arg(long, value_name = "PATH", default_value = "/var/run/nri/nri.sock")]
    socket: PathBuf,
    /// Take this place among the NRI plugins, from 0 to 99. What earlier ones have set is left alone
    #[arg(long, value_name = "N", default_value_t = 90, value_parser = clap::value_parser!(u8).range(..100))]
    index: u8,
    /// Have the node expect this plugin for as long as it has a pod of this DaemonSet
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = crate::state::presence::daemon_set_name)]
    daemon_set: Option<String>,
    /// Serve /readyz and /healthz for probes on this address, such as 127.0.0.1:9880
    #[arg(long, value_name = "ADDR", value_parser = server::address)]
    listen: Option<SocketAddr>,
    /// Answer --probe on this Unix socket, which unlike a port lets a second copy run
    #[arg(long, value_name = "PATH")]
    probe_socket: Option<PathBuf>,
    /// Only ask the plugin at --probe-socket and exit with 1 unless it is so
    #[arg(long, value_enum, requires = "probe_socket")]
    probe: Option<Probe>,
}

fn limit(text: &str) -> Result<u64, &'static str> {
    if text == "unlimited" {
        return Ok(u64::MAX);
    }
    match text.parse::<ByteSize>() {
        Ok(size) => Ok(size.as_u64()),
        Err(_) => Err("it must be unlimited, or a size such as 64GiB"),
    }
}

/// Serves until SIGTERM or SIGINT.
pub fn run(context: &Context, args: Args) -> Result<()> {
    if let (Some(probe), Some(socket)) = (args.probe, &args.probe_socket) {
        let unreadable = |cause| Error::Read {
            path: socket.clone(),
            cause,
        };
        let fault = probe::ask(socket, probe).map_err(unreadable)?;
        return fault.map_or(Ok(()), |fault| Err(Error::Probe(fault)));
    }

    context.need_kernel("nri")?;
    let node = context.node();
    let options = Options {
        socket: args.socket,
        index: args.index,
        memlock: args.memlock,
        management_devices: args.management_devices,
        any_uverbs: args.any_uverbs,
        is_optional: args.optional,
        libraries: args.env,
        daemon_set: args.daemon_set,
    };

    // A container's first process ignores any signal that it does not ask for. The threads inherit
    // this mask, so the signals come to this one. The server asks for them itself.
    let stop = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]);
    let failed = |errno: nix::Error| Error::Start(errno.into());
    if args.listen.is_none() {
        stop.thread_block().map_err(failed)?;
    }

    logger::show_in_the_background().map_err(Error::Start)?;
    mounts::end_when_deleted(&node).map_err(Error::Start)?;
    let plugin = Plugin::start(node, options).map_err(Error::Start)?;

    let ended = answer_probes(args.probe_socket, &plugin).and_then(|()| match args.listen {
        Some(address) => server::serve(address, probes(plugin.clone())),
        None => stop.wait().map(drop).map_err(failed),
    });
    if let Err(error) = plugin.stop() {
        output::note(error);
    }
    ended
}

fn answer_probes(socket: Option<PathBuf>, plugin: &Arc<Plugin>) -> Result<()> {
    let Some(path) = socket else {
        return Ok(());
    };
    listen(&path, plugin.clone()).map_err(|cause| Error::File { path, cause })
}

/// Answers on a thread of its own. The socket of a copy that has ended is replaced.
fn listen(socket: &Path, plugin: Arc<Plugin>) -> io::Result<()> {
    let is_socket = fs::metadata(socket).is_ok_and(|status| status.file_type().is_socket());
    if is_socket && UnixStream::connect(socket).is_err() {
        fs::remove_file(socket)?;
    }
    let listener = UnixListener::bind(socket)?;

    let answer_each = move || {
        for client in listener.incoming().flatten() {
            probe::answer(client, plugin.ensure_ready(), plugin.ensure_alive());
        }
    };
    thread::Builder::new().spawn(answer_each).map(drop)
}

fn probes(plugin: Arc<Plugin>) -> Vec<Page> {
    let same = plugin.clone();
    vec![
        Page::probe("/readyz", move || plugin.ensure_ready()),
        Page::probe("/healthz", move || same.ensure_alive()),
    ]
}
