//! What one check has found.

use serde::Serialize;

/// A message names this many culprits at most.
const MAX_NAMED: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Grade {
    Ok,
    /// It could not be checked.
    Unknown,
    Warn,
    /// Pods would fail.
    Fail,
}

#[derive(Serialize)]
pub(super) struct Finding {
    pub check: &'static str,
    pub status: Grade,
    pub message: String,
    pub remedy: Option<String>,
}

pub(super) struct Check<'a> {
    pub name: &'static str,
    pub remedy: &'a str,
}

impl Check<'_> {
    pub fn finds(&self, status: Grade, message: impl ToString) -> Finding {
        let needs_remedy = matches!(status, Grade::Warn | Grade::Fail);

        Finding {
            check: self.name,
            status,
            message: message.to_string(),
            remedy: needs_remedy.then(|| self.remedy.to_owned()),
        }
    }

    /// Lists what has this `fault`, under `status`. If nothing has it, the check is ok.
    pub fn blames(&self, status: Grade, fault: &str, at_fault: &[String]) -> Finding {
        match at_fault {
            [] => self.finds(Grade::Ok, format!("no {fault}")),
            _ => self.finds(status, format!("{fault}: {}", some_of(at_fault))),
        }
    }
}

impl Finding {
    /// Gives a check that is ok these words, where "no" before its fault would be a double negative.
    pub fn when_ok(mut self, message: &str) -> Self {
        if self.status == Grade::Ok {
            self.message = message.into();
        }
        self
    }
}

/// The first few of a list, and how many more there are.
pub(super) fn some_of(items: &[String]) -> String {
    let has_commas = items.iter().any(|item| item.contains(','));
    let separator = if has_commas { "; " } else { ", " };

    match items.split_at_checked(MAX_NAMED) {
        Some((first, rest)) if !rest.is_empty() => {
            format!(
                "{}{separator}and {} more",
                first.join(separator),
                rest.len()
            )
        }
        _ => items.join(separator),
    }
}
