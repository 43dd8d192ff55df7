//! The steps of a test, and what came of each.

use std::time::Duration;

use serde::Serialize;

/// In the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Free,
    Add,
    Isolation,
    Open,
    Port,
    NodeGuid,
    Gid,
    Settings,
    Traffic,
    Counters,
    Del,
    DeadNamespace,
}

impl Step {
    pub const ALL: [Self; 12] = [
        Self::Free,
        Self::Add,
        Self::Isolation,
        Self::Open,
        Self::Port,
        Self::NodeGuid,
        Self::Gid,
        Self::Settings,
        Self::Traffic,
        Self::Counters,
        Self::Del,
        Self::DeadNamespace,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Free => "free",
            Self::Add => "add",
            Self::Isolation => "isolation",
            Self::Open => "open",
            Self::Port => "port",
            Self::NodeGuid => "node_guid",
            Self::Gid => "gid",
            Self::Settings => "settings",
            Self::Traffic => "traffic",
            Self::Counters => "counters",
            Self::Del => "del",
            Self::DeadNamespace => "dead_namespace",
        }
    }
}

/// Why a step has not passed.
#[derive(Clone, Debug)]
pub(super) enum Miss {
    Failed {
        message: String,
        remedy: String,
    },
    /// The device is in use, or could carry nothing. `--all` leaves it out, and otherwise it has failed.
    Unfit {
        message: String,
        remedy: String,
    },
    NotTested(String),
}

impl Miss {
    pub fn message(&self) -> &str {
        match self {
            Self::Failed { message, .. }
            | Self::Unfit { message, .. }
            | Self::NotTested(message) => message,
        }
    }

    /// Only a step that was not tested has none.
    pub fn remedy(&self) -> Option<&str> {
        match self {
            Self::Failed { remedy, .. } | Self::Unfit { remedy, .. } => Some(remedy),
            Self::NotTested(_) => None,
        }
    }
}

/// A step that passes says what it saw.
pub(super) type Outcome<T = String> = Result<T, Miss>;

pub(super) fn failed(message: impl ToString, remedy: impl ToString) -> Miss {
    Miss::Failed {
        message: message.to_string(),
        remedy: remedy.to_string(),
    }
}

pub(super) fn unfit(message: impl ToString, remedy: impl ToString) -> Miss {
    Miss::Unfit {
        message: message.to_string(),
        remedy: remedy.to_string(),
    }
}

pub(super) fn not_tested(reason: impl ToString) -> Miss {
    Miss::NotTested(reason.to_string())
}

/// What we could not even try has failed too, since a pod's start would need the same.
impl<E: std::error::Error> From<E> for Miss {
    fn from(error: E) -> Self {
        failed(error, "see `rdmactl doctor`, and the kernel's log")
    }
}

/// A call of our plugin, and the part of it in which the kernel moved the device.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Times {
    pub call_seconds: Option<f64>,
    pub move_seconds: Option<f64>,
}

/// What has come of one device's test.
#[derive(Default)]
pub(super) struct Results {
    outcomes: Vec<(Step, Outcome)>,
    pub add: Times,
    pub del: Times,
    /// How long the kernel took to return the device from a dead namespace.
    pub return_time: Option<Duration>,
    /// The port's rate, and what a timed run has carried, in bits a second.
    pub port_rate: Option<u64>,
    pub measured_rate: Option<u64>,
    /// Whether a test of any further device could harm that one.
    pub stops_the_run: bool,
}

impl Results {
    /// Notes a step's outcome, unless it has missed already. Returns whether it passed.
    pub fn note(&mut self, step: Step, outcome: Outcome) -> bool {
        let has_passed = outcome.is_ok();
        self.outcomes
            .retain(|(other, earlier)| *other != step || earlier.is_err());
        if self.of(step).is_none() {
            self.outcomes.push((step, outcome));
        }
        has_passed
    }

    /// Gives each of these steps that has no outcome this reason.
    pub fn skip(&mut self, steps: &[Step], reason: &str) {
        for step in steps {
            if self.of(*step).is_none() {
                self.outcomes.push((*step, Err(not_tested(reason))));
            }
        }
    }

    pub fn of(&self, step: Step) -> Option<&Outcome> {
        let found = self.outcomes.iter().find(|(other, _)| *other == step);
        found.map(|(_, outcome)| outcome)
    }

    pub fn has_failed(&self) -> bool {
        let mut outcomes = self.outcomes.iter();
        outcomes
            .any(|(_, outcome)| matches!(outcome, Err(Miss::Failed { .. } | Miss::Unfit { .. })))
    }

    /// Why the device is unfit, unless it has also failed a step.
    pub fn unfitness(&self) -> Option<&str> {
        let mut reason = None;
        for (_, outcome) in &self.outcomes {
            match outcome {
                Err(Miss::Failed { .. }) => return None,
                Err(Miss::Unfit { message, .. }) => reason = Some(message.as_str()),
                _ => {}
            }
        }
        reason
    }
}

/// A time for people.
pub(super) fn milliseconds(seconds: f64) -> String {
    let decimals = usize::from(seconds < 0.01);
    format!("{:.decimals$} ms", seconds * 1000.0)
}
