//! Each command is a file or a folder here. What several of them need is beside this folder.

pub mod attach;
pub mod bundle;
pub mod cdi;
pub mod doctor;
pub mod env;
pub mod events;
pub mod gc;
pub mod helper;
pub mod list;
pub mod man_pages;
pub mod metrics;
pub mod nri;
pub mod res;
pub mod resolve;
pub mod show;
pub mod stats;
pub mod topology;
pub mod validate;
pub mod verify;
