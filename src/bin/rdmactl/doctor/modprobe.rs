//! Which mode `ib_core` will load in at the next boot.

use std::collections::BTreeMap;
use std::fs;

/// A file in a later directory hides one of the same name in an earlier one. `/run` does not last.
const DIRECTORIES: [&str; 4] = [
    "/lib/modprobe.d",
    "/usr/lib/modprobe.d",
    "/usr/local/lib/modprobe.d",
    "/etc/modprobe.d",
];

pub(super) fn module_boots_exclusive() -> bool {
    is_exclusive(&read_configuration(), &read_command_line())
}

/// modprobe.d does not reach an `ib_core` that is built into the kernel.
pub(super) fn built_in_boots_exclusive() -> bool {
    is_exclusive("", &read_command_line())
}

fn read_command_line() -> String {
    fs::read_to_string("/proc/cmdline").unwrap_or_default()
}

fn read_configuration() -> String {
    let mut files = BTreeMap::new();
    for directory in DIRECTORIES {
        let Ok(entries) = fs::read_dir(directory) else {
            continue;
        };
        for entry in entries.flatten() {
            files.insert(entry.file_name(), entry.path());
        }
    }

    let mut configuration = String::new();
    for path in files.values() {
        if path.extension().is_some_and(|ending| ending == "conf") {
            configuration += &fs::read_to_string(path).unwrap_or_default();
            configuration.push('\n');
        }
    }
    configuration
}

/// The last setting counts, and the kernel's command line comes last.
fn is_exclusive(configuration: &str, command_line: &str) -> bool {
    // modprobe joins continued lines, and takes `-` and `_` for the same.
    let configuration = configuration.replace("\\\n", " ").replace('-', "_");
    let command_line = command_line.replace('-', "_");

    let mut options = Vec::new();
    for line in configuration.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        if let ["options", "ib_core", rest @ ..] = words.as_slice() {
            options.extend_from_slice(rest);
        }
    }
    for word in command_line.split_whitespace() {
        options.extend(word.strip_prefix("ib_core."));
    }

    let last_value = options
        .iter()
        .rev()
        .find_map(|option| option.strip_prefix("netns_mode="));
    last_value.is_some_and(is_false)
}

/// How the kernel reads a boolean parameter.
fn is_false(value: &str) -> bool {
    value.starts_with(['0', 'n', 'N', 'f', 'F']) || value.eq_ignore_ascii_case("off")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_last_setting_counts() {
        for (configuration, command_line, exclusive) in [
            ("options ib_core netns_mode=0", "", true),
            (
                "options  ib-core \\\n send_queue_size=1 netns_mode=N",
                "",
                true,
            ),
            ("", "ro ib_core.netns_mode=0", true),
            ("# options ib_core netns_mode=0", "", false),
            ("options mlx5_ib netns_mode=0", "", false),
            (
                "options ib_core netns_mode=0\noptions ib_core netns_mode=1",
                "",
                false,
            ),
            (
                "options ib_core netns_mode=0",
                "ib_core.netns_mode=1",
                false,
            ),
        ] {
            assert_eq!(
                super::is_exclusive(configuration, command_line),
                exclusive,
                "{configuration}"
            );
        }
    }
}
