//! Talking HTTP to a model server: keys, silence, size limits and errors.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Response, StatusCode};
use serde_json::{Map, Value, json};
use tokio::time::{Instant, timeout};
use url::Url;

use crate::home::settings::Llm;
use crate::llm::ModelError;
use crate::llm::failure::{self, unavailable};
use crate::llm::keys::Keys;
use crate::protocol::{Redactor, text};
use crate::world::net;

/// How long a server may take to describe itself.
const ASK_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Server {
    base: Url,
    client: Client,
    keys: Arc<Keys>,
    redactor: Redactor,
    silence: Duration,
    /// Where the owner finds or puts its keys.
    key_names: String,
    /// It takes its key in Anthropic's way.
    pub anthropic: bool,
}

impl Server {
    pub fn new(address: &str, settings: &Llm, keys: Arc<Keys>, redactor: &Redactor) -> Result<Self, ModelError> {
        let address = address.trim();
        let base = Url::parse(&if address.contains("://") { address.to_owned() } else { format!("http://{address}") });
        let base = base.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            unavailable("llm.base_url is not an HTTP address. Write it like http://localhost:1234/v1")
        })?;
        let mut headers = HeaderMap::new();
        for (name, value) in &settings.extra_headers {
            let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
                return Err(unavailable(format!("{name:?} in llm.extra_headers is not a valid HTTP header")));
            };
            headers.insert(name, value);
        }
        let client = net::builder(&base).default_headers(headers).build();
        let client = client.map_err(|error| unavailable(format!("no HTTP client: {}", net::describe(error))))?;
        let key_names = Some(settings.key_variables().join(", ")).filter(|names| !names.is_empty());
        let key_names = key_names.unwrap_or_else(|| "llm.api_keys".into());
        Ok(Self {
            base,
            client,
            keys,
            redactor: redactor.clone(),
            silence: settings.timeout,
            key_names,
            anthropic: false,
        })
    }

    pub fn origin(&self) -> String {
        net::origin(&self.base)
    }

    /// A route starting with `/` lies beside `/v1`; any other lies in the OpenAI-compatible API.
    fn url(&self, route: &str) -> Url {
        let path = self.base.path().trim_end_matches('/').trim_end_matches("/chat/completions");
        let (path, mut url) = (path.trim_end_matches("/messages"), self.base.clone());
        let (route, query) =
            route.split_once('?').map_or((route, self.base.query()), |(route, query)| (route, Some(query)));
        url.set_query(query);
        url.set_path(&match (route.starts_with('/'), path) {
            (true, _) if route.starts_with("/v1") => format!("{}{route}", path.trim_end_matches("/v1")),
            (true, _) => format!("{}{route}", path.trim_end_matches("/v1").trim_end_matches("/api")),
            (false, "") => format!("/v1/{route}"),
            (false, _) => format!("{path}/{route}"),
        });
        url
    }

    /// Starts a chat request.
    pub async fn post(&self, route: &str, body: &Value) -> Result<Body<'_>, ModelError> {
        self.post_in_beta(route, body, None).await
    }

    pub async fn post_in_beta(&self, route: &str, body: &Value, beta: Option<&str>) -> Result<Body<'_>, ModelError> {
        self.open(route, Some(body), beta, self.silence).await?.successful().await
    }

    /// Asks the server about itself.
    pub async fn ask(&self, route: &str, body: Option<&Value>) -> Result<Value, ModelError> {
        let mut body = self.open(route, body, None, ASK_TIMEOUT.min(self.silence)).await?.successful().await?;
        self.parse(&body.rest().await?)
    }

    /// Asks what not every server can tell. Only one that is down or still loading is an error.
    pub async fn ask_if_known(&self, route: &str) -> Result<Option<Value>, ModelError> {
        let mut body = self.open(route, None, None, ASK_TIMEOUT.min(self.silence)).await?;
        if body.response.status() == StatusCode::SERVICE_UNAVAILABLE {
            body = body.successful().await?;
        }
        Ok(self.parse(&body.rest().await?).ok().filter(|_| body.response.status().is_success()))
    }

    async fn open(
        &self,
        route: &str,
        body: Option<&Value>,
        beta: Option<&str>,
        silence: Duration,
    ) -> Result<Body<'_>, ModelError> {
        let mut request = match body {
            Some(body) => self.client.post(self.url(route)).json(body),
            None => self.client.get(self.url(route)),
        };
        let key = self.keys.pick();
        request = match (&key, self.anthropic) {
            (Some(key), false) => request.bearer_auth(key),
            (Some(key), true) => request.header("x-api-key", key),
            (None, _) => request,
        };
        if self.anthropic {
            request = request.header("anthropic-version", "2023-06-01");
            request = beta.into_iter().fold(request, |request, beta| request.header("anthropic-beta", beta));
        }
        let response = timeout(silence, request.send()).await.map_err(|_| self.silent(silence))?.map_err(|error| {
            let advice = if error.is_builder() {
                format!("Check {}", self.key_names)
            } else if self.base.scheme() == "https" {
                "Check the network and llm.base_url".into()
            } else {
                "Start it, or check llm.base_url".into()
            };
            self.fault(&format!("did not answer ({}). {advice}", net::describe(error)))
        })?;
        Ok(Body { server: self, response, key, silence, heard: Instant::now(), buffer: Vec::new(), start: 0 })
    }

    /// One JSON object of a reply, unless it is junk or reports an error.
    pub fn parse(&self, raw: &str) -> Result<Value, ModelError> {
        match serde_json::from_str::<Value>(raw) {
            Ok(value) if !value["error"].is_null() => Err(self.error(failure::inner_status(&value), &value)),
            Ok(value) if value.is_object() => Ok(value),
            // Together lists its models bare.
            Ok(Value::Array(items)) if items.iter().all(|item| item["id"].is_string()) => Ok(json!({ "data": items })),
            _ => Err(self.malformed(raw)),
        }
    }

    pub fn malformed(&self, raw: &str) -> ModelError {
        self.fault(&format!("sent a malformed reply: \"{}\". Check llm.backend and llm.base_url", self.quote(raw)))
    }

    pub fn ended_early(&self) -> ModelError {
        self.fault("ended its reply before it was complete")
    }

    pub fn fault(&self, what: &str) -> ModelError {
        unavailable(format!("the model server at {} {what}", self.origin()))
    }

    fn silent(&self, silence: Duration) -> ModelError {
        self.fault(&format!("was silent for {}. Check it, or raise llm.timeout", humantime::format_duration(silence)))
    }

    fn error(&self, status: u16, body: &Value) -> ModelError {
        let said = self.quote(&failure::message(body));
        let cause = format!("{} answered {status}: {}", self.origin(), said.trim_end_matches('.'));
        match failure::classify(status, body, cause) {
            ModelError::Denied(cause) => ModelError::Denied(format!("{cause}. Check {}", self.key_names)),
            other => other,
        }
    }

    /// Redacts before it cuts, since half a secret would no longer be found.
    fn quote(&self, raw: &str) -> String {
        text::preview(&self.redactor.text(raw), 300)
    }
}

