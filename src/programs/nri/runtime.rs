//! What a runtime can do, by the name and version that it gives.

/// The first release of each that applies a plugin's limits. Earlier ones drop them without a word.
const TAKES_LIMITS_FROM: [(&str, [u32; 3]); 2] = [("containerd", [1, 7, 7]), ("cri-o", [1, 29, 0])];

pub(super) fn drops_limits(name: &str, version: &str) -> bool {
    let numbers = version
        .trim_start_matches('v')
        .split(|c: char| !c.is_ascii_digit());
    let numbers: Vec<u32> = numbers.map_while(|number| number.parse().ok()).collect();
    let Some(version) = numbers.first_chunk::<3>() else {
        return false;
    };

    TAKES_LIMITS_FROM
        .iter()
        .any(|(known, first)| name.eq_ignore_ascii_case(known) && version < first)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_runtime_that_is_known_to_be_too_old_drops_limits() {
        for (name, version, drops) in [
            ("containerd", "v1.7.6", true),
            ("containerd", "1.7.2+unknown", true),
            ("containerd", "1.7.7", false),
            ("containerd", "1.7.24~ds1", false),
            ("containerd", "", false),
            // containerd 2 gives the last part of its Go module's path.
            ("v2", "v2.0.0", false),
            ("cri-o", "1.28.11", true),
            ("cri-o", "1.29.0", false),
        ] {
            assert_eq!(
                super::drops_limits(name, version),
                drops,
                "{name} {version}"
            );
        }
    }
}
