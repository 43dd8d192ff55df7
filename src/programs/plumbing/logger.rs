//! Passes our log to a program's own way of showing it, and keeps the warnings for the journal.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Mutex, OnceLock};
use std::{io, thread};

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::text::{bounded, printable};

/// How many lines may wait, for the journal or for a daemon's stderr.
const MAX_LINES: usize = 1000;

static LOGGER: OnceLock<Logger> = OnceLock::new();

struct Logger {
    show: Show,
    warnings: Mutex<Vec<String>>,
    /// Where a daemon's lines go.
    queue: OnceLock<SyncSender<(Level, String)>>,
}

/// Gets each line, which is bounded and safe on a terminal.
type Show = Box<dyn Fn(Level, &str) + Send + Sync>;

/// Only the first call in a process counts.
pub fn start(level: LevelFilter, show: impl Fn(Level, &str) + Send + Sync + 'static) {
    let logger = LOGGER.get_or_init(|| Logger {
        show: Box::new(show),
        warnings: Mutex::default(),
        queue: OnceLock::new(),
    });
    if log::set_logger(logger).is_ok() {
        log::set_max_level(level);
    }
}

/// Also shows what goes well, and shows it on a thread of its own. If nobody reads stderr, lines are
/// then lost, but the daemon's work goes on.
pub fn show_in_the_background() -> io::Result<()> {
    let Some(logger) = LOGGER.get() else {
        return Ok(());
    };
    let (sender, receiver) = sync_channel::<(Level, String)>(MAX_LINES);
    let show_each = || {
        receiver
            .into_iter()
            .for_each(|(level, line)| (logger.show)(level, &line))
    };
    thread::Builder::new().spawn(show_each)?;

    logger.queue.get_or_init(|| sender);
    log::set_max_level(LevelFilter::Info);
    Ok(())
}

/// The warnings that have been shown since the last call.
pub fn take_warnings() -> Vec<String> {
    match LOGGER.get().map(|logger| logger.warnings.lock()) {
        Some(Ok(mut warnings)) => std::mem::take(&mut warnings),
        _ => Vec::new(),
    }
}

impl Log for Logger {
    /// Other crates log too.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("rdma_")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let message = bounded(record.args().to_string());
        let line = printable(&message);

        if let Some(queue) = self.queue.get() {
            let _ = queue.try_send((record.level(), line));
            return;
        }
        (self.show)(record.level(), &line);

        if record.level() == Level::Warn
            && let Ok(mut warnings) = self.warnings.lock()
            && warnings.len() < MAX_LINES
        {
            warnings.push(message);
        }
    }

    fn flush(&self) {}
}
