//! The real daemon, killed at random moments while it has tasks, a watched file, webhooks and chats to work on.

use std::collections::BTreeSet;
use std::time::Duration;

use regex::Regex;

use super::{Dice, length};
use crate::rig::program::{cli, launch};
use crate::rig::*;

const SECRET: &str = "a-secret-for-the-ping-hook";
const AGENDAS: &str = "## Hook\n- on: webhook ping\n- secret: .env:HOOK\nNote it.\n\n\
    ## Inbox\n- watch: inbox.md\nCopy the news.\n\n## Jobs\n- tools: organise\n";

fn script(rig: &Rig) {
    let named = Regex::new(r"(job|ping|chat) \d+").unwrap();
    rig.model.script(move |asked| {
        let brief = asked.by("user")[0];
        if brief.ends_with("Copy the news.") {
            let lines: String = shown(&[brief.into()]).iter().map(|number| format!("copied {number}\n")).collect();
            return if asked.round() == 0 && !lines.is_empty() { append("digest.md", &lines) } else { say("Copied.") };
        }
        let name = named.find_iter(brief).last().unwrap().as_str();
        let (draft, filed) = (format!("drafts/{name}.md"), format!("filed/{name}.md"));
        match (asked.round(), name.starts_with("job")) {
            (0, _) => append("ledger.md", &format!("{name}\n")),
            (1, true) => write(&draft, name),
            (2, true) => call("notify", json!({ "text": name })),
            (3, true) => call("move_file", json!({ "from": draft, "to": filed })),
            _ => say("Done."),
        }
    });
}

/// What has been handed to the agent from outside.
#[derive(Default)]
struct Load {
    pings: usize,
    chats_tried: usize,
    chats_accepted: Vec<usize>,
}

impl Load {
    /// Hands over one webhook and one chat message. A webhook that got no answer is sent again the next time.
    async fn send(&mut self, rig: &Rig, client: &reqwest::Client) -> Option<()> {
        let door = rig.home.door()?;
        let post = |path| client.post(format!("http://{}/api/{path}", door.address));
        let ping = post("hooks/ping").bearer_auth(SECRET).header("idempotency-key", self.pings);
        assert_eq!(ping.body(format!("ping {}", self.pings)).send().await.ok()?.status(), 202);
        (self.pings, self.chats_tried) = (self.pings + 1, self.chats_tried + 1);
        let chat = json!({ "message": format!("chat {}", self.chats_tried), "wait": false });
        assert!(post("chat").bearer_auth(&door.key).json(&chat).send().await.ok()?.status().is_success());
        self.chats_accepted.push(self.chats_tried);
        Some(())
    }
}

fn once_each<'a>(lines: impl IntoIterator<Item = &'a str>) -> BTreeSet<String> {
    let mut seen = BTreeSet::new();
    lines.into_iter().for_each(|line| assert!(seen.insert(line.into()), "{line} was done twice"));
    seen
}

fn names(kind: &str, numbers: impl IntoIterator<Item = usize>) -> BTreeSet<String> {
    numbers.into_iter().map(|number| format!("{kind} {number}")).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn no_effect_is_lost_or_repeated_wherever_the_daemon_is_killed() {
    let (kills, mut dice, mut load) = (length(20, 1000), Dice::new(), Load::default());
    let mut rig = Rig::new(AGENDAS).await;
    rig.set("budget", "tokens_per_day", 2_000_000_000);
    rig.write(".env", format!("HOOK={SECRET}\n"));
    rig.put("inbox.md", "");
    script(&rig);
    let (home, client) = (rig.home.root(), reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap());
    for life in 0..kills {
        rig.append("identity/agenda.md", &format!("- [ ] Do job {life}\n"));
        let (mut child, asked) = (launch(home, 0), rig.model.requests().len());
        // One in five dies while it starts.
        if dice.below(5) > 0 {
            until("the door", async || load.send(&rig, &client).await.is_some()).await;
            let rounds = dice.below(9);
            let busy = until("work", async || rig.model.requests().len() >= asked + rounds);
            _ = tokio::time::timeout(Duration::from_secs(2), busy).await;
        }
        rig.add("inbox.md", &items(life..life + 1));
        let moment = tokio::time::sleep(Duration::from_micros(dice.below(40_000) as u64));
        let kill = async {
            moment.await;
            child.kill().await.unwrap();
        };
        let sends_meanwhile = dice.below(4) == 0;
        tokio::join!(kill, async { if sends_meanwhile { load.send(&rig, &client).await } else { None } });
        rig.model.forget();
    }
    // The burst limit holds the inbox back from a tick.
    for words in [&["tick"][..], &["agenda", "run", "Inbox"], &["tick"], &["check"]] {
        let (status, data, complaint) = cli(home, words).await;
        assert_eq!(status, 0, "{words:?}: {complaint} {}", data["problems"]);
    }

    let runs = cli(home, &["runs"]).await.1;
    let stopped = runs.as_array().unwrap().iter().filter(|run| run["outcome"] != "done" && run["outcome"] != "quiet");
    assert_eq!(stopped.map(Value::to_string).collect::<Vec<_>>(), [""; 0]);
    let (ledger, jobs) = (once_each(rig.get("ledger.md").lines()), names("job", 0..kills));
    let owed = [jobs.clone(), names("ping", 0..load.pings), names("chat", load.chats_accepted)];
    assert_eq!(Vec::from_iter(owed.iter().flat_map(|owed| owed.difference(&ledger))), [""; 0], "these are lost");
    assert_eq!(once_each(rig.get("digest.md").lines()), names("copied", 0..kills));
    let letters = cli(home, &["messages", "-n", "9999"]).await.1;
    assert_eq!(once_each(letters.as_array().unwrap().iter().map(|letter| letter["text"].as_str().unwrap())), jobs);
    assert!(jobs.iter().all(|job| rig.get(&format!("filed/{job}.md")) == *job));
    let count = |folder| std::fs::read_dir(rig.file(folder)).unwrap().count();
    assert_eq!((count("drafts"), count("filed")), (0, kills));
    assert_eq!(rig.read("identity/agenda.md").matches("- [x]").count(), kills);
    println!("{kills} kills: {} effects, each once", ledger.len() + kills * 4);
}
