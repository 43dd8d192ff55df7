//! The results as a table, and as JSON.

use serde_json::{Value, json};

use super::steps::Step;
use super::subject::{Row, Subject, UNREACHED, Verdict};
use crate::programs::ctl::error::Result;
use crate::programs::ctl::output;
use crate::programs::ctl::output::fit::{self, Fit};
use crate::programs::ctl::system::versions::Versions;

impl Subject {
    fn to_json(&self) -> Value {
        let results = &self.results;
        let fields = json!({
            "name": self.device.name,
            "bus_id": self.device.bus_id,
            "steps": self.rows(),
            "add": results.add,
            "del": results.del,
            "return_seconds": results.return_time.map(|took| took.as_secs_f64()),
            "port_bits_per_second": results.port_rate,
            "measured_bits_per_second": results.measured_rate,
        });
        output::merged(fields, json!(self.hardware))
    }

    /// Its line among those of several devices.
    fn summary(&self) -> Vec<String> {
        let rows = self.rows();
        let failures = Vec::from_iter(
            rows.iter()
                .filter(|row| row.remedy.is_some())
                .map(|row| row.step),
        );
        let traffic = rows.iter().find(|row| row.step == Step::Traffic.name());

        let (result, detail) = match (&self.verdict, traffic) {
            (Verdict::LeftOut(reason), _) => ("left out", reason.clone()),
            (Verdict::Failed, _) => ("FAILED", failures.join(", ")),
            (Verdict::Passed, Some(row)) if row.status == "passed" => {
                ("passed", row.message.into())
            }
            (Verdict::Passed, _) => ("passed", "without traffic".into()),
            (Verdict::NotTested, _) => ("not tested", "the run ended first".into()),
        };
        vec![self.device.name.to_string(), result.into(), detail]
    }
}

pub(super) fn print_json(ok: bool, versions: &Versions, all: &[Subject]) -> Result<()> {
    let (mut devices, mut left_out) = (Vec::new(), Vec::new());
    for subject in all {
        let (name, bus_id) = (&subject.device.name, &subject.device.bus_id);
        match &subject.verdict {
            Verdict::LeftOut(reason) => {
                left_out.push(json!({"name": name, "bus_id": bus_id, "reason": reason}))
            }
            _ => devices.push(subject.to_json()),
        }
    }
    output::json(&json!({"ok": ok, "node": versions, "devices": devices, "left_out": left_out}))
}

/// One device gets a line for each step that it reached. Several get a line each, and then their failures.
pub(super) fn print_table(all: &[Subject]) -> Result<()> {
    let columns = |first| {
        [
            (first, Fit::Fixed),
            ("RESULT", Fit::Fixed),
            ("DETAIL", Fit::Text),
        ]
    };
    if let [only] = all
        && !only.is_left_out()
    {
        let mut rows = only.rows();
        rows.retain(|row| row.message != UNREACHED);
        return fit::print(&columns("STEP"), rows.iter().flat_map(lines_of).collect());
    }
    fit::print(
        &columns("DEVICE"),
        all.iter().map(Subject::summary).collect(),
    )?;

    // Devices of one kind often fail alike.
    let mut failures: Vec<(Row<'_>, Vec<&str>)> = Vec::new();
    for subject in all
        .iter()
        .filter(|subject| subject.verdict == Verdict::Failed)
    {
        let name = subject.device.name.as_str();
        for row in subject
            .rows()
            .into_iter()
            .filter(|row| row.remedy.is_some())
        {
            match failures.iter_mut().find(|(other, _)| *other == row) {
                Some((_, names)) => names.push(name),
                None => failures.push((row, vec![name])),
            }
        }
    }
    if failures.is_empty() {
        return Ok(());
    }

    let mut lines = Vec::new();
    for (row, names) in &failures {
        lines.push(vec![
            row.step.into(),
            format!("{}: {}", names.join(", "), row.message),
        ]);
        lines.extend(
            row.remedy
                .map(|remedy| vec![String::new(), format!("-> {remedy}")]),
        );
    }
    output::print("\n")?;
    fit::print(&[("STEP", Fit::Fixed), ("FAILURE", Fit::Text)], lines)
}

fn lines_of(row: &Row<'_>) -> Vec<Vec<String>> {
    let result = row.status.replace("failed", "FAILED").replace('_', " ");
    let mut lines = vec![vec![row.step.into(), result, row.message.into()]];
    lines.extend(
        row.remedy
            .map(|remedy| vec![String::new(), String::new(), format!("-> {remedy}")]),
    );
    lines
}
