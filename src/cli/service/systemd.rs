//! A unit of the user's own systemd.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail};

use super::{Job, Manager, ask, program, uid};
use crate::protocol::Env;

pub struct Systemd<'a> {
    pub name: &'a str,
    pub env: &'a Env,
    pub user: &'a Path,
}

/// One word of a unit file, in which `%` starts a specifier.
fn quote(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}

impl Systemd<'_> {
    fn unit(&self) -> String {
        format!("{}.service", self.name)
    }

    fn systemctl(&self, args: &[&str]) -> anyhow::Result<String> {
        match ask(self.env, "systemctl", &[&["--user"], args].concat())? {
            (printed, None) => Ok(printed),
            (_, Some(complaint)) if complaint.contains("Failed to connect to") => bail!(
                "{complaint}\nThis shell has no systemd of your own, as after su or sudo or in a container. Log in directly"
            ),
            (_, Some(complaint)) => bail!(complaint),
        }
    }
}

impl Manager for Systemd<'_> {
    fn file(&self) -> PathBuf {
        let config = self.env.get("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        config.unwrap_or_else(|| self.user.join(".config")).join("systemd/user").join(self.unit())
    }

    fn definition(&self, Job { program, args, path }: &Job) -> anyhow::Result<String> {
        // systemd refuses these in a program's name, however they are quoted, but not in an argument.
        let shell =
            program.contains(['"', '\'', '\\', '*', '?', '[']).then_some(["/bin/sh", "-c", "exec \"$0\" \"$@\""]);
        let mut words: Vec<_> = shell.into_iter().flatten().chain([&**program]).map(String::from).collect();
        // The colon turns off the expansion of `$`.
        words[0].insert(0, ':');
        let command = words.iter().chain(args).map(|word| quote(word)).collect::<Vec<_>>().join(" ");
        let path =
            path.iter().map(|path| format!("Environment={}\n", quote(&format!("PATH={path}")))).collect::<String>();
        let name = self.name;
        Ok(format!(
            "# `mantisclaw service install` writes this anew. Keep changes with `systemctl --user edit {name}`.
[Unit]
Description=MantisClaw agent ({name})
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart={command}
{path}SyslogIdentifier={name}
Restart=on-failure
RestartSec=5
# The daemon stops its children itself, and outlives one that runs out of memory.
KillMode=mixed
OOMPolicy=continue

[Install]
WantedBy=default.target
"
        ))
    }

    fn enable(&self) -> anyhow::Result<Option<String>> {
        self.systemctl(&["daemon-reload"])?;
        self.systemctl(&["enable", &self.unit()])?;
        let lingers = ask(self.env, "loginctl", &["show-user", &uid().to_string(), "--property=Linger", "--value"]);
        let advice = "systemd stops your services when you log out, and starts them only when you log in. \
            To keep this one running from boot, run `loginctl enable-linger`.";
        Ok((!lingers.is_ok_and(|(printed, _)| printed == "yes")).then(|| advice.into()))
    }

    fn remove(&self) -> anyhow::Result<()> {
        self.systemctl(&["disable", "--now", &self.unit()])?;
        std::fs::remove_file(self.file()).with_context(|| format!("cannot remove {}", self.file().display()))?;
        self.systemctl(&["daemon-reload"]).map(drop)
    }

    fn start(&self) -> anyhow::Result<()> {
        self.systemctl(&["start", &self.unit()]).map(drop)
    }

    fn stop(&self) -> anyhow::Result<()> {
        self.systemctl(&["stop", &self.unit()]).map(drop)
    }

    fn state(&self) -> anyhow::Result<String> {
        self.systemctl(&["show", "--property=ActiveState", "--value", &self.unit()])
    }

    fn logs(&self, lines: u32, follow: bool) -> anyhow::Result<Command> {
        let mut command = program(self.env, "journalctl")?;
        command.arg(format!("--user-unit={}", self.unit())).arg(format!("--lines={lines}")).arg("--no-pager");
        command.args(follow.then_some("--follow"));
        Ok(command)
    }
}
