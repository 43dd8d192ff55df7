//! The cache, for a reader of a few devices. A reader takes no lock and cannot rebuild the cache, so
//! whenever an answer here is `None`, it reads every record instead.

use super::cache_header::Header;
use super::host_names::HostNames;
use super::lock::peek_at_cache_header;
use super::record_file::{self, Content};
use super::store::{ParentRecords, Store};
use crate::types::bus::BusId;
use crate::types::device::DeviceName;

pub(crate) struct CacheView {
    header: Header,
}

impl CacheView {
    /// Returns `None` if the cache is stale, as it also is for a moment during each call.
    pub fn open(store: &Store) -> Option<Self> {
        let header = Header::if_intact(&peek_at_cache_header()?)?;
        header.stamp_of(&store.directory)?;

        // A damaged file may have become the record of any device by now.
        header.damaged.is_empty().then_some(Self { header })
    }

    /// The parents that may have a record with this host name.
    pub fn parents_with_host_name(&self, name: &DeviceName) -> Option<Vec<Option<BusId>>> {
        Some(HostNames::read().ok()??.parents_of(name))
    }

    pub fn records_on(&self, parent: &Option<BusId>) -> Option<ParentRecords> {
        let mut listed = ParentRecords {
            records: Vec::new(),
            index_hints: Vec::new(),
        };

        for entry in self.header.entries(parent)? {
            listed.index_hints.extend(entry.index);
            if let Content::Record(record) = record_file::read(&entry.path).ok()?
                && record.parent == *parent
            {
                listed.records.push(record);
            }
        }
        Some(listed)
    }
}
