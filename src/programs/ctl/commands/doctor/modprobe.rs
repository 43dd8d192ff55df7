//! Which mode `ib_core` would load in, by the rules of kmod and of the kernel.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

const COMMAND_LINE: &str = "/proc/cmdline";

/// A file in a later directory hides one of the same name in an earlier one.
const DIRECTORIES: [&str; 5] = [
    "/lib/modprobe.d",
    "/usr/lib/modprobe.d",
    "/usr/local/lib/modprobe.d",
    "/run/modprobe.d",
    "/etc/modprobe.d",
];

/// One value that is given to `netns_mode`.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct ModeSetting {
    pub value: String,
    pub file: PathBuf,
}

impl ModeSetting {
    /// This is how the kernel reads a boolean parameter that is false.
    pub fn is_exclusive(&self) -> bool {
        let value = self.value.to_ascii_lowercase();
        value.starts_with(['0', 'n', 'f']) || value.starts_with("of")
    }

    pub fn source(&self) -> String {
        if self.file == Path::new(COMMAND_LINE) {
            return "the kernel's command line".into();
        }
        self.file.display().to_string()
    }
}

/// The settings for the module, in the order in which the kernel applies them. The last one counts.
pub(super) fn of_module() -> Vec<ModeSetting> {
    let mut settings = Vec::new();
    for file in configuration_files() {
        settings.extend(read(&file, values_in_file));
    }
    settings.extend(of_built_in());
    settings
}

/// That container loads `ib_core` anew, and sees only one of the host's files.
pub(super) fn of_nvidias_container() -> Vec<ModeSetting> {
    let mut settings = read(Path::new("/etc/modprobe.d/ib_core.conf"), values_in_file);
    settings.extend(of_built_in());
    settings
}

/// modprobe.d does not reach an `ib_core` that is built into the kernel.
pub(super) fn of_built_in() -> Vec<ModeSetting> {
    read(Path::new(COMMAND_LINE), values_in_command_line)
}

fn read(file: &Path, values_in: fn(&str) -> Vec<String>) -> Vec<ModeSetting> {
    // A comment need not be UTF-8.
    let bytes = fs::read(file).unwrap_or_default();
    let in_this_file = |value| ModeSetting {
        value,
        file: file.into(),
    };
    let values = values_in(&String::from_utf8_lossy(&bytes));
    values.into_iter().map(in_this_file).collect()
}

/// The files of all the directories, sorted by name.
fn configuration_files() -> Vec<PathBuf> {
    let mut by_name = BTreeMap::new();

    for directory in DIRECTORIES {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let text = name.to_string_lossy();
            if text.ends_with(".conf") && !text.starts_with('.') && !entry.path().is_dir() {
                by_name.insert(name, entry.path());
            }
        }
    }

    // A link to /dev/null hides a file, and has nothing to read.
    by_name
        .into_values()
        .filter(|path| path.is_file())
        .collect()
}

fn values_in_file(text: &str) -> Vec<String> {
    let mut values = Vec::new();

    for line in without_backslashes(text).split('\n') {
        // kmod parts words by spaces and tabs alone. It passes on the rest of the line whole, even
        // what follows a `#`.
        let mut words = line.split([' ', '\t']).filter(|word| !word.is_empty());
        if let (Some("options"), Some("ib_core" | "ib-core")) = (words.next(), words.next()) {
            values.extend(
                words
                    .flat_map(str::split_ascii_whitespace)
                    .filter_map(value_of),
            );
        }
    }
    values
}

/// kmod drops a backslash together with a newline after it, and keeps any other character after it.
fn without_backslashes(text: &str) -> String {
    let mut plain = String::new();
    let mut characters = text.chars();

    while let Some(character) = characters.next() {
        match character {
            '\\' => plain.extend(characters.next().filter(|next| *next != '\n')),
            _ => plain.push(character),
        }
    }
    plain
}

fn values_in_command_line(text: &str) -> Vec<String> {
    let parameter_of = |word: &str| {
        let (module, parameter) = word.trim_start_matches('"').split_once('.')?;
        matches!(module, "ib_core" | "ib-core").then(|| value_of(parameter))?
    };
    text.split_ascii_whitespace()
        .filter_map(parameter_of)
        .collect()
}

/// The value, if a parameter is `netns_mode`. To the kernel, one without a value is true.
fn value_of(parameter: &str) -> Option<String> {
    let (name, value) = parameter.split_once('=').unwrap_or((parameter, "1"));
    let is_the_mode = name.trim_start_matches('"').replace('-', "_") == "netns_mode";
    is_the_mode.then(|| value.trim_matches('"').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lab compares many more files with what modprobe and the kernel make of them.
    #[test]
    fn every_value_is_found_in_order() {
        let file = "options  ib-core \\\n send_queue_size=1 netns_mode=N\n\
                    # options ib_core netns_mode=2\n\
                    options mlx5_ib netns_mode=3\n\
                    options ib_core netns_mode=1\r\n";
        assert_eq!(values_in_file(file), ["N", "1"]);

        let command_line = "ro ib_core.netns_mode=0 other.netns_mode=2 ib-core.netns-mode=\"y\"\n";
        assert_eq!(values_in_command_line(command_line), ["0", "y"]);
    }
}
