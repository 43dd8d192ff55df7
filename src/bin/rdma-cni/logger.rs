//! Logs to stderr and, since runtimes throw that away, to the configuration's `logFile`.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::time::SystemTime;

use log::{LevelFilter, Log, Metadata, Record};
use rdma_cni::cni::Logging;

struct Logger(Option<File>);

pub fn start(Logging { file, debug }: Logging) {
    // Without O_NONBLOCK, a FIFO at that path would hang every pod's start.
    let open = |path| {
        OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o600)
            .custom_flags(nix::libc::O_NONBLOCK)
            .open(path)
    };
    let (opened, failure) = match file.as_ref().map(open).transpose() {
        Ok(opened) => (opened, None),
        Err(cause) => (None, Some(cause)),
    };
    if log::set_logger(Box::leak(Box::new(Logger(opened)))).is_ok() {
        log::set_max_level(if debug {
            LevelFilter::Debug
        } else {
            LevelFilter::Info
        });
    }
    if let Some((path, cause)) = file.zip(failure) {
        log::warn!("cannot open logFile {}: {cause}", path.display());
    }
}

impl Log for Logger {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    /// Each line is one write, so that those of concurrent calls do not mix.
    fn log(&self, record: &Record<'_>) {
        let line = format!("{} {}", record.level(), record.args()).replace(char::is_control, "?");
        let _ = io::stderr().write_all(format!("rdma-cni: {line}\n").as_bytes());
        if let Some(mut file) = self.0.as_ref() {
            let time =
                humantime::format_rfc3339_millis(SystemTime::now().max(SystemTime::UNIX_EPOCH));
            let _ = file.write_all(format!("{time} [{}] {line}\n", std::process::id()).as_bytes());
        }
    }

    fn flush(&self) {}
}
