//! What was found in a network, in a size that no input can inflate.

use serde::Serialize;

/// Kubernetes' own limit on a name.
const MAX_NAME_CHARS: usize = 253;
const MAX_PROBLEMS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The plugin would refuse the value, or ignore the key.
    Error,
    /// The network is accepted, but is likely to hurt.
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub severity: Severity,
    pub message: String,
    /// Whether it is only a key that the plugin ignores, and that does not look like one of ours.
    #[serde(skip)]
    pub is_harmless: bool,
    /// How many errors it stands for.
    #[serde(skip)]
    pub errors: usize,
}

impl Problem {
    pub fn error(message: impl ToString) -> Self {
        Self {
            severity: Severity::Error,
            message: message.to_string(),
            is_harmless: false,
            errors: 1,
        }
    }

    pub fn warning(message: impl ToString) -> Self {
        Self {
            severity: Severity::Warning,
            errors: 0,
            ..Self::error(message)
        }
    }
}

/// What was found in one network.
#[derive(Debug, Default, Serialize)]
pub struct NetworkReport {
    pub network: Option<String>,
    /// The path to the network in its document, unless the name says enough.
    pub field: Option<String>,
    pub has_rdma: bool,
    #[serde(skip)]
    pub is_list: bool,
    pub problems: Vec<Problem>,
}

impl From<Problem> for NetworkReport {
    fn from(problem: Problem) -> Self {
        Self {
            problems: vec![problem],
            ..Self::default()
        }
    }
}

impl NetworkReport {
    /// Keeps the gravest problems, and one more that stands for the rest.
    pub(super) fn shorten(&mut self) {
        let problems = &mut self.problems;
        problems.sort_by_key(|problem| (problem.severity, problem.is_harmless));

        if let Some(rest @ [gravest, _, ..]) = problems.get(MAX_PROBLEMS..) {
            let summary = Problem {
                message: format!("{} more problems are not listed", rest.len()),
                errors: rest.iter().map(|problem| problem.errors).sum(),
                ..*gravest
            };
            problems.truncate(MAX_PROBLEMS);
            problems.push(summary);
            problems.shrink_to_fit();
        }
    }
}

/// A name as a report shows it.
pub fn shortened(name: &str) -> String {
    match name.char_indices().nth(MAX_NAME_CHARS) {
        Some((end, _)) => format!("{}...", &name[..end]),
        None => name.to_owned(),
    }
}
