//! The one place that builds HTTP clients.

use std::error::Error;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder};
use url::{Host, Url};

/// The most that one response may hold, in bytes.
pub const BODY_LIMIT: usize = 25_000_000;

pub const USER_AGENT: &str = concat!("mantisclaw/", env!("CARGO_PKG_VERSION"));

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// A client for the server at `url`. It follows no redirect, since one could carry a key to another host.
pub fn builder(url: &Url) -> ClientBuilder {
    let mut builder =
        Client::builder().user_agent(USER_AGENT).connect_timeout(CONNECT_TIMEOUT).redirect(Policy::none());
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    if url.scheme() == "http" {
        // Loading the system's certificates costs time and memory that plain HTTP has no use for.
        builder = builder.tls_certs_only([]);
    }
    builder
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback() || address.is_unspecified(),
        None => false,
    }
}

/// `path` below a base address from the settings.
pub fn below(base: &str, path: &str) -> Result<Url, String> {
    Url::parse(&format!("{}/{path}", base.trim_end_matches('/')))
        .map_err(|error| format!("its address is not valid: {error}"))
}

/// Scheme, host and port: any other part of a URL may hold a secret.
pub fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// The root cause of a failed request, without its URL.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let mut root: &dyn Error = &error;
    while let Some(source) = root.source() {
        root = source;
    }
    root.to_string()
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_dropped_connection_does_not_print_the_token_in_its_url() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move { drop(listener.accept().await) });
        let url = Url::parse(&format!("http://me:sesame@{address}/bot42:sesame/send?key=sesame")).unwrap();
        let cause = describe(builder(&url).build().unwrap().get(url.clone()).send().await.unwrap_err());
        assert!(cause.to_lowercase().contains("connection") && !cause.contains("sesame"), "{cause}");
        assert_eq!(origin(&url), format!("http://{address}"));
    }

    #[test]
    fn only_this_machine_goes_around_the_proxy() {
        for (host, local) in [("localhost", true), ("127.0.0.2", true), ("[::1]", true), ("localhost.example", false)] {
            assert_eq!(is_loopback(&Url::parse(&format!("http://{host}")).unwrap()), local, "{host}");
        }
    }
}
