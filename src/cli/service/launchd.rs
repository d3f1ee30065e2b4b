//! A launch agent in the user's login session on macOS.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};

use super::{Job, Manager, ask, program, text, uid};
use crate::home::Home;
use crate::protocol::Env;

/// Seconds between SIGTERM and SIGKILL.
const EXIT_TIMEOUT: u64 = 20;

pub struct Launchd<'a> {
    pub name: &'a str,
    pub home: &'a Home,
    pub env: &'a Env,
    pub user: &'a Path,
}

fn string(text: &str) -> String {
    format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}

impl Launchd<'_> {
    fn target(&self) -> String {
        format!("gui/{}/{}", uid(), self.name)
    }

    /// Under `data/`, which other users cannot read, since it holds the link that signs in.
    fn log(&self) -> PathBuf {
        self.home.data().join("service.log")
    }

    fn launchctl(&self, args: &[&str]) -> anyhow::Result<()> {
        match ask(self.env, "launchctl", args)?.1 {
            Some(complaint) => bail!("{complaint}\nA launch agent needs you to be logged in at this Mac's screen"),
            None => Ok(()),
        }
    }

    /// Only by the exit status: the manual says that what `print` prints may change.
    fn is_loaded(&self) -> anyhow::Result<bool> {
        Ok(ask(self.env, "launchctl", &["print", &self.target()])?.1.is_none())
    }
}

impl Manager for Launchd<'_> {
    fn file(&self) -> PathBuf {
        self.user.join(format!("Library/LaunchAgents/{}.plist", self.name))
    }

    fn definition(&self, Job { program, args, path }: &Job) -> anyhow::Result<String> {
        let words: String = [program].into_iter().chain(args).map(|word| string(word)).collect();
        let path: String = path.iter().map(|path| format!("<key>PATH</key>{}", string(path))).collect();
        let (label, log) = (string(self.name), string(&text(&self.log())?));
        Ok(format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key>{label}
  <key>ProgramArguments</key><array>{words}</array>
  <key>EnvironmentVariables</key><dict>{path}</dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>{EXIT_TIMEOUT}</integer>
  <key>StandardOutPath</key>{log}
  <key>StandardErrorPath</key>{log}
</dict>
</plist>
"#
        ))
    }

    fn enable(&self) -> anyhow::Result<Option<String>> {
        self.launchctl(&["enable", &self.target()])?;
        Ok(Some("It runs while you are logged in and the Mac is awake.".into()))
    }

    fn remove(&self) -> anyhow::Result<()> {
        self.stop()?;
        std::fs::remove_file(self.file()).with_context(|| format!("cannot remove {}", self.file().display()))
    }

    fn start(&self) -> anyhow::Result<()> {
        // launchd never shortens it, and the daemon's own rotating log has the same lines.
        std::fs::write(self.log(), "").with_context(|| format!("cannot write {}", self.log().display()))?;
        self.launchctl(&["bootstrap", &format!("gui/{}", uid()), &text(&self.file())?])
    }

    /// `bootout` can return before the service is gone, and until then it cannot be loaded again.
    fn stop(&self) -> anyhow::Result<()> {
        if !self.is_loaded()? {
            return Ok(());
        }
        let complaint = ask(self.env, "launchctl", &["bootout", &self.target()])?.1;
        let deadline = Instant::now() + Duration::from_secs(EXIT_TIMEOUT + 5);
        while self.is_loaded()? {
            ensure!(Instant::now() < deadline, "{} did not stop. {}", self.name, complaint.unwrap_or_default());
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    fn state(&self) -> anyhow::Result<String> {
        let state = match (self.is_loaded()?, self.home.daemon_running()) {
            (true, true) => "active",
            (true, false) => "activating",
            (false, _) => "inactive",
        };
        Ok(state.into())
    }

    fn logs(&self, lines: u32, follow: bool) -> anyhow::Result<Command> {
        let mut command = program(self.env, "tail")?;
        command.args(["-n", &lines.to_string()]).args(follow.then_some("-F")).arg(self.log());
        Ok(command)
    }
}
