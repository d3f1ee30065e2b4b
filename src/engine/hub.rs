//! Downloading from a Hugging Face hub, resuming where an earlier attempt stopped.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use aws_lc_rs::digest;
use indicatif::HumanBytes;
use reqwest::header::{AsHeaderName, CONTENT_LENGTH, CONTENT_RANGE, ETAG, LAST_MODIFIED, LOCATION, RANGE};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use tokio::runtime::Runtime;
use url::Url;

use crate::engine::{Report, cannot_write, refused};
use crate::protocol::Env;
use crate::protocol::engine::{Event, Failure};
use crate::world::net::USER_AGENT;

const PATIENCE: Duration = Duration::from_secs(60);
const LINKED_ETAG: &str = "x-linked-etag";
const REPORT_EVERY: Duration = Duration::from_millis(200);

pub struct Hub {
    /// `owner/repository`, perhaps followed by `:quantisation` or `/file`.
    model: String,
    endpoint: Url,
    token: Option<String>,
    client: Client,
    /// Follows no redirect.
    direct: Client,
    runtime: Runtime,
}

/// One version of a large file, and where it goes.
struct Download<'a> {
    name: &'a str,
    size: u64,
    version: Option<String>,
    sha256: Option<String>,
    path: PathBuf,
}

impl Download<'_> {
    fn on_disk(&self) -> u64 {
        fs::metadata(&self.path).map_or(0, |facts| facts.len())
    }

    fn hash(&self, report: Report) -> Result<String> {
        let (mut file, mut hash) = (File::open(&self.path)?, digest::Context::new(&digest::SHA256));
        let mut piece = vec![0; 4 << 20];
        while let length @ 1.. = file.read(&mut piece)? {
            hash.update(&piece[..length]);
            report(Event::Alive)?;
        }
        Ok(hex::encode(hash.finish()))
    }
}

