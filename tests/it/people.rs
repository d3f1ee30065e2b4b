//! People, keys and the audit log.

use futures_util::future::join_all;
use reqwest::Method;
use reqwest::header::{COOKIE, LOCATION, SET_COOKIE};

use crate::rig::http::{Feed, Served, answer};
use crate::rig::*;

async fn add(rig: &Rig, name: &str, role: &str) -> String {
    rig.run(&["user", "add", name, "--role", role]).await["password"].as_str().unwrap().into()
}

/// The cookie, or where the browser is sent instead.
async fn sign_in(served: &Served, name: &str, password: &str) -> Result<String, String> {
    let form = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs([("name", name), ("password", password)])
        .finish();
    let response = served.stranger(Method::POST, "/signin").body(form).send().await.unwrap();
    let header = |name| Some(response.headers().get(name)?.to_str().ok()?.split(';').next()?.to_owned());
    header(SET_COOKIE).ok_or_else(|| header(LOCATION).unwrap())
}

async fn status(served: &Served, cookie: &str, path: &str) -> u16 {
    answer(served.stranger(Method::GET, path).header(COOKIE, cookie)).await.0
}

fn is_stored(rig: &Rig, secret: &str) -> bool {
    let files = walkdir::WalkDir::new(rig.home.root()).into_iter().flatten();
    files
        .filter_map(|file| std::fs::read(file.path()).ok())
        .any(|bytes| String::from_utf8_lossy(&bytes).contains(secret))
}

/// Oldest first.
async fn entries(rig: &Rig, filters: &[&str]) -> Vec<String> {
    let all = rig.run(&[&["audit"], filters].concat()).await;
    let line =
        |entry: &Value| ["actor", "verdict", "action", "details"].map(|it| entry[it].as_str().unwrap()).join(" ");
    all.as_array().unwrap().iter().rev().map(|entry| line(entry).trim().into()).collect()
}

#[tokio::test]
async fn a_key_is_shown_once_and_its_feed_ends_when_it_is_revoked() {
    let rig = Rig::new("").await;
    let (served, made) = (rig.serve().await, rig.run(&["key", "create", "--role", "viewer", "--name", "wall"]).await);
    let key = made["key"].as_str().unwrap();
    let (feed, mut owners) = (
        Feed::open(served.stranger(Method::GET, "/api/events").bearer_auth(key)).await,
        Feed::open(served.owner(Method::GET, "/api/events")).await,
    );
    let listed = rig.run(&["key", "list"]).await;
    assert!(listed[0]["used"].is_string() && !listed.to_string().contains(key) && !is_stored(&rig, key));
    rig.run(&["key", "revoke", &made["id"].to_string()]).await;
    assert_eq!(feed.rest().await, []);
    let (status, said) = answer(served.stranger(Method::GET, "/api/status").bearer_auth(key)).await;
    assert_eq!((status, &said["error"]), (401, &json!("key 1 is revoked")));
    rig.start().await;
    assert!(owners.next().await.is_some());
    assert!(rig.attempt(&["key", "revoke", "7"]).await.unwrap_err().wrong_call);
}

#[tokio::test]
async fn a_request_under_way_ends_with_its_key() {
    let rig = Rig::new("").await;
    rig.model.steps([never()]);
    let (served, made) = (rig.serve().await, rig.run(&["key", "create", "--role", "operator"]).await);
    let request = served.stranger(Method::POST, "/api/chat").bearer_auth(made["key"].as_str().unwrap());
    let revoke = async {
        until("the model is asked", async || !rig.model.requests().is_empty()).await;
        rig.run(&["key", "revoke", "1"]).await;
    };
    assert_eq!(tokio::join!(answer(request.json(&json!({ "message": "hi" }))), revoke).0.0, 401);
}

#[tokio::test]
async fn a_session_and_its_feed_end_at_sign_out_a_new_password_and_removal() {
    let rig = Rig::new("").await;
    let served = rig.serve().await;
    let mut password = add(&rig, "Ada", "operator").await;
    assert!(!is_stored(&rig, &password) && is_stored(&rig, "$argon2id$"));
    for end in ["sign out", "password", "remove"] {
        let cookie = sign_in(&served, " ADA ", &password).await.unwrap();
        let feed = Feed::open(served.stranger(Method::GET, "/api/events").header(COOKIE, &cookie)).await;
        match end {
            "sign out" => drop(served.stranger(Method::POST, "/signout").header(COOKIE, &cookie).send().await),
            "password" => password = rig.run(&["user", end, "ada"]).await["password"].as_str().unwrap().into(),
            _ => drop(rig.run(&["user", end, "ada"]).await),
        }
        feed.rest().await;
        assert_eq!(status(&served, &cookie, "/api/status").await, 401, "{end}");
    }
}

#[tokio::test]
async fn a_new_role_holds_at_once_and_a_cookie_is_only_its_owners() {
    let rig = Rig::new("").await;
    let served = rig.serve().await;
    add(&rig, "ada", "admin").await;
    let cookie = sign_in(&served, "bob", &add(&rig, "bob", "admin").await).await.unwrap();
    assert_eq!(status(&served, &cookie, "/people").await, 200);
    let own = json!({ "user": { "set_role": { "name": "bob", "role": "viewer" } } });
    assert_eq!(answer(served.stranger(Method::POST, "/api/command").header(COOKIE, &cookie).json(&own)).await.0, 400);
    rig.run(&["user", "role", "bob", "viewer"]).await;
    assert_eq!((status(&served, &cookie, "/people").await, status(&served, &cookie, "/runs").await), (403, 200));
    for other in ["=1.", "="] {
        assert_eq!(status(&served, &cookie.replace("=2.", other), "/api/status").await, 401);
    }
}

