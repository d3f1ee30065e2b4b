//! `mantisclaw service`: the daemon as a service of the user's own, one for each home.

mod launchd;
mod systemd;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use clap::Subcommand;
use serde_json::json;

use super::client::Client;
use crate::home::{Home, files};
use crate::protocol::Env;
use crate::protocol::effect::hash;
use crate::protocol::text::decode;
use crate::protocol::view::Response;

#[derive(Subcommand)]
pub enum Order {
    /// Start the daemon now and at each login, and again whenever it fails
    Install {
        /// The dashboard's port [default: the one in the settings]
        #[arg(long)]
        port: Option<u16>,
    },
    /// Stop and remove the service; the home stays
    Uninstall,
    /// Start it now
    Start,
    /// Stop it until the next start or login
    Stop,
    /// Stop it and start it again
    Restart,
    /// Whether it is installed and running
    Status,
    /// What the daemon printed, with the link to its dashboard
    Logs {
        #[arg(short = 'n', long, default_value_t = 50)]
        lines: u32,
        /// Keep printing
        #[arg(short, long)]
        follow: bool,
    },
}

/// What a service runs.
struct Job {
    program: String,
    args: Vec<String>,
    /// The shell's, since a manager's own is too short to find what MCP servers and skills run.
    path: Option<String>,
}

trait Manager {
    fn file(&self) -> PathBuf;
    fn definition(&self, job: &Job) -> anyhow::Result<String>;
    /// Takes in the file as it is now. Returns what the owner should know about when it will run.
    fn enable(&self) -> anyhow::Result<Option<String>>;
    /// Stops it and removes the file.
    fn remove(&self) -> anyhow::Result<()>;
    fn start(&self) -> anyhow::Result<()>;
    fn stop(&self) -> anyhow::Result<()>;
    /// In systemd's words: `active`, `activating`, `inactive` or `failed`.
    fn state(&self) -> anyhow::Result<String>;
    fn logs(&self, lines: u32, follow: bool) -> anyhow::Result<Command>;
}

pub fn perform(Client { home, env, .. }: &Client, order: &Order, as_json: bool) -> anyhow::Result<Option<Response>> {
    let user = env
        .get("HOME")
        .filter(|user| !user.is_empty())
        .context("HOME is not set, so there is no place for a service")?;
    let name = name(home.root(), Path::new(user));
    let manager: Box<dyn Manager> = if program(env, "launchctl").is_ok() {
        Box::new(launchd::Launchd { name: &name, home, env, user: Path::new(user) })
    } else if program(env, "systemctl").is_ok() {
        Box::new(systemd::Systemd { name: &name, env, user: Path::new(user) })
    } else {
        bail!("neither systemctl nor launchctl is on the PATH. Have your own supervisor start `mantisclaw run`")
    };
    let (file, root) = (manager.file(), home.root().display());
    let message = match order {
        Order::Install { port } => install(&*manager, home, env, *port)?,
        Order::Status => {
            let state = if file.exists() { manager.state()? } else { "not installed".into() };
            let running = state == "active";
            if as_json {
                let status = json!({ "name": name, "file": file.to_string_lossy(), "installed": file.exists(), "running": running, "state": state });
                super::out(&format!("{status:#}\n"));
                return Ok(None);
            }
            let note = match state.as_str() {
                "activating" | "failed" => " `mantisclaw service logs` says why.",
                _ if !running && home.daemon_running() => " A daemon that was started by hand is running.",
                _ => "",
            };
            format!("The service {name}, for {root}, is {state}.{note}")
        }
        Order::Uninstall if !file.exists() => format!("{root} has no service."),
        _ if !file.exists() => bail!("{root} has no service; `mantisclaw service install` makes one"),
        Order::Uninstall => {
            manager.remove().map(|()| format!("The service {name} is removed. {root} is as it was."))?
        }
        Order::Stop => {
            manager.stop().map(|()| format!("The service {name} is stopped until its next start or login."))?
        }
        Order::Start if manager.state()? == "active" => format!("The service {name} is running already."),
        Order::Start | Order::Restart => {
            restart(&*manager, home).map(|()| format!("The service {name} is started."))?
        }
        Order::Logs { lines, follow } => {
            ensure!(manager.logs(*lines, *follow)?.status()?.success(), "the logs could not be read");
            return Ok(None);
        }
    };
    Ok(Some(Response::Done { message }))
}

