//! The terminal on stdout.

use std::io::{self, IsTerminal};

use crate::programs::ctl::error::Result;
use crate::programs::ctl::output;

const CURSOR_HOME: &str = "\x1b[H";
const ERASE_REST_OF_LINE: &str = "\x1b[K";
const ERASE_REST_OF_SCREEN: &str = "\x1b[J";

#[derive(Clone, Copy)]
pub struct Terminal {
    pub columns: u16,
    pub rows: u16,
}

impl Terminal {
    /// The terminal as it is now, or `None` if stdout is a pipe or a file.
    pub fn on_stdout() -> Option<Self> {
        if !io::stdout().is_terminal() {
            return None;
        }

        // A serial line has no size.
        match rustix::termios::tcgetwinsize(io::stdout()) {
            Ok(size) if size.ws_col > 0 && size.ws_row > 0 => Some(Self {
                columns: size.ws_col,
                rows: size.ws_row,
            }),
            _ => Some(Self {
                columns: 80,
                rows: 24,
            }),
        }
    }

    /// Replaces what is on the screen. It changes no mode, so Ctrl-C leaves nothing to restore.
    pub fn redraw(self, text: &str) -> Result<()> {
        let mut screen = CURSOR_HOME.to_owned();

        // The last row is the cursor's, and a line that filled its row would wrap.
        for line in text.lines().take(usize::from(self.rows - 1)) {
            screen.extend(line.chars().take(usize::from(self.columns - 1)));
            screen += ERASE_REST_OF_LINE;
            screen += "\n";
        }
        output::print(&(screen + ERASE_REST_OF_SCREEN))
    }
}
