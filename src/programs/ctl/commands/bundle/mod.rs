//! `rdmactl bundle`: all that somebody needs in order to help with a node, in one archive.

mod archive;
mod networks;

use std::fs::{self, File, Permissions};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use self::archive::BundleFiles;
use super::{doctor, events, list};
use crate::programs::ctl::context::{Context, Filter};
use crate::programs::ctl::disguise::Disguise;
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output;
use crate::programs::ctl::system::sysfs_copy::SysfsCopy;
use crate::programs::ctl::system::versions::Versions;
use crate::programs::ctl::system::{bundle_trees, node_root};
use crate::state::presence;
use crate::{Namespace, NodeDevice, files};

const KEPT: &str = "the bundle disguises the host, pods, namespaces, claims, addresses and GUIDs. It keeps \
    container IDs, bus IDs, versions, paths, and the names of networks, interfaces and programs";
const KEPT_ALL: &str =
    "the bundle disguises nothing, and leaves out only a network's unknown values";

#[derive(clap::Args)]
pub struct Args {
    /// Write the .tar.gz to this file, or with - to stdout
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Write it as base64, for a way that carries only text, such as a pod's log
    #[arg(long)]
    base64: bool,
    /// Keep the names of pods and of the host, and the addresses and GUIDs
    #[arg(long)]
    keep_names: bool,
    #[command(flatten)]
    doctor: doctor::Args,
}

impl Args {
    /// A pod's log mixes stderr with stdout.
    fn may_note(&self) -> bool {
        !(self.base64 && self.output == Path::new("-"))
    }
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    context.need_kernel("bundle")?;
    let unwritable = |cause| Error::File {
        path: args.output.clone(),
        cause,
    };

    let mut file: Box<dyn Write> = if args.output != Path::new("-") {
        Box::new(create_privately(&args.output).map_err(unwritable)?)
    } else if args.base64 || !io::stdout().is_terminal() {
        Box::new(io::stdout())
    } else {
        return Err(Error::Usage(
            "an archive is not for a terminal; name a file, or pass --base64",
        ));
    };
    node_root::enter_if_mounted();

    let mut contents = gather(context, args);
    if !args.keep_names {
        contents.disguise(Disguise::for_node(context, contents.documents.values()));
    }
    // These name nobody, and a version can look like an address.
    let versions = Versions::read(&args.doctor.cni_bin_dir);
    contents
        .documents
        .insert("versions.json".into(), json!(versions));

    let mut bytes = contents.pack().map_err(unwritable)?;
    if args.base64 {
        bytes = (BASE64_STANDARD.encode(bytes) + "\n").into_bytes();
    }
    file.write_all(&bytes)
        .and_then(|()| file.flush())
        .map_err(unwritable)?;

    if args.may_note() {
        output::note(if args.keep_names { KEPT_ALL } else { KEPT });
    }
    Ok(())
}

fn create_privately(path: &Path) -> io::Result<File> {
    let file = File::create(path)?;
    if file.metadata()?.is_file() {
        file.set_permissions(Permissions::from_mode(0o600))?;
    }
    Ok(file)
}

/// A bundle is most needed from a node where much fails, so a part that cannot be read is only named.
fn gather(context: &Context, args: &Args) -> BundleFiles {
    let mut contents = BundleFiles::default();
    let mut missed = Vec::new();

    for (name, document) in [
        ("doctor.json", doctor::as_json(context, &args.doctor)),
        ("devices.json", list::as_json(context)),
        ("events.json", events::as_json(context)),
        ("reservations.json", reservations(context)),
        ("mark.json", mark()),
    ] {
        match document {
            Ok(document) => drop(contents.documents.insert(name.into(), document)),
            Err(error) => missed.push(format!("{name}: {error}")),
        }
    }

    // Only files that are records are taken, since a data directory may hold others.
    let records = context.node().records().into_iter().filter_map(|record| {
        let content: Value = serde_json::from_slice(&fs::read(&record.record).ok()?).ok()?;
        Some(json!({"path": record.record.to_string_lossy(), "record": content}))
    });
    contents
        .documents
        .insert("records.json".into(), records.collect());
    let networks = networks::that_use_us(&args.doctor.cni_conf_dir);
    contents
        .documents
        .insert("networks.json".into(), networks.into());

    if let Err(error) = copy_sysfs(context, &mut contents, &mut missed) {
        missed.push(format!("sys: {error}"));
    }
    if !missed.is_empty() && args.may_note() {
        output::note(format_args!(
            "the bundle lacks some parts: {}",
            missed.join("; ")
        ));
    }
    contents
        .documents
        .insert("missed.json".into(), missed.into());
    contents
}

/// They have the keys by which the disguise knows a name.
fn reservations(context: &Context) -> Result<Value> {
    let mut all = Vec::new();
    for reservation in context.node().reservations()? {
        let pods = reservation.pods.iter();
        let pods =
            pods.map(|(uid, pod)| json!({"uid": uid, "namespace": pod.namespace, "pod": pod.name}));
        all.push(json!({
            "uid": reservation.key,
            "claim": reservation.name,
            "pods": Vec::from_iter(pods),
            "devices": reservation.devices,
        }));
    }
    Ok(all.into())
}

/// A mark that is damaged is given as an empty object, which is what it counts as.
fn mark() -> Result<Value> {
    let parse = |bytes: Vec<u8>| serde_json::from_slice(&bytes).unwrap_or(json!({}));
    Ok(files::read(Path::new(presence::MARK))?.map_or(Value::Null, parse))
}

/// The host's sysfs lacks the devices that are in pods, so each of those gets a tree of its own.
fn copy_sysfs(
    context: &Context,
    contents: &mut BundleFiles,
    missed: &mut Vec<String>,
) -> Result<()> {
    let hosts = contents
        .trees
        .entry(bundle_trees::OF_HOST.into())
        .or_default();
    hosts.add_node(context.host()?.sysfs()?);

    let copy = |namespace: &Namespace, device: &NodeDevice| {
        let mut copy = SysfsCopy::default();
        copy.add_device(namespace.sysfs()?, device)?;
        Ok(copy)
    };
    for (device, copy) in context.read_each(&Filter::default(), copy)? {
        let root = bundle_trees::path_of(&device);
        match copy {
            Ok(copy) => contents
                .trees
                .entry(root)
                .or_default()
                .entries
                .extend(copy.entries),
            Err(error) => missed.push(format!("{root}: {error}")),
        }
    }
    Ok(())
}
