//! `chat`, `top` and `completions`, through a pipe and in a real terminal.
#![cfg(unix)]

use std::path::PathBuf;
use std::process::Stdio;

use tokio::io::AsyncWriteExt;

use crate::rig::program::{cli, daemon, interrupt, program};
use crate::rig::*;

/// Its exit status, and what it printed on each stream.
async fn piped(rig: &Rig, words: &[&str], input: &str) -> (i32, String, String) {
    let mut command = program(rig.home.root(), &[&["chat"], words].concat());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let output = child.wait_with_output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

/// Makes this call when the message says "please", and then answers.
fn writes(rig: &Rig, call: Reply) {
    rig.model.script(move |asked| match asked.by("tool").pop() {
        Some(result) => say(&format!("The tool said: {result}")),
        None if asked.task().contains("please") => call.clone(),
        None => say("Just **words**."),
    });
}

/// A tmux server of its own, with the program in its one pane.
struct Terminal(PathBuf);

impl Terminal {
    fn open(rig: &Rig, variables: &[&str], words: &[&str]) -> Option<Self> {
        if which::which("tmux").is_err() {
            skip("tmux is not installed");
            return None;
        }
        let (terminal, home) = (Self(rig.path("tmux")), rig.home.root().to_str().unwrap());
        let shell = ["sh", "-c", "trap : INT; \"$@\"; echo left with $?; read _", "-", "env", "-i", "TERM=xterm"];
        let session = ["-f", "/dev/null", "new-session", "-d", "-x", "100", "-y", "40"];
        terminal.tmux(&[&session[..], &shell, variables, &[PROGRAM, "--home", home], words].concat());
        Some(terminal)
    }

    fn tmux(&self, words: &[&str]) -> String {
        let output = std::process::Command::new("tmux").arg("-u").arg("-S").arg(&self.0).args(words).output().unwrap();
        String::from_utf8_lossy(&output.stdout).into()
    }

    fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    async fn shows(&self, text: &str) {
        until(text, async || self.screen().contains(text)).await;
    }

    fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    async fn at(&self, prompt: &str) {
        until(prompt, async || self.screen().trim_end().ends_with(prompt)).await;
    }

    async fn enter(&self, prompt: &str, line: &str) {
        self.at(prompt).await;
        self.press(&[line, "Enter"]);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.screen());
        }
        self.tmux(&["kill-server"]);
    }
}

#[tokio::test]
async fn piped_lines_are_one_conversation_whether_the_daemon_is_up_or_down() {
    for up in [false, true] {
        let rig = Rig::new("").await;
        rig.model.script(|asked| say(&format!("Reply **{}**\x1b[2J", asked.round())));
        let _daemon = if up { Some(daemon(rig.home.root(), 0).await) } else { None };
        let (status, replies, notes) = piped(&rig, &[], "\u{feff}one\r\n\n/etc/hosts is odd").await;
        assert_eq!((status, &*replies), (0, "Reply **0**\u{fffd}[2J\nReply **1**\u{fffd}[2J\n"), "{notes}");
        assert!(notes.contains("nothing changed, sent or scheduled"), "{notes}");
        let (_, line, _) = piped(&rig, &["--resume", "--json"], "three\n/exit\nnever sent\n").await;
        let reply: Value = serde_json::from_str(&line).unwrap();
        assert_eq!((&reply["conversation"], &reply["reply"]), (&json!(1), &json!("Reply **2**\x1b[2J")));
    }
}

#[tokio::test]
async fn a_chat_reaches_one_of_the_hubs_agents() {
    for up in [false, true] {
        let rig = Rig::new("").await;
        assert_eq!(cli(rig.home.root(), &["fleet", "spawn", "scout"]).await.0, 0);
        rig.write("agents/scout/identity/base.md", "name: Scout\n");
        rig.model.script(|asked| say(asked.by("system")[0].lines().next().unwrap()));
        let _daemon = if up { Some(daemon(rig.home.root(), 0).await) } else { None };
        let (status, reply, notes) = piped(&rig, &["--agent", "scout"], "Who are you?\n").await;
        assert!(status == 0 && reply.contains("You are Scout."), "{reply}{notes}");
    }
}

