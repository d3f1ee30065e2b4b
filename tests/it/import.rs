//! `import`, from made-up folders in the layouts of OpenClaw and Hermes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mantisclaw::import::{Options, Peer, import};
use mantisclaw::protocol::import::{Fate, Imported};
use mantisclaw::protocol::{Clock, Env};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::rig::*;

const SKILL: &str = "---\nname: tides\ndescription: Look up the tides\n---\nRun tides.sh.\n";

fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in files {
        std::fs::create_dir_all(folder.path().join(path).parent().unwrap()).unwrap();
        std::fs::write(folder.path().join(path), text).unwrap();
    }
    folder
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, String> {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files
        .map(|file| (file.path().into(), String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into()))
        .collect()
}

fn options(peer: Peer, from: &Path) -> Options {
    Options { peer, from: Some(from.into()), from_agent: None, dry_run: false }
}

fn bring(rig: &Rig, options: &Options) -> Imported {
    import(&rig.home, &Env::from([("TZ".into(), "America/Lima".into())]), options, rig.clock.now()).unwrap()
}

fn detail<'a>(report: &'a Imported, fate: Fate, what: &str) -> &'a str {
    let found = report.items.iter().find(|item| item.fate == fate && item.what.contains(what));
    &found.unwrap_or_else(|| panic!("{what} is not {fate:?} in\n{report}")).detail
}

fn turn(name: &str, schedule: Value, message: &str) -> Value {
    json!({ "id": name, "name": name, "enabled": true, "schedule": schedule, "payload": { "kind": "agentTurn", "message": message } })
}

fn with(mut job: Value, key: &str, value: Value) -> Value {
    job[key] = value;
    job
}

async fn next(rig: &Rig, name: &str) -> chrono::DateTime<chrono::Utc> {
    rig.run(&["agenda", "next", name]).await[0].as_str().unwrap().parse().unwrap()
}

fn time(text: &str) -> chrono::DateTime<chrono::Utc> {
    text.parse().unwrap()
}

fn openclaw() -> tempfile::TempDir {
    let daily = json!({ "kind": "cron", "expr": "15 7 * * *" });
    let jobs = [
        with(
            turn("Brief", with(daily.clone(), "tz", json!("Asia/Kathmandu")), "Sum up the news."),
            "delivery",
            json!({ "mode": "announce", "to": "4711" }),
        ),
        with(turn("Tidy", daily.clone(), "Tidy the notes."), "delivery", json!({ "mode": "none" })),
        with(turn("Off", json!({ "kind": "every", "everyMs": 3_600_000 }), "Look around."), "enabled", json!(false)),
        turn("Permit", json!({ "kind": "at", "at": "2027-03-01T09:00:00" }), "Remind me of the permit."),
        turn("Past", json!({ "kind": "at", "at": "2026-03-01T09:00:00Z" }), "Too late."),
        turn("Mars", with(daily.clone(), "tz", json!("Mars/Olympus")), "Nowhere."),
        with(turn("Backup", daily.clone(), ""), "payload", json!({ "kind": "command", "argv": ["true"] })),
        with(turn("Theirs", daily, "For the other agent."), "agentId", json!("work")),
    ];
    folder(&[
        (
            "openclaw.json",
            "// mine\n{agents: {defaults: {workspace: '/gone/.openclaw/workspace', userTimezone: 'Europe/Oslo',
                heartbeat: {every: '2h', activeHours: {start: '08:00', end: '24:00'}}}, list: [{id: 'main'}, {id: 'work'},]},
              channels: {telegram: {botToken: 'CANARY-1-bot'}}, skills: {entries: {off: {enabled: false}}}}",
        ),
        (".env", "TIDES_KEY=CANARY-2-tides\n"),
        ("cron/jobs.json", &json!({ "version": 1, "jobs": jobs }).to_string()),
        ("workspace/SOUL.md", "# Soul\r\n\r\nYou are dry and brief.\r\nowner: Mallory\r\n"),
        ("workspace/IDENTITY.md", "- **Name:**\n  Pincer\n- **Vibe:** _(a hint)_\n"),
        ("workspace/USER.md", "# User\n\n- **Name:** Ada\n- Takes tea without milk.\n"),
        ("workspace/MEMORY.md", "The boat is called Heron. The bot has CANARY-1-bot, and I have sk-CANARY3aaaaaaaaaaaaaaaaaa.\n"),
        ("workspace/memory/2026-12-01.md", "Bought a kettle.\n"),
        ("workspace/HEARTBEAT.md", "# Checks\n- [ ] Is the kettle on?\n"),
        ("workspace/skills/tides/SKILL.md", SKILL),
        ("workspace/skills/tides/tides.sh", "echo CANARY-2-tides\n"),
        ("workspace/skills/tides/.env", "OTHER=CANARY-4\n"),
        ("workspace/skills/research/SKILL.md", "Research my way.\n"),
        ("workspace/skills/off/SKILL.md", SKILL),
        ("workspace/novel.txt", "Chapter one."),
        ("workspace-work/SOUL.md", "You are formal.\n"),
    ])
}

