//! The words that every layer shares.

pub mod aams;
pub mod channel;
pub mod chat;
mod clock;
pub mod command;
pub mod conversation;
pub mod desk;
pub mod dispatcher;
pub mod duration;
pub mod effect;
pub mod embedding;
pub mod engine;
pub mod english;
pub mod event;
pub mod fleet;
pub mod import;
pub mod memory;
pub mod models;
mod order;
pub mod people;
pub mod plugins;
mod problem;
mod redact;
pub mod relevance;
pub mod remote;
mod roles;
pub mod run;
pub mod shared;
pub mod skills;
pub mod team;
pub mod text;
pub mod view;
pub mod voice;
pub mod workflow;

pub use clock::{Clock, SystemClock, Time, zone_named};
pub use problem::Problem;
pub use redact::Redactor;

/// A run's number.
pub type RunId = i64;

/// An agenda's number in the journal, which outlives its name. The owner's chat has 0.
pub type AgendaId = i64;

pub type ConversationId = i64;

/// The process's variables, captured once in `main` and passed down.
pub type Env = std::collections::BTreeMap<String, String>;
