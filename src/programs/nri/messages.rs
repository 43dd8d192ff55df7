//! The protobuf messages that we send, with only the fields that we use. The names and numbers are
//! those of `request.proto` in containerd/ttrpc and `pkg/api/api.proto` in containerd/nri.

use prost::Message;

#[derive(Message)]
pub(super) struct Request {
    #[prost(string, tag = "1")]
    pub service: String,
    #[prost(string, tag = "2")]
    pub method: String,
    #[prost(bytes, tag = "3")]
    pub payload: Vec<u8>,
}

#[derive(Message)]
pub(super) struct Response {
    #[prost(message, optional, tag = "1")]
    pub status: Option<RpcStatus>,
    #[prost(bytes, tag = "2")]
    pub payload: Vec<u8>,
}

#[derive(Message)]
pub(super) struct RpcStatus {
    /// A gRPC status code, of which 0 is success.
    #[prost(int32, tag = "1")]
    pub code: i32,
    #[prost(string, tag = "2")]
    pub message: String,
}

#[derive(Message)]
pub(super) struct RegisterPluginRequest {
    #[prost(string, tag = "1")]
    pub plugin_name: String,
    #[prost(string, tag = "2")]
    pub plugin_idx: String,
}

#[derive(Message)]
pub(super) struct ConfigureResponse {
    /// One bit for each event that we want.
    #[prost(int32, tag = "2")]
    pub events: i32,
}

#[derive(Message)]
pub(super) struct SynchronizeResponse {
    #[prost(bool, tag = "2")]
    pub more: bool,
}

#[derive(Message)]
pub(super) struct CreateContainerResponse {
    #[prost(message, optional, tag = "1")]
    pub adjust: Option<ContainerAdjustment>,
}

#[derive(Message)]
pub(super) struct ContainerAdjustment {
    #[prost(message, repeated, tag = "4")]
    pub env: Vec<KeyValue>,
    #[prost(message, required, tag = "6")]
    pub linux: LinuxContainerAdjustment,
    #[prost(message, repeated, tag = "7")]
    pub rlimits: Vec<PosixRlimit>,
}

#[derive(Message)]
pub(super) struct LinuxContainerAdjustment {
    #[prost(message, repeated, tag = "1")]
    pub devices: Vec<LinuxDevice>,
}

#[derive(Message)]
pub(super) struct LinuxDevice {
    #[prost(bytes, tag = "1")]
    pub path: Vec<u8>,
    /// `c` for a character device.
    #[prost(string, tag = "2")]
    pub kind: String,
    #[prost(int64, tag = "3")]
    pub major: i64,
    #[prost(int64, tag = "4")]
    pub minor: i64,
    // prost reads and writes a wrapped number as a message whose field 1 is the number.
    #[prost(message, optional, tag = "5")]
    pub file_mode: Option<u32>,
    #[prost(message, optional, tag = "6")]
    pub uid: Option<u32>,
    #[prost(message, optional, tag = "7")]
    pub gid: Option<u32>,
}

#[derive(Message)]
pub(super) struct PosixRlimit {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(uint64, tag = "2")]
    pub hard: u64,
    #[prost(uint64, tag = "3")]
    pub soft: u64,
}

#[derive(Message)]
pub(super) struct KeyValue {
    #[prost(bytes, tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub value: Vec<u8>,
}
