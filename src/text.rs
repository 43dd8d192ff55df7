//! Makes text that a pod's author wrote safe to show.

/// No message of ours is nearly this long, unless it quotes a caller's value.
const MAX_MESSAGE_BYTES: usize = 8 << 10;

/// Leaves out the middle of a very long message, since its end has the cause.
pub fn bounded(mut message: String) -> String {
    if message.len() > MAX_MESSAGE_BYTES {
        let start = message.floor_char_boundary(MAX_MESSAGE_BYTES / 2);
        let end = message.ceil_char_boundary(message.len() - MAX_MESSAGE_BYTES / 2);
        message.replace_range(start..end, "...");
    }
    message
}

/// Control characters, and the marks that set the direction of text.
fn is_unsafe(c: char) -> bool {
    let is_direction_mark = matches!(
        c,
        '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    );
    c.is_control() || is_direction_mark
}

/// Escapes what is unsafe on a terminal. The escapes are JSON's, so that this serves JSON too:
/// serde_json leaves DEL and the C1 controls raw.
pub fn printable(text: &str) -> String {
    let mut safe = String::new();
    for c in text.chars() {
        if is_unsafe(c) {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}
