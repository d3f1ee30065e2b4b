//! The embedded model's process: it reads orders on standard input and reports on standard output.

mod archive;
mod bert;
mod config;
pub mod embed;
mod generate;
mod gguf;
mod hub;
mod llama;
mod prefix;
mod quantise;
mod source;
mod speech;
mod store;
mod template;
#[cfg(test)]
mod tests;
mod vocabulary;

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result, anyhow, ensure};

use crate::engine::generate::Generator;
use crate::engine::speech::Speech;
use crate::engine::store::Store;
use crate::protocol::Env;
use crate::protocol::engine::{Event, Failure, Order, Task, Update};

/// Tells the daemon of an event. It fails once the order is abandoned, which is how long work gets stopped.
type Report<'a> = &'a dyn Fn(Event) -> Result<()>;

/// Serves orders until standard input closes, then returns at once, whatever is under way. The caller should exit.
pub fn serve(env: &Env) -> Result<()> {
    let latest = Arc::new(AtomicU64::new(0));
    let (queue, orders) = mpsc::channel();
    let mut worker = Worker { env: env.clone(), latest: latest.clone(), loaded: None, speech: Speech::default() };
    std::thread::spawn(move || orders.into_iter().for_each(|order| worker.serve(order)));
    for line in io::stdin().lines() {
        let order: Order = serde_json::from_str(&line?).context("the engine takes orders from the daemon only")?;
        latest.store(order.id, Ordering::Relaxed);
        queue.send(order)?;
    }
    Ok(())
}

struct Worker {
    env: Env,
    latest: Arc<AtomicU64>,
    loaded: Option<(String, Generator)>,
    speech: Speech,
}

impl Worker {
    fn serve(&mut self, Order { id, task }: Order) {
        let latest = self.latest.clone();
        let report = |event| {
            ensure!(latest.load(Ordering::Relaxed) == id, "abandoned");
            Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&Update { id, event })?)?)
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| self.perform(task, &report))).unwrap_or_else(|panic| {
            let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            Err(anyhow!("the embedded model crashed: {}", cause.unwrap_or("no cause given")))
        });
        if let Err(error) = outcome {
            let failure = error.downcast().unwrap_or_else(|error| Failure::Unavailable(format!("{error:#}")));
            report(Event::Failed(failure)).ok();
        }
    }

    fn perform(&mut self, task: Task, report: Report) -> Result<()> {
        match task {
            Task::Rest => Ok(()),
            Task::Transcribe(recording) => report(self.speech.transcribe(recording, &self.env, report)?),
            Task::Speak(script) => report(self.speech.speak(script, &self.env, report)?),
            Task::Describe { model } => report(Event::Described {
                window: Store::new(&model, &self.env)?.config(report)?.max_position_embeddings,
            }),
            Task::Generate { model, job } => {
                // Taken out while in use, so that a panic discards whatever it left half done.
                let mut generator = match self.loaded.take().filter(|(name, _)| *name == model) {
                    Some((_, generator)) => generator,
                    None => Store::new(&model, &self.env)?.load(report)?,
                };
                let tally = generator.run(&job, report);
                self.loaded = Some((model, generator));
                report(Event::Done(tally?))
            }
        }
    }
}

/// An error that asking again will not mend. Any other is reported as the model being unavailable.
fn refused(cause: impl Into<String>) -> anyhow::Error {
    Failure::Refused(cause.into()).into()
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {} (XDG_CACHE_HOME moves the model cache)", path.display())
}
