//! The network configuration's keys that are about the call itself.

use std::collections::HashSet;
use std::path::PathBuf;

use super::json::Object;
use super::{ConfigError, Result, SpecVersion, check_identifier};
use crate::error::Error;
use crate::state::attachment::Attachment;
use crate::state::store::{DEFAULT_DATA_DIR, Store};

pub(crate) struct Netconf<'a>(pub(crate) Object<'a>);

/// How the configuration asks us to log.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Logging {
    pub file: Option<PathBuf>,
    pub debug: bool,
}

pub(super) fn absolute_path(text: &str) -> crate::Result<PathBuf> {
    if !text.starts_with('/') || text.contains('\0') {
        return Err(Error::invalid("path", text, "an absolute path"));
    }
    Ok(text.into())
}

fn network_name(text: &str) -> crate::Result<String> {
    check_identifier("network name", text)?;
    Ok(text.to_owned())
}

impl<'a> Netconf<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        match Object::parse(text) {
            Ok(object) => Ok(Self(object)),
            Err(error) => {
                // serde_json quotes a misplaced string whole, however long it is.
                let reason = error.to_string().chars().take(200).collect();
                Err(ConfigError::Undecodable(reason))
            }
        }
    }

    pub fn version(&self) -> Result<SpecVersion> {
        let Some(text) = self.0.text("cniVersion")? else {
            return Ok(SpecVersion(0, 1, 0));
        };
        SpecVersion::parse(&text)
            .ok_or_else(|| ConfigError::Version(format!("cniVersion {text:.40} is not supported")))
    }

    pub fn network(&self) -> Result<String> {
        let name = self.0.parsed("name", network_name)?;
        name.ok_or_else(|| self.0.error("name", "is missing"))
    }

    pub fn store(&self) -> Result<Store> {
        let directory = self.0.parsed("dataDir", absolute_path)?;
        Ok(Store {
            directory: directory.unwrap_or_else(|| DEFAULT_DATA_DIR.into()),
        })
    }

    /// What a pod's author can write. It never chooses a device, a path or QoS.
    pub fn pod_arguments(&self) -> Result<Object<'a>> {
        self.0.object("args")?.object("cni")
    }

    pub(super) fn log_file(&self) -> Result<Option<PathBuf>> {
        self.0.parsed("logFile", absolute_path)
    }

    pub(super) fn debug(&self) -> Result<bool> {
        self.pod_arguments()?.flag("debug")
    }

    /// How to log. This never fails, because only ADD reports a wrong value.
    pub fn logging(&self) -> Logging {
        Logging {
            file: self.log_file().unwrap_or_default(),
            debug: self.debug().unwrap_or_default(),
        }
    }

    /// `prevResult` as it was written, with a `cniVersion` if it had none.
    pub fn result(&self, version: SpecVersion) -> Result<String> {
        let previous = self.0.object("prevResult")?;

        if let Some(whole) = self.0.raw("prevResult")?
            && previous.raw("cniVersion")?.is_some()
        {
            return Ok(whole.get().to_owned());
        }
        Ok(previous.with("cniVersion", &format!("\"{version}\"")))
    }

    /// The attachments that GC is to keep. Callers spell the key in two ways, and often send both.
    pub fn valid_attachments(&self, network: &str) -> Result<HashSet<Attachment>> {
        let mut valid = HashSet::new();

        for key in ["cni.dev/valid-attachments", "cni.dev/attachments"] {
            for item in self.0.objects(key)? {
                let item = item?;
                valid.insert(Attachment {
                    network: network.to_owned(),
                    container_id: item.text("containerID")?.unwrap_or_default(),
                    ifname: item.text("ifname")?.unwrap_or_default(),
                });
            }
        }
        Ok(valid)
    }
}