fn install(manager: &dyn Manager, home: &Home, env: &Env, port: Option<u16>) -> anyhow::Result<String> {
    let mut args = vec!["--home".into(), text(home.root())?, "run".into()];
    args.extend(port.iter().flat_map(|port| ["--port".into(), port.to_string()]));
    let program = text(&std::env::current_exe().context("cannot find this program's own file")?)?;
    let path = env.get("PATH").map(|path| text(Path::new(path))).transpose()?;
    let (definition, file) = (manager.definition(&Job { program, args, path })?, manager.file());
    crate::agent::init(home)?;
    fs::create_dir_all(file.with_file_name("")).with_context(|| format!("cannot write {}", file.display()))?;
    files::swap(&file, |_| Ok(definition.clone()))?;
    let written = || format!("{} is written, but the service is not running", file.display());
    let advice = manager.enable().and_then(|advice| restart(manager, home).map(|()| advice)).with_context(written)?;
    let started = format!(
        "{} is installed and started. `mantisclaw service logs` shows the link to the dashboard.",
        file.display()
    );
    Ok([Some(started), advice, left_behind(env)].into_iter().flatten().collect::<Vec<_>>().join("\n"))
}

fn restart(manager: &dyn Manager, home: &Home) -> anyhow::Result<()> {
    manager.stop()?;
    // The service would be refused the home, and be started again for ever.
    ensure!(
        !home.daemon_running(),
        "a daemon that was started by hand has this home. Stop it, then run `mantisclaw service start`"
    );
    manager.start()
}

/// The shell's settings and secrets are not written into a file that others may read.
fn left_behind(env: &Env) -> Option<String> {
    let matters = |name: &&str| {
        let ours = name.starts_with("MANTISCLAW_") && !["MANTISCLAW_HOME", "MANTISCLAW_THEME"].contains(name);
        ours || *name == "LLM_BACKEND" || name.ends_with("_API_KEY") || name.ends_with("_TOKEN")
    };
    let names = env.keys().map(String::as_str).filter(matters).collect::<Vec<_>>().join(", ");
    (!names.is_empty())
        .then(|| format!("The service does not see this shell's {names}. Put what it needs in the home's .env."))
}

/// The same for every way of writing the home's path, and after the home is deleted.
fn name(root: &Path, user: &Path) -> String {
    let real = |path: &Path| {
        let found =
            path.ancestors().find_map(|start| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?)));
        found.as_deref().unwrap_or(path).components().collect::<PathBuf>()
    };
    let root = real(root);
    if root == real(&user.join(".mantisclaw")) {
        return "mantisclaw".into();
    }
    let folder = root.file_name().unwrap_or_default().to_string_lossy();
    let word: String = folder.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
    format!("mantisclaw-{word}-{}", &hash(root.as_os_str().as_encoded_bytes())[..8])
}

fn text(path: &Path) -> anyhow::Result<String> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control)).map(String::from);
    text.with_context(|| format!("{path:?} has a line break or is not text, so a service cannot name it. Rename it"))
}

fn program(env: &Env, name: &str) -> anyhow::Result<Command> {
    let found =
        which::which_in(name, env.get("PATH"), "/").ok().with_context(|| format!("{name} is not on the PATH"))?;
    Ok(Command::new(found))
}

/// What it printed, and its complaint if it failed.
fn ask(env: &Env, name: &str, args: &[&str]) -> anyhow::Result<(String, Option<String>)> {
    let output =
        program(env, name)?.args(args).stdin(Stdio::null()).output().with_context(|| format!("cannot run {name}"))?;
    let complaint = || format!("`{name} {}` failed: {}", args.join(" "), decode(&output.stderr).0.trim());
    Ok((decode(&output.stdout).0.trim().into(), (!output.status.success()).then(complaint)))
}

fn uid() -> u32 {
    rustix::process::getuid().as_raw()
}
