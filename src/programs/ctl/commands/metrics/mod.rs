//! `rdmactl metrics`

mod calls;
mod catalogue;
mod labels;
mod nri;
mod samples;
mod scrape;
mod selection;

use std::net::SocketAddr;
use std::path::PathBuf;

use self::selection::Selection;
use crate::programs::ctl::context::Context;
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output;
use crate::programs::ctl::server::{self, Page};
use crate::programs::plumbing::mounts;

#[derive(clap::Args)]
pub struct Args {
    /// Replace this file, for node_exporter's textfile collector, instead of printing
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Serve /metrics and /healthz on this address, such as 127.0.0.1:24791. :PORT is every IPv4 address
    #[arg(long, value_name = "ADDR", value_parser = server::address, conflicts_with_all = ["output", "json"])]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(context: Context, args: &Args) -> Result<()> {
    // A scrape only counts its errors, and a wrong tree deserves a message.
    if let Some(root) = &context.sysfs {
        crate::Inventory::of_sysfs(root)?;
    }
    if let Some(address) = args.listen {
        let selection = args.selection.clone();
        mounts::end_when_deleted(&context.node()).map_err(Error::Start)?;
        let scrape = move || Ok(scrape::run(&context, &selection).into_text());

        // A probe waits for its turn behind any scrape, and so fails if one hangs in a driver.
        let pages = vec![
            Page::new("/metrics", scrape),
            Page::probe("/healthz", || Ok(())),
        ];
        return server::serve(address, pages);
    }

    let samples = scrape::run(&context, &args.selection);
    let text = if context.json {
        output::json_text(&samples.to_json())
    } else {
        samples.into_text()
    };
    output::deliver(&text, args.output.as_deref())
}
