//! Replaces the IP addresses, MAC addresses, GUIDs and GIDs in a text with made-up ones.
//!
//! What belongs together still does afterwards: the addresses of one subnet, and the MAC address, GUIDs
//! and link-local GID of one port. So a bundle's tree resolves as the node's does.

use std::collections::HashMap;
use std::net::{Ipv4Addr, Ipv6Addr};

/// The bit that differs between a MAC address and the interface ID that is made from it.
const LOCAL_BIT: u8 = 0x02;

#[derive(Default)]
pub(super) struct Addresses {
    ipv4: Numbering,
    ipv6: Numbering,
    /// The first three bytes of a MAC address or a GUID, and the last three.
    vendors: Numbering,
    serials: Numbering,
}

impl Addresses {
    pub fn replace_in(&mut self, text: &str) -> String {
        let is_of_an_address = |c: char| c.is_ascii_hexdigit() || c == ':' || c == '.';

        let mut replaced = String::new();
        let mut rest = text;
        while let Some(start) = rest.find(is_of_an_address) {
            let (before, from_start) = rest.split_at(start);
            let length = from_start
                .find(|c| !is_of_an_address(c))
                .unwrap_or(from_start.len());
            let (run, after) = from_start.split_at(length);

            replaced += before;
            replaced += &self.replace_run(run, before.ends_with('x'));
            rest = after;
        }
        replaced + rest
    }

    fn replace_run(&mut self, run: &str, follows_an_x: bool) -> String {
        // A sentence can go on with a colon or a full stop, and `::` can end an address.
        for word in [run, run.trim_end_matches([':', '.'])] {
            if let Some(new) = self.replace_word(word, follows_an_x) {
                return run.replacen(word, &new, 1);
            }
        }

        // An IPv4 address can have a label before it, and a port after it.
        let parts = run.split(':').map(|part| {
            let word = part.trim_matches(|c: char| !c.is_ascii_digit());
            match word.parse() {
                Ok(address) => part.replacen(word, &self.ipv4(address).to_string(), 1),
                Err(_) => part.into(),
            }
        });
        Vec::from_iter(parts).join(":")
    }

    fn replace_word(&mut self, word: &str, follows_an_x: bool) -> Option<String> {
        if let Ok(address) = word.parse() {
            let new = self.ipv6(address);
            let is_as_in_sysfs = word.len() == 39;
            return Some(if is_as_in_sysfs {
                in_the_form_of(word, &new.octets())
            } else {
                new.to_string()
            });
        }

        // udev puts a MAC address or a GUID into a name as an x and bare digits.
        let mut bytes = hex::decode(word.replace(':', "")).ok()?;
        if !word.contains(':') && !follows_an_x {
            return None;
        }
        match bytes.len() {
            6 | 8 => self.change_identifier(&mut bytes),
            // An IPoIB address ends in its port's GUID.
            20 => self.change_identifier(bytes.last_chunk_mut::<8>()?),
            _ => return None,
        }
        Some(in_the_form_of(word, &bytes))
    }

    /// The new ones start from 240.0.0.0, which nobody uses.
    fn ipv4(&mut self, address: Ipv4Addr) -> Ipv4Addr {
        if address.is_unspecified() || address.is_loopback() {
            return address;
        }
        let mut bytes = address.octets();
        self.ipv4.change(&mut bytes);
        bytes[0] = bytes[0].wrapping_add(239);
        bytes.into()
    }

    fn ipv6(&mut self, address: Ipv6Addr) -> Ipv6Addr {
        if let Some(ipv4) = address.to_ipv4_mapped() {
            return self.ipv4(ipv4).to_ipv6_mapped();
        }
        if address.is_unspecified() || address.is_loopback() {
            return address;
        }

        let mut bytes = address.octets();
        let (prefix, interface_id) = bytes.split_at_mut(8);
        if !address.is_unicast_link_local() {
            self.ipv6.change(prefix);
        }
        self.change_identifier(interface_id);
        bytes.into()
    }

    /// A GUID is its port's MAC address with two fixed bytes in the middle. One that is unset stays so.
    fn change_identifier(&mut self, bytes: &mut [u8]) {
        if bytes.iter().all(|byte| *byte == u8::MAX) {
            return;
        }
        if let Some(vendor) = bytes.first_chunk_mut::<3>() {
            let local = vendor[0] & LOCAL_BIT;
            vendor[0] ^= local;
            self.vendors.change(vendor);
            vendor[0] = vendor[0] << 2 | local;
        }
        if let Some(serial) = bytes.last_chunk_mut::<3>() {
            self.serials.change(serial);
        }
    }
}

/// The bytes in hexadecimal, with colons where `model` has them.
fn in_the_form_of(model: &str, bytes: &[u8]) -> String {
    let digits = hex::encode(bytes);
    let mut digits = digits.chars();
    let new = model
        .chars()
        .filter_map(|c| if c == ':' { Some(c) } else { digits.next() });
    new.collect()
}

/// For each start of an address, the values that have followed it so far.
#[derive(Default)]
struct Numbering(HashMap<Vec<u8>, Vec<u8>>);

impl Numbering {
    /// Replaces each byte with its place among those values, counted from 1. A zero stays.
    fn change(&mut self, bytes: &mut [u8]) {
        let mut start = Vec::new();
        for byte in bytes {
            let old = *byte;
            let seen = self.0.entry(start.clone()).or_insert(vec![0]);
            if !seen.contains(&old) {
                seen.push(old);
            }
            let place = (0..=u8::MAX).zip(seen).find(|(_, value)| **value == old);
            *byte = place.map_or(0, |(place, _)| place);
            start.push(old);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Addresses;

    #[test]
    fn what_belongs_together_still_does() {
        let mut addresses = Addresses::default();
        for (old, new) in [
            ("0c:42:a1:17:2f:6e", "04:01:01:01:01:01"),
            ("0c42:a103:0017:2f6e", "0401:0103:0001:0101"),
            ("rocex0c42a10300172f6e", "rocex0401010300010101"),
            ("fe80::e42:a1ff:fe17:2f6e.", "fe80::601:1ff:fe01:101."),
            ("enx0c42a1172f6f", "enx040101010102"),
            ("10.56.217.0/24", "240.1.1.0/24"),
            (
                "source:10.56.217.9:4420, 10.56.3.9.",
                "source:240.1.1.1:4420, 240.1.2.1.",
            ),
            (
                "0000:0000:0000:0000:0000:ffff:0a38:d909",
                "0000:0000:0000:0000:0000:ffff:f001:0101",
            ),
            ("[2001:db8:7::]:1", "[101:101:1::]:1"),
        ] {
            assert_eq!(addresses.replace_in(old), new);
        }
    }

    #[test]
    fn what_is_no_address_stays() {
        let text = "0000:3b:00.2 at 12:30:45.123Z, 28.39.1002, 0x15b3, 0123456789ab, 127.0.0.1, \
                    0000:0000:0000:0000, ffff:ffff:ffff:ffff, ::, façade";
        assert_eq!(Addresses::default().replace_in(text), text);
    }
}
