//! Bringing a skill's or a plugin's source onto this machine.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use url::Url;

use super::skill::{LIMIT, TOO_LARGE};
use crate::home::{Config, Home};
use crate::protocol::aams::slug;
use crate::protocol::text::{decode, preview};
use crate::world::net;

const TIME: Duration = Duration::from_secs(120);
const REDIRECTS: usize = 5;
const CLONE_BYTES: u64 = 200_000_000;
/// What git needs to find its helpers, the owner's keys and the way out.
const GIT_VARIABLES: [&str; 9] =
    ["PATH", "HOME", "SYSTEMROOT", "SSH_AUTH_SOCK", "https_proxy", "http_proxy", "no_proxy", "HTTPS_PROXY", "NO_PROXY"];

#[derive(Debug, PartialEq)]
pub enum Source {
    Path(String),
    Web(Url),
    Git { repository: String, branch: Option<String>, inside: String },
}

impl Source {
    pub fn parse(text: &str) -> Self {
        let (address, inside) = text.split_once('#').unwrap_or((text, ""));
        let git = |repository: &str| Self::Git { repository: repository.into(), branch: None, inside: inside.into() };
        if let Some(repository) = address.strip_prefix("git+") {
            return git(repository);
        }
        let is_git = ["git@", "git://", "ssh://", "file://"].iter().any(|start| address.starts_with(start));
        if is_git || address.trim_end_matches('/').ends_with(".git") {
            return git(address);
        }
        let Some(url) = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https")) else {
            return Self::Path(text.into());
        };
        let parts: Vec<_> = url.path().split('/').filter(|part| !part.is_empty()).collect();
        match (url.host_str(), &parts[..]) {
            (Some("github.com" | "gitlab.com" | "codeberg.org"), [_, _]) => git(address),
            (Some("github.com"), [owner, name, "tree" | "blob", branch, inside @ ..]) => Self::Git {
                repository: format!("https://github.com/{owner}/{name}"),
                branch: Some((*branch).into()),
                inside: inside.join("/"),
            },
            _ => Self::Web(url),
        }
    }
}

/// The file or folder that `source` means: where it is, or else brought into `scratch`.
pub async fn obtain(source: &str, scratch: &Path, home: &Home, config: &Config) -> anyhow::Result<PathBuf> {
    match Source::parse(source) {
        Source::Path(path) => home.expand(&path).canonicalize().with_context(|| format!("cannot open {path}")),
        Source::Web(url) => download(url, scratch).await,
        Source::Git { repository, branch, inside } => {
            let root = clone(&repository, branch.as_deref(), scratch, config).await?;
            let (root, path) = (root.canonicalize()?, root.join(&inside).canonicalize().ok());
            path.filter(|path| path.starts_with(root)).with_context(|| format!("the repository has no {inside}"))
        }
    }
}

/// Follows redirects, but never from https to http.
pub async fn get(mut url: Url, time: Duration) -> anyhow::Result<Vec<u8>> {
    for _ in 0..=REDIRECTS {
        let origin = net::origin(&url);
        let failed = |error| anyhow!("{origin} gave no answer: {}", net::describe(error));
        let client = net::builder(&url).timeout(time).build().map_err(failed)?;
        let mut reply = client.get(url.clone()).send().await.map_err(failed)?;
        let (status, header) = (reply.status(), |name| reply.headers().get(name).and_then(|value| value.to_str().ok()));
        if let Some(next) = header("location").filter(|_| status.is_redirection()) {
            let next = url.join(next).with_context(|| format!("{origin} redirects to what is no URL"))?;
            ensure!(next.scheme() == "https" || url.scheme() == "http", "{origin} redirects away from https");
            url = next;
            continue;
        }
        let wait = header("retry-after").and_then(|seconds| seconds.parse::<u32>().ok());
        let advice = wait.map(|seconds| format!(". Try again in {seconds} s")).unwrap_or_default();
        ensure!(status.is_success(), "{origin} answered {status}{advice}");
        let mut bytes = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(failed)? {
            bytes.extend(chunk);
            ensure!(bytes.len() <= LIMIT, TOO_LARGE);
        }
        return Ok(bytes);
    }
    bail!("{} redirects more than {REDIRECTS} times", net::origin(&url))
}

/// Saves the file in `scratch`.
async fn download(url: Url, scratch: &Path) -> anyhow::Result<PathBuf> {
    let mut names = url.path().rsplit('/').map(|name| slug(name.trim_end_matches(".md")));
    let name = names.find(|name| !name.is_empty() && name != "skill").unwrap_or("skill".into());
    let (origin, bytes) = (net::origin(&url), get(url, TIME).await?);
    let start = preview(&decode(&bytes).0, 20).to_lowercase();
    ensure!(
        !start.starts_with("<!doctype") && !start.starts_with("<html"),
        "{origin} sent a web page. Give the address of the raw Markdown file, or git+URL for a repository."
    );
    let file = scratch.join(format!("{name}.md"));
    std::fs::write(&file, bytes)?;
    Ok(file)
}

/// The newest commit's files, in a folder of `scratch`. Nothing from the repository is run.
pub async fn clone(repository: &str, branch: Option<&str>, scratch: &Path, config: &Config) -> anyhow::Result<PathBuf> {
    let name = repository.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']).next();
    let target = scratch.join(name.map(slug).filter(|name| !name.is_empty()).unwrap_or("skill".into()));
    let mut git = tokio::process::Command::new("git");
    git.args(["-c", "core.hooksPath=/dev/null", "clone", "--quiet", "--depth=1", "--no-local", "--template="])
        .args(branch.map(|branch| format!("--branch={branch}")))
        .args(["--", repository])
        .arg(&target)
        .env_clear()
        .envs(GIT_VARIABLES.iter().filter_map(|name| Some((name, config.secret(name)?))))
        .envs([("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh"), ("GIT_TERMINAL_PROMPT", "0")])
        .env("GIT_LFS_SKIP_SMUDGE", "1")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let outgrown = async {
        let sizes = || walkdir::WalkDir::new(&target).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
        while sizes().map(|meta| meta.len()).sum::<u64>() <= CLONE_BYTES {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    };
    let output = tokio::select! {
        output = git.output() => output.context("cannot start git; is it installed?")?,
        () = outgrown => bail!("the repository is over 200 MB. Clone it yourself, and add the folder that you need."),
        () = tokio::time::sleep(TIME) => bail!("git took over two minutes, and was stopped"),
    };
    ensure!(output.status.success(), "git could not clone it: {}", preview(&decode(&output.stderr).0, 300));
    Ok(target)
}
