//! One connection to the broker: its subjects, who may use them, and the queues.
//!
//! A connection that breaks is not mended but replaced, so that whatever was under way is sent again from the journal.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::message::Acker;
use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy};
use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event, StatusCode, jetstream};
use futures_util::stream::{BoxStream, select_all};
use futures_util::{StreamExt, future};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::key::Key;

/// The hub's name at the broker, which no agent can have.
pub const HUB: &str = "_hub";
/// The certificate is pinned, so it names no host and outlasts a change of address.
pub const CERTIFIED_NAME: &str = "broker.mantisclaw.invalid";
/// How long the broker holds a message for someone who is away.
pub const KEPT: Duration = Duration::from_secs(7 * 24 * 3600);
/// So that no agent can fill the broker's store for the others.
const MOST_MESSAGES: i64 = 5000;
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Way {
    /// To the hub.
    Up,
    Down,
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    /// Stored until it is taken.
    Kept,
    /// For whoever listens now.
    Live,
}

pub fn subject(mode: Mode, way: Way, agent: &str) -> String {
    format!("{mode}.{way}.{agent}")
}

/// The stream of what is kept for a user. Its one consumer has that user's name.
fn queue(user: &str) -> String {
    format!("for-{user}")
}

/// An agent may speak on its own two subjects and take from its own consumer, which only the hub can make or change.
pub fn permissions(agent: &str) -> Value {
    let consumer = format!("{}.{agent}", queue(agent));
    json!({
        "publish": [
            subject(Mode::Kept, Way::Up, agent),
            subject(Mode::Live, Way::Up, agent),
            format!("$JS.API.CONSUMER.INFO.{consumer}"),
            format!("$JS.API.CONSUMER.MSG.NEXT.{consumer}"),
            format!("$JS.ACK.{consumer}.>"),
        ],
        "subscribe": [subject(Mode::Live, Way::Down, agent), format!("inbox.{agent}.>")],
    })
}

#[derive(Clone)]
pub struct Account {
    pub address: String,
    pub certificate: PathBuf,
    pub user: String,
    pub key: Key,
}

pub enum Heard {
    /// One that was kept comes again unless it is acknowledged.
    Part { subject: String, sealed: Vec<u8>, receipt: Option<Box<Acker>> },
    /// A live message to or from this agent found no listener.
    Nobody(String),
}

pub struct Wire {
    client: Client,
    jetstream: jetstream::Context,
    user: String,
    pub lost: CancellationToken,
}

impl Wire {
    pub async fn connect(account: &Account) -> Result<Arc<Self>> {
        let (Account { address, certificate, user, key }, lost) = (account, CancellationToken::new());
        let watcher = lost.clone();
        let connecting = ConnectOptions::with_user_and_password(user.clone(), key.password())
            .require_tls(true)
            .add_root_certificates(certificate.clone())
            .tls_server_name(CERTIFIED_NAME)
            .ignore_discovered_servers()
            .custom_inbox_prefix(format!("inbox.{user}"))
            .connection_timeout(PATIENCE / 2)
            .ping_interval(PATIENCE / 2)
            .max_reconnects(1)
            .event_callback(move |event| {
                if matches!(event, Event::Disconnected | Event::Closed | Event::SlowConsumer(_)) {
                    watcher.cancel();
                }
                future::ready(())
            });
        let client = connecting.connect(format!("tls://{address}")).await.map_err(|error| match error.kind() {
            ConnectErrorKind::AuthorizationViolation => anyhow!(
                "the broker at {address} refused the key of {user}: it is wrong, was replaced, or its agent was removed"
            ),
            ConnectErrorKind::Tls => anyhow!("{address} is not the hub's broker: {error}"),
            _ => anyhow!("the broker at {address} cannot be reached: {error}"),
        })?;
        let mut jetstream = jetstream::new(client.clone());
        jetstream.set_timeout(PATIENCE);
        Ok(Arc::new(Self { client, jetstream, user: user.clone(), lost }))
    }

