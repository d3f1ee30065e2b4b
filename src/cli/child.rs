//! The hidden subcommands, under which this binary is its own child process.

use clap::Subcommand;

use crate::protocol::Env;

#[derive(Subcommand)]
pub enum Child {
    /// Turn one document on standard input into text
    #[command(hide = true)]
    Extract,
    /// Keep a sandboxed shell for the orders on standard input
    #[cfg(unix)]
    #[command(hide = true)]
    Warden,
    /// Serve the embedded model on standard input and output
    #[cfg(feature = "embedded")]
    #[command(hide = true)]
    Engine,
    /// Serve embeddings on standard input and output
    #[cfg(feature = "embedded")]
    #[command(hide = true)]
    Embed,
}

impl Child {
    #[cfg_attr(not(feature = "embedded"), expect(unused_variables))]
    pub fn serve(&self, env: &Env) -> anyhow::Result<()> {
        match self {
            Self::Extract => crate::world::extract::serve(),
            #[cfg(unix)]
            Self::Warden => crate::world::sandbox::warden::serve(),
            #[cfg(feature = "embedded")]
            Self::Engine => crate::engine::serve(env),
            #[cfg(feature = "embedded")]
            Self::Embed => crate::engine::embed::serve(env),
        }
    }
}
