//! Which devices a scrape reads.

use wildmatch::WildMatch;

use crate::{BusId, DeviceName};

#[derive(clap::Args, Clone)]
pub struct Selection {
    /// Read only the devices whose name or bus ID fits one of these, in which * and ? are wildcards
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    include: Vec<String>,
    /// Leave out the devices that fit one of these, even if they are included
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    exclude: Vec<String>,
}

impl Selection {
    /// A device goes by its name on the host, so that no pod can rename it out of the metrics.
    pub fn has(&self, host_name: &DeviceName, bus_id: Option<&BusId>) -> bool {
        let fits = |pattern: &String| {
            let pattern = pattern.trim();
            let wildcard = WildMatch::new(pattern);

            // A whole address may lack its domain, as lspci prints it.
            let is_the_bus = |id: &BusId| {
                wildcard.matches(id.as_str()) || pattern.parse().is_ok_and(|own: BusId| own == *id)
            };
            wildcard.matches(host_name.as_str()) || bus_id.is_some_and(is_the_bus)
        };

        let is_included = self.include.is_empty() || self.include.iter().any(fits);
        is_included && !self.exclude.iter().any(fits)
    }
}
