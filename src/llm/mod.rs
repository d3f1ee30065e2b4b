//! One metered model, whatever serves it.

mod anthropic;
mod bill;
mod catalog;
mod choose;
pub mod embedded;
pub mod embeddings;
mod failure;
mod keys;
mod model;
mod ollama;
mod openai;
pub mod repair;
mod route;
mod schema;
mod server;
mod size;
#[cfg(test)]
mod tests;
mod tools;
mod wire;

pub use bill::{Meter, Metered, Purse, Quote, Tag};
pub use model::Model;
pub use route::{Route, Setup};
pub use size::{message_tokens, request_tokens};
pub use wire::{Answer, Hints, ModelError, OnText, Profile, Request, Wire};
