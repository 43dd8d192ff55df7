//! Decodes a text as JSON or YAML, or says why that fails.

use data_url::{DataUrl, forgiving_base64};
use serde::de::IgnoredAny;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use super::tree::Element;

const COMMENT_MARKS: [&str; 3] = ["//", "/*", "#"];

/// Whether the text is meant as JSON. YAML would take JSON with a comment or a stray comma, which a
/// runtime refuses.
pub(super) fn is_json(text: &str) -> bool {
    let is_comment = |line: &str| COMMENT_MARKS.iter().any(|mark| line.starts_with(mark));
    let mut lines = text.lines().map(|line| line.trim_start_matches(is_blank));

    let first = lines.find(|line| !line.is_empty() && !is_comment(line));
    first.is_some_and(|line| line.starts_with(['{', '[']))
}

pub(super) fn json(text: &str) -> Result<Element, String> {
    serde_json::from_str(text).map_err(|error| {
        let line = error.line();
        let cause = comment(text, &error).or_else(|| slip(text, line));
        explained("JSON", &error, cause)
    })
}

/// One value, or a list of several with commas between them, as `metaPlugins` has them.
pub(super) fn json_values(text: &str) -> Result<Element, String> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next();

    let rest = text.get(values.byte_offset()..).unwrap_or_default();
    if rest.trim_start().starts_with(',') {
        return json(&format!("[{text}]"));
    }
    json(text)
}

/// The limits count what aliases expand to, so a small text cannot grow into a large tree.
pub(super) fn yaml(text: &str) -> Result<Vec<Element>, String> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        budget: serde_saphyr::budget! {
            max_depth: 64,
            max_nodes: 250_000.min(100 + 4 * text.len()),
            max_documents: 10_000,
            max_total_scalar_bytes: (8 << 20).min(100 + 64 * text.len()),
        },
    };

    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let line = error.location().map_or(0, |location| location.line());
        explained("YAML", &error, slip(text, line.try_into().unwrap_or(0)))
    })
}

fn explained(language: &str, error: &impl ToString, cause: Option<String>) -> String {
    // A parser quotes a key or an alias whole, however long it is.
    let reason = format!("cannot be read as {language}: {:.200}", error.to_string());
    match cause {
        Some(cause) => format!("{reason}; {cause}"),
        None => reason,
    }
}

fn comment(text: &str, error: &serde_json::Error) -> Option<String> {
    let line = text.lines().nth(error.line().checked_sub(1)?)?;
    let rest = line.get(error.column().checked_sub(1)?..)?;

    let is_comment = COMMENT_MARKS.iter().any(|mark| rest.starts_with(mark));
    is_comment.then(|| {
        format!(
            "line {} has a comment, which JSON does not allow",
            error.line()
        )
    })
}

/// What an editor or a missed step left in the line of an error, or in the one before it, since
/// YAML often fails a line late.
fn slip(text: &str, error_line: usize) -> Option<String> {
    let numbered = (1..).zip(text.lines());

    for (number, line) in numbered.take(error_line).skip(error_line.saturating_sub(2)) {
        if line.starts_with("```") {
            return Some(format!("line {number} is a Markdown fence, so remove it"));
        }
        if line.contains("{{") || line.contains("${") {
            return Some(format!(
                "line {number} looks like a template, as Helm's are. Render it first, as in \
                 `helm template CHART | rdmactl validate -`"
            ));
        }
        for character in line.chars() {
            let name = match character {
                '\u{a0}' | '\u{202f}' => "a no-break space",
                '‘' | '’' | '“' | '”' | '„' => "a curly quote",
                _ if !character.is_ascii() && is_blank(character) => "an invisible character",
                _ => continue,
            };
            let code = u32::from(character);
            return Some(format!(
                "line {number} has {name} (U+{code:04X}), so type it again"
            ));
        }
    }
    None
}

fn is_blank(character: char) -> bool {
    character.is_whitespace()
        || matches!(character, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
}

/// The text in a data URL, as a MachineConfig has its files, or in base64, as a Secret has them.
pub(super) fn encoded_file(text: &str) -> Option<String> {
    let bytes = match DataUrl::process(text) {
        Ok(url) => url.decode_to_vec().ok()?.0,
        Err(_) => forgiving_base64::decode_to_vec(text.as_bytes()).ok()?,
    };
    String::from_utf8(bytes).ok()
}
