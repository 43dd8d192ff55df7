//! Which devices a scrape reads.

use crate::programs::plumbing::pattern::Pattern;
use crate::{BusId, DeviceName};

#[derive(clap::Args, Clone)]
pub struct Selection {
    /// Read only the devices whose name or bus ID fits one of these, in which * and ? are wildcards
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    include: Vec<Pattern>,
    /// Leave out the devices that fit one of these, even if they are included
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    exclude: Vec<Pattern>,
}

impl Selection {
    /// A device goes by its name on the host, so that no pod can rename it out of the metrics.
    pub fn has(&self, host_name: &DeviceName, bus_id: Option<&BusId>) -> bool {
        let fits = |pattern: &Pattern| {
            pattern.fits_name(host_name) || bus_id.is_some_and(|bus| pattern.fits_bus_id(bus))
        };

        let is_included = self.include.is_empty() || self.include.iter().any(fits);
        is_included && !self.exclude.iter().any(fits)
    }
}
