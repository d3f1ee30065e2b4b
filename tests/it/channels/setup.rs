//! Setting a channel up, and what goes wrong with that.

use std::process::Stdio;

use tokio::io::AsyncWriteExt;

use super::*;

/// The real program's exit status, and all that it printed.
async fn program(bot: &Bot, words: &[&str], input: &str) -> (i32, String, String) {
    let mut command = tokio::process::Command::new(PROGRAM);
    command.env_clear().arg("--home").arg(bot.home.root()).args(words).kill_on_drop(true);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    _ = child.stdin.take().unwrap().write_all(input.as_bytes()).await;
    let output = child.wait_with_output().await.unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!out.contains("sesame") && !err.contains("sesame"), "{out}{err}");
    (output.status.code().unwrap(), out, err)
}

#[tokio::test]
async fn a_channel_is_added_with_a_good_token_only_and_its_code_pairs_one_owner() {
    everywhere(async |platform| {
        let (mut bot, name) = (Bot::new(platform, "").await, platform.to_string());
        bot.clock.set(&chrono::Utc::now().to_rfc3339());
        bot.rig.set("channels", &name, json!({}));
        let local = format!("# mine\nchannels:\n  {name}:\n    base_url: {}\n", bot.fake.url);
        bot.write("config/local.yaml", &local);
        bot.write("identity/social.md", "# Contacts\r\n<!-- left open");
        std::fs::remove_file(bot.path(".env")).unwrap();

        let add = ["channel", "add", &name, "--json"];
        let (status, _, complaint) = program(&bot, &add, "42:wrong-sesame\nxapp-1\n").await;
        assert!(status == 1 && complaint.contains("does not accept the token"), "{complaint}");
        assert!(!bot.path(".env").exists() && bot.read("config/local.yaml") == local);
        assert_eq!(program(&bot, &add, "").await.0, 2);
        let (status, out, complaint) = program(&bot, &add, &format!(" {TOKEN}\r\n{APP_TOKEN}\n")).await;
        assert!(status == 0 && bot.read("config/local.yaml").starts_with("# mine"), "{complaint}");
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&bot.path(".env").metadata().unwrap()) & 0o777, 0o600);

        let code = serde_json::from_str::<Value>(&out).unwrap()["code"].as_str().unwrap().to_lowercase();
        bot.up().await;
        bot.troubled("Nobody is heard").await;
        bot.echo();
        for (from, text) in
            [(STRANGER, "AAAAAAAA"), (OWNER, &format!("/start {code}")), (STRANGER, &code), (OWNER, "hello")]
        {
            bot.fake.write(from, text);
        }
        bot.told("You are paired").await;
        bot.told("Heard hello").await;
        bot.healthy().await;
        let list = bot.run(&["channel", "list"]).await;
        let own = list.as_array().unwrap().iter().find(|channel| channel["name"] == name).unwrap();
        assert!(own["owners"].as_array().unwrap().len() == 1 && own["pairing"] == false, "{own}");
        bot.run(&["channel", "remove", &name]).await;
        assert!(
            bot.run(&["channel", "list"]).await.as_array().unwrap().iter().all(|channel| channel["account"].is_null())
        );
        bot.down().await;
        assert!(bot.fake.sent().iter().all(|sent| sent.to == Some(OWNER)));
    })
    .await;
}

#[tokio::test]
async fn a_code_lapses_after_an_hour() {
    let mut bot = Bot::running(Platform::Telegram, "").await;
    let pairing = bot.run(&["channel", "add", "telegram"]).await;
    bot.clock.pass("61m");
    bot.fake.write(STRANGER, pairing["code"].as_str().unwrap());
    until("the message", async || bot.fake.world.lock().confirmed == 1).await;
    bot.down().await;
    assert!(!bot.read("identity/social.md").contains(&STRANGER.to_string()));
}

