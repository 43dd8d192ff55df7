//! `rdmactl nri`

use std::path::PathBuf;
use std::thread;

use bytesize::ByteSize;
use nix::sys::signal::{SigSet, Signal};
use rdma_cni::nri::{self, Options};
use rdma_cni::rails::Library;

use crate::context::Context;
use crate::error::{Error, Result};
use crate::logger;

/// clap would take a `Vec` for an option that is repeated.
#[derive(Clone)]
struct Libraries(Vec<Library>);

#[derive(clap::Args)]
pub struct Args {
    /// Also set these libraries' variables: nccl, ucx, or nccl,ucx. A pod's annotation wins
    #[arg(long, value_name = "LIST", default_value = "none", value_parser = libraries)]
    env: Libraries,
    /// The containers' limit on locked memory, such as 64GiB
    #[arg(long, value_name = "SIZE", default_value = "unlimited", value_parser = limit)]
    memlock: u64,
    /// Also give umad and issm, which reach the fabric's management, with the host's mode
    #[arg(long)]
    management_devices: bool,
    /// The runtime's NRI socket
    #[arg(long, value_name = "PATH", default_value = "/var/run/nri/nri.sock")]
    socket: PathBuf,
    /// Our place among the NRI plugins, from 0 to 99. We leave alone what earlier ones have set
    #[arg(long, value_name = "N", default_value_t = 90, value_parser = clap::value_parser!(u8).range(..100))]
    index: u8,
}

fn libraries(text: &str) -> rdma_cni::Result<Libraries> {
    Library::parse_list(text).map(Libraries)
}

fn limit(text: &str) -> Result<u64, &'static str> {
    if text == "unlimited" {
        return Ok(u64::MAX);
    }
    match text.parse::<ByteSize>() {
        Ok(size) => Ok(size.as_u64()),
        Err(_) => Err("expected unlimited, or a size such as 64GiB"),
    }
}

/// Serves until SIGTERM or SIGINT.
pub fn run(context: &Context, args: Args) -> Result<()> {
    context.need_kernel("nri")?;
    let node = context.node();
    let options = Options {
        socket: args.socket,
        index: args.index,
        memlock: args.memlock,
        management_devices: args.management_devices,
        libraries: args.env.0,
    };

    // A container's first process ignores any signal that it does not ask for. The threads inherit
    // this mask, so the signals come to this one.
    let stop = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]);
    stop.thread_block()
        .map_err(|errno| Error::Start(errno.into()))?;

    logger::write_in_the_background().map_err(Error::Start)?;
    let serve = move || nri::serve(node, &options);
    thread::Builder::new().spawn(serve).map_err(Error::Start)?;

    stop.wait().map_err(|errno| Error::Start(errno.into()))?;
    Ok(())
}
