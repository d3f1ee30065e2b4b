//! Setting chat apps up, and starting the run for a message that came through one.

use chrono::TimeDelta;

use super::Agent;
use super::dispatch::Answer;
use crate::identity::{ACCOUNT, Trust, edit};
use crate::protocol::Problem;
use crate::protocol::channel::{ChannelCommand, ChannelView, Pairing, Platform, Way};
use crate::protocol::conversation::Upload;
use crate::protocol::run::Order;
use crate::protocol::view::{Failure, Response};

const PAIRING_TIME: TimeDelta = TimeDelta::hours(1);
/// Without the ones that look alike. There are 32, so a random byte picks one evenly.
const CODE_LETTERS: &[u8; 32] = b"ABCDEFGHJKLMNPQRSTUVWXYZ23456789";

impl Agent {
    pub(super) fn channel(&self, command: ChannelCommand) -> Answer {
        match command {
            ChannelCommand::Add { name } => self.add_channel(name).map(Response::Pairing),
            ChannelCommand::List => Platform::ALL
                .into_iter()
                .map(|name| self.channel_view(name))
                .collect::<Result<_, _>>()
                .map(Response::Channels),
            ChannelCommand::Remove { name } => {
                self.switch_channel(name, None)?;
                self.registry().journal.write(|db| {
                    db.end_pairing(name)?;
                    db.unsent(name)?.iter().try_for_each(|unsent| db.drop_parcel(unsent.id))
                })?;
                Ok(Response::Done { message: format!("{} is off.", name.title()) })
            }
        }
    }

    /// The tokens are in `.env` by now: no command carries one.
    fn add_channel(&self, name: Platform) -> Result<Pairing, Failure> {
        let (present, registry) = (self.present(), self.registry());
        let (account, variables) = (present.bot_account(name), present.token_names(name));
        if let Some(missing) = variables.iter().find(|variable| present.config.secret(variable).is_none()) {
            return Err(Failure::new(format!("{missing} is not set. Put the token into .env under that name")));
        }
        if present.latest.directory.accounts.get(&account).is_none() {
            let credential = format!(".env:{}", variables[0]);
            let add = |source: &str| Ok(edit::add_entry(source, &account, &[("credential", &credential)]));
            registry.live.store.edit(ACCOUNT, add).map_err(Failure::new)?;
        }
        self.switch_channel(name, Some(&account))?;
        self.present().line(name).map_err(Failure::new)?;
        let mut random = [0; 8];
        getrandom::fill(&mut random).map_err(Failure::new)?;
        let code = random.iter().map(|byte| char::from(CODE_LETTERS[usize::from(byte % 32)])).collect();
        let pairing = Pairing { name, code, lapses: registry.clock.now() + PAIRING_TIME };
        registry.journal.write(|db| db.begin_pairing(&pairing))?;
        Ok(pairing)
    }

    fn switch_channel(&self, name: Platform, account: Option<&str>) -> Result<(), Failure> {
        if self.present().channel_account(name) != account {
            self.registry().live.home().switch_channel(name, account).map_err(Failure::new)?;
            self.runtime.poke();
        }
        if self.present().channel_account(name) == account {
            return Ok(());
        }
        Err(Failure::new(format!(
            "channels.{name}.account is set by a variable, which overrules config/local.yaml, or that file has a fault \
             (`mantisclaw check` shows it)"
        )))
    }

    fn channel_view(&self, name: Platform) -> Result<ChannelView, Failure> {
        let (present, now) = (self.present(), self.registry().clock.now());
        let trusted = |trust| {
            let contacts = present.contacts_on(&present.latest, name);
            contacts.filter(|contact| contact.trust == trust).map(|contact| contact.id.clone()).collect()
        };
        let (code, unsent) = self.registry().journal.read(|db| Ok((db.pairing_code(name, now)?, db.unsent(name)?)))?;
        let problem = self.channel_problems(name).into_iter().next();
        Ok(ChannelView {
            name,
            account: present.channel_account(name).map(Into::into),
            owners: trusted(Trust::Max),
            guests: trusted(Trust::High),
            pairing: code.is_some(),
            waiting: unsent.len(),
            problem: problem.map(|problem| problem.to_string()),
        })
    }

    /// Starts the run that answers `order.message`. Once the agent is closing, the message waits for its next start.
    pub fn answer_message(&self, order: Order, uploads: &[Upload]) -> Result<(), Failure> {
        if self.runtime.is_stopping() {
            return Ok(());
        }
        let order =
            Order { agenda: self.usable(None)?.name.clone(), attachments: self.save_uploads(uploads)?, ..order };
        self.runtime.launch(order, false).map(drop).map_err(Failure::new)
    }

    pub fn channel_problems(&self, platform: Platform) -> Vec<Problem> {
        self.runtime.channel_problems(&self.present(), platform)
    }

    /// Puts a channel's trouble among the problems, or takes it out.
    pub fn note_trouble(&self, platform: Platform, way: Way, problem: Option<Problem>) {
        self.runtime.note_trouble(platform, way, problem);
    }
}
