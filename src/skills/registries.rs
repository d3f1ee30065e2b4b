//! The public registries: searching them, and fetching a skill that they list.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures_util::future::OptionFuture;
use serde_json::Value;
use url::Url;

use super::{fetch, install};
use crate::home::Config;
use crate::home::settings::Registries;
use crate::protocol::skills::{Listing, Listings};
use crate::protocol::text::preview;

const TIME: Duration = Duration::from_secs(20);
/// From each registry.
const HITS: usize = 10;
const MOST_FILES: usize = 200;
const MOST_BYTES: usize = 50_000_000;

/// A skill's place in a registry. Each part is fit for a path.
#[derive(Debug, PartialEq)]
enum Entry {
    /// A slug is unique only for one owner.
    ClawHub {
        owner: Option<String>,
        slug: String,
    },
    SkillsSh {
        repository: String,
        name: String,
    },
}

impl Entry {
    /// From `clawhub:OWNER/SLUG`, `skills.sh:OWNER/REPOSITORY/NAME`, or the address of its page.
    fn parse(source: &str) -> Option<Self> {
        let bare = source.trim_start_matches("https://").trim_start_matches("www.").split(['?', '#']).next()?;
        let (registry, path) = bare.split_once([':', '/'])?;
        let parts: Vec<_> = path.trim_start_matches('@').trim_end_matches('/').split('/').collect();
        let is_plain = |part: &&str| {
            part.starts_with(char::is_alphanumeric) && part.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
        };
        let registry = Some(registry).filter(|_| parts.iter().all(is_plain))?;
        match (registry, &parts[..]) {
            ("clawhub" | "clawhub.ai", [slug] | ["skills", slug]) => {
                Some(Self::ClawHub { owner: None, slug: (*slug).into() })
            }
            ("clawhub" | "clawhub.ai", [owner, slug] | [owner, "skills", slug]) => {
                Some(Self::ClawHub { owner: Some((*owner).into()), slug: (*slug).into() })
            }
            ("skills.sh", [owner, repository, name]) => {
                Some(Self::SkillsSh { repository: format!("{owner}/{repository}"), name: (*name).into() })
            }
            _ => None,
        }
    }
}

fn address(base: &str, path: &str, query: &[(&str, &str)]) -> anyhow::Result<Url> {
    Ok(Url::parse_with_params(&format!("{}/{path}", base.trim_end_matches('/')), query)?)
}

async fn ask(url: Url) -> anyhow::Result<Value> {
    serde_json::from_slice(&fetch::get(url, TIME).await?).context("its answer is not JSON")
}

/// Fails only if no registry answers.
pub async fn search(registries: &Registries, text: &str) -> anyhow::Result<Listings> {
    let (clawhub, skills_sh) = tokio::join!(
        OptionFuture::from(registries.clawhub_url.as_deref().map(|base| search_clawhub(base, text))),
        OptionFuture::from(registries.skills_sh_url.as_deref().map(|base| search_skills_sh(base, text))),
    );
    let (mut found, mut answered) = (Listings::default(), false);
    for (name, answer) in [("ClawHub", clawhub), ("skills.sh", skills_sh)] {
        match answer {
            Some(Ok(skills)) => {
                answered = true;
                found.skills.extend(skills.into_iter().filter(|it| Entry::parse(&it.source).is_some()).take(HITS));
            }
            Some(Err(error)) => found.problems.push(format!("{name} could not be searched: {error:#}.")),
            None => {}
        }
    }
    ensure!(answered || !found.problems.is_empty(), "every registry in tools.registries is turned off");
    ensure!(answered, found.problems.join(" "));
    Ok(found)
}

async fn search_clawhub(base: &str, text: &str) -> anyhow::Result<Vec<Listing>> {
    let query = [("q", text), ("limit", &HITS.to_string()), ("nonSuspiciousOnly", "true")];
    let answer = ask(address(base, "api/v1/search", &query)?).await?;
    let listing = |hit: &Value| {
        // It also relays what skills.sh lists.
        let slug = hit["slug"].as_str().filter(|_| hit["source"] != "skills-sh")?;
        let owner = hit["ownerHandle"].as_str().map(|owner| format!("{owner}/")).unwrap_or_default();
        Some(Listing {
            name: preview(hit["displayName"].as_str().unwrap_or(slug), 80),
            description: preview(hit["summary"].as_str().unwrap_or_default(), 300),
            source: format!("clawhub:{owner}{slug}"),
            page: format!("{}/{owner}skills/{slug}", base.trim_end_matches('/')),
            installs: hit["downloads"].as_u64(),
        })
    };
    Ok(answer["results"].as_array().context("its answer has no results")?.iter().filter_map(listing).collect())
}

