//! Puts the fixture's records in their places.

pub use crate::state::fixture::*;
use crate::state::record::Record;
use crate::survey::locate::{DeviceLocation, Located};

impl Record {
    pub(super) fn at(self, location: DeviceLocation) -> Located {
        Located {
            record: self,
            location,
        }
    }

    /// Its device is in the pod, under the name that the record asks for.
    pub(super) fn in_pod(self) -> Located {
        let mut device = device(self.name_in_pod().as_str());
        device.index = self.index().unwrap_or(device.index);
        self.at(DeviceLocation::Pod(device))
    }

    pub(super) fn elsewhere(self) -> Located {
        self.at(DeviceLocation::Elsewhere)
    }
}
