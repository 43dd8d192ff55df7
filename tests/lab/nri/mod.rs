//! `rdmactl nri`.

mod absence;
mod adjusting;
pub mod containerd;
mod cri;
mod failing;
mod protobuf;
pub mod runtime;
mod unserved;
