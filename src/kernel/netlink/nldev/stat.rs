//! Hardware counters.

use std::collections::BTreeMap;
use std::io;

use super::keys::*;
use super::socket::Netlink;
use crate::error::Result;
use crate::kernel::netlink::attr::Attrs;
use crate::types::device::DeviceIndex;

impl Netlink {
    /// A port's hardware counters, by name. Only [`Sysfs`](crate::Sysfs) has the standard ones.
    pub fn hardware_counters(
        &self,
        index: DeviceIndex,
        port: u32,
    ) -> Result<BTreeMap<String, u64>> {
        let purpose = format_args!("read the counters of port {port} of RDMA device {index}");
        self.get(
            purpose,
            CMD_STAT_GET,
            &[DEV_INDEX.number(index.0), PORT_INDEX.number(port)],
            decode,
        )
    }
}

pub(super) fn decode(attrs: Attrs<'_>) -> io::Result<BTreeMap<String, u64>> {
    let counters = attrs.rows(STAT_HWCOUNTERS, STAT_HWCOUNTER_ENTRY, |row| {
        Ok((
            row.required(STAT_HWCOUNTER_ENTRY_NAME)?,
            row.required(STAT_HWCOUNTER_ENTRY_VALUE)?,
        ))
    });
    Ok(counters?.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::netlink::captured::decoded;

    #[test]
    fn counters_come_by_name() {
        let expected = [
            ("out_of_buffer", 101),
            ("roce_adp_retrans", 102),
            ("standin_novelty", 103),
        ];
        assert_eq!(
            decoded("counters", decode),
            [expected
                .map(|(name, value)| (name.to_owned(), value))
                .into()]
        );
    }
}
