//! A module uses only those below it, and the runtime reaches the body only through the registry.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;

/// From the bottom up.
const LAYERS: &[&str] = &[
    "protocol", "markdown", "logging", "home", "journal", "world", "engine", "llm", "identity", "body", "memory",
    "registry", "skills", "plugins", "mcp", "tools", "voice", "runtime", "team", "agent", "channels", "fleet",
    "import", "server", "cli",
];

/// Each source file outside the tests, with its top-level module.
fn sources() -> Vec<(String, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let source = |path: std::path::PathBuf| {
        let name = path.strip_prefix(&root).unwrap().to_string_lossy().replace('\\', "/");
        let module = name.split(['/', '.']).next()?.to_owned();
        let text = std::fs::read_to_string(&path).ok()?.split("#[cfg(test)]\nmod tests {").next()?.to_owned();
        (name.ends_with(".rs") && !name.contains("/tests") && !["lib", "main"].contains(&&*module))
            .then_some((module, name, text))
    };
    files.filter_map(source).collect()
}

fn imports(text: &str) -> BTreeSet<String> {
    let paths = Regex::new(r"\b(?:crate|super::super)::(\w+|\{|\*)").unwrap();
    paths.captures_iter(text).map(|found| found[1].to_owned()).collect()
}

#[test]
fn a_module_uses_only_those_below_it() {
    let level = |module: &str| LAYERS.iter().position(|layer| *layer == module);
    for (module, file, text) in sources() {
        let own = level(&module).unwrap_or_else(|| panic!("{module} has no layer"));
        for import in imports(&text) {
            assert!(level(&import).is_some_and(|used| used <= own), "{file} uses crate::{import}");
        }
    }
}

#[test]
fn the_runtime_reaches_no_file_but_through_the_registry() {
    let disk = Regex::new(r"\bfs::|\bFile::|walkdir|cap_std|home::files|\.scope\b|\.memory\b|\.(exists|is_dir|is_file|read_dir|metadata)\(").unwrap();
    let runtime: Vec<_> = sources().into_iter().filter(|(module, ..)| module == "runtime").collect();
    assert!(runtime.len() > 5);
    for (_, file, text) in runtime {
        for forbidden in ["body", "memory", "tools", "skills", "world"] {
            assert!(!imports(&text).contains(forbidden), "{file} uses crate::{forbidden}");
        }
        assert_eq!(disk.find(&text).map(|found| found.as_str()), None, "in {file}");
    }
}
