//! The one expression language: minijinja's, in which `$name` and `{name}` are the variable `name`.

use std::collections::{BTreeSet, HashSet};

use minijinja::value::Serde;
use minijinja::{Environment, Error};
use serde::Serialize;

use super::template::name_at;

const LONGEST: usize = 1000;
/// How many instructions one evaluation may take.
const FUEL: u64 = 10_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    source: String,
    /// Every variable that it reads.
    pub names: BTreeSet<String>,
    /// The same with their attributes, as in `draft.output`.
    pub paths: BTreeSet<String>,
    /// Those of them that were written as `{name}`.
    pub inputs: BTreeSet<String>,
}

pub fn engine() -> Environment<'static> {
    let mut engine = Environment::new();
    engine.set_fuel(Some(FUEL));
    engine.add_filter("quote", |text: String| format!("'{}'", text.replace('\'', r"'\''")));
    engine
}

/// Those of `read` that are not the engine's own functions.
pub fn paths(engine: &Environment<'_>, read: HashSet<String>) -> BTreeSet<String> {
    read.into_iter().filter(|path| engine.globals().all(|(global, _)| global != path)).collect()
}

/// The engine itself finds an unknown filter or test only when it comes to it.
pub fn check_filters(engine: &Environment<'_>, code: &str) -> Result<(), String> {
    let mut quote = None;
    let is_code = |c: &char| {
        quote = quote.map_or(matches!(c, '"' | '\'').then_some(*c), |open| (*c != open).then_some(open));
        quote.is_none()
    };
    let code: String =
        code.replace("\\\\", "").replace("\\\"", "").replace("\\'", "").chars().filter(is_code).collect();
    let filters = code.split('|').skip(1).map(|rest| ("filter", rest.trim_start()));
    let tests = code.split(" is ").skip(1).map(|rest| ("test", rest.trim_start().trim_start_matches("not ")));
    for (kind, name) in filters.chain(tests).map(|(kind, rest)| (kind, name_at(rest))) {
        let question = format!("'{name}' is {kind}");
        if !name.is_empty()
            && !engine.compile_expression(&question).and_then(|it| it.eval(())).map_err(cause)?.is_true()
        {
            return Err(format!("there is no {kind} \"{name}\""));
        }
    }
    Ok(())
}

pub fn cause(error: Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), String::from)
}

/// Whether `rest` goes on as `> 3` does.
fn compares_with_number(rest: &str) -> bool {
    let operand = rest.trim_start().trim_start_matches(['<', '>', '=', '!']);
    operand.len() < rest.trim_start().len()
        && operand.trim_start().trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit())
}

/// Whether `last`, after `before`, ends a variable or one of its attributes.
fn ends_name(before: &str, last: char) -> bool {
    let start = before.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
    let word = format!("{}{last}", &before[start.len()..]);
    name_at(&word) == word && !start.trim_end().ends_with('|')
}

impl Condition {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("it is over {LONGEST} characters"));
        }
        let text = text.replace(['“', '”', '„'], "\"");
        let (mut source, mut inputs, mut quote) = (String::new(), BTreeSet::new(), None);
        let mut rest = text.as_str().chars();
        while let Some(c) = rest.next() {
            let name = name_at(rest.as_str());
            let after = &rest.as_str()[name.len()..];
            let after = if c == '{' { after.strip_prefix('}') } else { (c == '$').then_some(after) };
            match (after.filter(|_| quote.is_none() && !name.is_empty()), c) {
                (Some(after), _) => {
                    inputs.extend((c == '{').then(|| name.to_owned()));
                    // Every value is text, and the engine sorts any text after any number.
                    source.extend([name, if compares_with_number(after) { "|trim|float" } else { "" }]);
                    rest = after.chars();
                }
                (None, _) if quote.is_none() && ends_name(&source, c) && compares_with_number(rest.as_str()) => {
                    source.push(c);
                    source.push_str("|trim|float");
                }
                (None, '\\') => source.extend([c].into_iter().chain(rest.next())),
                (None, _) => {
                    quote = quote.map_or(matches!(c, '"' | '\'').then_some(c), |open| (c != open).then_some(open));
                    source.push(c);
                }
            }
        }
        let engine = engine();
        let paths = paths(&engine, engine.compile_expression(&source).map_err(cause)?.undeclared_variables(true));
        check_filters(&engine, &source)?;
        let names = paths.iter().map(|path| name_at(path).to_owned()).collect();
        Ok(Self { names, paths, source, inputs })
    }

    pub fn holds(&self, variables: &impl Serialize) -> Result<bool, String> {
        let engine = engine();
        let expression = engine.compile_expression(&self.source).map_err(cause)?;
        Ok(expression.eval(Serde(variables)).map_err(cause)?.is_true())
    }
}
