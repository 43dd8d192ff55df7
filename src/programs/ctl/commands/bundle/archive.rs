//! A bundle's files, and their form as a .tar.gz.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;
use tar::{Builder, EntryType, Header};

use crate::programs::ctl::disguise::Disguise;
use crate::programs::ctl::output::json_text;
use crate::programs::ctl::system::sysfs_copy::{SysfsCopy, SysfsEntry};

/// The one directory that the archive unpacks into.
const ROOT: &str = "rdma-bundle";

/// Each by its path in the bundle.
#[derive(Default)]
pub(super) struct BundleFiles {
    pub documents: BTreeMap<String, Value>,
    pub trees: BTreeMap<String, SysfsCopy>,
}

impl BundleFiles {
    pub fn disguise(&mut self, mut disguise: Disguise) {
        for document in self.documents.values_mut() {
            disguise.apply_to_json(document);
        }
        for (root, tree) in std::mem::take(&mut self.trees) {
            self.trees
                .insert(disguise.in_sysfs(&root), disguise.apply_to_tree(tree));
        }
    }

    pub fn pack(&self) -> io::Result<Vec<u8>> {
        let mut archive = Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
        let root = Path::new(ROOT);

        for (name, document) in &self.documents {
            let text = json_text(document);
            archive.append_data(
                &mut header(EntryType::Regular, &text),
                root.join(name),
                text.as_bytes(),
            )?;
        }

        for (name, tree) in &self.trees {
            for (path, entry) in &tree.entries {
                let path = root.join(name).join(path);
                match entry {
                    SysfsEntry::Directory => archive.append_data(
                        &mut header(EntryType::Directory, ""),
                        path,
                        io::empty(),
                    )?,
                    SysfsEntry::Link(target) => {
                        archive.append_link(&mut header(EntryType::Symlink, ""), path, target)?
                    }
                    SysfsEntry::File(text) => {
                        let line = format!("{text}\n");
                        archive.append_data(
                            &mut header(EntryType::Regular, &line),
                            path,
                            line.as_bytes(),
                        )?;
                    }
                }
            }
        }
        archive.into_inner()?.finish()
    }
}

fn header(kind: EntryType, content: &str) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(if kind.is_file() { 0o644 } else { 0o755 });
    header.set_size(content.len() as u64);
    header.set_mtime(
        SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs(),
    );
    header
}
