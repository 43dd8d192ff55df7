//! The system calls of a scrape in shared mode, where only a search shows that a pod is dead.

use crate::Programs;
use crate::fixture::*;
use crate::footprint::system_calls;
use crate::timing::{heading, row};

const DEAD_PODS: usize = 60;
const PROCESSES: usize = 400;

fn scrape() -> usize {
    system_calls(|strace| command(&format!("{strace} rdmactl metrics")))
}

fn start_processes() -> Vec<Background> {
    (0..PROCESSES)
        .map(|_| Background::start("sleep 600"))
        .collect()
}

pub fn report(_: &Programs) {
    fresh_node(0);
    eventually("no namespace keeps the mode from changing", || {
        attempt("rdma system set netns shared").exit == Some(0)
    });
    add_device(0);
    let mut counts = vec![("None", "Few", scrape())];

    let processes = start_processes();
    counts.push(("None", "400", scrape()));
    drop(processes);

    // An ADD releases the records of dead pods, so they all die at the end.
    let pods = Pod::many(DEAD_PODS);
    for pod in &pods {
        pod.attach(0, json!({"onSharedMode": "pass"}));
    }
    pods.iter().for_each(Pod::delete);
    counts.push(("60", "Few", scrape()));

    let _processes = start_processes();
    counts.push(("60", "400", scrape()));

    heading(&["Dead pods", "Processes", "System calls of a scrape"]);
    for (pods, processes, count) in counts {
        row(&[pods.into(), processes.into(), count.to_string()]);
    }
}