#[tokio::test]
async fn every_slash_command_does_its_job() {
    let rig = Rig::with("", &[("notes.md", "The dentist is Dr. Molar.\n")]).await;
    writes(&rig, append("out.md", "x\n"));
    let lines = "/help\nplease\nplease\n/why\n/undo\n/undo\n/branch\n/compress\n/new\nhi\n/resume\n/resume 1\n\
        /skills\n/tools\n/memory dentist\n/model other\n/model\n/theme light\n";
    let (status, printed, notes) = piped(&rig, &[], lines).await;
    assert_eq!(status, 0, "{printed}{notes}");
    for part in [
        "/compress",
        "+x",
        "conversation 2",
        "2 turns are summed",
        "(branch)",
        "daily-digest",
        "read_file",
        "Molar",
        "light",
    ] {
        assert!(printed.contains(part), "{part} in {printed}");
    }
    assert!(!rig.file("out.md").exists() && rig.read("config/local.yaml").contains("other"));
    assert_eq!(rig.model.requests().last().unwrap().round(), 0);
    for (line, hint) in
        [("/modle", "Did you mean /model?"), ("/resume x", "not a number"), ("/resume 9", "no conversation 9")]
    {
        let (status, _, complaint) = piped(&rig, &[], line).await;
        assert!(status == 2 && complaint.contains(hint), "{complaint}");
    }
}

#[tokio::test]
async fn a_piped_yes_approves_nothing() {
    let rig = Rig::new("").await;
    writes(&rig, append("out.md", "x\n"));
    let (status, _, complaint) = piped(&rig, &["--level", "1"], "please\ny\n").await;
    assert!(status == 1 && complaint.contains("mantisclaw approve 1"), "{complaint}");
    assert_eq!(rig.get("out.md"), "");
}

#[tokio::test]
async fn calls_and_questions_are_settled_in_the_chat_whether_the_daemon_is_up_or_down() {
    for up in [false, true] {
        let rig = Rig::new("").await;
        let _daemon = if up { Some(daemon(rig.home.root(), 0).await) } else { None };
        let Some(chat) = Terminal::open(&rig, &[], &["chat", "--level", "1"]) else { return };
        for (run, answer, written) in [(1, "n", ""), (2, "y", "x\n")] {
            writes(&rig, append("out.md", "x\n"));
            chat.enter("›", "please").await;
            chat.enter("[n]o:", answer).await;
            chat.shows(&format!("run {run} ")).await;
            assert_eq!(rig.get("out.md"), written);
        }
        writes(&rig, call("ask_human", json!({ "question": "Which colour?" })));
        chat.enter("›", "please").await;
        chat.enter("Your answer:", "teal").await;
        chat.shows("run 3 done").await;
        assert!(rig.model.requests().last().unwrap().text().contains("teal"));
    }
}

#[tokio::test]
async fn what_delegates_ask_is_asked_in_the_chat_one_by_one() {
    for up in [false, true] {
        let rig = Rig::new("").await;
        let _daemon = if up { Some(daemon(rig.home.root(), 0).await) } else { None };
        let delegates = ["north", "south"].map(|task| ("delegate".into(), json!({ "task": task }))).to_vec();
        rig.model.script(move |asked| match (asked.round(), asked.task().contains("please")) {
            (0, true) => Reply::Calls(delegates.clone()),
            (0, false) => call("ask_human", json!({ "question": "Which way?" })),
            _ => say(&asked.by("tool").join(" ")),
        });
        let Some(chat) = Terminal::open(&rig, &[], &["chat"]) else { return };
        chat.enter("›", "please").await;
        for answer in ["uphill", "downhill"] {
            chat.enter("Your answer:", answer).await;
            chat.shows(&format!("Your answer: {answer}")).await;
        }
        chat.shows("run 1 done").await;
        let last = rig.model.requests().pop().unwrap().by("tool").concat();
        assert!(last.contains("uphill") && last.contains("downhill"), "{last}");
    }
}

