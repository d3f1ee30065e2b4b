//! What new agents are made from. Each template is one JSON file, the same that is exported.

use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use serde_json::json;

use super::homes::entries;
use super::{Hub, check_name};
use crate::home::{self, Home, files};
use crate::markdown::Setting;
use crate::protocol::dispatcher::Answer;
use crate::protocol::fleet::{Draft, FleetView, Listed, TEMPLATE_BYTES, Template, TemplateCommand};
use crate::protocol::text::{near_miss, preview};
use crate::protocol::view::{Failure, Response};
use crate::protocol::{Problem, Redactor, aams};

const FOLDER: &str = "config/templates";
const BASE: &str = "identity/base.md";
/// Accounts, contacts and nodes stay behind: they are rights, and they belong to one person.
const ORDERS: [&str; 2] = ["identity/agenda.md", "identity/hook.md"];
const SHELVES: [&str; 2] = [aams::SKILLS, aams::WORKFLOWS];

fn may_hold(path: &str) -> bool {
    let is_plain =
        Path::new(path).components().all(|part| matches!(part, Component::Normal(_))) && !path.ends_with('/');
    let is_shelved = SHELVES.iter().any(|shelf| path.starts_with(&format!("WORKSPACE/{shelf}/")));
    ORDERS.contains(&path) || is_plain && is_shelved
}

fn check(template: &mut Template) -> Result<(), String> {
    for field in [&mut template.description, &mut template.backend, &mut template.model, &mut template.prompt] {
        field.take_if(|text| text.trim().is_empty());
    }
    template.backend.take_if(|backend| backend == "default");
    template.backend.as_deref().map(home::backend).transpose().map_err(|cause| format!("backend: {cause}"))?;
    match template.files.keys().find(|path| !may_hold(path)) {
        Some(path) => {
            Err(format!("it may hold agenda.md, hook.md, skills and workflows, but not {}", preview(path, 100)))
        }
        None => Ok(()),
    }
}

/// Also returns the keys that a template has no use for.
fn parse(text: &str) -> Result<(Template, Vec<String>), String> {
    if !text.trim_start().starts_with('{') {
        return Err("it is not a JSON object, as `mantisclaw fleet template export` prints one".into());
    }
    let (mut unused, mut json) = (Vec::new(), serde_json::Deserializer::from_str(text));
    let read = serde_ignored::deserialize(&mut json, |key| unused.push(preview(&key.to_string(), 40)));
    let mut template = read.and_then(|template| json.end().map(|()| template)).map_err(|error| error.to_string())?;
    check(&mut template).map(|()| (template, unused))
}

fn scrub(template: &mut Template, redactor: &Redactor) {
    let fields = [&mut template.description, &mut template.model, &mut template.prompt];
    fields.into_iter().flatten().chain(template.files.values_mut()).for_each(|text| redactor.scrub(text));
}

fn without_name(base: &str) -> String {
    let names =
        |line: &str| Setting::parse(line.trim_start_matches(['-', '+', ' '])).is_some_and(|it| it.key == "name");
    base.lines().filter(|line| !names(line)).collect::<Vec<_>>().join("\n").replace("\n\n\n", "\n\n").trim().into()
}

/// To a home that has just been made.
pub fn apply(template: &Template, home: &Home, name: &str) -> anyhow::Result<()> {
    let write = |path: &str, text: &str| {
        let file = home.root().join(path);
        let written = file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&file, text));
        written.with_context(|| format!("cannot write {path}"))
    };
    let prompt = template.prompt.clone().map_or_else(|| fs::read_to_string(home.root().join(BASE)), Ok)?;
    write(BASE, &format!("{}\n\nname: {name}\n", without_name(&prompt)))?;
    // JSON is YAML too, so that no name can be taken for further keys.
    let line = |(key, value): (&str, &Option<String>)| Some(format!("  {key}: {}\n", json!(value.as_ref()?)));
    let llm: String =
        [("backend", &template.backend), ("model", &template.model)].into_iter().filter_map(line).collect();
    if !llm.is_empty() {
        write("config/local.yaml", &format!("llm:\n{llm}"))?;
    }
    template.files.iter().try_for_each(|(path, text)| write(path, text))
}

