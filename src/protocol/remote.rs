//! The commands that connect agents on other machines to a hub. The comments are the command line's help.

use clap::Subcommand;
use serde::{Deserialize, Serialize};

use super::dispatcher::Role;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Subcommand)]
#[serde(rename_all = "snake_case")]
pub enum RemoteCommand {
    /// On the hub: write the configuration of the broker that remote agents connect to
    Broker {
        /// HOST or HOST:PORT, as agents reach this machine [default port: 4222]
        address: String,
    },
    /// On the hub: make the invitation that an agent on another machine joins with
    Invite {
        name: String,
        /// Give a remote agent a new key, and void its old one
        #[arg(long)]
        #[serde(default)]
        renew: bool,
    },
    /// On the other machine: make this home an agent of the hub that invited it
    Join {
        #[arg(env = "MANTISCLAW_INVITATION", hide_env_values = true)]
        invitation: String,
    },
    /// On the other machine: stop answering to the hub, and drop its model settings and keys
    Leave,
    /// This home's connections to brokers, as a hub and as a remote agent
    Link,
}

impl RemoteCommand {
    pub fn needs(&self) -> Role {
        match self {
            Self::Link => Role::Viewer,
            Self::Broker { .. } | Self::Invite { .. } | Self::Join { .. } | Self::Leave => Role::Admin,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invited {
    pub name: String,
    /// It holds the agent's key, and is shown once.
    pub invitation: String,
    /// What to do with it.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    /// This home's name in that fleet.
    pub name: String,
    pub broker: String,
    /// Why it is not connected.
    pub problem: Option<String>,
    /// The files that the hub's do not replace, since they were changed here.
    pub own_files: Vec<String>,
}
