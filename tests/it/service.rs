//! `service`, against stand-ins for the managers' programs, in a scratch HOME.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::rig::program::daemon;
use crate::rig::*;

const ODD: &str = "it's 100%h \"$HOME\" <a&b> \\n";
const SYSTEMCTL: &str = r#"case $2 in
    start) echo active > "$HOME/state" ;;
    stop | disable) echo inactive > "$HOME/state" ;;
    show) read -r state < "$HOME/state"; echo "$state" ;;
esac"#;
const LAUNCHCTL: &str = r#"case $1 in
    bootstrap) [ -f "$3" ] && ! [ -s "$HOME/state" ] && echo loaded > "$HOME/state" ;;
    bootout) : > "$HOME/state" ;;
    print) [ -s "$HOME/state" ] ;;
esac"#;

struct User {
    folder: tempfile::TempDir,
    program: PathBuf,
}

impl User {
    /// With these scripts as the only programs on the PATH.
    fn with(scripts: &[(&str, &str)]) -> Self {
        let user = Self { folder: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), program: PROGRAM.into() };
        fs::create_dir(user.path("bin")).unwrap();
        for (name, script) in scripts {
            let file = user.path("bin").join(name);
            fs::write(&file, format!("#!/bin/sh\necho {name} \"$@\" >> \"$HOME/calls\"\n{script}\n")).unwrap();
            fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
        }
        user
    }

    fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    /// Its exit status, and all that it printed.
    fn service(&self, home: &Path, words: &[&str]) -> (i32, String) {
        let mut command = Command::new(&self.program);
        command.env_clear().env("HOME", self.path("")).env("PATH", self.path("bin")).env("SHOP_API_KEY", "sesame");
        let output = command.arg("--home").arg(home).arg("service").args(words).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    fn status(&self, home: &Path) -> Value {
        serde_json::from_str(&self.service(home, &["status", "--json"]).1).unwrap()
    }

    fn file(&self, home: &Path) -> PathBuf {
        self.status(home)["file"].as_str().unwrap().into()
    }

    /// Since the last look.
    fn calls(&self) -> String {
        let calls = fs::read_to_string(self.path("calls")).unwrap();
        fs::remove_file(self.path("calls")).unwrap();
        calls
    }
}

#[test]
fn a_systemd_service_is_installed_driven_and_removed() {
    let user = User::with(&[("systemctl", SYSTEMCTL), ("journalctl", "echo a line"), ("loginctl", "echo no")]);
    let home = user.path(".mantisclaw");
    let (status, said) = user.service(&home, &["start"]);
    assert!(status == 1 && said.contains("service install"), "{said}");
    let (status, said) = user.service(&home, &["install"]);
    assert!(status == 0 && said.contains("enable-linger") && said.contains("SHOP_API_KEY"), "{said}");
    let calls = user.calls();
    assert!(calls.starts_with("systemctl --user daemon-reload\nsystemctl --user enable mantisclaw.service\n"));
    assert!(calls.ends_with("systemctl --user start mantisclaw.service\n"), "{calls}");
    let file = user.path(".config/systemd/user/mantisclaw.service");
    let unit = fs::read_to_string(&file).unwrap();
    assert!(unit.contains("Restart=on-failure") && !unit.contains("sesame"), "{unit}");
    for (order, running) in [("start", true), ("stop", false), ("start", true), ("restart", true)] {
        assert_eq!((user.service(&home, &[order]).0, &user.status(&home)["running"]), (0, &json!(running)), "{order}");
    }
    assert_eq!(user.service(&home, &["logs", "-n", "7", "-f"]), (0, "a line\n".into()));
    assert!(user.calls().ends_with("journalctl --user-unit=mantisclaw.service --lines=7 --no-pager --follow\n"));
    assert_eq!([(); 2].map(|()| user.service(&home, &["uninstall"]).0), [0, 0]);
    assert!(!file.exists() && home.join("identity").exists() && user.calls().contains("disable --now"));
}

