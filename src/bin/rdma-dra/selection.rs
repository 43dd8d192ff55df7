//! Which devices the operator lets us publish, and under which names multus knows them.

use std::str::FromStr;

use rdma_cni::BusId;
use rdma_cni::programs::plumbing::pattern::Pattern;

/// Kubernetes' limit on an attribute's text.
const MAX_TEXT_BYTES: usize = 64;

/// One item of `--devices`: `PATTERN`, or `RESOURCE_NAME=PATTERN`.
#[derive(Clone)]
pub struct Selection {
    pub text: String,
    pub resource_name: Option<String>,
    pattern: Pattern,
}

impl FromStr for Selection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, pattern) = text.split_once('=').unzip();
        Ok(Self {
            text: text.into(),
            resource_name: name.map(|name| attribute_text(name.trim())).transpose()?,
            pattern: Pattern::of_bus_ids(pattern.unwrap_or(text))
                .map_err(|error| error.to_string())?,
        })
    }
}

impl Selection {
    pub fn fits(&self, bus: &BusId) -> bool {
        self.pattern.fits_bus_id(bus)
    }
}

/// Checks the text of an attribute.
pub fn attribute_text(text: &str) -> Result<String, &'static str> {
    match text.len() {
        1..=MAX_TEXT_BYTES => Ok(text.into()),
        _ => Err("it must have 1 to 64 characters"),
    }
}
