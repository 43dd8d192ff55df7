//! Fills in `rdmaDeviceName`.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::error::{Error, Result};
use crate::state::attachment::Attachment;
use crate::types::device::{DeviceName, MAX_NAME_BYTES};
use crate::types::pod::PodName;

/// How much of a container's ID runtimes show.
const SHORT_ID_CHARS: usize = 12;
/// Each placeholder can grow a hundredfold.
const MAX_TEMPLATE_BYTES: usize = 255;

pub(super) fn fill_in(
    template: &str,
    attachment: &Attachment,
    pod: &PodName,
) -> Result<DeviceName> {
    if template.len() > MAX_TEMPLATE_BYTES {
        return Err(Error::invalid(
            "device name",
            template,
            "at most 255 bytes long",
        ));
    }

    let container: String = attachment
        .container_id
        .chars()
        .take(SHORT_ID_CHARS)
        .collect();
    let name = template
        .replace("{hash}", &hash_of(attachment))
        .replace("{container}", &container)
        .replace("{ifname}", &attachment.ifname)
        .replace("{network}", &attachment.network);

    if name.replace("{pod}", "").contains('{') {
        let rule =
            "a name whose only placeholders are {hash}, {container}, {ifname}, {network} and {pod}";
        return Err(Error::invalid("device name", template, rule));
    }

    let uses = name.matches("{pod}").count();
    if uses == 0 {
        return DeviceName::portable(&name);
    }
    let Some(pod_name) = &pod.name else {
        let rule = "a name without {pod}, since the runtime sent no K8S_POD_NAME in CNI_ARGS";
        return Err(Error::invalid("device name", template, rule));
    };

    // A pod's name can be longer than a device's. The container's ID keeps a cut one unique.
    let room = MAX_NAME_BYTES.saturating_sub(name.replace("{pod}", "").len()) / uses;
    let mut pod_name = pod_name.clone();
    if pod_name.len() > room {
        let kept = pod_name.floor_char_boundary(room.saturating_sub(container.len() + 1));
        pod_name.replace_range(kept.., &format!("-{container}"));
    }
    DeviceName::portable(&name.replace("{pod}", &pod_name))
}

/// Eight digits that differ from attachment to attachment. If two ever agree, ADD fails, and the
/// runtime's next try has a new container ID.
fn hash_of(attachment: &Attachment) -> String {
    let mut hasher = DefaultHasher::new();
    attachment.hash(&mut hasher);
    format!("{:08x}", hasher.finish() >> 32)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(template: &str, pod_name: Option<&str>) -> Result<String> {
        let attachment = Attachment {
            network: "rail-1".into(),
            container_id: "0123456789abcdef".into(),
            ifname: "net1".into(),
        };
        let pod = PodName {
            name: pod_name.map(str::to_owned),
            ..PodName::default()
        };
        Ok(fill_in(template, &attachment, &pod)?.to_string())
    }

    #[test]
    fn each_placeholder_is_filled_in() {
        let name = filled("{pod}_{network}_{container}_{ifname}", Some("worker-0"));
        assert_eq!(name.unwrap(), "worker-0_rail-1_0123456789ab_net1");
    }

    #[test]
    fn a_long_pod_name_is_cut_and_stays_unique() {
        let fits = "a".repeat(58);
        assert_eq!(
            filled("{pod}_{ifname}", Some(&fits)).unwrap(),
            fits + "_net1"
        );

        let name = filled("{pod}_{ifname}", Some(&"a".repeat(253))).unwrap();
        assert_eq!(name, "a".repeat(45) + "-0123456789ab_net1");
    }

    #[test]
    fn a_mistyped_placeholder_is_answered_with_the_right_ones() {
        let error = filled("{Pod}", Some("worker-0")).unwrap_err();
        assert!(error.to_string().contains("{network} and {pod}"), "{error}");
    }

    #[test]
    fn a_pod_name_that_is_missing_or_no_name_is_an_error() {
        let error = filled("{pod}", None).unwrap_err();
        assert!(error.to_string().contains("K8S_POD_NAME"), "{error}");

        for bad in ["../x", "a%d", "{ifname}", &"é".repeat(100)] {
            assert!(filled("{pod}", Some(bad)).is_err(), "{bad}");
        }
    }
}
