//! The CNI plugin. Its code is in `programs/plugin`.

fn main() -> std::process::ExitCode {
    rdma_cni::programs::plugin::main()
}
