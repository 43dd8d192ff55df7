//! The metrics of the NRI plugin.

use super::catalogue::{NRI_CONNECTED, UNSERVED};
use super::samples::{Labels, Samples};
use crate::state::presence::{Presence, Reason};

pub(super) fn add(samples: &mut Samples, presence: &Presence) {
    let report = match presence {
        Presence::NotExpected => return,
        Presence::Away => return samples.add(NRI_CONNECTED, Labels::default(), Some(0)),
        Presence::Serving(report) => report,
    };
    samples.add(NRI_CONNECTED, Labels::default(), Some(1));

    for unserved in &report.unserved {
        let reason = match unserved.reason {
            Reason::Missed => "missed",
            Reason::LeftOut => "left_out",
            Reason::Unadjusted => "unadjusted",
        };
        let labels = Labels::default()
            .and("namespace", Some(&unserved.namespace))
            .and("pod", Some(&unserved.pod))
            .and("container", Some(&unserved.container))
            .and("reason", Some(reason));
        samples.add(UNSERVED, labels, Some(1));
    }
}
