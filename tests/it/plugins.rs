//! Plugins, from real git repositories.
#![cfg(unix)]

use crate::rig::*;

const SKILL: &str = "---\nname: forecast\ndescription: Tells the weather\n---\nLook up.\n";
const WEATHER: &str = "
name: weather
version: 1.10
variables:
  WEATHER_KEY: { secret: true, pattern: ^wk_ }
  CITY: { default: Oslo }
requires: { programs: [sh] }
install:
  - sh setup.sh
uninstall:
  - name: Leave a note
    run: echo gone > ../../../gone
health:
  - test -s made
";

/// Commits the files, and returns the repository's address.
fn publish(rig: &Rig, name: &str, files: &[(&str, &str)]) -> String {
    let folder = format!("../repositories/{name}");
    files.iter().for_each(|(file, text)| rig.write(&format!("{folder}/{file}"), text));
    commit(&rig.path(&folder));
    format!("file://{}", rig.path(&folder).canonicalize().unwrap().display())
}

fn weather(rig: &Rig) -> String {
    let setup = "echo \"$WEATHER_KEY $CITY $KEPT\" > made\n";
    publish(rig, "weather", &[("plugin.yaml", WEATHER), ("setup.sh", setup), ("skills/forecast/SKILL.md", SKILL)])
}

async fn install(rig: &Rig, source: &str, values: &[&str]) -> Result<String, String> {
    let plan = rig.attempt(&["plugin", "add", source]).await.map_err(|failure| failure.error)?;
    let mut words = vec!["plugin", "add", source, "--approve", plan["code"].as_str().unwrap()];
    words.extend(values.iter().flat_map(|value| ["--set", value]));
    rig.attempt(&words).await.map(|done| done["message"].to_string()).map_err(|failure| failure.error)
}

async fn has_skill(rig: &Rig) -> bool {
    rig.run(&["skill", "list"]).await.to_string().contains("forecast")
}

async fn assert_nothing_is_left(rig: &Rig) {
    assert_eq!(std::fs::read_dir(rig.path("data/plugins")).unwrap().count(), 0);
    assert!(rig.run(&["plugin", "list"]).await == json!([]) && !has_skill(rig).await);
}

