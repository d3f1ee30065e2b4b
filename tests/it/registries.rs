//! Skill search, against stand-ins that answer as ClawHub and skills.sh do.

use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use reqwest::StatusCode;

use crate::rig::*;

fn registries(request: &Parts) -> Response {
    let query = request.uri.query().unwrap_or_default();
    let listed = |paths: &[&str]| json!({ "version": { "files": Vec::from_iter(paths.iter().map(|path| json!({ "path": path }))) } });
    let answer = match request.uri.path() {
        "/busy/api/search" => return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "34")]).into_response(),
        "/api/search" => json!({ "skills": [
            { "id": "ada/kit/tide-tables", "name": "Tide tables", "source": "ada/kit", "installs": 7 },
            { "id": "example.org/tides", "name": "tides", "source": "example.org", "installs": 1 },
        ] }),
        "/api/v1/search" => json!({ "results": [
            { "score": 0.9, "slug": "tides", "ownerHandle": "bob", "displayName": "Tides", "summary": null },
            { "score": 0.1, "slug": "../up" },
        ] }),
        "/api/v1/skills/tides" if !query.contains("ownerHandle=bob") => return StatusCode::CONFLICT.into_response(),
        "/api/v1/skills/tides" | "/api/v1/skills/sly" => json!({ "latestVersion": { "version": "1.2.3" } }),
        "/api/v1/skills/flagged" => json!({ "moderation": { "isSuspicious": true } }),
        "/api/v1/skills/tides/versions/1.2.3" => listed(&["SKILL.md", "notes/ports.md"]),
        "/api/v1/skills/sly/versions/1.2.3" => listed(&["../SKILL.md"]),
        "/api/v1/skills/tides/file" => return format!("---\nname: tides\n---\n{query}\n").into_response(),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    axum::Json(answer).into_response()
}

async fn rig_with(site: &Site, clawhub: &str, skills_sh: &str) -> Rig {
    let mut rig = Rig::new("").await;
    let (clawhub, skills_sh) = (format!("{}{clawhub}", site.url), format!("{}{skills_sh}", site.url));
    let github = format!("file://{}", rig.path("github").display());
    rig.set("tools", "registries", json!({ "clawhub_url": clawhub, "skills_sh_url": skills_sh, "github_url": github }));
    rig
}

#[tokio::test]
async fn what_a_search_finds_can_be_added() {
    let site = Site::new(registries).await;
    let rig = rig_with(&site, "", "/").await;
    rig.write("github/ada/kit/skills/tables/SKILL.md", "---\nname: tide-tables\n---\nRead the table.\n");
    rig.write("github/ada/kit/SKILL.md", "---\nname: kit\n---\nAnother skill.\n");
    commit(&rig.path("github/ada/kit"));
    let found = rig.run(&["skill", "search", "tides & more"]).await;
    let sources: Vec<_> = found["skills"].as_array().unwrap().iter().map(|it| it["source"].as_str().unwrap()).collect();
    assert_eq!(sources, ["clawhub:bob/tides", "skills.sh:ada/kit/tide-tables"]);
    assert!(site.hits.lock().iter().all(|(hit, _)| hit.uri.query().unwrap().starts_with("q=tides+%26+more")));
    for source in sources {
        rig.run(&["skill", "add", source]).await;
    }
    assert!(rig.get("WORKING/TOOLS/skills/tides/notes/ports.md").contains("path=notes%2Fports.md&version=1.2.3"));
    assert!(rig.get("WORKING/TOOLS/skills/tide-tables/SKILL.md").contains("Read the table"));
}

#[tokio::test]
async fn a_registry_that_fails_is_named_and_the_other_still_answers() {
    let site = Site::new(registries).await;
    let found = rig_with(&site, "", "/busy").await.run(&["skill", "search", "tides"]).await;
    let problem = found["problems"][0].as_str().unwrap();
    assert!(found["skills"][0]["name"] == "Tides" && problem.starts_with("skills.sh") && problem.contains("34 s"));
    let failure = rig_with(&site, "/gone", "/busy").await.attempt(&["skill", "search", "tides"]).await.unwrap_err();
    assert!(failure.error.contains("ClawHub") && failure.error.contains("404"), "{failure}");
}

#[tokio::test]
async fn a_flagged_ambiguous_or_escaping_skill_is_refused() {
    let site = Site::new(registries).await;
    let rig = rig_with(&site, "", "").await;
    let before = rig.run(&["skill", "list"]).await;
    for (source, cause) in [
        ("clawhub:flagged", "suspicious"),
        ("clawhub:tides", "clawhub:OWNER/NAME"),
        ("clawhub:sly", "outside its folder"),
        ("skills.sh:../../x", "write it as"),
    ] {
        let failure = rig.attempt(&["skill", "add", source]).await.unwrap_err();
        assert!(failure.error.contains(cause), "{source}: {failure}");
    }
    assert_eq!(rig.run(&["skill", "list"]).await, before);
}
