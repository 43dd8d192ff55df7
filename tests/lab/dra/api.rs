//! An API server with only what the driver uses, and with the real one's rules for that.
//! `scripts/test --cluster` has the real one.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use crate::fixture::*;

#[derive(Default)]
pub struct State {
    pub slices: BTreeMap<String, Value>,
    pub claims: BTreeMap<String, Value>,
    pub pods: BTreeMap<String, Value>,
    /// Every request is cut off while this is set.
    pub is_down: bool,
    pub requests: usize,
    pub writes: usize,
    pub has_watched_a_claim: bool,
}

#[derive(Clone)]
pub struct Api {
    state: Arc<Mutex<State>>,
    pub address: String,
}

impl Api {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let api = Self {
            state: Arc::default(),
            address: listener.local_addr().unwrap().to_string(),
        };

        let server = api.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                thread::spawn(move || server.serve(&stream));
            }
        });
        api
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        let head = Vec::from_iter(
            (&mut reader)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty()),
        );
        let length = head
            .iter()
            .find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;
        if self.state().is_down || head.is_empty() {
            return Ok(());
        }

        self.state().requests += 1;
        let words = Vec::from_iter(head[0].split([' ', '?']));
        let (verb, path, query) = (words[0], words[1], words[2]);
        if query.contains("watch=true") {
            return self.watch(stream, path, query);
        }

        let object = serde_json::from_slice(&body).unwrap_or_default();
        let (code, answer) = self.state().answer(verb, path, object).map_or_else(
            |(code, reason)| (code, json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason})),
            |object| (200, object),
        );
        write!(
            stream,
            "HTTP/1.1 {code} -\r\nconnection: close\r\n\r\n{answer}"
        )
    }

    fn watch(&self, mut stream: &TcpStream, path: &str, query: &str) -> io::Result<()> {
        write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n")?;
        stream.set_read_timeout(Some(Duration::from_millis(500)))?;

        // So answers a server whose etcd cannot tell its cache that it is up to date.
        if !query.split('&').any(|part| part == "resourceVersion=0") {
            let status = json!({"kind": "Status", "status": "Failure", "code": 504, "reason": "Timeout", "message": "Too large resource version"});
            return writeln!(stream, "{}", json!({"type": "ERROR", "object": status}));
        }

        let mut known = BTreeMap::new();
        while !self.state().is_down {
            let now = self.state().watched(path, query);

            let deleted = known.iter().filter(|(name, _)| !now.contains_key(*name));
            let changed = now
                .iter()
                .filter(|(name, object)| known.get(*name) != Some(*object));
            for (kind, (_, object)) in deleted
                .map(|old| ("DELETED", old))
                .chain(changed.map(|new| ("MODIFIED", new)))
            {
                writeln!(stream, "{}", json!({"type": kind, "object": object}))?;
            }
            known = now;

            // The client has hung up.
            if stream.read(&mut [0]).is_ok() {
                break;
            }
        }
        Ok(())
    }
}

impl State {
    /// The slices, or the one claim that the query names.
    fn watched(&mut self, path: &str, query: &str) -> BTreeMap<String, Value> {
        if !path.ends_with("resourceclaims") {
            return self.slices.clone();
        }
        self.has_watched_a_claim = true;

        let (_, selected) = query.split_once("%3D").unwrap();
        let name = selected.split('&').next().unwrap();
        let claim = self
            .claims
            .get(name)
            .map(|claim| (name.into(), claim.clone()));
        claim.into_iter().collect()
    }

    fn answer(&mut self, verb: &str, path: &str, mut object: Value) -> Result<Value, (u16, &str)> {
        let (parent, name) = path.rsplit_once('/').unwrap();
        self.writes += usize::from(verb != "GET");

        let name = match verb {
            "GET" if parent.ends_with("nodes") => {
                return Ok(
                    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "uid": "node-uid"}}),
                );
            }
            "GET" if parent.ends_with("team/resourceclaims") => {
                return self.claims.get(name).cloned().ok_or((404, "NotFound"));
            }
            "GET" if parent.ends_with("team/pods") => {
                return self.pods.get(name).cloned().ok_or((404, "NotFound"));
            }
            "GET" if name == "resourceslices" => {
                return Ok(json!({"metadata": {}, "items": Vec::from_iter(self.slices.values())}));
            }
            "DELETE" => return self.slices.remove(name).ok_or((404, "NotFound")),
            "POST" => format!(
                "{}{}",
                object["metadata"]["generateName"].as_str().unwrap(),
                self.writes
            ),
            "PUT"
                if self.slices.get(name).map(|old| &old["metadata"])
                    == Some(&object["metadata"]) =>
            {
                name.into()
            }
            "PUT" => return Err((409, "Conflict")),
            _ => return Err((403, "Forbidden")),
        };

        let devices = object["spec"]["devices"].as_array().unwrap();
        let is_a_label = |name: &str| {
            name.len() <= 63
                && name
                    .bytes()
                    .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        if devices.len() > 128
            || !devices
                .iter()
                .all(|device| is_a_label(device["name"].as_str().unwrap()))
        {
            return Err((422, "Invalid"));
        }
        object["metadata"]["name"] = name.clone().into();
        object["metadata"]["resourceVersion"] = self.writes.to_string().into();
        self.slices.insert(name, object.clone());
        Ok(object)
    }

    /// What the scheduler sees: each device's attributes, or nothing while the pool is incomplete.
    pub fn devices(&self) -> BTreeMap<String, Value> {
        let pools = Vec::from_iter(self.slices.values().map(|slice| &slice["spec"]["pool"]));
        if pools
            .iter()
            .any(|pool| pool != &pools[0] || pool["resourceSliceCount"] != pools.len())
        {
            return BTreeMap::new();
        }

        let mut devices = BTreeMap::new();
        for device in self
            .slices
            .values()
            .flat_map(|slice| slice["spec"]["devices"].as_array().unwrap())
        {
            let plain = |(key, value): (&String, &Value)| {
                (
                    key.clone(),
                    value.as_object().unwrap().values().next().unwrap().clone(),
                )
            };
            let attributes = device["attributes"]
                .as_object()
                .unwrap()
                .iter()
                .map(plain)
                .collect();
            devices.insert(device["name"].as_str().unwrap().to_owned(), attributes);
        }
        devices
    }
}
