//! The manual's examples work.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::page::Page;

const RDMACTL: &str = env!("CARGO_BIN_EXE_rdmactl");

/// Each block or span that has our plugin's entry, with the page that it is on.
fn networks() -> Vec<(String, String)> {
    let mut networks = Vec::new();

    for page in Page::all() {
        let blocks = page.code_blocks.into_iter().map(|(_, text)| text);
        for text in blocks.chain(page.code_spans) {
            if text.replace(' ', "").contains(r#""type":"rdma""#) {
                networks.push((page.path.display().to_string(), text));
            }
        }
    }
    networks
}

#[test]
fn every_network_passes_validate_without_a_warning() {
    let networks = networks();
    assert!(networks.len() >= 8, "the examples were not found");

    for (page, text) in networks {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, &text).unwrap();
        let mut validate = Command::new(RDMACTL);
        validate.args(["validate", "--json"]).arg(file.path());

        let report: Value = serde_json::from_slice(&validate.output().unwrap().stdout).unwrap();
        let is_sound = report["ok"] == true && report["networks"][0]["problems"][0] == Value::Null;
        assert!(is_sound, "{page} has {text}, which gives {report}");
    }
}

#[test]
fn every_json_and_yaml_block_parses() {
    for page in Page::all() {
        for (language, text) in &page.code_blocks {
            let parses = match language.as_str() {
                "json" => serde_json::from_str::<Value>(text).is_ok(),
                "yaml" => serde_norway::from_str::<Value>(text).is_ok(),
                _ => true,
            };
            assert!(parses, "{} has {text}", page.path.display());
        }
    }
}

#[test]
fn the_install_page_names_this_versions_files() {
    let image = format!("rdma-cni-{}.oci.tar", env!("CARGO_PKG_VERSION"));
    assert!(Page::read("docs/install.md").mentions(&image));
}
