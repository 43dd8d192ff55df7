//! Checks of the namespace mode: the one that the node has, and the one that it would boot in.

use std::path::Path;

use super::examination::Examination;
use super::finding::{Check, Finding, Grade, some_of};
use super::hardware::NodeHardware;
use super::modprobe::{self, ModeSetting};
use crate::programs::ctl::error::Result;
use crate::programs::ctl::system::keepers::{Hold, Keeper};
use crate::{NamespaceMode, Sysfs};

const EXCLUSIVE_MODULE: &str = "put `options ib_core netns_mode=0` in \
                                /etc/modprobe.d/ib_core.conf, rebuild the initramfs and reboot";
const EXCLUSIVE_IN_CONTAINER: &str =
    "put `options ib_core netns_mode=0` in /etc/modprobe.d/ib_core.conf, and reboot";
const EXCLUSIVE_BUILT_IN: &str =
    "ib_core is built in, so put `ib_core.netns_mode=0` on the kernel's command line and reboot";
const SHARED: &str = "wherever ib_core gets netns_mode=0, make it netns_mode=1, and rebuild the \
                      initramfs. `rdma system set netns shared` or a reboot changes the mode";

/// NVIDIA's driver container shows the host its files here.
const CONTAINERS_DIRECTORY: &str = "/run/mellanox/drivers";

/// Who loads `ib_core`, which decides the files that count.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Loader {
    Kernel,
    Modprobe,
    NvidiasContainer,
}

/// What the node's files say of the mode.
struct ConfiguredMode {
    loader: Loader,
    /// In the order in which they apply.
    settings: Vec<ModeSetting>,
}

pub(super) fn check(
    examination: &Examination<'_>,
    sysfs: &Sysfs,
    hardware: &NodeHardware,
) -> Result<Vec<Finding>> {
    // A copied tree lacks the files, and a nested node's are not those of its machine.
    let mut configuration = None;
    if examination.blindness().is_none() && !examination.is_nested() {
        configuration = Some(ConfiguredMode::read(sysfs)?);
    }

    if let (true, Ok(mode)) = (hardware.is_immovable(), sysfs.mode()) {
        return Ok(of_immovable_node(mode, configuration.as_ref()));
    }

    let mut remedy = configuration
        .as_ref()
        .map_or(EXCLUSIVE_MODULE.into(), ConfiguredMode::remedy);
    let (status, message) = match sysfs.mode() {
        Ok(NamespaceMode::Exclusive) => (Grade::Ok, "exclusive".into()),
        Ok(_) if examination.accepts_shared_mode() => (Grade::Ok, "shared".into()),
        Ok(_) => {
            let mut message = "shared, so no device can move into a pod".to_owned();
            if let Some(configuration) = &configuration {
                message += &format!("; {}", configuration.describe());
                if configuration.is_exclusive() {
                    remedy += &switch_without_reboot(examination)?;
                }
            }
            (Grade::Fail, message)
        }
        Err(crate::Error::NoSubsystem) => (Grade::Unknown, "the tree lacks module/ib_core".into()),
        Err(error) => (Grade::Unknown, error.to_string()),
    };

    let check = Check {
        name: "mode",
        remedy: &remedy,
    };
    let mut findings = vec![check.finds(status, message)];
    if matches!(sysfs.mode(), Ok(NamespaceMode::Exclusive)) {
        findings.push(after_reboot(examination, configuration.as_ref(), &remedy));
    }
    Ok(findings)
}

/// Exclusive mode hides a device from every pod that it cannot move into.
fn of_immovable_node(mode: NamespaceMode, configuration: Option<&ConfiguredMode>) -> Vec<Finding> {
    let [now, next] = ["mode", "mode_after_reboot"].map(|name| Check {
        name,
        remedy: SHARED,
    });
    if mode == NamespaceMode::Exclusive {
        return vec![now.finds(
            Grade::Fail,
            "exclusive, but no device can move, so no pod can have one",
        )];
    }

    let message = "shared, which is right since no device can move; a network needs \"onSharedMode\": \"pass\"";
    let mut findings = vec![now.finds(Grade::Ok, message)];
    if let Some(configuration) =
        configuration.filter(|configuration| configuration.lasts_exclusive())
    {
        let cause = configuration.describe();
        findings.push(next.finds(
            Grade::Warn,
            format!("exclusive, because {cause}, though no device can move"),
        ));
    }
    findings
}

