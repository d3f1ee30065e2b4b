//! Writes the choice of a model into `config/local.yaml`, and leaves the rest of that file as the owner wrote it.

use std::str::FromStr;

use serde_json::{Map, Value, json};
use yaml_edit::{Document, YamlFile};

use crate::home::config::{DEFAULT, LOCAL};
use crate::home::settings::Llm;
use crate::home::{Home, files, hub, layer, values};

/// What belongs to one server and its model, as a settings file has it.
pub(super) fn fields(llm: &Llm) -> Map<String, Value> {
    let fields = [
        ("backend", json!(llm.backend.to_string())),
        ("model", json!(llm.model)),
        ("base_url", json!(llm.base_url)),
        ("region", json!(llm.region)),
        ("api_keys", json!(llm.api_keys)),
        ("extra_headers", json!(llm.extra_headers)),
        ("extra_body", json!(llm.extra_body)),
        ("planner", json!(llm.planner.to_string())),
        ("context_window", json!(llm.context_window)),
        ("price", json!(llm.price)),
    ];
    fields.into_iter().map(|(key, value)| (key.into(), value)).collect()
}

impl Home {
    /// The block of `config/default.yaml` alone, which a switch may have covered up.
    pub fn default_llm(&self) -> Option<Llm> {
        let text = files::read_text(&self.root().join(DEFAULT)).ok()??;
        Llm::try_from(layer::parse(&text).ok()?.get("llm")?.clone()).ok()
    }

    /// Sets what differs between the two, then asks what is `in_force`. If a variable overrules the file, it is put back.
    pub fn switch_llm(&self, from: &Llm, to: &Llm, in_force: impl FnOnce() -> Llm) -> anyhow::Result<()> {
        let (path, old, wanted) = (self.root().join(LOCAL), fields(from), fields(to));
        // On another server a member inherits nothing, so nothing can be left unsaid.
        let anew = (self.hub().is_some() || self.has_joined()) && hub::is_elsewhere(from, to);
        let changes: Map<_, _> = wanted.clone().into_iter().filter(|(key, value)| anew || old[key] != *value).collect();
        if changes.is_empty() {
            return Ok(());
        }
        let (before, after) = files::swap(&path, |text| edit(text, "llm", &changes))?;
        let Some((key, _)) = fields(&in_force()).into_iter().find(|(key, value)| wanted[key] != *value) else {
            return Ok(());
        };
        files::swap(&path, |text| Ok(if text == after { before.clone() } else { text.into() }))?;
        if std::fs::metadata(&path).is_ok_and(|file| file.len() == 0) {
            std::fs::remove_file(&path)?;
        }
        anyhow::bail!(
            "nothing was changed: llm.{key} is set by a variable, which overrules {LOCAL}, or that file has a fault \
             (`mantisclaw check` shows it)"
        )
    }
}

pub(super) fn edit(text: &str, section: &str, changes: &Map<String, Value>) -> Result<String, String> {
    let mut tree = layer::parse(text).map_err(|(line, cause)| format!("{LOCAL}:{}: {cause}", line.unwrap_or(1)))?;
    let by_hand =
        || format!("{LOCAL} cannot be edited safely. Set these under `{section}` yourself: {}", json!(changes));
    if !tree[section].is_object() && !tree[section].is_null() {
        return Err(by_hand());
    }
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut edited = set(&text.replace("\r\n", "\n"), &tree, section, changes).ok_or_else(by_hand)?;
    for (key, value) in changes {
        let old = std::mem::replace(&mut tree[section][key], value.clone());
        if section == "llm" && !values::blank(&old) && !["backend", "model"].contains(&key.as_str()) {
            edited = format!("{}\n# For an earlier model, llm.{key} was {old}\n", edited.trim_end());
        }
    }
    // The parser that reads the settings has the last word on what the edit did.
    layer::parse(&edited).is_ok_and(|read| read == tree).then(|| edited.replace('\n', newline)).ok_or_else(by_hand)
}

/// JSON is YAML too, so that no name can be taken for a number or for further keys.
fn set(text: &str, tree: &Value, section: &str, changes: &Map<String, Value>) -> Option<String> {
    if tree.get(section).is_none() && !text.trim_end().ends_with('}') {
        let lines: String = changes.iter().map(|(key, value)| format!("  {key}: {value}\n")).collect();
        return Some(format!(
            "{text}{}{section}:\n{lines}",
            if text.is_empty() || text.ends_with('\n') { "" } else { "\n" }
        ));
    }
    let node = |value: &Value| Document::from_str(&format!("value: {value}\n")).ok()?.get("value");
    let file = YamlFile::from_str(text).ok()?;
    let document = file.document()?;
    match document.get_mapping(section) {
        Some(mapping) => {
            for (key, value) in changes {
                mapping.set(key.as_str(), node(value)?);
            }
        }
        None => _ = document.set(section, node(&json!(changes))?),
    }
    Some(file.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_switch_keeps_every_comment_however_the_file_is_laid_out() {
        let changes =
            json!({"model": "a: #1", "base_url": null, "api_keys": [], "price": {"input": 1.5, "output": 2.0}});
        for text in [
            "",
            "# mine",
            "# mine\ndashboard:\n  port: 1 # mine",
            "# mine\r\nllm:\r\n    model: old # mine\r\n    # mine\r\n    timeout: 5\r\n\r\n# mine\r\nbudget: {planner: 9}\r\n",
            "llm:\n  api_keys:\n    - ONE\n  base_url: http://here # mine\n  price:\n    input: 1\n    output: 1\nbudget: {}\n",
            "llm: {model: old} # mine\n",
            "llm:\n  # mine\nbudget: {planner: 9}\n",
            "{\"llm\": {\"model\": \"old\"}}",
            "{\n  \"dashboard\": {\"port\": 1}\n}\n",
        ] {
            let edited =
                edit(text, "llm", changes.as_object().unwrap()).unwrap_or_else(|error| panic!("{text}: {error}"));
            assert_eq!(edited.matches("# mine").count(), text.matches("# mine").count(), "{edited}");
            assert_eq!(edited.contains("http://here"), text.contains("http://here"));
        }
        assert!(edit("llm: [", "llm", changes.as_object().unwrap()).unwrap_err().starts_with("config/local.yaml:"));
    }
}
