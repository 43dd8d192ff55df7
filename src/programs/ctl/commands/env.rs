//! `rdmactl env` and `rdmactl exec`

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::Value;

use crate::pod;
use crate::pod::{Library, Rail, Variables};
use crate::programs::ctl::context::{Context, PodFilter};
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output;

#[derive(clap::Args)]
pub struct ExecArgs {
    /// Run this program with these arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn print(context: &Context, pod: &PodFilter) -> Result<()> {
    context.need_kernel("env")?;
    let values = match context.pod(pod)? {
        Some(pod) => variables_for(&pod::rails_of(context.node().store(), pod)?)?.values,
        None => {
            // A variable that is set already is printed too, since the NRI plugin's may be out of date.
            let mut variables = variables_for(&pod::rails_of_caller(context.node().store())?)?;
            variables.avoid_conflicts(is_set);
            variables.values
        }
    };

    if context.json {
        return output::json(&Value::from_iter(values));
    }

    // Of a value's characters only a leading `=` means anything to a shell, and only to zsh.
    let mut script = String::new();
    for (name, value) in values {
        let quote = if value.starts_with('=') { "'" } else { "" };
        script += &format!("export {name}={quote}{value}{quote}\n");
    }
    output::print(&script)
}

/// Replaces this process with the command, and so returns only an error.
pub fn exec(context: &Context, args: ExecArgs) -> Result<()> {
    context.need_kernel("exec")?;
    let mut words = args.command.into_iter();
    let program = words.next().unwrap_or_default();
    let mut command = Command::new(&program);
    command.args(words);

    let mut variables = variables_for(&pod::rails_of_caller(context.node().store())?)?;
    variables.yield_to_user(is_set);
    command.envs(variables.values);
    Err(Error::Exec {
        cause: command.exec(),
        program,
    })
}

fn is_set(name: &str) -> bool {
    std::env::var_os(name).is_some()
}

/// A job that went on without a device would fall back to TCP, unnoticed. So that is an error.
fn variables_for(rails: &[Rail]) -> Result<Variables> {
    let variables = Variables::of(rails, &Library::ALL);
    for warning in &variables.warnings {
        output::note(warning);
    }

    if variables.values.is_empty() {
        return Err(Error::NoRails);
    }
    Ok(variables)
}
