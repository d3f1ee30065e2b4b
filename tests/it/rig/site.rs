//! A loopback web server that keeps its requests.

use std::sync::Arc;

use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;

pub struct Site {
    /// With its port.
    pub host: String,
    pub url: String,
    pub hits: Arc<Mutex<Vec<(Parts, String)>>>,
}

impl Site {
    pub async fn new<R: IntoResponse>(answer: impl Fn(&Parts) -> R + Clone + Send + Sync + 'static) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (host, hits) = (listener.local_addr().unwrap().to_string(), Arc::<Mutex<Vec<_>>>::default());
        let kept = hits.clone();
        let router = axum::Router::new().fallback(move |parts: Parts, body: axum::body::Bytes| {
            let response: Response = answer(&parts).into_response();
            kept.lock().push((parts, String::from_utf8_lossy(&body).into_owned()));
            async { response }
        });
        tokio::spawn(async { axum::serve(listener, router).await });
        Self { url: format!("http://{host}"), host, hits }
    }

    pub fn count(&self) -> usize {
        self.hits.lock().len()
    }

    /// Its entry in decentral.md.
    pub fn node(&self, trust: &str) -> String {
        format!("### node:{}\n- trust: {trust}\n\n", self.host)
    }
}
