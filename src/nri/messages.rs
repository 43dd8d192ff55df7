//! The protobuf messages of ttrpc and NRI, with only the fields that we use. The names and numbers
//! are those of `request.proto` in containerd/ttrpc and `pkg/api/api.proto` in containerd/nri.
//!
//! Whatever a pod's author writes is read as bytes, so that no text of theirs fails a whole message.

use prost::Message;

#[derive(Message)]
pub(super) struct Request {
    #[prost(string, tag = "1")]
    pub service: String,
    #[prost(string, tag = "2")]
    pub method: String,
    #[prost(bytes, tag = "3")]
    pub payload: Vec<u8>,
    /// How long the caller waits, or 0 if it does not say.
    #[prost(int64, tag = "4")]
    pub timeout_nano: i64,
}

#[derive(Message)]
pub(super) struct Response {
    #[prost(message, optional, tag = "1")]
    pub status: Option<Status>,
    #[prost(bytes, tag = "2")]
    pub payload: Vec<u8>,
}

#[derive(Message)]
pub(super) struct Status {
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
pub(super) struct ConfigureRequest {
    #[prost(string, tag = "2")]
    pub runtime_name: String,
    #[prost(string, tag = "3")]
    pub runtime_version: String,
}

#[derive(Message)]
pub(super) struct ConfigureResponse {
    /// One bit for each event that we want.
    #[prost(int32, tag = "2")]
    pub events: i32,
}

#[derive(Message)]
pub(super) struct SynchronizeRequest {
    #[prost(bool, tag = "3")]
    pub more: bool,
}

#[derive(Message)]
pub(super) struct SynchronizeResponse {
    #[prost(bool, tag = "2")]
    pub more: bool,
}

#[derive(Message)]
pub(super) struct CreateContainerRequest {
    #[prost(message, required, tag = "1")]
    pub pod: PodSandbox,
    #[prost(message, required, tag = "2")]
    pub container: Container,
}

#[derive(Message)]
pub(super) struct CreateContainerResponse {
    #[prost(message, optional, tag = "1")]
    pub adjust: Option<ContainerAdjustment>,
}

#[derive(Message)]
pub(super) struct PodSandbox {
    /// The runtime gives this to CNI plugins as `CNI_CONTAINERID`.
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(bytes, tag = "2")]
    pub name: Vec<u8>,
    #[prost(bytes, tag = "4")]
    pub namespace: Vec<u8>,
    /// A map is sent as a list of its entries.
    #[prost(message, repeated, tag = "6")]
    pub annotations: Vec<KeyValue>,
    #[prost(message, required, tag = "8")]
    pub linux: LinuxPodSandbox,
}

#[derive(Message)]
pub(super) struct LinuxPodSandbox {
    #[prost(message, repeated, tag = "5")]
    pub namespaces: Vec<LinuxNamespace>,
}

#[derive(Message)]
pub(super) struct LinuxNamespace {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub path: String,
}

#[derive(Message)]
pub(super) struct Container {
    #[prost(bytes, tag = "3")]
    pub name: Vec<u8>,
    /// Each is `NAME=value`.
    #[prost(bytes, repeated, tag = "8")]
    pub env: Vec<Vec<u8>>,
    #[prost(message, required, tag = "11")]
    pub linux: LinuxContainer,
    #[prost(message, repeated, tag = "13")]
    pub rlimits: Vec<PosixRlimit>,
}

#[derive(Message)]
pub(super) struct LinuxContainer {
    #[prost(message, repeated, tag = "2")]
    pub devices: Vec<LinuxDevice>,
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
