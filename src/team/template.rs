//! `{{ … }}` in a prompt or an argument. Only the file's text is a template, so a value is never expanded again.

use std::collections::BTreeSet;

use minijinja::value::Serde;
use serde::Serialize;

use crate::skills::condition::{cause, check_filters, engine, paths};

#[derive(Debug)]
pub struct Template {
    source: String,
    /// Every variable that it reads, with its attributes, as in `draft.output`.
    pub paths: BTreeSet<String>,
}

impl Template {
    pub fn parse(source: &str) -> Result<Self, String> {
        let engine = engine();
        let read = engine.template_from_str(source).map_err(cause)?.undeclared_variables(true);
        for (open, close) in [("{{", "}}"), ("{%", "%}")].into_iter().filter(|_| !source.contains("endraw")) {
            let mut code = source.split(open).skip(1).filter_map(|rest| Some(rest.split_once(close)?.0));
            code.try_for_each(|code| check_filters(&engine, code))?;
        }
        Ok(Self { source: source.into(), paths: paths(&engine, read) })
    }

    pub fn render(&self, variables: &impl Serialize) -> Result<String, String> {
        // The engine would drop the last line's end, which a file's content needs.
        engine().render_str(&format!("{}\n", self.source), Serde(variables)).map_err(cause)
    }
}
