//! The colours of `chat` and `top`.

use clap::ValueEnum;

use crate::protocol::Env;

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Theme {
    /// The terminal's own palette, which suits any background
    #[default]
    Terminal,
    /// For a dark background
    Dark,
    /// For a light background
    Light,
    /// No colour
    Plain,
}

#[derive(Clone, Copy)]
pub enum Ink {
    Accent,
    Code,
    Good,
    Warning,
    Bad,
}

impl Theme {
    pub fn unless_refused(self, env: &Env) -> Self {
        if env.get("NO_COLOR").is_some_and(|value| !value.is_empty()) { Self::Plain } else { self }
    }

    /// Its number among the terminal's 256.
    pub fn colour(self, ink: Ink) -> Option<u8> {
        let palette = match self {
            Self::Terminal => [2, 6, 2, 3, 1],
            Self::Dark => [114, 117, 114, 221, 203],
            Self::Light => [28, 25, 28, 130, 160],
            Self::Plain => return None,
        };
        Some(palette[ink as usize])
    }

    pub fn tint(self, style: console::Style, ink: Ink) -> console::Style {
        self.colour(ink).into_iter().fold(style, console::Style::color256)
    }
}

/// The terminal that `chat` and `top` need: one whose cursor can be moved.
pub fn can_draw(env: &Env) -> bool {
    std::io::IsTerminal::is_terminal(&std::io::stdout()) && env.get("TERM").is_none_or(|term| term != "dumb")
}
