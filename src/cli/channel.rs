//! `mantisclaw channel add`: from a new bot to a paired owner.

use std::io::IsTerminal;
use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::client::Client;
use super::{daemon, err, out, print};
use crate::agent::{Access, Agent};
use crate::channels::{self, Bot};
use crate::protocol::channel::{ChannelCommand, ChannelView, Platform};
use crate::protocol::command::Command;
use crate::protocol::dispatcher::Answer;
use crate::protocol::view::{Failure, Response};
use crate::registry::{Line, is_token};

const GLANCE: Duration = Duration::from_millis(500);
/// By then the code has lapsed.
const STINT: Duration = Duration::from_secs(3600);

const TELEGRAM: &str = "\
1. In Telegram, write /newbot to @BotFather (https://t.me/BotFather).
2. Give the bot a name, and copy the token.
";
const DISCORD: &str = "\
1. Make an application at https://discord.com/developers/applications.
2. On its Bot page, choose Reset Token and copy the token. It needs no privileged intent.
";
const SLACK: &str = r#"1. At https://api.slack.com/apps, create an app from this manifest:

{"display_information": {"name": "MantisClaw"},
 "features": {"bot_user": {"display_name": "MantisClaw"},
  "app_home": {"messages_tab_enabled": true, "messages_tab_read_only_enabled": false}},
 "oauth_config": {"scopes": {"bot": ["app_mentions:read", "chat:write", "files:read", "im:history", "im:write", "reactions:write"]}},
 "settings": {"socket_mode_enabled": true, "interactivity": {"is_enabled": true},
  "event_subscriptions": {"bot_events": ["app_mention", "message.im"]}}}

2. Install it to your workspace, and copy its bot token (xoxb-…).
3. Under Basic Information, make an app-level token (xapp-…) with the scope connections:write.
"#;

/// With nobody at a terminal, it takes the tokens from standard input and does not wait for the pairing.
pub async fn add(client: &Client, name: Platform, json: bool) -> Answer {
    client.expect_home()?;
    let attended = std::io::stdin().is_terminal() && std::io::stderr().is_terminal() && !json;
    let bot = store_tokens(client, name, attended).await?;
    let response = client.send(Command::Channel(ChannelCommand::Add { name })).await?;
    let Response::Pairing(pairing) = &response else { return Ok(response) };
    let Bot { id, name: bot } = bot;
    err(&match name {
        Platform::Telegram => {
            format!("The bot is @{bot}. This link sends it the code: https://t.me/{bot}?start={}\n", pairing.code)
        }
        Platform::Discord => format!(
            "The bot is {bot}. You can write to it once it is on a server of yours:\n\
             https://discord.com/oauth2/authorize?client_id={id}&scope=bot&permissions=3072\n"
        ),
        Platform::Slack => format!("The bot is {bot}. Find it under Apps in Slack's sidebar.\n"),
    });
    if !attended {
        err("The code is heard while `mantisclaw run` runs.\n");
        return Ok(response);
    }
    out(&format!("{}Waiting for it…\n", print::words(&response)));
    let view = tokio::select! {
        view = paired(client, name) => view?,
        () = daemon::signals()? => return Err(Failure::new("interrupted. The code still works while the daemon runs")),
    };
    if view.owners.is_empty() {
        return Err(Failure::new(format!("nobody was paired. `mantisclaw channel add {name}` gives a new code")));
    }
    let next = if client.home.daemon_running() { "" } else { " It answers once you start `mantisclaw run`." };
    Ok(Response::Done { message: format!("{} is set up for {}.{next}", name.title(), view.owners.join(", ")) })
}

/// Nothing is written until the platform has accepted them.
async fn store_tokens(client: &Client, name: Platform, attended: bool) -> Result<Bot, Failure> {
    let agent = Agent::open(client.setup(json!({}))?, Access::Read).await?;
    let (present, mut tokens) = (agent.present(), Vec::new());
    let (url, variables) = (present.channel_url(name).map_err(Failure::new)?, present.token_names(name));
    if attended {
        err(match name {
            Platform::Telegram => TELEGRAM,
            Platform::Discord => DISCORD,
            Platform::Slack => SLACK,
        });
    }
    for (variable, kind) in variables.iter().zip(["bot", "app-level"]) {
        let known = present.config.secret(variable).map(str::trim);
        let typed = if attended {
            err(&format!(
                "\nPaste the {kind} token{}: ",
                if known.is_some() { ", or press Enter to keep it" } else { "" }
            ));
            console::Term::stderr().read_secure_line()
        } else {
            std::io::stdin().lines().next().unwrap_or(Ok(String::new()))
        };
        let typed = typed.map_err(Failure::new)?;
        let token =
            Some(typed.trim().trim_matches(['"', '\'', '\u{feff}'])).filter(|typed| !typed.is_empty()).or(known);
        let token = token.ok_or_else(|| {
            Failure::wrong_call(format!("the {kind} token is missing. Paste it, pipe it in, or set {variable} in .env"))
        })?;
        if !is_token(token) {
            return Err(Failure::wrong_call(format!(
                "the {kind} token has characters that no token has. Copy it alone"
            )));
        }
        if Some(token) != known && client.env.get(variable).is_some_and(|set| !set.is_empty()) {
            return Err(Failure::new(format!(
                "{variable} is set in the environment, which overrules .env. Change it there"
            )));
        }
        tokens.push(token.to_owned());
    }
    let line = Line { platform: name, url, tokens };
    let bot =
        channels::introduce(&line).await.map_err(|cause| Failure::new(format!("{cause}. Nothing was changed")))?;
    for (variable, token) in variables.iter().zip(&line.tokens) {
        if present.config.secret(variable) != Some(token) {
            client.home.set_secret(variable, token)?;
        }
    }
    Ok(bot)
}

/// Until the code is used or has lapsed. While no daemon listens for it, this does.
async fn paired(client: &Client, name: Platform) -> Result<ChannelView, Failure> {
    loop {
        if let Response::Channels(all) = client.send(Command::Channel(ChannelCommand::List)).await?
            && let Some(view) = all.into_iter().find(|view| view.name == name && !view.pairing)
        {
            return Ok(view);
        }
        let lock = if client.home.daemon_running() { None } else { client.home.try_lock()? };
        let Some(lock) = lock else {
            sleep(GLANCE).await;
            continue;
        };
        let agent = Agent::open(client.setup(json!({}))?, Access::Act(lock)).await?;
        let daemon_starts = async {
            while !client.home.daemon_running() {
                sleep(GLANCE).await;
            }
        };
        tokio::select! {
            paired = channels::pair(&agent, name) => paired?,
            _ = tokio::time::timeout(STINT, daemon_starts) => {}
        }
        agent.close().await;
    }
}
