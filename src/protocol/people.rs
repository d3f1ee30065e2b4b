//! The commands for people, keys and the audit log, and what they answer.

use std::io::Read;

use clap::{Args, Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};

use super::Time;
use super::dispatcher::Role;
use super::text::decode;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Subcommand)]
#[serde(rename_all = "snake_case")]
pub enum UserCommand {
    /// Everyone who can sign in with a password
    List,
    /// Let someone sign in to the dashboard
    Add {
        name: String,
        #[arg(long, value_enum, default_value_t = Role::Viewer)]
        role: Role,
        /// Read the password from this file, or - for standard input [default: make one, and show it once]
        #[arg(long = "password-file", value_name = "FILE", value_parser = first_line)]
        password: Option<String>,
    },
    /// Give someone another role
    #[command(name = "role")]
    SetRole { name: String, role: Role },
    /// Give someone a new password, and sign them out everywhere
    #[command(name = "password")]
    ResetPassword {
        name: String,
        /// Read it from this file, or - for standard input [default: make one, and show it once]
        #[arg(long = "password-file", value_name = "FILE", value_parser = first_line)]
        password: Option<String>,
    },
    /// The asker's own
    #[command(skip)]
    ChangePassword { old: String, new: String },
    /// Take someone's access away, at once
    Remove { name: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Subcommand)]
#[serde(rename_all = "snake_case")]
pub enum KeyCommand {
    /// Every key that was made, without the keys themselves
    List,
    /// Make a key for a program, and show it once
    Create {
        #[arg(long, value_enum)]
        role: Role,
        /// What it is for
        #[arg(long, default_value = "", hide_default_value = true)]
        #[serde(default)]
        name: String,
    },
    /// End a key, at once
    Revoke { id: i64 },
}

/// A password is not taken as an argument, which the shell's history and other users could see.
fn first_line(file: &str) -> std::io::Result<String> {
    let source: Box<dyn Read> =
        if file == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(file)?) };
    let mut bytes = Vec::new();
    source.take(10_000).read_to_end(&mut bytes)?;
    Ok(decode(&bytes).0.lines().next().unwrap_or_default().into())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserView {
    pub name: String,
    pub role: Role,
    pub created: Time,
    pub signed_in: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeyView {
    pub id: i64,
    pub name: String,
    pub role: Role,
    pub created: Time,
    pub created_by: String,
    /// To the hour.
    pub used: Option<Time>,
    pub revoked: Option<Time>,
}

/// A secret, in the one answer that ever holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Issued {
    Key { id: i64, key: String, role: Role },
    Password { name: String, password: String },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Args)]
#[serde(default)]
pub struct AuditQuery {
    /// A person's name, owner, or key:ID
    #[arg(long)]
    pub actor: Option<String>,
    /// An action such as key.create, or a family such as key
    #[arg(long)]
    pub action: Option<String>,
    #[arg(long, value_enum)]
    pub verdict: Option<Verdict>,
    /// From this day (2027-01-31) or RFC 3339 time on
    #[arg(long, value_name = "WHEN")]
    pub since: Option<String>,
    /// Up to and including this day or time
    #[arg(long, value_name = "WHEN")]
    pub until: Option<String>,
    /// Text in the details
    #[arg(long, value_name = "TEXT")]
    pub find: Option<String>,
    /// Only entries older than this one
    #[arg(long, value_name = "ID")]
    pub before: Option<i64>,
    /// How many [default: 50, or all with --csv]
    #[arg(short = 'n', long)]
    pub limit: Option<u32>,
    /// As CSV, for a spreadsheet
    #[arg(long)]
    pub csv: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    /// Recorded before it was carried out
    Allowed,
    /// Not carried out, for want of a role or the right secret
    Refused,
    /// A second entry, for what was allowed and then went wrong
    Failed,
}

/// A line of the audit log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuditEntry {
    pub id: i64,
    pub at: Time,
    pub actor: String,
    /// None for someone who did not get in.
    pub role: Option<Role>,
    pub action: String,
    pub details: String,
    pub verdict: Verdict,
}
