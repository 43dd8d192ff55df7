//! The DRA driver. It tells the scheduler which RDMA devices a node has, and reserves for each pod
//! those that the scheduler has chosen. The CNI plugin and the NRI plugin do the rest.
//!
//! `scan` reads the node, `offer` makes the slices' devices from that, and `publish` keeps the API
//! server in step. `kubelet` serves the gRPC calls, which `prepare` and `health` answer.

mod cdi;
mod claim;
mod error;
mod follow;
mod health;
mod kubelet;
mod messages;
mod offer;
mod prepare;
mod publish;
mod scan;
mod selection;
mod slices;
mod status;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use log::{LevelFilter, error};
use rdma_cni::Node;
use rdma_cni::programs::plumbing::probe::{self, Probe};
use rdma_cni::programs::plumbing::{logger, mounts};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::error::{Error, Result};
use crate::follow::ClaimFollower;
use crate::health::HealthWatch;
use crate::kubelet::Sockets;
use crate::offer::Offering;
use crate::prepare::Preparer;
use crate::publish::Publisher;
use crate::selection::Selection;
use crate::status::DriverStatus;

/// Offer this node's RDMA devices to Kubernetes' scheduler, as a DRA driver
#[derive(Parser)]
#[command(name = "rdma-dra", version = env!("VERSION"))]
struct Args {
    /// This node's name in the cluster
    #[arg(long, value_name = "NAME", required_unless_present = "probe", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    node: Option<String>,
    /// Publish the devices with these bus IDs, in which * and ? are wildcards. NAME=PATTERN gives those a resourceName of their own [default: none]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    devices: Vec<Selection>,
    /// In shared mode, let this many claims have one device
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u8).range(1..=128))]
    shares: u8,
    /// The resourceName by which a network asks multus for a claimed device
    #[arg(long, value_name = "NAME", default_value = "rdma-cni.local/device", value_parser = selection::attribute_text)]
    resource_name: String,
    /// Read the devices this often
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=120))]
    interval: u16,
    /// kubelet's root directory
    #[arg(long, value_name = "DIR", default_value = "/var/lib/kubelet")]
    kubelet_dir: PathBuf,
    /// Read the CNI plugin's records from this dataDir too
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Only ask the driver that runs, and exit with 1 unless it is so
    #[arg(long, value_enum)]
    probe: Option<Probe>,
}

/// Serves until SIGTERM or SIGINT. The slices stay, for the next copy or for kubelet to delete.
async fn serve(args: Args, node_name: String) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::Start)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::Start)?;

    let client = kube::Client::try_default().await?;
    let node = args.data_dir.map_or_else(Node::default, Node::new);
    mounts::end_when_deleted(&node).map_err(Error::Start)?;
    let status = Arc::new(DriverStatus::default());
    let (buses, known_buses) = watch::channel(None);
    let (wanted, devices) = watch::channel(None);
    let health = HealthWatch {
        pool: node_name.clone(),
        devices,
    };

    let preparer = Preparer::start(ClaimFollower {
        client: client.clone(),
        node: node.clone(),
        node_name: node_name.clone(),
        buses: known_buses,
    })?;
    let publisher = Publisher {
        client,
        node,
        node_name,
        offering: Offering {
            selections: args.devices,
            shares: args.shares,
            resource_name: args.resource_name,
        },
        interval: Duration::from_secs(args.interval.into()),
        buses,
        wanted,
        status: status.clone(),
    };
    let sockets = Sockets::bind(&args.kubelet_dir)?;

    tokio::select! {
        () = publisher.run() => {}
        () = sockets.serve(preparer, health, status) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    Ok(())
}

fn run(args: Args) -> Result<()> {
    if let Some(probe) = args.probe {
        let path = kubelet::probe_socket(&args.kubelet_dir);
        let fault = probe::ask(&path, probe).map_err(|cause| Error::Socket { path, cause })?;
        return fault.map_or(Ok(()), |fault| Err(Error::Probe(fault)));
    }

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Error::Start)?;
    let node_name = args.node.clone().unwrap_or_default();
    let outcome = runtime.block_on(serve(args, node_name));

    // A thread may hang in a driver.
    runtime.shutdown_background();
    outcome
}

fn main() -> ExitCode {
    logger::start(LevelFilter::Info, |_, line| {
        let _ = writeln!(io::stderr(), "rdma-dra: {line}");
    });
    match run(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            error!("{error}");
            ExitCode::FAILURE
        }
    }
}