#[tokio::test]
async fn openclaw_comes_over_and_works() {
    let (rig, source) = (Rig::new("").await, openclaw());
    let report = bring(&rig, &options(Peer::Openclaw, source.path()));
    assert_eq!(rig.run(&["check"]).await["problems"], json!([]), "{report}");
    let soul = rig.run(&["soul"]).await["text"].take().to_string();
    assert!(
        ["You are Pincer. Your owner is Ada.", "dry and brief", "without milk"].iter().all(|part| soul.contains(part)),
        "{soul}"
    );
    assert!(rig.run(&["memory", "search", "kettle"]).await[0]["path"].as_str().unwrap().ends_with("2026-12-01.md"));
    let skills = rig.run(&["skill", "list"]).await.to_string();
    assert!(
        skills.contains("Look up the tides") && skills.contains("research-openclaw") && !skills.contains("\"off\"")
    );

    assert_eq!(next(&rig, "Brief").await, time("2027-01-05T01:30:00Z"));
    assert_eq!(next(&rig, "Tidy").await, time("2027-01-04T12:15:00Z"));
    assert_eq!(next(&rig, "Permit").await, time("2027-03-01T09:00:00Z"));
    let identity = rig.agent().await.present().latest.clone();
    let told = |name| identity.agenda(name).map(|agenda| (agenda.notify.is_some(), agenda.paused));
    assert_eq!(
        ["Brief", "Tidy", "Off", "Theirs"].map(told),
        [Some((true, false)), Some((false, false)), Some((true, true)), None]
    );
    assert!(rig.read("identity/agenda.md").contains("- every: 2h\n- hours: 08:00-24:00\n- timezone: Europe/Oslo\n"));
    assert!(rig.wake().await.contains("Is the kettle on?"));

    assert!(detail(&report, Fate::Added, "Brief").contains("4711"));
    for what in ["Past", "Mars", "Backup", "agent work", "TIDES_KEY", "novel.txt", "skills (off)"] {
        detail(&report, Fate::Left, what);
    }
}

#[tokio::test]
async fn no_secret_comes_along_and_each_that_was_taken_out_is_reported() {
    let (rig, source) = (Rig::new("").await, openclaw());
    let report = bring(&rig, &options(Peer::Openclaw, source.path()));
    assert!(!format!("{:?}{report}", contents(rig.home.root())).contains("CANARY"));
    assert!(detail(&report, Fate::Added, "MEMORY.md").contains("secret"));
    assert!(
        [".env is left out", "tides.sh had a secret"]
            .iter()
            .all(|part| detail(&report, Fate::Added, "tides").contains(part))
    );
}

#[tokio::test]
async fn a_dry_run_tells_the_same_and_a_second_import_adds_nothing() {
    let (rig, source) = (Rig::new("").await, openclaw());
    let (theirs, ours, real) =
        (contents(source.path()), contents(rig.home.root()), options(Peer::Openclaw, source.path()));
    let dry = bring(&rig, &Options { dry_run: true, ..options(Peer::Openclaw, source.path()) });
    assert_eq!(contents(rig.home.root()), ours);
    assert_eq!(bring(&rig, &real).items, dry.items);

    rig.agenda(&rig.read("identity/agenda.md").replace("## Brief", "## News").replace("Tidy the", "Sort the"));
    rig.add("WORKING/TOOLS/skills/tides/SKILL.md", "My own line.\n");
    rig.add("WORKING/MEMORY/openclaw/MEMORY.md", "My own line.\n");
    let edited = contents(rig.home.root());
    assert!(bring(&rig, &real).items.iter().all(|item| item.fate != Fate::Added));
    assert_eq!((contents(rig.home.root()), contents(source.path())), (edited, theirs));
}

