//! What we keep on the node: records, reservations, locks, the journal and the NRI plugin's mark.

pub(crate) mod attachment;
mod data_dirs;
#[cfg(test)]
pub(crate) mod fixture;
pub(crate) mod history;
#[cfg(feature = "plugin")]
pub(crate) mod journal;
pub(crate) mod lock;
pub(crate) mod lock_file;
pub(crate) mod presence;
pub(crate) mod record;
pub(crate) mod record_file;
pub(crate) mod records;
pub(crate) mod reservation;
pub(crate) mod store;
#[cfg(test)]
mod tests;
pub(crate) mod turn;
