//! The only doors outside: files, the network and child processes.

pub mod browser;
pub mod child;
pub mod desktop;
pub mod extract;
pub mod files;
pub mod net;
pub mod route;
pub mod sandbox;
pub mod sound;
