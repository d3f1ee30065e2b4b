//! People, keys, the audit log, plugins and listed skills, in words.

use super::print::{lines, local, table};
use crate::protocol::Time;
use crate::protocol::people::{AuditEntry, Issued, KeyView, UserView};
use crate::protocol::plugins::{Plan, PluginView};
use crate::protocol::skills::Listings;
use crate::protocol::text::preview;

fn if_ever(time: Option<Time>) -> String {
    time.map_or("never".into(), local)
}

pub fn users(list: &[UserView]) -> String {
    let rows = list.iter().map(|it| [it.name.clone(), it.role.to_string(), local(it.created), if_ever(it.signed_in)]);
    table("No users; `mantisclaw user add NAME` makes one.", ["USER", "ROLE", "ADDED", "SIGNED IN"], rows)
}

pub fn keys(list: &[KeyView]) -> String {
    let rows = list.iter().map(|key| {
        let (made, revoked) = (format!("{} by {}", local(key.created), key.created_by), key.revoked.map(local));
        [
            key.id.to_string(),
            key.name.clone(),
            key.role.to_string(),
            made,
            if_ever(key.used),
            revoked.unwrap_or_default(),
        ]
    });
    let head = ["ID", "FOR", "ROLE", "MADE", "USED", "REVOKED"];
    table("No keys; `mantisclaw key create --role ROLE` makes one.", head, rows)
}

pub fn issued(issued: &Issued) -> String {
    let (what, secret) = match issued {
        Issued::Key { id, key, role } => (format!("Key {id}, with the role {role}"), key),
        Issued::Password { name, password } => (format!("The password of {name}"), password),
    };
    format!("{what}. Copy it now, since it cannot be shown again:\n{secret}\n")
}

pub fn audit(list: &[AuditEntry]) -> String {
    let rows = list.iter().map(|it| {
        [
            it.id.to_string(),
            local(it.at),
            it.actor.clone(),
            it.verdict.to_string(),
            it.action.clone(),
            it.details.clone(),
        ]
    });
    table("No such entries.", ["ID", "TIME", "WHO", "VERDICT", "ACTION", "DETAILS"], rows)
}

pub fn listings(found: &Listings) -> String {
    let rows = found.skills.iter().map(|skill| {
        let does = if skill.description.is_empty() { &skill.name } else { &skill.description };
        [skill.source.clone(), skill.installs.map(|count| count.to_string()).unwrap_or_default(), preview(does, 80)]
    });
    let advice = found.skills.first().map(|_| "`mantisclaw skill add SOURCE` installs one. Anyone can publish there.");
    table("No skill matches.", ["SOURCE", "INSTALLS", "DOES"], rows) + &lines(&found.problems) + &lines(advice)
}

pub fn plugins(list: &[PluginView]) -> String {
    let rows = list.iter().map(|it| {
        let verdict = |is_well| if is_well { "healthy" } else { "failing" };
        let health = it.checkup.as_ref().map(|last| format!("{}, {}", verdict(last.failed.is_empty()), local(last.at)));
        let (skills, servers) = (it.skills.join(", "), it.mcp_servers.join(", "));
        [it.name.clone(), it.version.clone(), it.state.to_string(), health.unwrap_or_default(), skills, servers]
    });
    let failed = list.iter().flat_map(|it| {
        it.checkup.iter().flat_map(|last| &last.failed).map(|failure| format!("{}: {failure}", it.name))
    });
    let head = ["PLUGIN", "VERSION", "STATE", "HEALTH", "SKILLS", "MCP SERVERS"];
    table("No plugins; `mantisclaw plugin add SOURCE` shows what one would do.", head, rows) + &lines(failed)
}

pub fn plan(plan: &Plan) -> String {
    let variables = plan.variables.iter().map(|(name, it)| {
        let secret = if it.secret { "secret, " } else { "" };
        (format!("variable {name}"), format!("{} ({secret}{})", preview(&it.description, 200), it.otherwise()))
    });
    // Every line is indented, so that none can pass for a line of ours.
    let term = |(what, text): (String, String)| format!("  {what}: {}", text.trim().replace('\n', "\n    | "));
    let terms = lines(plan.terms.iter().cloned().chain(variables).map(term));
    let needed = plan.variables.iter().filter(|(_, it)| it.is_needed());
    let set: String =
        needed.map(|(name, it)| format!(" --set {name}={}", if it.secret { ".env:NAME" } else { "VALUE" })).collect();
    let next = if plan.lacks.is_empty() {
        format!("To run these steps and install it, give the same command with:\n  --approve {}{set}", plan.code)
    } else {
        format!("It cannot be installed yet: {}.", plan.lacks.join("; "))
    };
    let head = format!("{} {}\n{}", plan.name, plan.version, plan.description);
    format!(
        "{}\n\n{terms}\nNothing has run. Steps and servers run outside the sandbox, with all the rights of your account.\n{next}\n",
        head.trim()
    )
}
