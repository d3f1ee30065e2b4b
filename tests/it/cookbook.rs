//! The recipes of docs/cookbook.md, as they are printed there.

use std::sync::Arc;

use axum::response::{Html, IntoResponse};
use parking_lot::Mutex;

use crate::rig::*;

fn recipe(heading: &str) -> &'static str {
    let blocks = include_str!("../../docs/cookbook.md").split("```markdown\n").skip(1);
    blocks.filter_map(|block| block.split("```").next()).find(|block| block.starts_with(heading)).unwrap()
}

async fn cooking(agenda: &str) -> Rig {
    let rig = Rig::new(agenda).await;
    rig.model.steps([call("notify", json!({ "text": "News" })), finish("done", "Told.")]);
    rig
}

async fn assert_sound(rig: &Rig, messages: usize) {
    assert_eq!(rig.run(&["check"]).await["problems"], json!([]));
    assert_eq!(rig.told().await.iter().filter(|text| *text == "News").count(), messages);
}

#[tokio::test]
async fn the_inbox_is_shown_each_new_line_once() {
    let rig = Rig::with(recipe("## Inbox"), &[("inbox.md", "item 0\n")]).await;
    assert_eq!(shown(&rig.wakes().await), [0]);
    rig.add("inbox.md", "item 1\n");
    assert_eq!(shown(&rig.wakes().await), [1]);
    rig.rests().await;
    assert_sound(&rig, 0).await;
}

#[tokio::test]
async fn the_briefing_comes_at_seven_in_berlin_and_not_on_saturday() {
    let rig = cooking(recipe("## Briefing")).await;
    rig.put("todo.md", "Renew the permit by 8 January\n");
    rig.clock.set("2027-01-08T05:59:00Z");
    rig.rests().await;
    rig.clock.pass("1m");
    let wake = rig.wake().await;
    assert!(wake.contains("Renew the permit") && wake.contains("Friday 2027-01-08 07:00"), "{wake}");
    rig.clock.pass("1d");
    rig.rests().await;
    assert_sound(&rig, 1).await;
}

#[tokio::test]
async fn the_price_watch_wakes_for_the_price_and_not_for_the_advert() {
    let page = Arc::new(Mutex::new((35, "Toasters")));
    let shown = page.clone();
    let site = Site::new(move |_| {
        let (price, advert) = *shown.lock();
        Html(format!("<p>{advert}</p><b id=price>{price} EUR</b>"))
    })
    .await;
    let agenda = recipe("## Kettle").replace("https://shop.example.org", &site.url);
    // An address on this machine needs a node, which a public one does not.
    let rig = cooking(&format!("{agenda}- nodes: {}\n", site.host)).await;
    rig.write("identity/decentral.md", site.node("low"));
    assert!(rig.wake().await.contains("35 EUR"));
    *page.lock() = (35, "Teapots");
    rig.clock.pass("1h");
    rig.rests().await;
    *page.lock() = (29, "Teapots");
    rig.clock.pass("1h");
    assert!(rig.wake().await.contains("29 EUR"));
    assert_sound(&rig, 2).await;
}

#[tokio::test]
async fn the_log_watch_wakes_for_errors_alone() {
    let (rig, logs) = (cooking("").await, tempfile::Builder::new().prefix("shop").tempdir().unwrap());
    let (folder, log) = (logs.path().to_str().unwrap(), logs.path().join("app.log"));
    rig.agenda(&recipe("## Errors").replace("/var/log/shop", folder));
    std::fs::write(&log, "INFO up\n").unwrap();
    rig.rests().await;
    rig.append(log.to_str().unwrap(), "INFO sold one\nERROR card refused\n");
    let wake = rig.wake().await;
    assert!(wake.contains("card refused") && !wake.contains("sold one"), "{wake}");
    assert_sound(&rig, 1).await;
}

#[tokio::test]
async fn a_new_pull_request_wakes_it_and_the_token_reaches_only_the_api() {
    const TOKEN: &str = "a-token-for-the-stand-in";
    let open = Arc::new(Mutex::new(vec![json!({ "title": "Mend the kettle" })]));
    let listed = open.clone();
    let site = Site::new(move |asked| match asked.headers["authorization"] == format!("Bearer {TOKEN}") {
        true => axum::Json(json!({ "items": *listed.lock() })).into_response(),
        false => axum::http::StatusCode::UNAUTHORIZED.into_response(),
    })
    .await;
    let rig = cooking(&recipe("## Reviews").replace("https://api.github.com", &site.url)).await;
    rig.write("identity/account.md", recipe("### github").replace("api.github.com", &site.host));
    rig.write("identity/decentral.md", site.node("low"));
    rig.write(".env", format!("GITHUB_TOKEN={TOKEN}\n"));
    assert!(rig.wake().await.contains("Mend the kettle"));
    rig.clock.pass("10m");
    rig.rests().await;
    open.lock().push(json!({ "title": "Paint the shed" }));
    rig.clock.pass("10m");
    let wake = rig.wake().await;
    assert!(wake.contains("Paint the shed") && !wake.contains("Mend the kettle"), "{wake}");
    assert!(rig.model.requests().iter().all(|asked| !asked.text().contains(TOKEN)));
    assert_sound(&rig, 2).await;
}