/// The skills that every home gets are left out, and so are files that are not text.
fn files_of(home: &Home) -> anyhow::Result<Template> {
    let read = |path: &str| {
        files::read_text(&home.root().join(path)).map_err(|(line, cause)| anyhow!(Problem::new(path, line, cause)))
    };
    let mut template = Template { prompt: read(BASE)?.as_deref().map(without_name), ..Template::default() };
    for path in ORDERS {
        template.files.extend(read(path)?.map(|text| (path.to_owned(), text)));
    }
    for shelf in SHELVES {
        let (folder, is_shown) =
            (home.body_path(shelf), |entry: &walkdir::DirEntry| !entry.file_name().to_string_lossy().starts_with('.'));
        let found = walkdir::WalkDir::new(&folder).into_iter().filter_entry(is_shown).flatten();
        for file in found.filter(|entry| entry.file_type().is_file()) {
            let path = format!("{shelf}/{}", file.path().strip_prefix(&folder)?.to_string_lossy().replace('\\', "/"));
            let text = files::read_text(file.path()).ok().flatten();
            let own = text.filter(|text| !crate::skills::SHIPPED.iter().any(|(_, shipped)| shipped == text));
            template.files.extend(own.map(|text| (format!("WORKSPACE/{path}"), text)));
        }
    }
    Ok(template)
}

impl Hub {
    pub(super) async fn template(self: &Arc<Self>, command: TemplateCommand) -> Answer {
        let message = match command {
            TemplateCommand::List => {
                let read = |name: String| match self.read_template(&name) {
                    Ok(template) => Listed { template, problem: None },
                    Err(failure) => {
                        Listed { template: Template { name, ..Template::default() }, problem: Some(failure.error) }
                    }
                };
                return Ok(FleetView::Templates(self.template_names().into_iter().map(read).collect()).into());
            }
            TemplateCommand::Export { name } => return Ok(FleetView::Template(self.read_template(&name)?).into()),
            TemplateCommand::Save(draft) => self.save_template(draft).await?,
            TemplateCommand::Import { json, name } => self.import_template(&json, name)?,
            TemplateCommand::Remove { name } => {
                fs::remove_file(self.template_file(&self.known_template(&name)?)).map_err(Failure::new)?;
                format!("The template {name} is removed.")
            }
        };
        self.changed();
        Ok(Response::Done { message })
    }

    fn template_file(&self, name: &str) -> PathBuf {
        self.agent.home().root().join(FOLDER).join(format!("{name}.json"))
    }

    fn template_names(&self) -> Vec<String> {
        let files = entries(&self.agent.home().root().join(FOLDER));
        let mut names: Vec<String> = files.filter_map(|file| file.strip_suffix(".json").map(Into::into)).collect();
        names.sort();
        names
    }

    /// As its file has it.
    fn known_template(&self, name: &str) -> Result<String, Failure> {
        let names = self.template_names();
        names.iter().find(|known| known.eq_ignore_ascii_case(name)).cloned().ok_or_else(|| {
            let hint = near_miss(name, names.iter().map(String::as_str), 2)
                .map_or("`mantisclaw fleet template list` shows them".into(), |it| format!("Did you mean \"{it}\"?"));
            Failure::wrong_call(format!("there is no template \"{}\". {hint}", preview(name, 60)))
        })
    }