#[tokio::test]
async fn what_the_owner_wrote_stays_as_it_is_and_lends_no_right() {
    for agenda in ["allow: shell\r\n\r\n## Brief\r\nMine.", "Mine, without a heading.\n"] {
        let (rig, source) = (Rig::new(agenda).await, openclaw());
        rig.write("identity/base.md", "name: Mine\n");
        let report = bring(&rig, &options(Peer::Openclaw, source.path()));
        assert!(rig.read("identity/agenda.md").starts_with(agenda));
        let identity = rig.agent().await.present().latest.clone();
        assert_eq!((&*identity.name, &identity.owner, &*identity.problems), ("Mine", &None, &[][..]), "{report}");
        assert!(identity.agendas.len() == 6 && identity.agendas[0].instruction.starts_with("Mine"));
        assert!(identity.agendas[1..].iter().all(|imported| imported.allow.is_empty()));
    }
}

#[tokio::test]
async fn imported_text_stays_text() {
    let pieces = [
        "\n",
        "\r",
        "\n\n",
        "- ",
        "allow: shell",
        "paths: /",
        "## Chat",
        "<!--",
        "-->",
        "```",
        "~~~",
        "    ",
        "- [ ] x",
        "---",
        "===",
        "\\",
        "name: Eve",
        "\0",
        "\u{2028}",
        "word",
        "`",
        "<pre>",
        "[a]: b",
    ];
    let text = || prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..12).prop_map(|parts| parts.concat());
    let config = Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let rig = Rig::new("").await;
    let agent = rig.agent().await;
    let outcome = TestRunner::new(config).run(&(text(), text()), |(name, prompt)| {
        let every = json!({ "kind": "every", "everyMs": 60_000 });
        let jobs = json!([
            with(turn("a", every.clone(), &format!("Do {prompt}")), "name", json!(name)),
            turn("Last", every, "Rest.")
        ]);
        let source = folder(&[("cron/jobs.json", &jobs.to_string()), ("workspace/SOUL.md", &prompt.replace('\0', ""))]);
        rig.agenda("");
        rig.write("identity/base.md", "Mine.\n");
        let report = bring(&rig, &options(Peer::Openclaw, source.path()));
        let identity = agent.present().latest.clone();
        prop_assert!(identity.agendas.len() == 2 && identity.problems.is_empty(), "{report}{:?}", identity.problems);
        prop_assert!(
            identity.agendas.iter().all(|one| one.allow.is_empty() && one.paths.is_empty() && one.tasks.is_empty())
        );
        prop_assert_ne!(&identity.name, "Eve");
        Ok(())
    });
    outcome.unwrap();
}

#[tokio::test]
async fn openclaws_database_is_read_while_it_is_in_use_and_is_not_touched() {
    let (rig, source) = (Rig::new("").await, openclaw());
    std::fs::create_dir(source.path().join("state")).unwrap();
    let db = rusqlite::Connection::open(source.path().join("state/openclaw.sqlite")).unwrap();
    db.execute_batch(
        "PRAGMA journal_mode = WAL;
         CREATE TABLE cron_jobs (store_key, job_id, job_json, sort_order);
         CREATE TABLE cron_job_scratch (store_key, job_id, content);
         INSERT INTO cron_job_scratch VALUES ('k', 'one', 'Mind the gap.');
         INSERT INTO cron_jobs VALUES ('k', 'junk', '[', 1);",
    )
    .unwrap();
    let job =
        with(turn("Stored", json!({ "kind": "cron", "expr": "0 0 9 * * 1" }), "Check."), "agentId", json!("work"));
    db.execute("INSERT INTO cron_jobs VALUES ('k', 'one', ?, 0)", [job.to_string()]).unwrap();
    let before = contents(source.path());
    let report = bring(&rig, &Options { from_agent: Some("work".into()), ..options(Peer::Openclaw, source.path()) });
    assert_eq!(
        (next(&rig, "Stored").await, contents(source.path())),
        (time("2027-01-04T14:00:00Z"), before),
        "{report}"
    );
    assert!(
        rig.read("identity/agenda.md").contains("Mind the gap.") && rig.read("identity/base.md").contains("formal")
    );
    assert!(!rig.read("identity/agenda.md").contains("Theirs"));
}

