//! `rdmactl man-pages`

use std::io::{self, Write};
use std::path::Path;

use clap::Command;
use clap_mangen::Man;

use crate::programs::ctl::error::{Error, Result};

pub fn run(command: Command, directory: &Path) -> Result<()> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    write_pages(&mut command, directory)
}

/// Writes the page of a command, and those of its subcommands.
fn write_pages(command: &mut Command, directory: &Path) -> Result<()> {
    let page = Man::new(command.clone()).source(concat!("rdma-cni ", env!("CARGO_PKG_VERSION")));
    let path = directory.join(page.get_filename());

    let mut text = Vec::new();
    render(&page, command, &mut text)
        .and_then(|()| std::fs::write(&path, text))
        .map_err(|cause| Error::File { path, cause })?;

    for subcommand in command
        .get_subcommands_mut()
        .filter(|command| !command.is_hide_set())
    {
        write_pages(subcommand, directory)?;
    }
    Ok(())
}

/// clap_mangen's own synopsis leaves out the flags' values, and it runs the examples together.
fn render(page: &Man, command: &mut Command, out: &mut Vec<u8>) -> io::Result<()> {
    page.render_title(out)?;
    page.render_name_section(out)?;
    write_verbatim("SYNOPSIS", &command.render_usage().to_string(), out)?;
    page.render_options_section(out)?;

    if command.has_subcommands() {
        page.render_subcommands_section(out)?;
    }
    if let Some(examples) = command.get_after_help() {
        write_verbatim("EXAMPLES", &examples.to_string(), out)?;
    }
    Ok(())
}

/// `text` starts with its own title in the help, such as "Usage:".
fn write_verbatim(title: &str, text: &str, out: &mut Vec<u8>) -> io::Result<()> {
    let (_, body) = text.split_once(':').unwrap_or_default();
    writeln!(out, ".SH {title}\n.nf")?;

    for line in body.trim().lines() {
        writeln!(out, "{}", line.trim().replace('-', "\\-"))?;
    }
    writeln!(out, ".fi")
}
