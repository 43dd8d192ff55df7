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

pub(super) fn boots_exclusive() -> bool {
    let entries = DIRECTORIES
        .iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    let files: BTreeMap<_, _> = entries
        .map(|entry| (entry.file_name(), entry.path()))
        .collect();
    let read = files
        .values()
        .filter(|path| path.extension().is_some_and(|ending| ending == "conf"))
        .flat_map(fs::read_to_string);
    is_exclusive(
        &read.collect::<Vec<_>>().join("\n"),
        &fs::read_to_string("/proc/cmdline").unwrap_or_default(),
    )
}

/// The last setting counts, and the kernel's command line comes last.
fn is_exclusive(configuration: &str, command_line: &str) -> bool {
    let [configuration, command_line] =
        [configuration, command_line].map(|text| text.replace("\\\n", " ").replace('-', "_"));
    let from_files = configuration.lines().flat_map(|line| {
        let mut words = line.split_whitespace();
        let is_ours = words.next() == Some("options") && words.next() == Some("ib_core");
        words.filter(move |_| is_ours)
    });
    let from_boot = command_line
        .split_whitespace()
        .filter_map(|word| word.strip_prefix("ib_core."));
    let value = from_files
        .chain(from_boot)
        .filter_map(|word| word.strip_prefix("netns_mode="))
        .next_back();
    value.is_some_and(|value| {
        value.starts_with(['0', 'n', 'N', 'f', 'F']) || value.eq_ignore_ascii_case("off")
    })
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
