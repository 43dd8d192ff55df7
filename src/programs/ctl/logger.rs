//! Shows the library's log on stderr.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Mutex, OnceLock};
use std::{io, thread};

use super::output::note;

const MAX_QUEUED_LINES: usize = 1000;

/// Where a daemon's lines go.
static QUEUE: OnceLock<SyncSender<String>> = OnceLock::new();

/// A command's warnings, for the journal.
static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Notes;

impl log::Log for Notes {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        match QUEUE.get() {
            Some(queue) => drop(queue.try_send(record.args().to_string())),
            None => {
                note(record.args());
                if let Ok(mut warnings) = WARNINGS.lock()
                    && warnings.len() < MAX_QUEUED_LINES
                {
                    warnings.push(record.args().to_string());
                }
            }
        }
    }

    fn flush(&self) {}
}

/// Shows warnings, such as a name that GC could not restore.
pub fn start() {
    if log::set_logger(&Notes).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}

/// The warnings that have been shown since the last call.
pub fn take_warnings() -> Vec<String> {
    match WARNINGS.lock() {
        Ok(mut warnings) => std::mem::take(&mut warnings),
        Err(_) => Vec::new(),
    }
}

/// Also shows what goes well, and writes on a thread of its own. If nobody reads stderr, lines are
/// then lost, but the daemon's work goes on.
pub fn write_in_the_background() -> io::Result<()> {
    let (sender, receiver) = sync_channel(MAX_QUEUED_LINES);
    thread::Builder::new().spawn(move || receiver.into_iter().for_each(note))?;

    QUEUE.get_or_init(|| sender);
    log::set_max_level(log::LevelFilter::Info);
    Ok(())
}
