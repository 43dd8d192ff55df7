//! Prints a container's traffic, as root: `cargo run --example container_counters -- 3f1c`

use rdma_cni::{Namespace, Node};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let id = std::env::args()
        .nth(1)
        .ok_or("usage: container_counters CONTAINER_ID_PREFIX")?;
    let pod = Namespace::of(Node::default().container(&id)?);
    for device in pod.sysfs()?.devices()? {
        for port in pod.sysfs()?.counters(&device)?.ports {
            println!(
                "{device}/{}: {:?} bytes in, {:?} out",
                port.port,
                port.received_bytes(),
                port.transmitted_bytes()
            );
        }
    }
    Ok(())
}
