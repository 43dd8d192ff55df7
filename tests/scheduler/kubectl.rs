//! Talks to the API server.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

pub fn apply(object: &Value) {
    kubectl("apply --validate=false -f -", &object.to_string());
}

pub fn get(object: &str) -> Value {
    serde_json::from_slice(&kubectl(&format!("get {object} -o json"), "")).unwrap()
}

pub fn kubectl(arguments: &str, input: &str) -> Vec<u8> {
    let mut child = Command::new("kubectl")
        .args(arguments.split(' '))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "kubectl {arguments}");
    output.stdout
}
