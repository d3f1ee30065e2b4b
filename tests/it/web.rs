//! The web under the soul's policy. Every address here is a server of the test's own.

use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect};
use parking_lot::Mutex;

use crate::rig::*;

const SECRET: &str = "tok-0123456789abcdef";

async fn tool(rig: &Rig, name: &str, args: Value) -> String {
    rig.run(&["tool", "call", name, &args.to_string(), "--agenda", "Web"]).await["summary"].as_str().unwrap().into()
}

/// An agenda with these further lines, whose soul holds the site.
async fn reaching(site: &Site, trust: &str, lines: &str) -> Rig {
    let rig = Rig::new(&format!("## Web\n- nodes: {}\n{lines}", site.host)).await;
    rig.write("identity/decentral.md", site.node(trust));
    rig
}

#[tokio::test]
async fn trust_and_allow_decide_who_is_reached_without_asking() {
    let (site, other) = (Site::new(|_| "hello").await, Site::new(|_| "other").await);
    let written = format!("Read {}/page.", site.url);
    for (trust, lines, said) in [
        ("high", "", "hello"),
        ("low", "", "would need your approval"),
        ("low", "- allow: web", "hello"),
        ("low", &written, "hello"),
        ("none", "- allow: web", "never reached"),
    ] {
        let rig = reaching(&site, trust, lines).await;
        assert!(
            tool(&rig, "fetch_url", json!({ "url": format!("{}/page", site.url) })).await.contains(said),
            "{trust} {lines}"
        );
    }
    let mut rig = reaching(&site, "high", "- nodes: any\n- allow: web\n").await;
    rig.set("security", "permission_level", 3);
    for url in [other.url.clone(), other.url.replace("127.0.0.1", "localhost")] {
        assert!(tool(&rig, "fetch_url", json!({ "url": url })).await.contains("private address"));
    }
    assert_eq!((site.count(), other.count()), (3, 0));
}

#[tokio::test]
async fn each_kind_of_credential_is_attached_never_shown_and_left_behind_at_a_redirect() {
    let other = Site::new(|_| "elsewhere").await;
    let onward = other.url.clone();
    let api = Site::new(move |asked| match asked.uri.path() {
        "/moved" => Redirect::to(&format!("{onward}/?{}", asked.uri.query().unwrap_or_default())).into_response(),
        _ => format!("{} {:?}", asked.uri, asked.headers).into_response(),
    })
    .await;
    let rig = reaching(&other, "high", "- accounts: api\n").await;
    rig.write(".env", format!("KEY={SECRET}\n"));
    rig.write("identity/decentral.md", api.node("high") + &other.node("high"));
    for (auth, sent) in [
        ("bearer", "\"Bearer [redacted]"),
        ("basic ada", "\"Basic [redacted]"),
        ("header X-Key", "x-key\": \"[redacted]"),
        ("query k", "?k=[redacted]"),
    ] {
        rig.write(
            "identity/account.md",
            format!("### api\n- credential: .env:KEY\n- hosts: {}\n- auth: {auth}\n", api.host),
        );
        assert!(tool(&rig, "fetch_url", json!({ "url": api.url })).await.contains(sent), "{auth}");
        assert_eq!(tool(&rig, "fetch_url", json!({ "url": format!("{}/moved", api.url) })).await, "elsewhere");
    }
    let carried = format!("{:?}", other.hits.lock());
    assert!(!carried.contains(SECRET) && !carried.contains("authorization"), "{carried}");
}

