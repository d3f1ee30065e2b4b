//! A WebSocket of JSON messages, on an upgraded request so that it has the one proxy and TLS policy.

use futures_util::{SinkExt, StreamExt};
use reqwest::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::{StatusCode, Upgraded};
use serde_json::Value;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};
use url::Url;

use super::adapter::Fault;
use super::wire::PATIENCE;
use crate::world::net;

const READ_BUFFER: usize = 8192;

pub struct Socket(WebSocketStream<Upgraded>);

pub enum Frame {
    /// Null for one that only shows that the other side is there.
    Json(Value),
    Closed(Option<u16>),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Down(format!("the socket dropped: {error}"))
    }
}

pub fn silent() -> Fault {
    Fault::Down("the socket fell silent".into())
}

pub fn closed(code: Option<u16>) -> Fault {
    Fault::Down(code.map_or("the socket was closed".into(), |code| format!("the socket was closed with code {code}")))
}

impl Socket {
    pub async fn open(url: Url) -> Result<Self, Fault> {
        let key = generate_key();
        let request = net::builder(&url).http1_only().build()?.get(url);
        let request = request.header(CONNECTION, "Upgrade").header(UPGRADE, "websocket");
        let request = request.header(SEC_WEBSOCKET_VERSION, "13").header(SEC_WEBSOCKET_KEY, &key);
        let response = timeout(PATIENCE, request.send()).await.map_err(|_| silent())??;
        let accepted = response.headers().get(SEC_WEBSOCKET_ACCEPT);
        if response.status() != StatusCode::SWITCHING_PROTOCOLS
            || accepted.is_none_or(|accepted| *accepted != derive_accept_key(key.as_bytes()))
        {
            return Err(Fault::Down(format!("its socket answered {}", response.status())));
        }
        let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER).max_message_size(Some(net::BODY_LIMIT));
        Ok(Self(WebSocketStream::from_raw_socket(response.upgrade().await?, Role::Client, Some(config)).await))
    }

    pub async fn send(&mut self, value: Value) -> Result<(), Fault> {
        self.write(Message::text(value.to_string())).await
    }

    pub async fn ping(&mut self) -> Result<(), Fault> {
        self.write(Message::Ping(Default::default())).await
    }

    async fn write(&mut self, message: Message) -> Result<(), Fault> {
        Ok(timeout(PATIENCE, self.0.send(message)).await.map_err(|_| silent())??)
    }

    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Frame, Fault> {
        Ok(match self.0.next().await.transpose()? {
            Some(Message::Text(text)) => Frame::Json(serde_json::from_str(&text).unwrap_or_default()),
            Some(Message::Close(frame)) => Frame::Closed(frame.map(|frame| frame.code.into())),
            Some(_) => Frame::Json(Value::Null),
            None => Frame::Closed(None),
        })
    }
}
