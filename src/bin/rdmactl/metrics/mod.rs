//! `rdmactl metrics`

mod calls;
mod catalogue;
mod labels;
mod samples;
mod scrape;
mod selection;
mod server;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use self::selection::Selection;
use crate::context::Context;
use crate::error::Result;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Replace this file, for node_exporter's textfile collector, instead of printing
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Serve /metrics on this address, such as 127.0.0.1:9879; :PORT is every IPv4 address
    #[arg(long, value_name = "ADDR", value_parser = address, conflicts_with_all = ["output", "json"])]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    selection: Selection,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    if let Ok(address) = text.parse() {
        return Ok(address);
    }

    let expected = "expected IP:PORT or :PORT";
    let (ip, port) = text.rsplit_once(':').ok_or(expected)?;
    let port = port.parse().map_err(|_| expected)?;
    if ip.is_empty() {
        return Ok(SocketAddr::new(Ipv4Addr::UNSPECIFIED.into(), port));
    }

    // Kubernetes fills in a node's IPv6 address without brackets.
    Ok(SocketAddr::new(ip.parse().map_err(|_| expected)?, port))
}

pub fn run(context: Context, args: &Args) -> Result<()> {
    // A scrape only counts its errors, and a wrong tree deserves a message.
    if let Some(root) = &context.sysfs {
        rdma_cni::Inventory::of_sysfs(root)?;
    }
    if let Some(address) = args.listen {
        let selection = args.selection.clone();
        return server::serve(address, move || {
            scrape::run(&context, &selection).into_text()
        });
    }

    let samples = scrape::run(&context, &args.selection);
    let text = if context.json {
        output::json_text(&samples.to_json())
    } else {
        samples.into_text()
    };
    output::deliver(&text, args.output.as_deref())
}

#[cfg(test)]
mod tests {
    #[test]
    fn addresses_are_read_as_operators_write_them() {
        for (written, meant) in [
            (":9879", "0.0.0.0:9879"),
            ("[::1]:1", "[::1]:1"),
            ("fd00::5:9879", "[fd00::5]:9879"),
        ] {
            assert_eq!(super::address(written).unwrap().to_string(), meant);
        }
        assert!(super::address("9879").is_err());
    }
}