#[tokio::test]
async fn a_wrong_token_is_reported_while_work_goes_on_and_a_new_one_needs_no_restart() {
    everywhere(async |platform| {
        let mut bot = Bot::new(platform, "## Errands\n- [ ] Tell me\n").await;
        let good = bot.read(".env");
        bot.write(".env", good.replace(TOKEN, "42:wrong-sesame"));
        bot.model.steps([call("notify", json!({ "text": "Here it is" }))]);
        bot.serve().await;
        let problems = bot.troubled("does not accept the token").await;
        assert!(problems.contains(&format!("channel add {platform}")) && !problems.contains("sesame"), "{problems}");
        until("the task", async || bot.read("identity/agenda.md").contains("[x]")).await;
        bot.write(".env", good);
        bot.told("Here it is").await;
        bot.healthy().await;
        bot.down().await;
    })
    .await;
}

#[tokio::test]
async fn check_names_what_a_channel_lacks() {
    let bot = Bot::new(Platform::Telegram, "").await;
    for (file, text, words) in [
        ("identity/social.md", "### Ada\n- account: bot\n- address: @ada\n- trust: max\n", "user id"),
        ("identity/account.md", "### bot\n- credential: .env:BOT\n- hosts: api.example.org\n", "lack 127.0.0.1"),
        (".env", "BOT='42:sesame of mine'\n", "BOT does not look like a token"),
        (".env", "", "BOT is not set"),
        ("identity/account.md", "### bot\n- hosts: api.example.org\n", "has no credential"),
        ("identity/account.md", "", "there is no entry"),
    ] {
        bot.write(file, text);
        let problems = bot.run(&["check"]).await["problems"].as_array().unwrap().clone();
        assert!(
            problems.iter().any(|problem| problem["file"] == file && problem.to_string().contains(words)),
            "{problems:?}"
        );
    }
}

#[tokio::test]
async fn a_tick_delivers_with_no_daemon_and_a_dropped_connection_shows_the_token_nowhere() {
    let mut bot = Bot::new(Platform::Telegram, "## Errands\n- [ ] Tell me\n").await;
    let rude = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    bot.rig.set(
        "channels",
        "telegram",
        json!({ "account": "bot", "base_url": format!("http://{}", rude.local_addr().unwrap()) }),
    );
    tokio::spawn(async move { while rude.accept().await.is_ok() {} });
    bot.model.steps([call("notify", json!({ "text": "Here it is" }))]);
    let (_, out, log) = program(&bot, &["tick"], "").await;
    assert!(format!("{out}{log}").contains("Telegram cannot be reached"), "{out}{log}");

    bot.rig.set("channels", "telegram", json!({ "account": "bot", "base_url": bot.fake.url }));
    for _ in 0..2 {
        assert_eq!((program(&bot, &["tick"], "").await.0, bot.fake.count("Here it is")), (0, 1));
    }
}

#[tokio::test]
async fn an_agent_of_the_fleet_has_a_bot_of_its_own_with_the_daemon_down_or_up() {
    let mut bot = Bot::new(Platform::Telegram, "").await;
    bot.rig.set("channels", "telegram", json!({}));
    assert_eq!(program(&bot, &["fleet", "spawn", "scout"], "").await.0, 0);
    for file in [".env", "identity/account.md", "identity/social.md"] {
        bot.write(&format!("agents/scout/{file}"), bot.read(file));
    }
    let settings = json!({ "channels": { "telegram": { "account": "bot", "base_url": bot.fake.url } } });
    bot.write("agents/scout/config/local.yaml", settings.to_string());
    bot.write("agents/scout/identity/agenda.md", "## Greeting\n- message: Scout here\n");
    let mut tick = tokio::process::Command::new(PROGRAM);
    tick.env_clear().arg("--home").arg(bot.path("agents/scout")).arg("tick").output().await.unwrap();
    assert_eq!(bot.fake.count("Scout here"), 1);

    bot.echo();
    bot.up().await;
    bot.fake.write(OWNER, "hello");
    bot.told("Heard hello").await;
    assert_eq!(bot.outcomes().await, [""; 0]);
    bot.down().await;
}
