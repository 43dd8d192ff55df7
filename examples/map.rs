//! Prints what an application needs to use an interface: `cargo run --example map -- ens1f0`

use rdma_cni::{Namespace, resolve};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let interface = std::env::args().nth(1).ok_or("usage: map INTERFACE")?;
    let host = Namespace::current();
    for mapping in resolve::interface(&host, &interface)? {
        let gid_index = resolve::roce_v2_gid(&host, &mapping)?.map(|gid| gid.index);
        println!(
            "{}: port {:?}, RoCE v2 GID index {gid_index:?}",
            mapping.device, mapping.port
        );
        for node in host.sysfs()?.char_devices(&mapping.device)? {
            println!("  {}", node.path.display());
        }
    }
    Ok(())
}