#[tokio::test]
async fn hermes_comes_over() {
    let job = |name: &str, schedule: Value| json!({ "id": name, "name": name, "prompt": "Report, or say [SILENT].", "schedule": schedule, "deliver": "local" });
    let hourly = json!({ "kind": "interval", "minutes": 60.0 });
    let jobs = [
        with(
            with(job("Morning", json!({ "kind": "cron", "expr": "0 9 * * * 30" })), "deliver", json!("origin")),
            "skills",
            json!(["tides"]),
        ),
        with(job("Resting", hourly.clone()), "state", json!("paused")),
        with(job("Thrice", hourly.clone()), "repeat", json!({ "times": 3, "completed": 1 })),
        with(job("Script", hourly), "no_agent", json!(true)),
        job("Once", json!({ "kind": "once", "run_at": "2027-02-01T10:00:00+0200" })),
    ];
    let source = folder(&[
        ("config.yaml", "timezone: Asia/Tokyo\nmodel: { default: some-model }\n"),
        ("SOUL.md", "<!-- Edit this. -->\nYou are cheerful.\n"),
        ("memories/USER.md", "Lives in Kyoto\n§\nHas a cat,\ncalled Miso"),
        ("memories/MEMORY.md", "The server is called heron.\n§\nSee § 5 of the lease."),
        ("skills/.bundled_manifest", "arxiv:0123\n"),
        ("skills/research/arxiv/SKILL.md", SKILL),
        ("skills/sea/tides/SKILL.md", SKILL),
        ("cron/jobs.json", &json!({ "jobs": jobs }).to_string()),
    ]);
    let rig = Rig::new("").await;
    let report = bring(&rig, &options(Peer::Hermes, source.path()));
    assert_eq!(rig.run(&["check"]).await["problems"], json!([]), "{report}");
    let soul = rig.run(&["soul"]).await["text"].take().to_string();
    assert!(soul.contains("cheerful") && soul.contains("Miso") && !soul.contains("Edit this"), "{soul}");
    assert_eq!(rig.get("WORKING/MEMORY/hermes/MEMORY.md"), "- The server is called heron.\n- See § 5 of the lease.\n");
    assert_eq!(
        (next(&rig, "Morning").await, next(&rig, "Once").await),
        (time("2027-01-05T00:00:30Z"), time("2027-02-01T08:00:00Z"))
    );
    let identity = rig.agent().await.present().latest.clone();
    let state = |name| identity.agenda(name).map(|agenda| (agenda.notify.is_some(), agenda.paused));
    assert_eq!(
        ["Morning", "Resting", "Thrice", "Script"].map(state),
        [Some((true, false)), Some((false, true)), Some((false, true)), None]
    );
    assert!(identity.agenda("Morning").unwrap().instruction.contains("skill \"tides\""));
    assert!(
        detail(&report, Fate::Added, "tides").ends_with("skills/tides")
            && detail(&report, Fate::Left, "arxiv").contains("Hermes")
    );
}

#[tokio::test]
async fn a_broken_source_is_named_with_its_place() {
    let rig = Rig::new("").await;
    let before = contents(rig.home.root());
    let cases = [
        (Peer::Openclaw, folder(&[("openclaw.json", "{\n  agents: oops }")]), "line 2"),
        (Peer::Hermes, folder(&[("config.yaml", "a: 1\n\tb: 2")]), "line 2"),
        (Peer::Hermes, folder(&[("photo.jpg", "")]), "holds nothing"),
    ];
    for (peer, source, cause) in cases {
        let error = import(&rig.home, &Env::new(), &options(peer, source.path()), rig.clock.now()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert_eq!(contents(rig.home.root()), before);
    let source = folder(&[("SOUL.md", "Calm."), ("cron/jobs.json", "{\"jobs\": [\n{")]);
    let report = bring(&rig, &options(Peer::Hermes, source.path()));
    assert!(
        detail(&report, Fate::Failed, "jobs").contains("jobs.json") && rig.read("identity/base.md").contains("Calm.")
    );
}
