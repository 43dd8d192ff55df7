//! Everything that the programs offer is documented, and what the manual names exists.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use crate::page::Page;

const RDMACTL: &str = env!("CARGO_BIN_EXE_rdmactl");

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap()
}

/// Each piece of `text` that has `start` before it and `end` after it. There must be some.
#[track_caller]
fn pieces(text: &str, start: &str, end: &str) -> BTreeSet<String> {
    let mut pieces = BTreeSet::new();
    for rest in text.split(start).skip(1) {
        pieces.insert(rest.split(end).next().unwrap().trim().to_owned());
    }

    assert!(!pieces.is_empty(), "nothing follows {start:?}");
    pieces
}

fn help(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).arg("--help").output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

fn commands() -> BTreeSet<String> {
    let list = pieces(&help(RDMACTL, &[]), "Commands:", "\n\n");
    let lines = list.first().unwrap().lines();

    let names = lines.map(|line| line.split_whitespace().next().unwrap());
    names
        .filter(|name| *name != "help")
        .map(Into::into)
        .collect()
}

fn flags_in(help: &str) -> BTreeSet<String> {
    let mut flags = BTreeSet::new();
    for name in pieces(help, " --", " ") {
        let name = name.split(['=', '\n']).next().unwrap();
        if !["", "help", "version"].contains(&name) {
            flags.insert(format!("--{name}"));
        }
    }
    flags
}

#[track_caller]
fn assert_mentioned(words: BTreeSet<String>, path: &str) {
    let page = Page::read(path);
    let missing = Vec::from_iter(words.iter().filter(|word| !page.mentions(word)));
    assert!(missing.is_empty(), "{path} lacks {missing:?}");
}

/// What stands between backticks in the first column of the table that has this title.
fn first_column(path: &str, title: &str) -> BTreeSet<String> {
    let table = pieces(&read(path), &format!("\n| {title} |"), "\n\n");

    let mut names = BTreeSet::new();
    for cell in pieces(table.first().unwrap(), "\n| ", " | ") {
        names.extend(cell.split('`').skip(1).step_by(2).map(String::from));
    }
    names
}

#[test]
fn the_documented_keys_are_the_plugins() {
    let list = pieces(
        &read("src/programs/plugin/config/keys.rs"),
        "const OURS",
        "];",
    );
    let keys = pieces(list.first().unwrap(), "    \"", "\"");

    assert!(first_column("docs/configuration.md", "Key").is_subset(&keys));
    assert_mentioned(keys, "docs/configuration.md");
}

#[test]
fn the_documented_values_are_the_charts() {
    let schema = read("conf/helm/rdma-cni/values.schema.json");
    let schema: serde_json::Value = serde_json::from_str(&schema).unwrap();

    for value in first_column("docs/install.md", "Value") {
        let pointer = format!("/properties/{}", value.replace('.', "/properties/"));
        assert!(
            schema.pointer(&pointer).is_some(),
            "the chart has no {value}"
        );
    }
}

#[test]
fn the_documented_error_codes_are_the_plugins() {
    let numbers = |mut pieces: BTreeSet<String>| {
        pieces.retain(|piece| piece.parse::<u32>().is_ok());
        pieces
    };
    let source = read("src/programs/plugin/error.rs");
    let after = |start| pieces(&source, start, ",");
    let in_code = numbers(["(", "=> ", "code: "].into_iter().flat_map(after).collect());
    let documented = numbers(pieces(&read("docs/errors.md"), "\n| ", " "));

    assert!(in_code.contains("101"));
    assert_eq!(documented, in_code);
}

#[test]
fn every_command_and_flag_is_documented() {
    assert_mentioned(commands(), "docs/rdmactl.md");

    for command in commands() {
        let mut flags = flags_in(&help(RDMACTL, &[&command]));
        flags.retain(|flag| !Page::read("docs/rdmactl.md").mentions(flag));

        // These commands have pages of their own.
        match command.as_str() {
            "nri" | "metrics" | "verify" => assert_mentioned(flags, &format!("docs/{command}.md")),
            _ => assert_mentioned(flags, "docs/rdmactl.md"),
        }
    }

    let installer = help(env!("CARGO_BIN_EXE_rdma-cni"), &[]);
    assert_mentioned(flags_in(&installer), "docs/install.md");
}

/// The driver is behind a feature, so this goes by its source.
#[test]
fn every_flag_of_the_dra_driver_is_documented() {
    let arguments = pieces(&read("src/bin/rdma-dra/main.rs"), "struct Args {", "\n}");
    let fields = pieces(arguments.first().unwrap(), ")]\n", ":");
    let flags = fields
        .iter()
        .map(|field| format!("--{}", field.replace('_', "-")));
    assert_mentioned(flags.collect(), "docs/guides/dra.md");
}

#[test]
fn the_manual_gives_rdmactl_only_commands_and_flags_that_it_has() {
    let commands = commands();

    for page in Page::all() {
        let scripts = page
            .code_blocks
            .iter()
            .filter(|(language, _)| language != "text");
        let lines = scripts.flat_map(|(_, text)| text.lines());

        for line in lines.chain(page.code_spans.iter().map(String::as_str)) {
            let Some((_, call)) = line.split_once("rdmactl ") else {
                continue;
            };
            let call = call.split(['#', '&', '|', ')']).next().unwrap();
            let words = Vec::from_iter(call.split([' ', '=']));
            let complaint = format!("{} has {line}", page.path.display());
            assert!(commands.contains(words[0]), "{complaint}");

            let flags = flags_in(&help(RDMACTL, &words[..1]));
            for word in words {
                let is_flag = word.starts_with("--") && word != "--";
                assert!(!is_flag || flags.contains(word), "{complaint}");
            }
        }
    }
}

#[test]
fn the_documented_metrics_are_the_exporters() {
    let catalogue = read("src/programs/ctl/commands/metrics/catalogue.rs");
    let mut documented = Page::read("docs/metrics.md").code_spans;
    documented.retain(|span| span.starts_with("rdma_") && !span.ends_with('*'));

    assert_eq!(
        BTreeSet::from_iter(documented),
        pieces(&catalogue, "name: \"", "\"")
    );
}

#[test]
fn every_alert_is_documented() {
    let alerts = pieces(&read("conf/prometheus/alerts.yaml"), "- alert:", "\n");
    assert_mentioned(alerts, "docs/metrics.md");
}

#[test]
fn every_check_of_doctor_is_documented() {
    let mut source = String::new();
    for entry in fs::read_dir("src/programs/ctl/commands/doctor").unwrap() {
        source += &fs::read_to_string(entry.unwrap().path()).unwrap();
    }
    assert_mentioned(pieces(&source, " name: \"", "\""), "docs/rdmactl.md");
}