#[tokio::test]
async fn guessing_a_password_stops_after_five_tries_whether_or_not_the_name_exists() {
    let rig = Rig::new("").await;
    let served = rig.serve().await;
    let (adas, bobs) = (add(&rig, "ada", "viewer").await, add(&rig, "bob", "viewer").await);
    for name in ["ada", "my-password-in-the-wrong-field"] {
        let guesses = join_all((0..20).map(|_| sign_in(&served, name, "a wrong guess"))).await;
        assert_eq!(guesses.iter().filter(|it| it.as_ref().unwrap_err().ends_with("password")).count(), 5);
    }
    assert_eq!(sign_in(&served, "ada", &adas).await.unwrap_err(), "/signin?failed=tries");
    assert!(sign_in(&served, "bob", &bobs).await.is_ok() && served.get("/api/status").await.0 == 200);
    let expected = ["ada refused", "stranger refused", "bob allowed"];
    let expected = expected.map(|who| format!("{who} sign_in with=password from=127.0.0.1"));
    assert_eq!(entries(&rig, &["--action", "sign_in"]).await, expected);
}

#[tokio::test]
async fn a_bad_name_or_password_is_refused_with_its_cause() {
    let rig = Rig::new("").await;
    let (file, served) = (rig.path("password.txt").display().to_string(), rig.serve().await);
    rig.write("password.txt", "\u{feff}cafe\u{301} au lait\r\n");
    rig.run(&["user", "add", "ada@example.org", "--password-file", &file]).await;
    assert!(sign_in(&served, "ada@example.org", "caf\u{e9} au lait").await.is_ok());
    rig.write("password.txt", "short\n");
    for (words, cause) in [
        (&["add", "Ada@example.org"][..], "already"),
        (&["add", "Owner"], "audit log"),
        (&["add", "key:1"], "cannot be a name"),
        (&["add", "bob", "--password-file", &file], "10 to 1000 characters"),
        (&["remove", "bob"], "no user"),
    ] {
        let failure = rig.attempt(&[&["user"], words].concat()).await.unwrap_err();
        assert!(failure.wrong_call && failure.error.contains(cause), "{failure}");
    }
}

#[tokio::test]
async fn the_log_has_who_did_what_and_no_secret_or_message() {
    let rig = Rig::new("").await;
    rig.write(".env", "SOME_TOKEN=sesame-sesame\n");
    rig.run(&["ask", "a private matter"]).await;
    rig.run(&["status"]).await;
    rig.tick().await;
    rig.clock.pass("2 days");
    rig.run(&["key", "create", "--role", "viewer", "--name", "uses sesame-sesame"]).await;
    let site = Site::new(|_| reqwest::StatusCode::NOT_FOUND).await;
    rig.attempt(&["skill", "add", &format!("http://me:hidden@{}/a.md?key=hidden", site.host)]).await.unwrap_err();
    let all = [
        "owner allowed ask".to_owned(),
        "owner allowed key.create name=uses [redacted] role=viewer".into(),
        format!("owner allowed skill.add source={}/a.md", site.url),
        format!("owner failed skill.add source={}/a.md", site.url),
    ];
    for (filters, expected) in [
        (&[][..], &all[..]),
        (&["--until", "2027-01-04"], &all[..1]),
        (&["--since", "2027-01-06", "--action", "key"], &all[1..2]),
        (&["--verdict", "failed", "--actor", "Owner"], &all[3..]),
        (&["--find", "A.MD", "--before", "4"], &all[2..3]),
        (&["--find", "%"], &[]),
        (&["-n", "2"], &all[2..]),
    ] {
        assert_eq!(entries(&rig, filters).await, expected, "{filters:?}");
    }
    assert!(rig.attempt(&["audit", "--since", "01/02/2027"]).await.unwrap_err().error.contains("2027-01-31"));
}

#[tokio::test]
async fn sqlite_itself_refuses_to_change_the_log_and_the_export_has_all_of_it() {
    let rig = Rig::new("").await;
    rig.run(&["key", "create", "--role", "viewer"]).await;
    let db = rusqlite::Connection::open(rig.path("data/mantisclaw.db")).unwrap();
    for sql in ["UPDATE audit SET actor = 'x'", "DELETE FROM audit", "REPLACE INTO audit SELECT * FROM audit"] {
        assert!(db.execute(sql, []).unwrap_err().to_string().contains("append-only"), "{sql}");
    }
    for _ in 0..12 {
        db.execute("INSERT INTO audit SELECT NULL, at, actor, role, action, details, verdict FROM audit", []).unwrap();
    }
    assert_eq!(rig.run(&["audit", "--csv"]).await.as_str().unwrap().lines().count(), 1 + 4096);
    assert_eq!(rig.run(&["audit", "-n", "2001"]).await[2000]["id"], 4096 - 2000);
}

#[tokio::test]
async fn the_export_holds_no_formula_at_a_comma_or_a_semicolon() {
    let rig = Rig::new("").await;
    for name in ["x;=1+1", "x, @SUM(A1)", "x\n;\t-2", "\";\"+3;é"] {
        rig.run(&["key", "create", "--role", "viewer", "--name", name]).await;
    }
    let table = rig.serve().await.owner(Method::GET, "/audit.csv").send().await.unwrap().bytes().await.unwrap();
    assert!(table.starts_with(b"\xef\xbb\xbfid,time,"));
    for delimiter in [b',', b';'] {
        let reader = csv::ReaderBuilder::new().delimiter(delimiter).flexible(true).from_reader(&*table);
        let rows: Vec<_> = reader.into_records().map(Result::unwrap).collect();
        let formula = rows.iter().flatten().find(|cell| cell.trim_start().starts_with(['=', '+', '-', '@']));
        assert_eq!((rows.len(), formula), (4, None));
    }
}
