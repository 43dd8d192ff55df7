//! The driver, with the scheduler's and kubelet's side of it.

use std::fs;

use super::api::Api;
use super::{Proto, grpc};
use crate::fixture::*;

pub const KUBELET: &str = "/run/scratch/kubelet";
pub const SERVICE: &str = "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin";
pub const SOCKET: &str = "/run/scratch/kubelet/plugins/rdma-cni.local/dra.sock";

pub struct Driver {
    pub api: Api,
    pub process: Background,
    line: String,
}

/// The name of the device on `pci(number)` in a slice.
pub fn slot(number: usize) -> String {
    format!("pci-{}", pci(number).replace([':', '.'], "-"))
}

/// kubelet's request for the claims of these names.
pub fn request(claims: &[&str]) -> Proto {
    let claim = |name: &str| {
        Proto::new()
            .with(1, "team")
            .with(2, format!("uid-{name}"))
            .with(3, name)
    };
    claims
        .iter()
        .fold(Proto::new(), |request, name| request.with(1, claim(name)))
}

fn start_with_log(line: &str) -> Background {
    let log = fs::File::create(format!("{SCRATCH}/dra.log")).unwrap();
    Background(command(line).stderr(log).spawn().unwrap())
}

impl Driver {
    pub fn log(&self) -> String {
        read(&format!("{SCRATCH}/dra.log"))
    }

    pub fn start(flags: &str) -> Self {
        let api = Api::start();
        // The client wants an authority even for plain HTTP, and the lab has none.
        let authority = "/run/authority.pem";
        sh(&format!(
            "[ -e {authority} ] || openssl req -x509 -newkey ed25519 -nodes -keyout /dev/null -subj /CN=lab -out {authority}"
        ));
        let cluster = json!({"server": format!("http://{}", api.address), "certificate-authority": authority});
        let config = json!({
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab"}}],
            "clusters": [{"name": "lab", "cluster": cluster}],
        });
        fs::write(format!("{SCRATCH}/kubeconfig"), config.to_string()).unwrap();

        let interval = if flags.contains("--interval") {
            ""
        } else {
            "--interval 1"
        };
        let line = format!(
            "env KUBECONFIG={SCRATCH}/kubeconfig rdma-dra --node lab --kubelet-dir {KUBELET} {interval} {flags}"
        );
        let driver = Self {
            api,
            process: start_with_log(&line),
            line,
        };
        driver.await_alive();
        driver
    }

    pub fn kill_and_restart(&mut self) {
        self.process.0.kill().unwrap();
        self.process.0.wait().unwrap();
        self.process = start_with_log(&self.line);
        self.await_alive();
    }

    pub fn probe(&self, kind: &str) -> Ran {
        attempt(&format!("rdma-dra --kubelet-dir {KUBELET} --probe {kind}"))
    }

    fn await_alive(&self) {
        eventually("the driver runs", || self.probe("alive").exit == Some(0));
    }

    #[track_caller]
    pub fn await_offer(&self, names: &[String]) {
        eventually(&format!("the slices have {names:?}"), || {
            self.api.state().devices().keys().eq(names)
        });
    }

    pub fn attributes(&self, name: &str) -> Value {
        self.api.state().devices().remove(name).unwrap_or_default()
    }

    /// Gives a pod these fields of its spec. Its first container, `main`, names each of its claims.
    pub fn describe(&self, pod: &Pod, fields: Value) {
        let main = json!({"name": "main", "resources": {"claims": []}});
        let mut spec = json!({"resourceClaims": [], "containers": [main]});
        spec.as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());