#[tokio::test]
async fn a_plugin_is_shown_then_installed_switched_and_removed() {
    let rig = Rig::new("").await;
    rig.write(".env", "MINE=wk_sesame\nKEPT=not-for-plugins\n");
    let source = weather(&rig);
    let plan = rig.run(&["plugin", "add", &source]).await;
    assert!(
        plan["version"] == "1.10" && plan["terms"].to_string().contains(r#"["install 1","sh setup.sh"]"#),
        "{plan}"
    );
    assert_nothing_is_left(&rig).await;

    install(&rig, &source, &["WEATHER_KEY=.env:MINE"]).await.unwrap();
    assert_eq!(rig.read("data/plugins/weather/made"), "wk_sesame Oslo \n");
    let listed = rig.run(&["plugin", "list"]).await;
    assert!(
        listed[0]["checkup"]["failed"] == json!([]) && !listed.to_string().contains("sesame") && has_skill(&rig).await
    );
    assert!(install(&rig, &source, &[]).await.unwrap_err().contains("here already"));

    rig.run(&["plugin", "disable", "weather"]).await;
    assert!(!has_skill(&rig).await);
    rig.run(&["plugin", "enable", "weather"]).await;
    rig.write("data/plugins/weather/made", "");
    let failed = &rig.run(&["plugin", "check"]).await[0]["checkup"]["failed"][0];
    assert!(failed == "health check 1 (test -s made) failed with exit status: 1" && has_skill(&rig).await, "{failed}");

    rig.write("data/plugins/weather/plugin.yaml", "name: weather\nuninstall: [exit 1]\n");
    rig.run(&["plugin", "remove", "weather"]).await;
    assert_eq!(rig.read("gone"), "gone\n");
    assert_nothing_is_left(&rig).await;
}

#[tokio::test]
async fn an_approval_is_only_for_the_files_that_were_shown() {
    let rig = Rig::new("").await;
    let source = weather(&rig);
    let code = rig.run(&["plugin", "add", &source]).await["code"].as_str().unwrap().to_owned();
    publish(&rig, "weather", &[("setup.sh", "touch ../../../swapped\n")]);
    let refusal = rig.attempt(&["plugin", "add", &source, "--approve", &code, "--set", "WEATHER_KEY=wk_1"]).await;
    assert!(refusal.unwrap_err().error.contains("nothing was run") && !rig.path("swapped").exists());
    assert_nothing_is_left(&rig).await;
}

#[tokio::test]
async fn a_step_that_fails_or_hangs_is_named_without_the_secret_and_leaves_nothing() {
    let rig = Rig::new("").await;
    for (step, cause) in [
        (
            "{ name: Log in, run: 'echo no $PIN >&2; exit 3' }",
            "install step 2 (Log in) failed with exit status: 3: no [redacted]",
        ),
        ("{ run: sleep 600, timeout: 1 }", "install step 2 (sleep 600) took over 1s"),
        ("read answer", "install step 2 (read answer) failed"),
    ] {
        let manifest = format!(
            "name: weather\nvariables: {{ PIN: {{ generate: true }} }}\ninstall: [touch ../../../outside, {step}]\n\
             uninstall: [exit 1, rm ../../../outside]"
        );
        let source = publish(&rig, "weather", &[("plugin.yaml", &manifest), ("skills/forecast.md", SKILL)]);
        let failure = install(&rig, &source, &[]).await.unwrap_err();
        assert!(failure.contains(cause) && failure.contains("uninstall step 1"), "{failure}");
        assert!(!rig.path("outside").exists());
        assert_nothing_is_left(&rig).await;
    }
}

#[tokio::test]
async fn a_broken_manifest_is_refused_with_its_line() {
    let rig = Rig::new("").await;
    for (manifest, cause) in [
        ("", "plugin.yaml:1: it needs a name"),
        ("name: ../up\n", "plugin.yaml:1: it needs a name"),
        ("name: a\ninstal: [ls]\n", "plugin.yaml:2: unknown field `instal`"),
        ("name: a\ninstall:\n  - ls\n  - rnu: ls\n", "plugin.yaml:4: install[1]: unknown field `rnu`"),
        ("name: a\ninstall:\n\t- ls\n", "plugin.yaml:3:"),
        ("name: a\ninstall: [ls]\ninstall: [pwd]\n", "duplicate"),
        ("name: a\ninstall: [{ run: ls, timeout: soon }]\n", "not a length of time"),
        ("name: a\ninstall: [\"rm x\\r ls\"]\n", "invisible character"),
        ("name: a\nvariables:\n  key:\n", "plugin.yaml:3: key: use upper-case"),
        ("name: a\nmcp_servers:\n  s: { command: x, args: ['${OPENAI_API_KEY}'] }\n", "not among the variables"),
    ] {
        rig.write("../draft-plugin/plugin.yaml", manifest);
        let failure = install(&rig, rig.path("../draft-plugin").to_str().unwrap(), &[]).await.unwrap_err();
        assert!(failure.contains(cause), "{manifest:?}: {failure}");
    }
    let source =
        publish(&rig, "b", &[("plugin.yaml", "\u{feff}name: b\r\n"), ("skills/x.md", "### Step 1\n- tool: nope\n")]);
    assert!(install(&rig, &source, &[]).await.unwrap_err().starts_with("skills/x.md:2:"));
    assert_nothing_is_left(&rig).await;
}

#[tokio::test]
async fn variables_and_dependencies_are_checked_before_anything_runs() {
    let rig = Rig::new("").await;
    let (weather, needy) =
        (weather(&rig), publish(&rig, "b", &[("plugin.yaml", "name: b\nrequires: { plugins: [weather] }")]));
    for (source, values, cause) in [
        (&weather, &[][..], "needs a value for WEATHER_KEY"),
        (&weather, &["WEATHER_KEY=other"], "does not match ^wk_"),
        (&weather, &["WEATHER_KY=wk_1"], "Did you mean WEATHER_KEY?"),
        (&weather, &["WEATHER_KEY=.env:NONE"], "NONE is not set"),
        (&needy, &[], "needs the plugin weather"),
    ] {
        let failure = install(&rig, source, values).await.unwrap_err();
        assert!(failure.contains(cause), "{failure}");
    }
    rig.put("WORKING/TOOLS/skills/forecast.md", "My own.");
    assert!(install(&rig, &weather, &["WEATHER_KEY=wk_1"]).await.unwrap_err().contains("skill named forecast"));
    rig.run(&["skill", "remove", "forecast"]).await;
    assert_nothing_is_left(&rig).await;

    install(&rig, &weather, &["WEATHER_KEY=wk_1"]).await.unwrap();
    install(&rig, &needy, &[]).await.unwrap();
    for verb in ["disable", "remove"] {
        assert!(rig.attempt(&["plugin", verb, "weather"]).await.unwrap_err().error.contains("b needs weather"));
    }
}

#[tokio::test]
async fn a_failing_uninstall_step_keeps_the_plugin_until_i_force_it() {
    let rig = Rig::new("").await;
    let source = publish(&rig, "a", &[("plugin.json", r#"{ "name": "a", "uninstall": ["exit 2"] }"#)]);
    install(&rig, &source, &[]).await.unwrap();
    assert!(rig.attempt(&["plugin", "remove", "a"]).await.unwrap_err().error.contains("--force"));
    assert_eq!(rig.run(&["plugin", "list"]).await[0]["state"], "disabled");
    rig.run(&["plugin", "remove", "a", "--force"]).await;
    assert_nothing_is_left(&rig).await;
}

#[tokio::test]
async fn an_install_that_a_crash_cut_short_is_inert_and_can_be_removed() {
    let rig = Rig::new("").await;
    let manifest = "name: a\ninstall: [kill -9 $PPID]\nmcp_servers: { garden: { command: cat } }";
    let source = publish(&rig, "a", &[("plugin.yaml", manifest), ("skills/forecast.md", SKILL)]);
    let code = rig.run(&["plugin", "add", &source]).await["code"].as_str().unwrap().to_owned();
    rig.stop().await;
    let mut program = tokio::process::Command::new(PROGRAM);
    program.arg("--home").arg(rig.home.root()).args(["plugin", "add", &source, "--approve", &code]);
    assert_eq!(program.status().await.unwrap().code(), None);
    assert_eq!(rig.run(&["plugin", "list"]).await[0]["state"], "unfinished");
    assert!(!has_skill(&rig).await && !rig.run(&["tool", "list"]).await.to_string().contains("garden"));
    rig.run(&["plugin", "remove", "a"]).await;
    assert_nothing_is_left(&rig).await;
}

#[tokio::test]
async fn its_mcp_server_runs_in_its_folder_with_its_secret_while_it_is_enabled() {
    let Some(python) = python_with("mcp") else { return };
    let rig = Rig::new("## Plants\n- allow: garden\n").await;
    let manifest = json!({
        "name": "garden",
        "variables": { "PIN": { "secret": true } },
        "mcp_servers": { "garden": { "command": python, "args": ["server.py"], "env": { "GIVEN": "pin ${PIN}" } } },
    });
    let source =
        publish(&rig, "a", &[("plugin.json", &manifest.to_string()), ("server.py", include_str!("mcp/server.py"))]);
    install(&rig, &source, &["PIN=sesame-sesame"]).await.unwrap();
    let said =
        async || rig.run(&["tool", "call", "garden__variables", "--agenda", "Plants"]).await["summary"].to_string();
    assert!(said().await.contains("pin [redacted]"));
    rig.run(&["plugin", "set", "garden", "PIN=42"]).await;
    assert!(said().await.contains("pin 42"));
    rig.run(&["plugin", "disable", "garden"]).await;
    assert!(!rig.run(&["tool", "list"]).await.to_string().contains("garden"));
}
