//! Runs a manifest's commands: in the plugin's folder, with its variables and no others.

use std::path::PathBuf;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::ChildStdout;
use tokio::time::timeout;

use super::manifest::Step;
use crate::protocol::text::{decode, preview, shorten};
use crate::protocol::{Env, Redactor};
use crate::world::child::{Foreign, Spec};

/// Far more than is shown, so that the cut does not fall inside a secret before it is redacted.
const KEPT_BYTES: usize = 64_000;
const SHOWN_TOKENS: usize = 200;
/// For the rest of its output, which a process that left the step's group may hold open.
const LINGER: Duration = Duration::from_millis(500);

pub struct Shell {
    pub folder: PathBuf,
    pub env: Env,
    pub redactor: Redactor,
}

async fn drain(output: &mut ChildStdout, end: &mut Vec<u8>) {
    while let Ok(1..) = output.read_buf(end).await {
        end.drain(..end.len().saturating_sub(KEPT_BYTES));
    }
}

impl Shell {
    /// Stops at the first that fails.
    pub async fn all(&self, kind: &str, steps: &[Step]) -> Result<(), String> {
        for (number, step) in (1..).zip(steps) {
            self.run(kind, number, step).await?;
        }
        Ok(())
    }

    /// Goes on past those that fail, and returns why each did.
    pub async fn each(&self, kind: &str, steps: &[Step]) -> Vec<String> {
        let mut failed = Vec::new();
        for (number, step) in (1..).zip(steps) {
            failed.extend(self.run(kind, number, step).await.err());
        }
        failed
    }

    async fn run(&self, kind: &str, number: usize, step: &Step) -> Result<(), String> {
        let failed = |cause: String| format!("{kind} {number} ({}) {cause}", step.title());
        let args = vec!["-ec".into(), format!("exec 2>&1; {}", step.run)];
        let spec = Spec { program: "sh".into(), args, env: self.env.clone(), idle: step.timeout };
        let (mut child, mut output, input) =
            Foreign::start(&spec, &self.folder).map_err(|error| failed(error.to_string()))?;
        // A question gets the end of the input, and does not wait.
        drop(input);
        let mut end = Vec::new();
        let exit = async {
            tokio::select! {
                status = child.wait() => return status,
                () = drain(&mut output, &mut end) => {}
            }
            child.wait().await
        };
        let cause = match timeout(step.timeout, exit).await {
            Ok(Ok(status)) if status.success() => return Ok(()),
            Ok(Ok(status)) => format!("failed with {status}"),
            Ok(Err(error)) => format!("failed: {error}"),
            Err(_) => format!("took over {}, and was stopped", humantime::format_duration(step.timeout)),
        };
        // The shell's own complaint about the syntax comes before the redirection.
        let complaint = child.last_words().await;
        _ = timeout(LINGER, drain(&mut output, &mut end)).await;
        let said = format!("{} {complaint}", decode(&end).0);
        let said = preview(&shorten(&self.redactor.text(&said), SHOWN_TOKENS, |_| "…".into()), usize::MAX);
        Err(failed(if said.is_empty() { cause } else { format!("{cause}: {said}") }))
    }
}