impl Hub {
    pub fn new(model: &str, env: &Env) -> Result<Self> {
        let variable = |name| env.get(name).map(|value: &String| value.trim()).filter(|value| !value.is_empty());
        let endpoint = Url::parse(variable("HF_ENDPOINT").unwrap_or("https://huggingface.co"))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| refused("HF_ENDPOINT must be an address that starts with https:// or http://"))?;
        let client = || Client::builder().user_agent(USER_AGENT).connect_timeout(PATIENCE).read_timeout(PATIENCE);
        Ok(Self {
            model: model.into(),
            endpoint,
            token: variable("HF_TOKEN").map(Into::into),
            client: client().build()?,
            direct: client().redirect(Policy::none()).build()?,
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
        })
    }

    pub fn model(&self) -> &str {
        &self.model
    }

    pub fn repository(&self) -> &str {
        split(&self.model).0
    }

    /// The quantisation or the file, if the name has one.
    pub fn variant(&self) -> Option<&str> {
        split(&self.model).1
    }

    /// None if the hub will not say, as a mirror that serves only files does not.
    pub fn files(&self) -> Result<Option<Vec<String>>> {
        #[derive(Deserialize)]
        struct Listing {
            siblings: Vec<Sibling>,
        }
        #[derive(Deserialize)]
        struct Sibling {
            rfilename: String,
        }
        let url = self.url(["api", "models"].into_iter().chain(self.repository().split('/')));
        self.runtime.block_on(async {
            let response = match self.send(self.authorised(self.client.get(url))).await {
                Ok(Some(response)) => response,
                Err(outage) if !outage.is::<Failure>() => return Err(outage),
                _ => return Ok(None),
            };
            let body = response.bytes().await.map_err(|error| self.unreachable(error))?;
            let listing = serde_json::from_slice::<Listing>(&body).ok();
            Ok(listing.map(|listing| listing.siblings.into_iter().map(|it| it.rfilename).collect()))
        })
    }

    /// The first `length` bytes of a large file, and its size.
    pub fn start(&self, name: &str, length: usize, report: Report) -> Result<(Vec<u8>, u64)> {
        self.runtime.block_on(async {
            let (size, _) = self.size_and_version(name).await?;
            let request = self.request(Method::GET, name).header(RANGE, format!("bytes=0-{}", length - 1));
            let mut response = self.send(request).await?.ok_or_else(|| self.lacks(name))?;
            let mut start = Vec::new();
            while start.len() < length
                && let Some(chunk) = response.chunk().await.map_err(|error| self.unreachable(error))?
            {
                start.extend(chunk);
                report(Event::Alive)?;
            }
            start.truncate(length);
            Ok((start, size))
        })
    }

    /// A small file, if the model has it.
    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.runtime.block_on(async {
            let Some(response) = self.send(self.request(Method::GET, name)).await? else { return Ok(None) };
            Ok(Some(response.bytes().await.map_err(|error| self.unreachable(error))?.into()))
        })
    }

    /// Brings large files into `folder`, which is left holding nothing else.
    pub fn download(&self, names: &BTreeSet<String>, folder: &Path, report: Report) -> Result<Vec<PathBuf>> {
        let files = names.iter().map(|name| self.runtime.block_on(self.look(name, folder)));
        let files = files.collect::<Result<Vec<_>>>()?;
        fs::create_dir_all(folder).with_context(|| cannot_write(folder))?;
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if !files.iter().any(|file| file.path == path && file.version.is_some() && file.on_disk() <= file.size) {
                fs::remove_file(&path).with_context(|| cannot_write(&path))?;
            }
        }
        let total = files.iter().map(|file| file.size).sum();
        let done = || files.iter().map(Download::on_disk).sum();
        if done() < total {
            let resumed = if done() > 0 { format!(", {} already here", HumanBytes(done())) } else { String::new() };
            let (model, size, host, folder) = (&self.model, HumanBytes(total), self.host(), folder.display());
            report(Event::Notice(format!("downloading {model} ({size}{resumed}) from {host} to {folder}")))?;
        }
        let progress = || report(Event::Progress { done: done(), total });
        for file in &files {
            while file.on_disk() < file.size {
                self.runtime.block_on(self.advance(file, &progress))?;
            }
        }
        for file in &files {
            if let Some(expected) = &file.sha256
                && !file.hash(report)?.eq_ignore_ascii_case(expected)
            {
                fs::remove_file(&file.path).with_context(|| cannot_write(&file.path))?;
                bail!("{} from {} does not match its SHA-256, and was deleted", file.name, self.host());
            }
        }
        Ok(files.into_iter().map(|file| file.path).collect())
    }

    async fn look<'a>(&self, name: &'a str, folder: &Path) -> Result<Download<'a>> {
        let (size, version) = self.size_and_version(name).await?;
        // Named after the version, so that the start of one is never joined to the end of another.
        let id = blake3::hash(format!("{name} {size} {version:?}").as_bytes());
        let sha256 = self.sha256(name).await?;
        Ok(Download { name, size, version, sha256, path: folder.join(format!("{:.16}.weights", id.to_hex())) })
    }

    /// Only the hub's own answer has it: the ETag of the server that it redirects to looks the same, but is not.
    async fn sha256(&self, name: &str) -> Result<Option<String>> {
        let ask = async |url| self.authorised(self.direct.head(url)).send().await.map_err(|it| self.unreachable(it));
        let mut response = ask(self.file_url(name)).await?;
        // A repository that was renamed answers under its new name.
        let moved = header(&response, LOCATION).and_then(|to| response.url().join(to).ok());
        if let Some(moved) = moved.filter(|to| to.origin() == self.endpoint.origin())
            && header(&response, LINKED_ETAG).is_none()
        {
            response = ask(moved).await?;
        }
        let own = header(&response, ETAG).filter(|_| response.status().is_success());
        let tag = header(&response, LINKED_ETAG).or(own);
        let tag = tag.map(|tag| tag.trim_start_matches("W/").trim_matches('"'));
        Ok(tag.filter(|tag| tag.len() == 64 && hex::decode(tag).is_ok()).map(Into::into))
    }

    async fn size_and_version(&self, name: &str) -> Result<(u64, Option<String>)> {
        let response = self.send(self.request(Method::HEAD, name)).await?.ok_or_else(|| self.lacks(name))?;
        let size = header(&response, CONTENT_LENGTH).and_then(|size| size.parse().ok());
        let size = size.with_context(|| format!("{} does not say how large {name} is", self.host()))?;
        Ok((size, header(&response, ETAG).or(header(&response, LAST_MODIFIED)).map(Into::into)))
    }

    /// Makes the file longer or fails, so a line that keeps dropping is retried only while that gains something.
    async fn advance(&self, file: &Download<'_>, progress: &dyn Fn() -> Result<()>) -> Result<()> {
        let (name, had) = (file.name, file.on_disk());
        let request = self.request(Method::GET, name).header(RANGE, format!("bytes={had}-"));
        let mut response = self.send(request).await?.ok_or_else(|| self.lacks(name))?;
        // Asked again, because some mirrors name the version only in answer to HEAD.
        let unchanged = self.size_and_version(name).await? == (file.size, file.version.clone());
        ensure!(unchanged, "{name} changed on {} during its download", self.host());
        let start = if response.status() == StatusCode::PARTIAL_CONTENT { had } else { 0 };
        let continues = header(&response, CONTENT_RANGE).is_some_and(|it| it.starts_with(&format!("bytes {had}-")));
        ensure!(start == 0 || continues, "{} sent the wrong part of {name}", self.host());

        let unwritable = || cannot_write(&file.path);
        let mut out =
            File::options().create(true).write(true).truncate(false).open(&file.path).with_context(unwritable)?;
        out.set_len(start).and_then(|()| out.seek(SeekFrom::Start(start))).with_context(unwritable)?;
        let mut reported = Instant::now();
        let ending = loop {
            match response.chunk().await {
                Ok(Some(chunk)) => out.write_all(&chunk).with_context(unwritable)?,
                Ok(None) => break anyhow!("{} sent only part of {name}", self.host()),
                Err(error) => break self.unreachable(error),
            }
            if reported.elapsed() >= REPORT_EVERY {
                reported = Instant::now();
                progress()?;
            }
        };
        if file.on_disk() > had { progress() } else { Err(ending) }
    }

    fn request(&self, method: Method, name: &str) -> RequestBuilder {
        self.authorised(self.client.request(method, self.file_url(name)))
    }

    fn file_url(&self, name: &str) -> Url {
        self.url(self.repository().split('/').chain(["resolve", "main"]).chain(name.split('/')))
    }

    fn url<'a>(&self, segments: impl Iterator<Item = &'a str>) -> Url {
        let mut url = self.endpoint.clone();
        url.path_segments_mut().expect("an http address has a path").pop_if_empty().extend(segments);
        url
    }

    fn authorised(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Option<Response>> {
        let response = request.send().await.map_err(|error| self.unreachable(error))?;
        let (model, host) = (&self.model, self.host());
        match response.status() {
            status if status.is_success() => Ok(Some(response)),
            StatusCode::NOT_FOUND => Ok(None),
            // The hub answers 401 for a name that does not exist, too.
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => Err(refused(format!(
                "{host} does not serve {model} ({status}). Check llm.model; a private or gated model needs HF_TOKEN"
            ))),
            StatusCode::TOO_MANY_REQUESTS => {
                bail!(
                    "cannot download {model}: {host} has had too many requests. Wait five minutes; HF_TOKEN allows more"
                )
            }
            status => bail!("cannot download {model}: {host} answered {status}"),
        }
    }

    fn host(&self) -> &str {
        self.endpoint.host_str().unwrap_or_default()
    }

    fn lacks(&self, name: &str) -> anyhow::Error {
        refused(format!("{} has no {name}. Check llm.model", self.repository()))
    }

    pub fn unlisted(&self) -> anyhow::Error {
        let (host, repository) = (self.host(), self.repository());
        refused(format!(
            "{host} does not list the files of {repository}. Check llm.model, or set it to {repository}/FILE.gguf; \
             a private or gated model needs HF_TOKEN"
        ))
    }

    fn unreachable(&self, error: reqwest::Error) -> anyhow::Error {
        // Without the address, which after a redirect carries a signature.
        let error = anyhow::Error::from(error.without_url());
        let (model, host, cause) = (&self.model, self.host(), error.root_cause());
        anyhow!("cannot download {model} from {host}: {cause}. Check the network, or set llm.model to a local folder")
    }
}

/// A name's repository, and what follows it.
pub fn split(model: &str) -> (&str, Option<&str>) {
    match model.match_indices(['/', ':']).nth(1) {
        Some((at, _)) => (&model[..at], Some(&model[at + 1..])),
        None => (model, None),
    }
}

fn header(response: &Response, name: impl AsHeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}