#[tokio::test]
async fn ctrl_c_cancels_the_run_and_the_chat_goes_on_with_its_history() {
    let rig = Rig::new("").await;
    rig.write(".env", "SHOP_TOKEN=sesame-sesame-42\n");
    rig.model.steps([never()]);
    let Some(chat) = Terminal::open(&rig, &["NO_COLOR=1"], &["chat", "--theme", "dark"]) else { return };
    chat.enter("›", "it is sesame-sesame-42").await;
    chat.shows("Ctrl-C cancels").await;
    chat.press(&["C-c"]);
    chat.shows("run 1 cancelled").await;
    rig.model.script(|_| say("# Title\n\nSome **bold** &#27;[2J text."));
    chat.enter("›", "Up").await;
    chat.shows("Title\n\nSome bold \u{fffd}[2J text.\n\nrun 2 done").await;
    assert!(!chat.screen().contains("thinking") && !chat.tmux(&["capture-pane", "-pe"]).contains("[38;"));
    chat.at("›").await;
    chat.press(&["C-d"]);
    chat.shows("left with 0").await;
    assert!(rig.read("data/chat_history").contains("it is [redacted]"));
}

#[tokio::test]
async fn an_idle_chat_gives_way_to_a_daemon_and_finishes_a_reply_that_the_daemon_left() {
    let rig = Rig::new("").await;
    let Some(chat) = Terminal::open(&rig, &[], &["chat"]) else { return };
    chat.enter("›", "one").await;
    chat.shows("run 1 done").await;
    assert_eq!(cli(rig.home.root(), &["tick"]).await.0, 0);
    chat.enter("›", "two").await;
    chat.shows("run 2 done").await;
    let child = daemon(rig.home.root(), 0).await;
    until("the door", async || rig.home.door().is_some()).await;
    rig.model.script(|_| never());
    chat.enter("›", "three").await;
    until("the request", async || rig.model.requests().len() == 3).await;
    rig.model.script(|_| say("Still here."));
    interrupt(child).await;
    chat.shows("Still here.\n\nrun 3 done").await;
}

#[tokio::test]
async fn top_follows_the_daemon_as_it_comes_and_goes_at_any_size() {
    let mut rig = Rig::with("## Errands\n- [ ] Write it\n", &[]).await;
    rig.set("security", "permission_level", 1);
    let (status, _, complaint) = cli(rig.home.root(), &["top"]).await;
    assert!(status == 2 && complaint.contains("needs a terminal"), "{complaint}");
    let Some(top) = Terminal::open(&rig, &[], &["top"]) else { return };
    top.shows("not running").await;
    let child = daemon(rig.home.root(), 0).await;
    top.shows("Waiting for you").await;
    top.press(&["Enter"]);
    top.shows("path: out.md").await;
    top.press(&["y"]);
    top.shows("That is all.").await;
    assert_eq!(rig.get("out.md"), "noted\n");
    interrupt(child).await;
    top.shows("not running").await;
    for (columns, rows) in [("1", "1"), ("3", "40"), ("200", "2"), ("40", "8")] {
        top.tmux(&["resize-window", "-x", columns, "-y", rows]);
        top.press(&["Tab", "End", "Tab"]);
    }
    let _again = daemon(rig.home.root(), 0).await;
    top.shows("healthy").await;
    top.shows("Errands").await;
    top.press(&["q"]);
    top.shows("left with 0").await;
}

#[tokio::test]
async fn bash_completes_the_commands_but_not_the_hidden_ones() {
    let script = format!(
        "source <('{PROGRAM}' completions bash); COMP_WORDS=(mantisclaw ''); COMP_CWORD=1; \
         _mantisclaw mantisclaw '' mantisclaw; echo \" ${{COMPREPLY[*]}} \""
    );
    let output = tokio::process::Command::new("bash").args(["-c", &script]).output().await.unwrap();
    let offered = String::from_utf8(output.stdout).unwrap();
    assert!(offered.contains(" chat ") && offered.contains(" --home ") && !offered.contains("warden"), "{offered}");
}
