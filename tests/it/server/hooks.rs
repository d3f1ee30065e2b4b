//! Webhooks.

use aws_lc_rs::hmac;
use reqwest::Method;

use super::status;
use crate::rig::http::answer;
use crate::rig::*;

const SECRET: &str = "a-secret-for-the-deploy-hook";

async fn hooked() -> Rig {
    let rig = Rig::new("## Deploys\n- on: webhook deploy\n- secret: .env:HOOK\nNote the deploy.\n").await;
    rig.write(".env", format!("HOOK={SECRET}\n"));
    rig
}

fn signature(secret: &str, body: &str) -> String {
    format!(
        "sha256={}",
        hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.as_bytes()))
    )
}

#[tokio::test]
async fn only_its_own_secret_opens_a_hook_and_an_unknown_hook_looks_the_same() {
    let rig = hooked().await;
    let served = rig.serve().await;
    let hook = |name: &str| served.stranger(Method::POST, &format!("/api/hooks/{name}")).body("okapi");
    let signed =
        |name: &str, secret: &str, body: &str| hook(name).header("x-hub-signature-256", signature(secret, body));
    let refusal = answer(hook("deploy").bearer_auth("wrong")).await;
    assert_eq!(refusal.0, 401);
    for request in [
        hook("deploy"),
        hook("deploy").bearer_auth(&served.token),
        hook("other"),
        hook("other").bearer_auth(SECRET),
        signed("deploy", SECRET, "another body"),
        signed("other", "", "okapi"),
    ] {
        assert_eq!(answer(request).await, refusal);
    }
    assert_eq!(status(served.stranger(Method::GET, "/api/status").bearer_auth(SECRET)).await, 401);
    assert_eq!(status(hook("deploy").bearer_auth(SECRET)).await, 202);
    rig.tick().await;
    assert!(matches!(&rig.model.starts()[..], [only] if only.task().contains("okapi")));
}

#[tokio::test]
async fn a_delivery_that_github_sends_twice_through_my_tunnel_runs_once() {
    let mut rig = hooked().await;
    rig.set("dashboard", "allowed_hosts", "tunnel.invalid");
    let (served, body) = (rig.serve().await, json!({ "notes": "word ".repeat(40_000) }).to_string());
    for delivery in ["a", "a", "b"] {
        let request = served.stranger(Method::POST, "/api/hooks/deploy").header("host", "tunnel.invalid");
        let request =
            request.header("x-github-delivery", delivery).header("x-hub-signature-256", signature(SECRET, &body));
        assert_eq!(status(request.body(body.clone())).await, 202);
    }
    rig.tick().await;
    assert_eq!(rig.outcomes().await.len(), 2);
}

#[tokio::test]
async fn githubs_ping_wakes_nothing_and_its_form_is_unwrapped() {
    let rig = hooked().await;
    let (served, body) = (rig.serve().await, "payload=%7B%22by%22%3A%22Ada+L%22%7D");
    for event in ["ping", "push"] {
        let request = served.stranger(Method::POST, "/api/hooks/deploy").header("x-github-event", event);
        let request = request.header("content-type", "application/x-www-form-urlencoded").body(body);
        assert_eq!(status(request.header("x-hub-signature-256", signature(SECRET, body))).await, 202);
    }
    rig.tick().await;
    assert!(matches!(&rig.model.starts()[..], [only] if only.task().contains(r#"{"by":"Ada L"}"#)));
}
