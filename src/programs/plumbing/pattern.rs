//! A flag's value that chooses devices, with the wildcards `*` and `?`.

use wildmatch::WildMatch;

use crate::{BusId, DeviceName};

#[derive(Clone, Debug)]
pub struct Pattern {
    of_names: WildMatch,
    /// Spelt as the kernel spells a bus ID.
    of_bus_ids: WildMatch,
}

impl From<&str> for Pattern {
    fn from(text: &str) -> Self {
        let text = text.trim();
        let mut bus_ids = text.to_ascii_lowercase();

        // lspci leaves out the domain, and nvidia-smi gives it more digits.
        if let Ok(whole) = bus_ids.parse::<BusId>() {
            bus_ids = whole.to_string();
        } else if bus_ids.matches(':').count() == 1 && bus_ids.find(':') == Some(2) {
            bus_ids.insert_str(0, "0000:");
        }
        Self {
            of_names: WildMatch::new(text),
            of_bus_ids: WildMatch::new(&bus_ids),
        }
    }
}

impl Pattern {
    /// As `from`, for a flag that takes no names, and so can tell a mistyped bus ID.
    pub fn of_bus_ids(text: &str) -> crate::Result<Self> {
        if !text.contains(['*', '?']) {
            text.trim().parse::<BusId>()?;
        }
        Ok(text.into())
    }

    pub fn fits_name(&self, name: &DeviceName) -> bool {
        self.of_names.matches(name.as_str())
    }

    pub fn fits_bus_id(&self, bus: &BusId) -> bool {
        self.of_bus_ids.matches(&bus.as_str().to_ascii_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn a_bus_id_may_be_spelt_as_lspci_or_a_person_does() {
        let bus = "0000:3b:00.2".parse().unwrap();
        for text in [
            "0000:3b:00.2",
            " 3B:00.2 ",
            "00000000:3B:00.2",
            "3b:00.*",
            "*:3b:0?.?",
            "*",
        ] {
            assert!(
                Pattern::of_bus_ids(text).unwrap().fits_bus_id(&bus),
                "{text}"
            );
        }
        for text in ["3b:00.1", "0001:3b:00.*", "3b*"] {
            assert!(
                !Pattern::of_bus_ids(text).unwrap().fits_bus_id(&bus),
                "{text}"
            );
        }
        assert!(Pattern::of_bus_ids("mlx5_0").is_err());
    }
}