#[tokio::test]
async fn a_post_is_rehearsed_without_sending_and_sent_once_when_approved() {
    let site = Site::new(|_| (StatusCode::CREATED, "made")).await;
    let rig = reaching(&site, "high", "- [ ] Post it\n").await;
    rig.model.steps([call("http_request", json!({ "method": "post", "url": site.url, "body": { "title": "Hi" } }))]);
    assert_eq!(
        rig.run(&["agenda", "run", "Web", "--dry-run"]).await["receipt"]["reached"],
        json!([format!("POST {}/", site.url)])
    );
    rig.tick().await;
    assert_eq!(site.count(), 0);
    rig.run(&["approve", "1"]).await;
    rig.tick().await;
    assert_eq!(rig.outcomes().await, ["done"]);
    let [(head, body)] = &site.hits.lock()[..] else { panic!("one request") };
    assert_eq!(
        (head.headers["content-type"].to_str().unwrap(), body.as_str()),
        ("application/json", r#"{"title":"Hi"}"#)
    );
}

#[tokio::test]
async fn a_huge_answer_or_a_redirect_loop_fails_its_one_step() {
    let site = Site::new(|asked| match asked.uri.path() {
        "/loop" => Redirect::to("/loop").into_response(),
        _ => "x".repeat(26_000_000).into_response(),
    })
    .await;
    let rig = reaching(&site, "high", "").await;
    assert!(tool(&rig, "fetch_url", json!({ "url": site.url })).await.contains("over 25 MB"));
    assert!(
        tool(&rig, "fetch_url", json!({ "url": format!("{}/loop", site.url) })).await.contains("more than 10 times")
    );
}

#[tokio::test]
async fn a_page_that_a_run_read_is_polled_conditionally_and_wakes_it_when_it_changes_or_fails() {
    let price = Arc::new(Mutex::new("349"));
    let shown = price.clone();
    let site = Site::new(move |asked| match *shown.lock() {
        "" => StatusCode::BAD_GATEWAY.into_response(),
        price if asked.headers.get("if-none-match").is_some_and(|tag| tag == price) => {
            StatusCode::NOT_MODIFIED.into_response()
        }
        price => ([("etag", price)], Html(format!("<p>EUR {price}</p>"))).into_response(),
    })
    .await;
    let rig = reaching(&site, "high", "Watch the shop.\n").await;
    rig.model.steps([call("fetch_url", json!({ "url": site.url }))]);
    rig.tick().await;
    rig.model.steps([append("log.md", "x\n")]);
    let mut runs = Vec::new();
    for (next, wait) in [("349", "1m"), ("349", "15m"), ("349", "15m"), ("279", "15m"), ("", "15m"), ("", "15m")] {
        *price.lock() = next;
        rig.clock.pass(wait);
        rig.tick().await;
        runs.push((site.count(), rig.model.starts().len()));
    }
    assert_eq!(runs, [(1, 1), (2, 1), (3, 1), (4, 2), (5, 3), (6, 3)]);
    assert!(site.hits.lock()[2].0.headers.contains_key("if-none-match"));
    assert!(rig.model.starts()[1].task().contains("EUR 279") && rig.model.starts()[2].task().contains("502"));
}

#[tokio::test]
async fn each_new_feed_item_gets_one_run_oldest_first() {
    let days = Arc::new(Mutex::new(vec![2, 1]));
    let listed = days.clone();
    let site = Site::new(move |_| {
        let item = |day: &u8| {
            format!("<entry><id>{day}</id><title>Post{day}</title><updated>2027-01-0{day}T00:00:00Z</updated></entry>")
        };
        format!(
            "<feed xmlns='http://www.w3.org/2005/Atom'>{}</feed>",
            listed.lock().iter().map(item).collect::<String>()
        )
    })
    .await;
    let rig = reaching(&site, "high", &format!("- watch: {}/\n- each: true\nFile it.\n", site.url)).await;
    rig.model.steps([append("log.md", "x\n")]);
    for feed in [vec![2, 1], vec![3, 2], vec![3, 2, 1]] {
        *days.lock() = feed;
        rig.tick().await;
        rig.clock.pass("15m");
    }
    let posts = |asked: &Asked| (1..=3).filter(|day| asked.task().contains(&format!("Post{day}"))).collect::<Vec<_>>();
    assert_eq!(rig.model.starts().iter().map(posts).collect::<Vec<_>>(), [[1], [2], [3]]);
}

#[tokio::test]
async fn search_falls_through_to_the_first_provider_that_answers() {
    let site = Site::new(|asked| match asked.uri.path() {
        "/searx/search" => StatusCode::FORBIDDEN.into_response(),
        "/brave/web/search" if asked.headers["x-subscription-token"] == SECRET => {
            Json(json!({ "web": { "results": [{ "title": "Brave", "url": "u", "description": "d" }] } })).into_response()
        }
        "/serper/search" if asked.headers["x-api-key"] == SECRET => Json(json!({ "organic": [{ "title": "Serper", "link": "u", "snippet": "d" }] })).into_response(),
        _ => Html("<div class=result><a class=result__a href='//duck.invalid/l/?uddg=u'>Duck</a><a class=result__snippet>d</a></div>").into_response(),
    })
    .await;
    let mut rig = Rig::new("## Web\n- allow: web_search\n").await;
    let at = |path: &str| format!("{}/{path}", site.url);
    rig.set("tools", "search", json!({ "searxng_url": at("searx"), "brave_url": at("brave"), "serper_url": at("serper"), "duckduckgo_url": at("duck") }));
    for (key, title) in [("BRAVE_API_KEY", "Brave"), ("SERPER_API_KEY", "Serper"), ("OTHER", "Duck")] {
        rig.write(".env", format!("{key}={SECRET}\n"));
        assert_eq!(tool(&rig, "web_search", json!({ "query": "a&b=c" })).await, format!("- {title}\n  u\n  d"));
    }
    assert_eq!(site.hits.lock()[0].0.uri.query(), Some("format=json&q=a%26b%3Dc"));
}

#[tokio::test]
async fn a_search_that_was_turned_away_is_not_one_that_found_nothing() {
    let site = Site::new(|asked| match asked.uri.path() {
        "/search" => Json(json!({ "results": [], "unresponsive_engines": [["bing", "timeout"]] })).into_response(),
        _ => Html("<form id=challenge-form></form>").into_response(),
    })
    .await;
    let mut rig = Rig::new("## Web\n- allow: web_search\n").await;
    let providers = ["searxng", "brave", "duckduckgo"];
    rig.set(
        "tools",
        "search",
        json!({ "order": providers, "searxng_url": site.url, "brave_url": site.url, "duckduckgo_url": site.url }),
    );
    rig.write(".env", format!("BRAVE_API_KEY={SECRET}\n"));
    let said = tool(&rig, "web_search", json!({ "query": "why ".repeat(51) })).await;
    assert!(["bing", "50 words", "a human"].iter().all(|cause| said.contains(cause)), "{said}");
}

#[tokio::test]
async fn a_picture_is_saved_counted_and_replaces_nothing() {
    let site = Site::new(|_| {
        Json(json!({ "data": [{ "b64_json": "iVBORw0KGgo=" }], "usage": { "input_tokens": 5, "output_tokens": 70 } }))
    })
    .await;
    let mut rig = Rig::new("## Web\n- allow: generate_image\n").await;
    rig.set("tools", "images", json!({ "base_url": site.url }));
    for said in ["saved cat.png", "exists already"] {
        assert!(tool(&rig, "generate_image", json!({ "prompt": "a cat", "path": "cat.png" })).await.contains(said));
    }
    assert_eq!((site.count(), &rig.run(&["status"]).await["tokens_today"]), (1, &json!(75)));
}
