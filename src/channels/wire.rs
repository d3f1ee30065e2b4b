//! HTTP toward a platform, with what its answers mean on all three.

use std::time::Duration;

use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde_json::Value;
use url::Url;

use super::adapter::Fault;
use crate::protocol::Redactor;
use crate::protocol::effect::WHOLE_FILE_LIMIT;
use crate::protocol::text::preview;
use crate::registry::Line;
use crate::world::net;

pub const PATIENCE: Duration = Duration::from_secs(30);
const DOWNLOAD_TIME: Duration = Duration::from_secs(120);
const LONGEST_WAIT: Duration = Duration::from_secs(86_400);

pub struct Wire {
    client: Client,
    base: Url,
    redactor: Redactor,
}

pub struct Reply {
    pub headers: HeaderMap,
    pub body: Value,
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        Self::Down(net::describe(error))
    }
}

impl Wire {
    pub fn new(line: &Line) -> Result<Self, Fault> {
        let redactor = Redactor::new(line.tokens.iter().map(String::as_str));
        Ok(Self { client: net::builder(&line.url).build()?, base: line.url.clone(), redactor })
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}/{path}", self.base.as_str().trim_end_matches('/'))
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, self.url(path)).timeout(PATIENCE)
    }

    pub async fn call(&self, request: RequestBuilder) -> Result<Reply, Fault> {
        let response = request.send().await?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body: Value = serde_json::from_slice(&read(response, net::BODY_LIMIT).await?).unwrap_or_default();
        let cause = || {
            let words = ["description", "message", "error"].into_iter().find_map(|key| body[key].as_str());
            words.map_or(status.to_string(), |words| self.shown(words))
        };
        match status {
            StatusCode::NO_CONTENT => Ok(Reply { headers, body }),
            _ if status.is_success() && body.is_null() => Err(Fault::Down("its answer is not JSON".into())),
            _ if status.is_success() => Ok(Reply { headers, body }),
            StatusCode::UNAUTHORIZED => Err(Fault::Token(cause())),
            StatusCode::TOO_MANY_REQUESTS => {
                let in_body = body["retry_after"].as_f64().or(body["parameters"]["retry_after"].as_f64());
                let wait = in_body.or(number(&headers, RETRY_AFTER.as_str())).and_then(seconds);
                Err(wait.map_or_else(|| Fault::Down(cause()), Fault::Wait))
            }
            _ if status.is_client_error() => Err(Fault::Refused(cause())),
            _ => Err(Fault::Down(cause())),
        }
    }

    /// A server's words may repeat the request, token and all.
    pub fn shown(&self, words: &str) -> String {
        preview(&self.redactor.text(words), 200)
    }

    /// From the platform's own server, or by HTTPS from one of its `hosts`.
    pub async fn download(&self, url: &str, hosts: &[&str], bearer: Option<&str>) -> Result<Vec<u8>, Fault> {
        let known = |url: &Url| {
            url.origin() == self.base.origin()
                || url.scheme() == "https" && url.host_str().is_some_and(|host| hosts.contains(&host))
        };
        let url = Url::parse(url).ok().filter(known).ok_or_else(|| Fault::Refused("it is stored elsewhere".into()))?;
        let request = bearer.into_iter().fold(self.client.get(url), RequestBuilder::bearer_auth);
        match request.timeout(DOWNLOAD_TIME).send().await? {
            response if response.status().is_success() => read(response, WHOLE_FILE_LIMIT as usize).await,
            response => Err(Fault::Refused(response.status().to_string())),
        }
    }

    /// The HTTP form of a WebSocket's address. It may be unencrypted only if the platform's own address is.
    pub fn socket_url(&self, text: &str) -> Result<Url, Fault> {
        let url = text.strip_prefix("ws").and_then(|rest| Url::parse(&format!("http{rest}")).ok());
        let url = url.filter(|url| ["https", self.base.scheme()].contains(&url.scheme()));
        url.ok_or_else(|| Fault::Down("it named no usable socket".into()))
    }
}

async fn read(mut response: Response, limit: usize) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > limit {
            return Err(Fault::Refused(format!("it is over {} MB", limit / 1_000_000)));
        }
    }
    Ok(bytes)
}

pub fn number(headers: &HeaderMap, name: &str) -> Option<f64> {
    headers.get(name)?.to_str().ok()?.trim().parse().ok()
}

pub fn seconds(count: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(count).ok().map(|wait| wait.min(LONGEST_WAIT))
}

/// A string or a number as text; anything else is empty.
pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Without the fields that are null, since a platform may not take null for absent.
pub fn present(mut fields: Value) -> Value {
    fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    fields
}