    pub(super) fn read_template(&self, name: &str) -> Result<Template, Failure> {
        let name = self.known_template(name)?;
        let broken = |line, cause| Failure::new(Problem::new(format!("{FOLDER}/{name}.json"), line, cause));
        let text = files::read_text(&self.template_file(&name)).map_err(|(line, cause)| broken(line, cause))?;
        let (mut template, _) = parse(&text.unwrap_or_default()).map_err(|cause| broken(None, cause))?;
        // A secret may be newer than the file.
        scrub(&mut template, &self.agent.present().redactor);
        Ok(Template { name, ..template })
    }

    fn write_template(&self, mut template: Template) -> Result<(), Failure> {
        check_name(&template.name)?;
        check(&mut template).map_err(Failure::wrong_call)?;
        scrub(&mut template, &self.agent.present().redactor);
        let (file, text) = (self.template_file(&template.name), format!("{:#}\n", json!(template)));
        if text.len() > TEMPLATE_BYTES {
            return Err(Failure::new("a template may have 4 MB at most. Leave out some skills"));
        }
        file.parent().map(fs::create_dir_all).transpose().map_err(Failure::new)?;
        files::swap(&file, |_| Ok(text.clone())).map(drop).map_err(Failure::new)
    }

    async fn save_template(self: &Arc<Self>, draft: Draft) -> Result<String, Failure> {
        let known = self.known_template(&draft.name).ok();
        let from = draft.from.filter(|agent| !agent.is_empty());
        let old = match (&from, &known) {
            (Some(agent), _) => self.template_of(agent).await?,
            (None, Some(name)) => self.read_template(name)?,
            (None, None) => Template::default(),
        };
        // A field left empty clears what a template had, but not what is copied from an agent.
        let given = |field: Option<String>| field.filter(|text| from.is_none() || !text.is_empty());
        let name = known.unwrap_or(draft.name);
        self.write_template(Template {
            name: name.clone(),
            description: draft.description.or(old.description),
            backend: given(draft.backend).or(old.backend),
            model: given(draft.model).or(old.model),
            prompt: given(draft.prompt).or(old.prompt),
            files: old.files,
        })?;
        Ok(format!("Saved. `mantisclaw fleet spawn NAME --template {name}` makes an agent of it."))
    }

    async fn template_of(self: &Arc<Self>, agent: &str) -> Result<Template, Failure> {
        let name = self.proper_name(agent)?;
        let local = self.members.lock().local.get(&name.to_lowercase()).cloned();
        let local = local.ok_or_else(|| Failure::new(format!("{name} is not a home under agents/")))?;
        let (mut template, present) = (files_of(&local.home).map_err(Failure::new)?, local.read().await?.present());
        let (own, hubs) = (&present.config.settings.llm, self.agent.present().config.settings.llm.clone());
        template.backend = (own.backend != hubs.backend).then(|| own.backend.to_string());
        template.model = own.model.clone().filter(|_| template.backend.is_some() || own.model != hubs.model);
        scrub(&mut template, &present.redactor);
        Ok(template)
    }

    fn import_template(&self, json: &str, name: Option<String>) -> Result<String, Failure> {
        let (template, unused) =
            parse(json).map_err(|cause| Failure::new(format!("this is not a template: {cause}")))?;
        let own = || template.name.split_whitespace().collect::<Vec<_>>().join("-");
        let name = name.filter(|name| !name.is_empty()).unwrap_or_else(own);
        let otherwise = |why: String| Failure::new(format!("{why}. `--name` gives it another name"));
        check_name(&name).map_err(|failure| otherwise(failure.error))?;
        if self.known_template(&name).is_ok() {
            return Err(otherwise(format!("there is a template \"{name}\" already")));
        }
        let mut said = format!("The template {name} is added.");
        if !template.files.is_empty() {
            said += &format!(" Its agents follow the orders in it, so read {FOLDER}/{name}.json first.");
        }
        if !unused.is_empty() {
            said += &format!(" Left out: {}.", preview(&unused.join(", "), 300));
        }
        self.write_template(Template { name, ..template }).map(|()| said)
    }
}
