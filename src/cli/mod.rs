//! The command line. A command goes through the daemon if one is up, and is carried out here if not.

mod channel;
mod chat;
mod child;
mod client;
mod daemon;
mod fleet;
mod manage;
mod print;
#[cfg(unix)]
mod service;
mod shared;
mod theme;
mod top;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use chrono::Utc;
use clap::{CommandFactory, Parser, Subcommand};
use serde_json::json;

use self::child::Child;
use self::client::Client;
use crate::agent;
use crate::home::Home;
use crate::import;
use crate::logging::Logs;
use crate::protocol::Env;
use crate::protocol::channel::ChannelCommand;
use crate::protocol::command::Command;
use crate::protocol::fleet::HUB;
use crate::protocol::view::{Failure, Response};
use crate::server::mcp::Mcp;

/// An always-on personal agent that calls a model only when something changed.
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    /// The agent's folder [default: $MANTISCLAW_HOME, else this folder if it has identity/, else ~/.mantisclaw]
    #[arg(long, global = true, value_name = "DIR")]
    home: Option<PathBuf>,
    /// Use the home ~/.mantisclaw/profiles/NAME
    #[arg(long, global = true, value_name = "NAME")]
    profile: Option<String>,
    /// One of this home's agents, here or on another machine
    #[arg(long, global = true, value_name = "NAME")]
    agent: Option<String>,
    /// Print data as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Make a home; overwrites nothing
    Init,
    /// Rebuild a damaged journal from all that can be read in it
    Repair,
    /// Start the daemon
    Run {
        #[arg(long)]
        port: Option<u16>,
    },
    /// Talk to the agent
    Chat(chat::Options),
    /// Watch agendas, runs and requests as they change
    Top {
        #[arg(long, env = "MANTISCLAW_THEME", value_enum, ignore_case = true, default_value_t)]
        theme: theme::Theme,
    },
    /// Keep the daemon running, under systemd or launchd
    #[cfg(unix)]
    #[command(subcommand)]
    Service(service::Order),
    /// Bring over the persona, memory, skills and schedules of OpenClaw or Hermes
    Import(import::Options),
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Serve the agent's tools and memory by MCP, on standard input and output
    Mcp,
    #[command(flatten)]
    Command(Command),
    #[command(flatten)]
    Child(Child),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::new(error)
    }
}

impl Cli {
    pub fn main(self, env: Env) -> ExitCode {
        let json = self.json;
        match self.carry_out(env) {
            Ok(false) => ExitCode::SUCCESS,
            Ok(true) => ExitCode::FAILURE,
            Err(failure) => {
                if json {
                    out(&format!("{}\n", json!({ "error": failure.error })));
                }
                err(&format!("mantisclaw: {failure}\n"));
                ExitCode::from(if failure.wrong_call { 2 } else { 1 })
            }
        }
    }

    /// True if the work failed.
    fn carry_out(self, env: Env) -> Result<bool, Failure> {
        if let Action::Child(child) = &self.action {
            return Ok(child.serve(&env).map(|()| false)?);
        }
        let cwd = std::env::current_dir().unwrap_or_default();
        let home = Home::locate(self.home.as_deref(), self.profile.as_deref(), &env, &cwd)
            .map_err(|error| Failure::wrong_call(format!("{error:#}")))?;
        let home = match self.agent.as_deref().map(|name| name.trim_start_matches('@')) {
            Some(name) if !name.eq_ignore_ascii_case(HUB) => client::member_of(&home, name)?,
            _ => home,
        };
        let logs = Logs::install(&env, matches!(self.action, Action::Run { .. } | Action::Command(Command::Tick)));
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().map_err(Failure::new)?;
        let client = Client { home, env, logs: logs.clone() };
        let response = runtime.block_on(self.action.perform(client, self.json));
        logs.flush();
        runtime.shutdown_timeout(Duration::from_millis(200));
        let Some(response) = response? else { return Ok(false) };
        let failed = response.is_failure();
        match &response {
            Response::Answered(why) if failed => err(&format!("mantisclaw: {}\n", why.run.summary)),
            _ if !self.json => out(&print::words(&response)),
            _ => {}
        }
        if self.json {
            out(&format!("{:#}\n", response.into_data()));
        }
        Ok(failed)
    }
}

impl Action {
    /// The answer to print, if there is one.
    async fn perform(self, client: Client, json: bool) -> Result<Option<Response>, Failure> {
        match self {
            Self::Command(Command::Runs { agenda, limit: None }) if !json => {
                return client.send(Command::Runs { agenda, limit: Some(50) }).await.map(Some);
            }
            Self::Command(Command::Channel(ChannelCommand::Add { name })) => {
                return channel::add(&client, name, json).await.map(Some);
            }
            Self::Command(command) => return client.send(command).await.map(Some),
            Self::Init => return init(&client.home).map(Some),
            Self::Repair => return client.repair().map(Some),
            Self::Run { port } => daemon::run(&client, port).await?,
            Self::Chat(options) => chat::run(client, options, json).await?,
            Self::Top { theme } => top::run(client, theme).await?,
            #[cfg(unix)]
            Self::Service(order) => return Ok(service::perform(&client, &order, json)?),
            Self::Import(options) => {
                return Ok(Some(Response::Imported(import::import(&client.home, &client.env, &options, Utc::now())?)));
            }
            Self::Completions { shell } => completions(shell),
            Self::Mcp => mcp(client).await?,
            Self::Child(_) => unreachable!("a child is served before any thread starts"),
        }
        Ok(None)
    }
}

/// A closed pipe, as with `| head`, is no error.
fn out(text: &str) {
    let mut stdout = std::io::stdout();
    _ = stdout.write_all(if stdout.is_terminal() { print::inert(text) } else { text.into() }.as_bytes());
}

fn err(text: &str) {
    _ = std::io::stderr().write_all(print::inert(text).as_bytes());
}

fn init(home: &Home) -> Result<Response, Failure> {
    let (made, root) = (agent::init(home)?, home.root().display());
    let message = if made.is_empty() {
        format!("{root} is a home already; nothing was missing.")
    } else {
        format!("{root} is ready. Write what it should do in identity/agenda.md, and start it with `mantisclaw run`.")
    };
    Ok(Response::Done { message })
}

fn completions(shell: clap_complete::Shell) {
    // The generator would offer the hidden subcommands too.
    let (all, mut script) = (Cli::command(), Vec::new());
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set());
    let mut command = clap::Command::new("mantisclaw").args(all.get_arguments()).subcommands(shown);
    clap_complete::generate(shell, &mut command, "mantisclaw", &mut script);
    out(&String::from_utf8_lossy(&script));
}

async fn mcp(client: Client) -> anyhow::Result<()> {
    let server = Mcp::new(move |command| {
        let client = client.clone();
        async move { client.send(command).await }
    });
    tokio::select! {
        served = server.serve_stdio() => served,
        () = daemon::signals()? => Ok(()),
    }
}
