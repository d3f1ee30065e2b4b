//! Tools as servers are told of them.

use serde_json::{Map, Value, json};

use crate::protocol::chat::ToolDef;

/// Ends a schema that refers to itself.
const REFERENCES: usize = 3;

/// The list that OpenAI's and Ollama's wires take. Gemini takes no `unions`.
pub fn declare(tools: &[ToolDef], unions: bool) -> Value {
    let function = |tool: &ToolDef| {
        let parameters = if unions { parameters(tool) } else { one_type(parameters(tool)) };
        json!({"name": tool.name, "description": tool.description, "parameters": parameters})
    };
    tools.iter().map(|tool| json!({"type": "function", "function": function(tool)})).collect()
}

/// A tool's schema in the few keywords that every server can compile. The registry enforces the full one.
pub fn parameters(tool: &ToolDef) -> Value {
    let mut reduced = reduce(&tool.parameters, &tool.parameters, REFERENCES);
    reduced.remove("description");
    reduced.insert("type".into(), "object".into());
    reduced.entry("properties").or_insert_with(|| json!({}));
    reduced.into()
}

/// A reduced schema with one type in each place: a union of words becomes one list of them, any other its first kind.
fn one_type(schema: Value) -> Value {
    let Value::Object(mut schema) = schema else { return schema };
    if let Some(Value::Array(options)) = schema.shift_remove("anyOf") {
        let options: Vec<_> = options.into_iter().filter(|option| option["type"] != "null").map(one_type).collect();
        let words: Option<Vec<_>> = options.iter().map(|option| option["enum"].as_array().cloned()).collect();
        schema.extend(options.first().and_then(Value::as_object).cloned().unwrap_or_default());
        schema.extend(words.filter(|words| !words.is_empty()).map(|words| ("enum".into(), words.concat().into())));
    }
    let kinds =
        schema.get("type").map_or(&[][..], |kind| kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice));
    let usual = if schema.contains_key("properties") { "object" } else { "string" };
    let kind = kinds.iter().filter_map(Value::as_str).find(|kind| *kind != "null").unwrap_or(usual).to_owned();
    if kind == "array" {
        let items = schema.entry("items").or_insert_with(|| json!({}));
        *items = one_type(items.take());
    }
    if let Some(Value::Array(words)) = schema.get_mut("enum") {
        words.retain(Value::is_string);
    }
    schema.retain(|keyword, _| match keyword.as_str() {
        "enum" => kind == "string",
        "properties" | "required" => kind == "object",
        _ => true,
    });
    schema.insert("type".into(), kind.into());
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut);
    fields.for_each(|field| *field = one_type(field.take()));
    schema.into()
}

fn reduce(schema: &Value, root: &Value, references: usize) -> Map<String, Value> {
    let target = schema["$ref"].as_str().and_then(|path| root.pointer(path.strip_prefix('#')?));
    let mut kept = target.filter(|_| references > 0).map(|it| reduce(it, root, references - 1)).unwrap_or_default();
    let inner = |schema| Value::Object(reduce(schema, root, references));
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let (keyword, value) = match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => {
                ("properties", fields.iter().map(|(name, field)| (name.clone(), inner(field))).collect())
            }
            ("anyOf" | "oneOf", Value::Array(options)) => ("anyOf", options.iter().map(inner).collect()),
            ("items", _) => ("items", inner(value)),
            // Groq refuses it on a tool without arguments.
            ("required", Value::Array(names)) if names.is_empty() => continue,
            ("const", _) => ("enum", json!([value])),
            ("type", Value::Array(kinds)) if kinds.len() == 2 && kinds[1] == "null" => ("type", kinds[0].clone()),
            (keyword @ ("type" | "description" | "enum" | "required"), _) => (keyword, value.clone()),
            _ => continue,
        };
        kept.insert(keyword.into(), value);
    }
    kept
}
