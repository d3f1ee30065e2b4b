//! People and keys: who they are, and what they did.

mod audit;
mod entry;
mod password;

use self::password::{Hasher, generated};
use super::Agent;
use super::dispatch::{Answer, done};
use crate::home::random_key;
use crate::journal::User;
use crate::protocol::dispatcher::{Actor, Role};
use crate::protocol::effect::hash;
use crate::protocol::people::{Issued, KeyCommand, UserCommand};
use crate::protocol::text::preview;
use crate::protocol::view::{Failure, Response};

pub use self::audit::STRANGER;
pub use self::entry::user_name;

/// Lets a secret scanner, and the guard, tell a key at sight.
const KEY_PREFIX: &str = "mck_";
const LONGEST_NAME: usize = 80;

fn check_name(name: &str) -> Result<(), Failure> {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.@+".contains(c));
    if !(is_plain && name.starts_with(char::is_alphanumeric) && name.chars().count() <= LONGEST_NAME) {
        let advice = format!("Use up to {LONGEST_NAME} letters, digits and - _ . @ +, as in ada or ada@example.org");
        return Err(Failure::wrong_call(format!("\"{}\" cannot be a name. {advice}", preview(name, LONGEST_NAME))));
    }
    if [Actor::owner().name.as_str(), STRANGER].contains(&name) {
        return Err(Failure::wrong_call(format!("\"{name}\" has a meaning in the audit log. Choose another name")));
    }
    Ok(())
}

impl Agent {
    pub(super) async fn user(&self, actor: &Actor, command: UserCommand) -> Answer {
        let (journal, hasher) = (&self.registry().journal, self.registry().kept.get::<Hasher>());
        let answer = match command {
            UserCommand::List => {
                return Ok(Response::Users(journal.read(|db| db.users())?.into_iter().map(|user| user.view).collect()));
            }
            UserCommand::Add { name, role, password } => {
                let name = user_name(&name);
                check_name(&name)?;
                let (hashed, answer) = new_password(&hasher, &name, password).await?;
                if !journal.write_ahead(|db| db.add_user(&name, role, &hashed, self.registry().clock.now()))? {
                    return Err(Failure::wrong_call(format!("there is a user \"{name}\" already")));
                }
                Ok(answer)
            }
            UserCommand::SetRole { name, role } => {
                let user = self.other_user(actor, &name)?;
                journal.write_ahead(|db| db.set_role(user.id, role))?;
                let keys = if role < Role::Admin { self.keys_made_by(&user)? } else { String::new() };
                done(format!("{} now has the role {role}.{keys}", user.view.name))
            }
            UserCommand::ResetPassword { name, password } => {
                let user = self.find_user(&name)?;
                let (hashed, answer) = new_password(&hasher, &user.view.name, password).await?;
                journal.write_ahead(|db| db.set_password(user.id, &hashed))?;
                Ok(answer)
            }
            UserCommand::ChangePassword { old, new } => {
                let user = self.find_user(&actor.name)?;
                if !hasher.verify(old, Some(user.password_hash)).await {
                    return Err(Failure::wrong_call("that is not your present password"));
                }
                let hashed = hasher.hash(new).await?;
                journal.write_ahead(|db| db.set_password(user.id, &hashed))?;
                done("Your password is changed. Sign in again with it.".into())
            }
            UserCommand::Remove { name } => {
                let user = self.other_user(actor, &name)?;
                journal.write_ahead(|db| db.remove_user(user.id))?;
                done(format!("{} is removed, and signed out.{}", user.view.name, self.keys_made_by(&user)?))
            }
        };
        self.access_changed();
        answer
    }

    fn find_user(&self, name: &str) -> Result<User, Failure> {
        let found = self.registry().journal.read(|db| db.user_named(&user_name(name)))?;
        let name = preview(name, LONGEST_NAME);
        found.ok_or_else(|| {
            Failure::wrong_call(format!("there is no user \"{name}\"; `mantisclaw user list` shows them"))
        })
    }

    /// So that nobody locks themselves out by a slip.
    fn other_user(&self, actor: &Actor, name: &str) -> Result<User, Failure> {
        let user = Some(self.find_user(name)?).filter(|user| user.view.name != actor.name);
        user.ok_or_else(|| Failure::wrong_call("that is you. Another admin, or the owner, can do it"))
    }

    /// A sentence to follow another, or nothing.
    fn keys_made_by(&self, user: &User) -> Result<String, Failure> {
        let keys = self.registry().journal.read(|db| db.api_keys())?;
        let theirs = keys.iter().filter(|key| key.created_by == user.view.name && key.revoked.is_none());
        let ids = theirs.map(|key| key.id.to_string()).collect::<Vec<_>>().join(", ");
        Ok(if ids.is_empty() { ids } else { format!(" The keys that they made work until you revoke them: {ids}.") })
    }

    pub(super) fn key(&self, actor: &Actor, command: KeyCommand) -> Answer {
        let (journal, now) = (&self.registry().journal, self.registry().clock.now());
        match command {
            KeyCommand::List => Ok(Response::Keys(journal.read(|db| db.api_keys())?)),
            KeyCommand::Create { role, name } => {
                let key = format!("{KEY_PREFIX}{}", random_key().map_err(Failure::new)?);
                let name = preview(&self.present().redactor.text(&name), LONGEST_NAME);
                // 256 random bits need no slow hash.
                let id = journal.write_ahead(|db| db.add_api_key(&hash(&key), &name, role, &actor.name, now))?;
                Ok(Response::Issued(Issued::Key { id, key, role }))
            }
            KeyCommand::Revoke { id } if journal.write_ahead(|db| db.revoke_api_key(id, now))? => {
                self.access_changed();
                done(format!("Key {id} is revoked."))
            }
            KeyCommand::Revoke { id } => {
                Err(Failure::wrong_call(format!("there is no key {id}; `mantisclaw key list` shows them")))
            }
        }
    }
}

/// Its hash, and the answer, which shows the password only if it was made here.
async fn new_password(hasher: &Hasher, name: &str, given: Option<String>) -> Result<(String, Response), Failure> {
    if let Some(password) = given {
        return Ok((hasher.hash(password).await?, Response::Done { message: format!("{name} can sign in with it.") }));
    }
    let password = generated()?;
    Ok((hasher.hash(password.clone()).await?, Response::Issued(Issued::Password { name: name.into(), password })))
}