fn after_reboot(
    examination: &Examination<'_>,
    configuration: Option<&ConfiguredMode>,
    remedy: &str,
) -> Finding {
    let check = Check {
        name: "mode_after_reboot",
        remedy,
    };

    match configuration {
        None => {
            let nested = "only the machine that runs this node can tell";
            check.finds(Grade::Unknown, examination.blindness().unwrap_or(nested))
        }
        Some(configuration) if configuration.lasts_exclusive() => check.finds(
            Grade::Ok,
            format!("exclusive, because {}", configuration.describe()),
        ),
        Some(configuration) => check.finds(
            Grade::Warn,
            format!("shared, because {}", configuration.describe()),
        ),
    }
}

/// The kernel changes the mode only while there is no namespace but the machine's own.
fn switch_without_reboot(examination: &Examination<'_>) -> Result<String> {
    let command = "`rdma system set netns exclusive`";
    let Some(keepers) = &examination.keepers else {
        return Ok(String::new());
    };

    let name = |keeper: &Keeper| match &keeper.hold {
        Hold::Mount(path) => path.display().to_string(),
        _ => format!("that of {}", keeper.process),
    };
    let others: Vec<String> = keepers
        .of_other_namespaces()?
        .into_iter()
        .map(name)
        .collect();
    if others.is_empty() {
        return Ok(format!("; or run {command} now, before any pod starts"));
    }
    Ok(format!(
        "; {command} would switch it now, but these namespaces are in the way: {}",
        some_of(&others)
    ))
}

impl ConfiguredMode {
    fn read(sysfs: &Sysfs) -> Result<Self> {
        let (loader, settings) = if sysfs.is_built_in()? {
            (Loader::Kernel, modprobe::of_built_in())
        } else if sysfs.is_out_of_tree()? && Path::new(CONTAINERS_DIRECTORY).exists() {
            (Loader::NvidiasContainer, modprobe::of_nvidias_container())
        } else {
            (Loader::Modprobe, modprobe::of_module())
        };
        Ok(Self { loader, settings })
    }

    fn is_exclusive(&self) -> bool {
        self.settings.last().is_some_and(ModeSetting::is_exclusive)
    }

    /// A reboot empties `/run`.
    fn lasts_exclusive(&self) -> bool {
        let mut lasting = self
            .settings
            .iter()
            .filter(|setting| !setting.file.starts_with("/run"));
        self.is_exclusive() && lasting.next_back().is_some_and(ModeSetting::is_exclusive)
    }

    /// Names the setting that wins, and any for exclusive mode that it overrides.
    fn describe(&self) -> String {
        let Some(last) = self.settings.last() else {
            if self.loader == Loader::NvidiasContainer {
                return "NVIDIA's driver container loads ib_core, and reads only ib_core.conf of \
                        the host's modprobe.d, which does not set netns_mode=0"
                    .into();
            }
            return "nothing sets netns_mode=0 at boot".into();
        };
        let winner = format!("{} sets netns_mode={}", last.source(), last.value);

        match self.settings.iter().rfind(|setting| setting.is_exclusive()) {
            Some(loser) if !last.is_exclusive() => {
                format!(
                    "{winner}, which overrides the earlier setting in {}",
                    loser.source()
                )
            }
            Some(_) if !self.lasts_exclusive() => format!("{winner}, but a reboot deletes that"),
            _ => winner,
        }
    }

    fn remedy(&self) -> String {
        match self.settings.last() {
            _ if self.loader == Loader::NvidiasContainer && self.is_exclusive() => {
                "the option is in place, so a reboot is due".into()
            }
            None if self.loader == Loader::NvidiasContainer => EXCLUSIVE_IN_CONTAINER.into(),
            Some(last) if !last.is_exclusive() => format!(
                "make it netns_mode=0 in {}, rebuild the initramfs and reboot",
                last.source()
            ),
            _ if self.lasts_exclusive() => {
                "the option is in place, so a reboot is due. If the node \
                 has been rebooted since, its initramfs loads ib_core without the option: rebuild \
                 that first"
                    .into()
            }
            _ if self.loader == Loader::Kernel => EXCLUSIVE_BUILT_IN.into(),
            _ => EXCLUSIVE_MODULE.into(),
        }
    }
}
