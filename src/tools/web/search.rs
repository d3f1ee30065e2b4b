//! Web search: the first provider that is set up and answers.

use reqwest::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::service;
use crate::home::settings::{BRAVE_KEY, Provider, SERPER_KEY};
use crate::protocol::text::{decode, preview};
use crate::registry::{Call, CallError, Group, Level, Output, Spec, Tool};
use crate::tools::fail;
use crate::world::net::below;

const HITS: usize = 8;
const BRAVE_CHARS: usize = 400;
const BRAVE_WORDS: usize = 50;

/// Title, URL and snippet.
type Hit = [String; 3];

/// Search the web.
#[derive(Deserialize, JsonSchema)]
pub struct WebSearch {
    #[serde(alias = "q")]
    query: String,
}

impl Tool for WebSearch {
    const SPEC: Spec = Spec::new("web_search", Group::Web, Level::Reach);

    async fn call(self, cx: &Call<'_>) -> Result<Output, CallError> {
        if cx.would_ask() {
            return Ok(Output::text("not searched, since a rehearsal cannot ask"));
        }
        let (mut faults, mut answered) = (Vec::new(), false);
        for &provider in &cx.present.config.settings.tools.search.order {
            match search(cx, provider, self.query.trim()).await {
                Ok(None) => {}
                Ok(Some(hits)) if hits.is_empty() => answered = true,
                Ok(Some(hits)) => {
                    cx.taint(&format!("a search on {provider}"));
                    let line = |[title, url, snippet]: &Hit| {
                        format!("- {}\n  {}\n  {}", preview(title, 200), preview(url, 1000), preview(snippet, 400))
                    };
                    return Ok(Output::text(hits.iter().take(HITS).map(line).collect::<Vec<_>>().join("\n")));
                }
                Err(fault) => faults.push(format!("{provider}: {fault}")),
            }
        }
        match (answered, faults.is_empty()) {
            (true, _) => Ok(Output::text("nothing found")),
            (false, true) => fail("no search provider is set up; see tools.search in the settings"),
            (false, false) => fail(format!("no search provider answered. {}", faults.join("; "))),
        }
    }
}

/// None if the provider is not set up.
async fn search(cx: &Call<'_>, provider: Provider, query: &str) -> Result<Option<Vec<Hit>>, String> {
    let (config, urls) = (&cx.present.config, &cx.present.config.settings.tools.search);
    let asking = |base: &str, path: &str| {
        below(base, path).map(|mut url| url.query_pairs_mut().append_pair("q", query).finish().clone())
    };
    let (fetched, list, fields) =
        match (provider, &urls.searxng_url, config.secret(BRAVE_KEY), config.secret(SERPER_KEY)) {
            (Provider::Searxng, Some(base), ..) => (
                service(cx, asking(base, "search?format=json")?, |client, url| client.get(url)).await?,
                "/results",
                ["title", "url", "content"],
            ),
            (Provider::Brave, _, Some(key), _) => {
                if query.chars().count() > BRAVE_CHARS || query.split_whitespace().count() > BRAVE_WORDS {
                    return Err(format!("it takes {BRAVE_CHARS} characters and {BRAVE_WORDS} words at most"));
                }
                let url = asking(&urls.brave_url, "web/search?text_decorations=false")?;
                let request = |client: reqwest::Client, url| {
                    client.get(url).header("accept", "application/json").header("x-subscription-token", key)
                };
                (service(cx, url, request).await?, "/web/results", ["title", "url", "description"])
            }
            (Provider::Serper, _, _, Some(key)) => {
                let request = |client: reqwest::Client, url| {
                    client.post(url).header("x-api-key", key).json(&json!({ "q": query }))
                };
                (
                    service(cx, below(&urls.serper_url, "search")?, request).await?,
                    "/organic",
                    ["title", "link", "snippet"],
                )
            }
            (Provider::Duckduckgo, ..) => {
                let page = service(cx, asking(&urls.duckduckgo_url, "html/")?, |client, url| client.get(url)).await?;
                // It answers 202, with a puzzle, to what it takes for a robot.
                return if page.status == StatusCode::OK {
                    duckduckgo(&decode(&page.body).0).map(Some)
                } else {
                    Err(format!("it answered {}", page.status))
                };
            }
            _ => return Ok(None),
        };
    match fetched.status {
        StatusCode::FORBIDDEN if provider == Provider::Searxng => {
            Err("it answered 403; add json to search.formats in its settings.yml".into())
        }
        StatusCode::OK => {
            let answer: Value = serde_json::from_slice(&fetched.body).map_err(|_| "its answer is not JSON")?;
            // SearXNG answers 200 even when its engines have turned it away.
            if answer["results"][0].is_null() && !answer["unresponsive_engines"][0].is_null() {
                return Err(format!(
                    "its engines failed: {}",
                    preview(&answer["unresponsive_engines"].to_string(), 300)
                ));
            }
            let hits = answer.pointer(list).and_then(Value::as_array).into_iter().flatten();
            Ok(Some(hits.map(|hit| fields.map(|field| hit[field].as_str().unwrap_or_default().to_owned())).collect()))
        }
        status => Err(format!("it answered {status}")),
    }
}

fn duckduckgo(html: &str) -> Result<Vec<Hit>, String> {
    let page = dom_query::Document::from(html);
    if page.select("#challenge-form").exists() {
        return Err("it wants proof of a human".into());
    }
    let hit = |result: dom_query::Selection<'_>| {
        let link = result.select("a.result__a");
        let href = link.attr("href")?;
        // Its links lead through its own redirect.
        let through = Url::parse(&format!("https:{}", href.trim_start_matches("https:"))).ok();
        let target = through
            .and_then(|url| url.query_pairs().find(|(name, _)| name == "uddg").map(|(_, target)| target.into_owned()));
        Some([link.text().into(), target.unwrap_or(href.into()), result.select(".result__snippet").text().into()])
    };
    Ok(page.select(".result:not(.result--ad)").iter().filter_map(hit).collect())
}