#[test]
fn each_home_has_one_service_however_its_path_is_written() {
    let user = User::with(&[("systemctl", SYSTEMCTL)]);
    let [first, second, link] = ["a/home", "b/home", "link"].map(|path| user.path(path));
    assert_eq!([&first, &second].map(|home| user.service(home, &["install"]).0), [0, 0]);
    symlink(&first, &link).unwrap();
    let file = user.file(&first);
    assert!(file != user.file(&second) && file == user.file(&link));
    fs::remove_dir_all(&first).unwrap();
    user.service(&first, &["uninstall"]);
    assert!(!file.exists() && user.file(&second).exists());
}

#[test]
fn systemd_accepts_the_unit_and_reads_odd_paths_as_text() {
    let Ok(analyze) = which::which("systemd-analyze") else { return skip("systemd-analyze is not installed") };
    for name in ["a 50%h $b", ODD] {
        let mut user = User::with(&[("systemctl", SYSTEMCTL)]);
        let home = user.path(ODD).join("home");
        user.program = user.path(name).with_added_extension("bin");
        fs::hard_link(PROGRAM, &user.program).unwrap();
        assert_eq!(user.service(&home, &["install", "--port", "8099"]).0, 0);
        let verify = |level| {
            let mut command = Command::new(&analyze);
            command
                .env_clear()
                .env("HOME", user.path(""))
                .env("XDG_RUNTIME_DIR", user.path(""))
                .env("SYSTEMD_LOG_LEVEL", level);
            let output = command.args(["--user", "--man=no", "verify"]).arg(user.file(&home)).output().unwrap();
            (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
        };
        assert_eq!(verify("warning"), (true, String::new()));
        let dump = verify("debug").1;
        let line = dump.lines().find_map(|line| line.trim().strip_prefix("Command Line: ")).unwrap();
        let expected = [user.program.to_str().unwrap(), "--home", home.to_str().unwrap(), "run", "--port", "8099"];
        assert!(shlex::split(line).unwrap().ends_with(&expected.map(String::from)), "{line}");
    }
}

#[test]
fn a_launch_agent_is_installed_driven_and_removed() {
    let user = User::with(&[("launchctl", LAUNCHCTL), ("tail", "")]);
    let home = user.path(ODD);
    assert_eq!([(); 2].map(|()| user.service(&home, &["install"]).0), [0, 0]);
    let file = user.file(&home);
    assert!(file.starts_with(user.path("Library/LaunchAgents")));
    for (order, state) in
        [("stop", "inactive"), ("stop", "inactive"), ("start", "activating"), ("restart", "activating")]
    {
        assert_eq!((user.service(&home, &[order]).0, &user.status(&home)["state"]), (0, &json!(state)), "{order}");
    }
    assert!(user.service(&home, &["logs"]).0 == 0 && user.calls().ends_with("data/service.log\n"));
    let read = "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))";
    match Command::new("python3").args(["-c", read]).arg(&file).output() {
        Ok(output) => {
            let plist: Value = serde_json::from_slice(&output.stdout).unwrap();
            assert_eq!(
                plist["ProgramArguments"].as_array().unwrap()[1..],
                [json!("--home"), json!(home), json!("run")]
            );
            assert_eq!(plist["KeepAlive"], json!({ "SuccessfulExit": false }));
        }
        Err(_) => skip("python3 is not installed, so the property list is not read"),
    }
    assert!(user.service(&home, &["uninstall"]).0 == 0 && !file.exists() && user.calls().contains("bootout gui/"));
}

#[tokio::test]
async fn what_stands_in_the_way_of_a_service_is_named() {
    let rig = Rig::new("").await;
    let _by_hand = daemon(rig.home.root(), 0).await;
    let no_bus = "echo Failed to connect to bus: No medium found >&2; exit 1";
    let cases = [
        (User::with(&[]), rig.home.root().to_owned(), "neither systemctl nor launchctl"),
        (User::with(&[("systemctl", no_bus)]), rig.home.root().to_owned(), "Log in directly"),
        (User::with(&[("systemctl", SYSTEMCTL)]), rig.home.root().to_owned(), "started by hand"),
        (User::with(&[("systemctl", SYSTEMCTL)]), rig.path("a\nExecStartPre=b"), "line break"),
    ];
    for (user, home, cause) in cases {
        let (status, said) = user.service(&home, &["install"]);
        assert!(status == 1 && said.contains(cause), "{said}");
    }
}
