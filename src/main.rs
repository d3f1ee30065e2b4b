use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    // Windows writes `Path`, and takes its names in any case.
    let spelt = |name: String| if cfg!(windows) { name.to_uppercase() } else { name };
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        name.into_string().ok().map(spelt).zip(value.into_string().ok())
    };
    mantisclaw::cli::Cli::parse().main(std::env::vars_os().filter_map(text).collect())
}
