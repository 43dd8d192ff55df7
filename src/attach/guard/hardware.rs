//! What keeps a device on the host for as long as it exists. Finding that out opens the device and
//! reads its card's vital product data, which is slow.

use std::path::Path;

use crate::error::Result;
use crate::kernel::movable::can_move;
use crate::kernel::netlink::nldev::Device;
use crate::survey::Host;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Hardware {
    /// Whether its driver can move it, if that is known.
    pub can_move: Option<bool>,
    pub manages_nvswitches: bool,
}

impl Hardware {
    pub fn read(host: &Host, device: &Device) -> Result<Self> {
        let driver = host.namespace.sysfs()?.driver(&device.name)?;
        let verbs_name = host.namespace.netlink()?.verbs_name(device.index)?;
        let verbs_file = verbs_name.map(|name| Path::new("/dev/infiniband").join(name));

        Ok(Self {
            can_move: can_move(driver.as_deref(), verbs_file.as_deref()),
            ..Self::before_a_move(host, device)?
        })
    }

    /// The move itself will tell whether the driver can do it.
    pub fn before_a_move(host: &Host, device: &Device) -> Result<Self> {
        let sysfs = host.namespace.sysfs()?;
        Ok(Self {
            can_move: None,
            manages_nvswitches: device.may_have_ipoib()
                && sysfs.manages_nvswitches(&device.name)?,
        })
    }
}
