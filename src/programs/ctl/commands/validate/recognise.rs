//! Tells our entry from a label, a selector or another program's setting that reads `type: rdma`.

use super::network::{OURS_ALONE, is_our_type};
use super::tree::Element;

/// Whether a value's place alone says that it is a plugin's entry, or a list of those.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Position {
    ForPlugins,
    Elsewhere,
}

impl Position {
    pub fn under(key: &str) -> Self {
        let key = key.to_ascii_lowercase();
        if key == "chain" || (key.contains("plugins") && !key.contains("device")) {
            return Self::ForPlugins;
        }
        Self::Elsewhere
    }
}

fn has_our_type(node: &Element) -> bool {
    node.values("type")
        .filter_map(Element::text)
        .any(is_our_type)
}

/// Whether a JSON document is meant for a runtime, whichever plugins it names.
pub(super) fn is_for_cni(node: &Element) -> bool {
    !node.has("kind")
        && ["cniVersion", "plugins", "type"]
            .iter()
            .any(|key| node.has(key))
}

/// Whether this is a list of plugins with ours in it, or our entry alone.
pub(super) fn is_our_network(node: &Element, place: Position) -> bool {
    if node
        .values("plugins")
        .flat_map(Element::items)
        .any(has_our_type)
    {
        return true;
    }

    let has_a_key_of_ours = OURS_ALONE.iter().any(|key| node.has(key));
    has_our_type(node)
        && (place == Position::ForPlugins || node.has("cniVersion") || has_a_key_of_ours)
}

/// Whether this is a part of a chain with our entry in it, and not a list of whole networks.
pub(super) fn are_our_entries(node: &Element, place: Position) -> bool {
    let is_our_entry = |item: &Element| has_our_type(item) && !item.has("cniVersion");
    place == Position::ForPlugins && node.items().iter().any(is_our_entry)
}

/// Whether a text that cannot be decoded has `type: rdma` in any quotes, and is more than prose.
pub(super) fn seems_ours(text: &str) -> bool {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let is_ours = |(key, value): (&str, &str)| {
        let key = key.rsplit(|c| !is_in_word(c)).find(|word| !word.is_empty());
        let value = value
            .split(|c| !is_in_word(c))
            .find(|word| !word.is_empty());
        key.is_some_and(|key| key.eq_ignore_ascii_case("type")) && value.is_some_and(is_our_type)
    };

    let mut around_each_colon = text.split(':').zip(text.split(':').skip(1));
    let is_structured = text.contains('{') || text.to_ascii_lowercase().contains("plugins");
    is_structured && around_each_colon.any(is_ours)
}
