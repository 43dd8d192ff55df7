//! The operator's command. Its code is in `programs/ctl`.

fn main() -> std::process::ExitCode {
    rdma_cni::programs::ctl::main()
}
