//! Datagrams that were captured in the lab.

use super::attr::Attrs;
use super::message::{Answer, Expect};

fn datagrams(wanted: impl Fn(&str, &str) -> bool) -> Vec<Vec<u8>> {
    let lines = include_str!("../../../tests/data/netlink.txt")
        .lines()
        .skip(1);
    let rows = lines.map(|line| line.split(' ').collect::<Vec<_>>());
    rows.filter(|row| wanted(row[0], row[1]))
        .map(|row| hex::decode(row[2]).unwrap())
        .collect()
}

pub fn sent(name: &str) -> Vec<u8> {
    datagrams(|found, direction| (found, direction) == (name, ">")).remove(0)
}

pub fn received(name: &str) -> Vec<Vec<u8>> {
    datagrams(|found, direction| (found, direction) == (name, "<"))
}

pub fn all_received() -> Vec<Vec<u8>> {
    datagrams(|_, direction| direction == "<")
}

pub fn payloads(name: &str) -> Vec<Vec<u8>> {
    let mut answer = Answer::new(1, Expect::Dump);
    received(name)
        .iter()
        .for_each(|datagram| answer.absorb(datagram).unwrap());
    answer.payloads
}

pub fn decoded<T>(name: &str, decode: fn(Attrs<'_>) -> std::io::Result<T>) -> Vec<T> {
    payloads(name)
        .iter()
        .map(|payload| decode(Attrs::new(payload).unwrap()).unwrap())
        .collect()
}
