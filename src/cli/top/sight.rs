//! What `top` shows, read again whenever the daemon tells of something.

use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::sleep;

use super::News;
use crate::cli::client::{self, Client};
use crate::protocol::command::Command;
use crate::protocol::desk::{DeskCommand, DeskView, Overview, Request};
use crate::protocol::view::{Failure, Response, RunView, Status};

const RUNS: u32 = 100;
/// A busy daemon is read no more often than this.
const REST: Duration = Duration::from_millis(250);
/// Without a daemon there are no events, so the home is read this often.
const ALONE: Duration = Duration::from_secs(2);

pub struct Sight {
    pub overview: Overview,
    pub status: Status,
    pub requests: Vec<Request>,
    pub runs: Vec<RunView>,
}

pub async fn watch(client: Client, news: UnboundedSender<News>) {
    loop {
        let mut events = match client.address() {
            Some(address) => client::listen(address).await.and_then(Result::ok),
            None => None,
        };
        while news.send(News::Sight(look(&client).await)).is_ok() {
            let Some(events) = &mut events else { break };
            sleep(REST).await;
            if events.next().await.is_none() {
                break;
            }
            while let Some(Some(_)) = events.next().now_or_never() {}
        }
        if news.is_closed() {
            return;
        }
        sleep(if events.is_some() { REST } else { ALONE }).await;
    }
}

async fn look(client: &Client) -> Result<Box<Sight>, Failure> {
    let overview = client.send(Command::Desk(DeskCommand::Overview)).await?;
    let requests = client.send(Command::Desk(DeskCommand::Requests)).await?;
    let runs = client.send(Command::Runs { agenda: None, limit: Some(RUNS) }).await?;
    if let (Response::Desk(overview), Response::Desk(requests), Response::Runs(runs), Response::Status(status)) =
        (overview, requests, runs, client.send(Command::Status).await?)
        && let (DeskView::Overview(overview), DeskView::Requests(requests)) = (*overview, *requests)
    {
        return Ok(Sight { overview, status, requests, runs }.into());
    }
    Err(client::unexpected())
}
