//! MantisClaw: an always-on personal agent that calls a model only when something changed.
//!
//! `docs/architecture.md` describes the layers.

pub mod agent;
pub mod body;
pub mod channels;
pub mod cli;
#[cfg(feature = "embedded")]
pub mod engine;
pub mod fleet;
pub mod home;
pub mod identity;
pub mod import;
pub mod journal;
pub mod llm;
pub mod logging;
pub mod markdown;
pub mod mcp;
pub mod memory;
pub mod plugins;
pub mod protocol;
pub mod registry;
pub mod runtime;
pub mod server;
pub mod skills;
pub mod team;
pub mod tools;
pub mod voice;
pub mod world;