    /// One that is kept is on the broker's disk by the time this returns.
    pub async fn send(&self, mode: Mode, way: Way, agent: &str, sealed: Vec<u8>) -> Result<()> {
        let subject = subject(mode, way, agent);
        self.while_up(async {
            match mode {
                Mode::Kept => drop(self.jetstream.publish(subject, sealed.into()).await?.await?),
                Mode::Live => self.client.publish_with_reply(subject, self.nobody(agent), sealed.into()).await?,
            }
            Ok(())
        })
        .await
    }

    pub async fn flush(&self) -> Result<()> {
        self.while_up(async { Ok(self.client.flush().await?) }).await
    }

    /// Where the broker says that no one listens.
    fn nobody(&self, agent: &str) -> String {
        format!("inbox.{}.nobody.{agent}", self.user)
    }

    async fn while_up<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        match self.lost.run_until_cancelled(work).await {
            Some(result) => result,
            None => bail!("the connection to the broker was lost"),
        }
    }

    /// The live messages that go this way. `agent` may be `*`.
    pub async fn live(&self, way: Way, agent: &str) -> Result<BoxStream<'static, Result<Heard>>> {
        let parts = self.client.subscribe(subject(Mode::Live, way, agent)).await?.map(|message| {
            Ok(Heard::Part { subject: message.subject.to_string(), sealed: message.payload.into(), receipt: None })
        });
        let absent = self.client.subscribe(self.nobody(agent)).await?.filter_map(|message| {
            let agent =
                message.subject.rsplit('.').next().filter(|_| message.status == Some(StatusCode::NO_RESPONDERS));
            future::ready(agent.map(|agent| Ok(Heard::Nobody(agent.into()))))
        });
        Ok(select_all([parts.boxed(), absent.boxed()]).boxed())
    }

    /// The kept messages for this connection's user.
    pub async fn kept(&self) -> Result<BoxStream<'static, Result<Heard>>> {
        let open = async {
            let consumer: PullConsumer = self.jetstream.get_consumer_from_stream(&self.user, queue(&self.user)).await?;
            Ok(consumer
                .stream()
                .max_messages_per_batch(64)
                .heartbeat(PATIENCE / 2)
                .expires(2 * PATIENCE)
                .messages()
                .await?)
        };
        let messages = self.while_up(open).await?;
        let heard = messages.map(|message| {
            let (message, receipt) = message?.split();
            Ok(Heard::Part {
                subject: message.subject.to_string(),
                sealed: message.payload.into(),
                receipt: Some(Box::new(receipt)),
            })
        });
        Ok(heard.boxed())
    }

    /// Makes the hub's queue, and its consumer anew: so what the last connection left unacknowledged comes first.
    pub async fn prepare_hub(&self) -> Result<()> {
        self.while_up(async {
            let stream = self.stream(HUB, subject(Mode::Kept, Way::Up, "*")).await?;
            _ = stream.delete_consumer(HUB).await;
            let config = pull::Config { durable_name: Some(HUB.into()), ack_wait: 20 * PATIENCE, ..Default::default() };
            Ok(stream.create_consumer(config).await.map(drop)?)
        })
        .await
    }

    /// Makes an agent's queue, or empties it. It hands out one message at a time, which keeps commands in order.
    pub async fn prepare_agent(&self, agent: &str) -> Result<()> {
        self.while_up(async {
            let stream = self.stream(agent, subject(Mode::Kept, Way::Down, agent)).await?;
            let (durable_name, ack_wait) = (Some(agent.into()), PATIENCE / 3);
            stream
                .create_consumer(pull::Config { durable_name, max_ack_pending: 1, ack_wait, ..Default::default() })
                .await?;
            Ok(stream.purge().await.map(drop)?)
        })
        .await
    }

    pub async fn drop_agent(&self, agent: &str) -> Result<()> {
        self.while_up(async { Ok(self.jetstream.delete_stream(queue(agent)).await.map(drop)?) }).await
    }

    async fn stream(&self, user: &str, subject: String) -> Result<stream::Stream> {
        let config = stream::Config {
            name: queue(user),
            subjects: vec![subject],
            retention: RetentionPolicy::WorkQueue,
            max_age: KEPT,
            max_messages_per_subject: MOST_MESSAGES,
            discard: DiscardPolicy::New,
            discard_new_per_subject: true,
            ..Default::default()
        };
        self.jetstream.get_or_create_stream(config).await.context("the broker's JetStream cannot be used")
    }
}