async fn search_skills_sh(base: &str, text: &str) -> anyhow::Result<Vec<Listing>> {
    let answer = ask(address(base, "api/search", &[("q", text)])?).await?;
    let listing = |hit: &Value| {
        let (id, name) = (hit["id"].as_str()?, hit["name"].as_str()?);
        Some(Listing {
            name: preview(name, 80),
            description: String::new(),
            source: format!("skills.sh:{}/{}", hit["source"].as_str()?, id.rsplit('/').next()?),
            page: format!("{}/{id}", base.trim_end_matches('/')),
            installs: hit["installs"].as_u64(),
        })
    };
    Ok(answer["skills"].as_array().context("its answer has no skills")?.iter().filter_map(listing).collect())
}

/// Brings a listed skill into `scratch`. None if `source` names no registry.
pub(super) async fn obtain(source: &str, scratch: &Path, config: &Config) -> anyhow::Result<Option<PathBuf>> {
    let registries = &config.settings.tools.registries;
    match Entry::parse(source) {
        Some(Entry::ClawHub { owner, slug }) => {
            let base = registries.clawhub_url.as_deref().context("tools.registries.clawhub_url is turned off")?;
            let folder = scratch.join(&slug);
            let advice = if owner.is_none() { " (if several have that name, write clawhub:OWNER/NAME)" } else { "" };
            let fetched = fetch_from_clawhub(base, owner.as_deref(), &slug, &folder).await;
            fetched.map(|()| Some(folder)).with_context(|| format!("cannot add {slug} from ClawHub{advice}"))
        }
        Some(Entry::SkillsSh { repository, name }) => {
            let address = format!("{}/{repository}", registries.github_url.trim_end_matches('/'));
            let root = fetch::clone(&address, None, scratch, config).await?;
            install::find(&root, &name).map(Some).with_context(|| format!("{repository} has no skill \"{name}\""))
        }
        None if source.starts_with("clawhub:") || source.starts_with("skills.sh:") => {
            bail!("write it as clawhub:OWNER/NAME or skills.sh:OWNER/REPOSITORY/NAME, as `skill search` shows it")
        }
        None => Ok(None),
    }
}

/// File by file, all of one version.
async fn fetch_from_clawhub(base: &str, owner: Option<&str>, slug: &str, folder: &Path) -> anyhow::Result<()> {
    let url = |rest: &str, query: &[(&str, &str)]| {
        let query: Vec<_> = query.iter().copied().chain(owner.map(|owner| ("ownerHandle", owner))).collect();
        address(base, &format!("api/v1/skills/{slug}{rest}"), &query)
    };
    let skill = ask(url("", &[])?).await?;
    let is_flagged = ["isSuspicious", "isMalwareBlocked"].iter().any(|flag| skill["moderation"][flag] == true);
    ensure!(!is_flagged, "the registry has flagged it as suspicious or malicious");
    let version = skill["latestVersion"]["version"].as_str().context("it has no published version")?;
    let release = ask(url(&format!("/versions/{version}"), &[])?).await?;
    let files = release["version"]["files"].as_array().context("its files are not listed")?;
    ensure!(files.len() <= MOST_FILES, "it has more than {MOST_FILES} files");
    let mut size = 0;
    for path in files.iter().filter_map(|file| file["path"].as_str()) {
        let stays_inside = Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(stays_inside, "its file \"{}\" would lie outside its folder", preview(path, 80));
        let bytes = fetch::get(url("/file", &[("path", path), ("version", version)])?, TIME).await;
        let (bytes, file) = (bytes.with_context(|| preview(path, 80))?, folder.join(path));
        size += bytes.len();
        ensure!(size <= MOST_BYTES, "it has more than 50 MB");
        std::fs::create_dir_all(file.parent().unwrap_or(folder))?;
        std::fs::write(file, bytes)?;
    }
    Ok(())
}