        let metadata = json!({"namespace": "team", "name": pod.name, "uid": pod.uid()});
        let object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": {}});
        self.api.state().pods.insert(pod.name.clone(), object);
    }

    /// Makes a claim as the scheduler leaves it, with a request for each device and one for a GPU.
    pub fn allocate(&self, claim: &str, devices: &[String], pods: &[&Pod]) {
        let result = |driver: &str, device: &String| json!({"request": device, "driver": driver, "pool": "lab", "device": device});
        let mut results = vec![result("gpu.example.com", &"gpu-0".into())];
        results.extend(
            devices
                .iter()
                .map(|device| result("rdma-cni.local", device)),
        );
        let users = pods
            .iter()
            .map(|pod| json!({"resource": "pods", "name": pod.name, "uid": pod.uid()}));

        let object = json!({
            "apiVersion": "resource.k8s.io/v1",
            "kind": "ResourceClaim",
            "metadata": {"namespace": "team", "name": claim, "uid": format!("uid-{claim}")},
            "spec": {},
            "status": {"allocation": {"devices": {"results": results}}, "reservedFor": Vec::from_iter(users)},
        });
        for pod in pods {
            if self
                .api
                .state()
                .pods
                .get(&pod.name)
                .is_none_or(|known| known["metadata"]["uid"] != pod.uid())
            {
                self.describe(pod, json!({}));
            }
            let mut state = self.api.state();
            let spec = &mut state.pods.get_mut(&pod.name).unwrap()["spec"];
            spec["resourceClaims"]
                .as_array_mut()
                .unwrap()
                .push(json!({"name": claim, "resourceClaimName": claim}));
            if let Some(Value::Array(claims)) = spec.pointer_mut("/containers/0/resources/claims") {
                claims.push(json!({"name": claim}));
            }
        }
        self.api.state().claims.insert(claim.into(), object);
    }

    /// The names of the claim's devices, or its error.
    pub fn prepare(&self, claim: &str) -> Result<Vec<String>, String> {
        let reply = grpc::call(
            SOCKET,
            &format!("{SERVICE}/NodePrepareResources"),
            &request(&[claim]),
        )
        .unwrap();
        assert_eq!(reply.get(1).get_text(1), format!("uid-{claim}"));

        let answer = reply.get(1).get(2);
        match answer.get_text(2).as_str() {
            "" => Ok(answer
                .all(1)
                .iter()
                .map(|device| device.get_text(3))
                .collect()),
            error => Err(error.into()),
        }
    }

    /// Gives a container the variables that a runtime sets for a claim's CDI devices.
    pub fn mark(&self, mut container: Proto, claim: &str) -> Proto {
        let method = format!("{SERVICE}/NodePrepareResources");
        let reply = grpc::call(SOCKET, &method, &request(&[claim])).unwrap();
        let wanted = reply.get(1).get(2).get(1).get_text(4);

        for file in fs::read_dir("/var/run/cdi").into_iter().flatten() {
            let spec: Value =
                serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap();
            let device = &spec["devices"][0];
            let name =
                [&spec["kind"], &device["name"]].map(|part| part.as_str().unwrap_or_default());
            if name.join("=") == wanted {
                container = container.with(8, device["containerEdits"]["env"][0].as_str().unwrap());
            }
        }
        container
    }

    pub fn unprepare(&self, claim: &str) {
        let reply = grpc::call(
            SOCKET,
            &format!("{SERVICE}/NodeUnprepareResources"),
            &request(&[claim]),
        )
        .unwrap();
        assert_eq!(reply.get(1).get_text(1), format!("uid-{claim}"));
        assert_eq!(reply.get(1).get(2).get_text(1), "");
    }

    /// Allocates and prepares a claim that has the pod's name.
    #[track_caller]
    pub fn give(&self, pod: &Pod, devices: &[String]) {
        self.allocate(&pod.name, devices, &[pod]);
        assert_eq!(self.prepare(&pod.name).as_deref(), Ok(devices));
    }
}

impl Pod {
    /// An attachment as `eth0` to a network that takes the pod's claimed devices.
    pub fn claims(&self) -> Call {
        let arguments = format!(
            "K8S_POD_NAMESPACE=team;K8S_POD_NAME={};K8S_POD_UID={}",
            self.name,
            self.uid()
        );
        self.call(json!({"claimedDevices": true}))
            .env("CNI_IFNAME", "eth0")
            .env("CNI_ARGS", &arguments)
    }
}