/// Lays `llm.extra_body` over a request body, object by object.
pub fn overlay(body: &mut Value, extra: &Map<String, Value>) {
    for (name, value) in extra {
        match (&mut body[name], value) {
            (old @ Value::Object(_), Value::Object(fields)) => overlay(old, fields),
            (old, _) => *old = value.clone(),
        }
    }
    if let Value::Object(fields) = body {
        fields.retain(|_, value| !value.is_null());
    }
}

/// Blank lines as DeepSeek sends them, comments as OpenRouter does, and Anthropic's pings.
fn is_keep_alive(line: &str) -> bool {
    let is = |wanted: &str| line.chars().filter(|c| *c != ' ').eq(wanted.chars());
    line.is_empty() || line.starts_with(':') || is("event:ping") || is(r#"data:{"type":"ping"}"#)
}

/// A response, read as it arrives.
pub struct Body<'a> {
    server: &'a Server,
    response: Response,
    key: Option<String>,
    silence: Duration,
    /// When it last said something. What only keeps the connection open does not count.
    heard: Instant,
    buffer: Vec<u8>,
    /// Where the unread part of `buffer` begins.
    start: usize,
}

impl Body<'_> {
    async fn successful(mut self) -> Result<Self, ModelError> {
        let status = self.response.status();
        if status.is_success() {
            return Ok(self);
        }
        let header = self.response.headers().get(RETRY_AFTER);
        let asked = header.and_then(|value| failure::retry_after(value.to_str().ok()?));
        // The status says enough if the body cannot be read.
        let raw = self.rest().await.ok().filter(|raw| !raw.trim().is_empty());
        let raw = raw.unwrap_or_else(|| status.canonical_reason().unwrap_or_default().to_owned());
        let body = serde_json::from_str(&raw).unwrap_or(Value::String(raw));
        let mut error = self.server.error(status.as_u16(), &body);
        let rest = |wait| self.key.as_ref().map_or(wait, |key| self.server.keys.rest(key, wait));
        match &mut error {
            ModelError::Unavailable { retry_after, .. } => {
                let of_the_key = status == StatusCode::TOO_MANY_REQUESTS || retry_after.is_some();
                let wait = asked.or(*retry_after).or_else(|| failure::retry_delay(&body));
                *retry_after = if of_the_key { rest(wait) } else { wait };
            }
            ModelError::Denied(cause) if rest(None) == Some(Duration::ZERO) => {
                tracing::warn!("trying the next key: {cause}");
                error = ModelError::Unavailable { cause: std::mem::take(cause), retry_after: Some(Duration::ZERO) };
            }
            _ => {}
        }
        Err(error)
    }

    /// Reads more; false at the end.
    async fn fill(&mut self) -> Result<bool, ModelError> {
        let server = self.server;
        let chunk = timeout(self.silence.saturating_sub(self.heard.elapsed()), self.response.chunk());
        let chunk = chunk.await.map_err(|_| server.silent(self.silence))?;
        let chunk = chunk.map_err(|error| server.fault(&format!("broke off its reply ({})", net::describe(error))))?;
        let Some(chunk) = chunk else { return Ok(false) };
        if self.buffer.len() + chunk.len() > net::BODY_LIMIT {
            return Err(ModelError::Refused(format!("{} sent a reply of over 25 MB", server.origin())));
        }
        self.buffer.extend_from_slice(&chunk);
        Ok(true)
    }

    fn take(&mut self, end: usize) -> String {
        let start = std::mem::replace(&mut self.start, end);
        text::decode(&self.buffer[start..end]).0.trim().to_owned()
    }

    /// The next line that says something.
    pub async fn line(&mut self) -> Result<Option<String>, ModelError> {
        let mut searched = self.start;
        loop {
            if let Some(at) = self.buffer[searched..].iter().position(|&byte| byte == b'\n') {
                searched += at + 1;
                match self.take(searched) {
                    line if is_keep_alive(&line) => continue,
                    line => {
                        self.heard = Instant::now();
                        return Ok(Some(line));
                    }
                }
            }
            searched = self.buffer.len();
            if !self.fill().await? {
                return Ok(Some(self.take(searched)).filter(|line| !is_keep_alive(line)));
            }
        }
    }

    pub async fn rest(&mut self) -> Result<String, ModelError> {
        while self.fill().await? {}
        Ok(self.take(self.buffer.len()))
    }
}
