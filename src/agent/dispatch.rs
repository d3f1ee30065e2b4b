//! Every command, from whichever face, is carried out here.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Access, Agent};
use crate::identity::Agenda;
use crate::journal::{self, JobRef, Ruling};
use crate::protocol::RunId;
use crate::protocol::chat::ToolCall;
use crate::protocol::command::{AgendaCommand, Command, Span, ToolCommand};
pub use crate::protocol::dispatcher::Answer;
use crate::protocol::dispatcher::{Actor, Dispatcher, Events};
use crate::protocol::effect::Effect;
use crate::protocol::run::{Cause, Order, effects};
use crate::protocol::text::near_miss;
use crate::protocol::view::{Failure, Response, SoulView, ToolView};
use crate::registry::{Caller, Present, poll};

#[async_trait]
impl Dispatcher for Agent {
    async fn carry_out(self: Arc<Self>, actor: &Actor, command: Command) -> Answer {
        self.audited(actor, command, |command| self.obey(actor, command)).await
    }

    fn listen(&self, after: Option<u64>) -> Events {
        Box::pin(self.events(after))
    }
}

impl From<journal::Error> for Failure {
    fn from(error: journal::Error) -> Self {
        Self::new(error)
    }
}

pub(super) fn done(message: String) -> Answer {
    Ok(Response::Done { message })
}

/// As the files on disk have it now. Without a name, the owner's chat.
pub(super) fn find_agenda(present: &Present, name: Option<&str>) -> Result<Arc<Agenda>, Failure> {
    let Some(name) = name else { return Ok(present.latest.chat.clone()) };
    present.latest.agenda(name).cloned().ok_or_else(|| {
        let hint = near_miss(name, present.latest.agendas.iter().map(|agenda| agenda.name.as_str()), 3);
        let hint =
            hint.map_or("`mantisclaw agenda list` shows them".into(), |hint| format!("Did you mean \"{hint}\"?"));
        Failure::wrong_call(format!("there is no agenda \"{name}\". {hint}"))
    })
}

impl Agent {
    /// As the owner.
    pub async fn dispatch(self: &Arc<Self>, command: Command) -> Answer {
        self.clone().carry_out(&Actor::owner(), command).await
    }

    async fn obey(self: &Arc<Self>, actor: &Actor, command: Command) -> Answer {
        if command.acts() && !command.downloads() && matches!(self.access, Access::Read) {
            return Err(Failure::new("this command needs the home's lock"));
        }
        let (journal, now) = (&self.registry().journal, self.registry().clock.now());
        match command {
            Command::Check { model } => self.check(model).await,
            Command::Desk(command) => self.desk(command).await,
            Command::Voice(command) => self.voice(actor, command).await,
            Command::Fleet(command) => self.fleet()?.obey(actor, command).await,
            Command::To { agent, command } => match *command {
                // Whichever agent is meant, it is the hub that lets people in.
                Command::User(command) => self.user(actor, command).await,
                Command::Key(command) => self.key(actor, command),
                command => self.fleet()?.reach(&agent)?.carry_out(actor, command).await,
            },
            Command::Shared(command) => self.registry().shared_memory()?.carry_out(Some(actor), command).await,
            Command::Vitals => self.vitals().map(Response::Vitals),
            Command::Assign(assignment) => self.assign(actor, assignment),
            Command::Withdraw { key } => self.withdraw(&key).await,
            Command::Tick => self.tick().await,
            Command::Ask { text, level } => self.ask(actor, text, level).await,
            Command::Chat(chat) => self.chat(actor, chat).await,
            Command::Conversation(command) => self.conversation(command).await,
            Command::Webhook { name, body, delivery } => self.webhook(&name, &body, delivery.as_deref()),
            Command::Status => Ok(Response::Status(self.status(false).await?)),
            Command::Soul { agenda } => self.soul(agenda.as_deref()).await,
            Command::Agenda(AgendaCommand::List) => Ok(Response::Agendas(self.status(true).await?.agendas)),
            Command::Agenda(AgendaCommand::Next { name, from, count }) => {
                self.next_times(&name, from.as_deref(), count.into())
            }
            Command::Agenda(AgendaCommand::Run { name, dry_run }) => self.run_agenda(&name, dry_run).await,
            Command::Runs { agenda, limit } => self.runs(agenda.as_deref(), limit.unwrap_or(u32::MAX)),
            Command::Why { run } => Ok(Response::Why(self.why(run)?)),
            Command::Undo { run, force } => self.undo(actor, run, force).await,
            Command::Cancel { run } => self.cancel(run).await,
            Command::Approvals => Ok(Response::Approvals(journal.read(|db| db.pending_approvals(now))?)),
            Command::Approve { id, span } => self.rule(id, &Ruling::Approved, span),
            Command::Deny { id } => self.rule(id, &Ruling::Denied, Span::Once),
            Command::Answer { id, text } => {
                self.rule(id, &Ruling::Answered(self.present().redactor.text(&text).into()), Span::Once)
            }
            Command::Skill(command) => self.skill(actor, command).await,
            Command::Plugin(command) => self.plugin(command).await,
            Command::User(command) => self.user(actor, command).await,
            Command::Key(command) => self.key(actor, command),
            Command::Audit(query) => self.audit(query).await,
            Command::Workflow(command) => self.workflow(actor, command).await,
            Command::Memory(command) => self.memory(command).await,
            Command::Grants => Ok(Response::Grants(journal.read(|db| db.grants())?)),
            Command::Revoke { id } if journal.write(|db| db.revoke(id))? => {
                done(format!("Permission {id} is withdrawn."))
            }
            Command::Revoke { id } => {
                Err(Failure::wrong_call(format!("there is no permission {id}; `mantisclaw grants` shows them")))
            }
            Command::Messages { limit } => Ok(Response::Messages(journal.read(|db| db.letters(now, limit))?)),
            Command::Channel(command) => self.channel(command),
            Command::Model(command) => self.model(command).await,
            Command::Tool(ToolCommand::List) => Ok(self.tools()),
            Command::Tool(ToolCommand::Call { name, args, agenda }) => {
                self.call_tool(actor, name, args, agenda.as_deref()).await
            }
        }
    }

    async fn tick(&self) -> Answer {
        let runs = self.runtime.work_off().await.map_err(Failure::new)?;
        let runs = runs.into_iter().map(|id| self.run_view(&self.find_run(id)?)).collect::<Result<_, _>>()?;
        Ok(Response::Ticked { runs, problems: self.status(false).await?.problems })
    }

    /// A held agenda's rights are in doubt, so nothing runs under them.
    pub(super) fn usable(&self, name: Option<&str>) -> Result<Arc<Agenda>, Failure> {
        let present = self.present();
        let agenda = find_agenda(&present, name)?;
        if agenda.held {
            let problems = &present.latest.problems;
            let own = problems.iter().find(|problem| problem.file == agenda.file && problem.line >= Some(agenda.line));
            let cause = own.or(problems.first()).map(ToString::to_string).unwrap_or_default();
            return Err(Failure::new(format!("\"{}\" is on hold: {cause}", agenda.name)));
        }
        Ok(agenda)
    }

    async fn ask(&self, actor: &Actor, text: String, level: Option<u8>) -> Answer {
        if text.trim().is_empty() {
            return Err(Failure::wrong_call("there is no text to ask"));
        }
        let order = Order {
            agenda: self.usable(None)?.name.clone(),
            cause: Cause::Owner,
            task: text,
            level,
            ..Order::by(actor)
        };
        Ok(Response::Answered(self.why(self.runtime.perform(order, false).await.map_err(Failure::new)?)?))
    }

    async fn run_agenda(&self, name: &str, rehearsal: bool) -> Answer {
        let agenda = self.usable(Some(name))?;
        if !agenda.has_work() || agenda.name == self.present().latest.chat.name {
            return Err(Failure::new(format!("\"{}\" has nothing to run", agenda.name)));
        }
        for source in poll::watched(&agenda) {
            self.registry().poll(&self.present(), &agenda, &source).await.map_err(Failure::new)?;
        }
        let order = Order { agenda: agenda.name.clone(), rehearsal, ..Order::default() };
        Ok(Response::Ran(self.why(self.runtime.perform(order, true).await.map_err(Failure::new)?)?))
    }

    /// One call as a run of its own, so that it is journalled and can be undone. One that did nothing leaves no run.
    pub(super) async fn perform_call(
        &self,
        actor: &Actor,
        agenda: &Agenda,
        cause: Cause,
        name: String,
        args: Value,
    ) -> Answer {
        let plan = Some(ToolCall { name, args, ..ToolCall::default() });
        let order = Order { agenda: agenda.name.clone(), cause, plan, ..Order::by(actor) };
        let id = self.runtime.perform(order, false).await.map_err(Failure::new)?;
        let why = self.why(id)?;
        self.registry().journal.write(|db| {
            let idle =
                !why.run.outcome.is_open() && why.run.tokens == 0 && !effects(&db.all_steps(id)?).any(Effect::is_real);
            if idle { db.forget_run(id) } else { Ok(()) }
        })?;
        Ok(Response::Answered(why))
    }

    async fn call_tool(&self, actor: &Actor, name: String, args: Value, agenda: Option<&str>) -> Answer {
        self.perform_call(actor, &*self.usable(agenda)?, Cause::Tool, name, args).await
    }

    async fn undo(&self, actor: &Actor, id: RunId, force: bool) -> Answer {
        let run = self.find_run(id)?;
        if run.order.rehearsal {
            return Err(Failure::new(format!("run {id} was a rehearsal, and changed nothing")));
        }
        if run.outcome.is_open() {
            return Err(Failure::new(format!(
                "run {id} is still {}; `mantisclaw cancel {id}` ends it first",
                run.outcome
            )));
        }
        let present = self.present();
        let agenda = present.latest.agenda(&run.order.agenda).unwrap_or(&present.latest.chat);
        self.perform_call(actor, agenda, Cause::Undo(id), "undo".into(), json!({ "run": id, "force": force })).await
    }

    async fn cancel(&self, id: RunId) -> Answer {
        let outcome = self.find_run(id)?.outcome;
        if !outcome.is_open() {
            return Err(Failure::new(format!("run {id} is over already: it ended {outcome}")));
        }
        self.runtime.cancel(id).await?;
        done(format!("Run {id} ended {}. `mantisclaw undo {id}` takes back what it did.", self.find_run(id)?.outcome))
    }

    fn rule(&self, id: i64, ruling: &Ruling, span: Span) -> Answer {
        let (journal, now) = (&self.registry().journal, self.registry().clock.now());
        let Some(asked) = journal.read(|db| db.asked(id))?.filter(|asked| asked.is_pending(now)) else {
            return Err(Failure::new(format!(
                "request {id} is not waiting; `mantisclaw approvals` shows those that are"
            )));
        };
        // Words such as "no" must never count as an approval.
        if matches!(ruling, Ruling::Answered(_)) && !asked.is_question() {
            return Err(Failure::wrong_call(format!("request {id} is a call, not a question; approve or deny it")));
        }
        let run = self.find_run(asked.approval.run)?;
        journal.write(|db| {
            if span != Span::Once && !asked.is_question() {
                let job = JobRef { agenda: run.order.agenda_id, key: &run.order.job };
                db.grant(job, span == Span::Always, &asked.approval.tool, &asked.subject)?;
            }
            db.rule(id, ruling)
        })?;
        self.runtime.poke();
        done(format!("Run {} goes on at the next tick.", run.id))
    }

    async fn soul(&self, name: Option<&str>) -> Answer {
        let present = self.registry().live.refresh(true).0;
        let agenda = find_agenda(&present, name)?;
        let soul = present.latest.soul(&agenda);
        let caller = Caller {
            order: Order { agenda: agenda.name.clone(), cause: Cause::Manual, ..Order::default() },
            room: usize::MAX,
            ..Caller::default()
        };
        let context =
            self.registry().as_runtime(&caller, "load_context_always", json!({})).await.map_err(Failure::new)?;
        Ok(Response::Soul(SoulView {
            tools: self.registry().offered(&present, &agenda, &[]).iter().map(|entry| entry.spec.name.into()).collect(),
            text: present.redactor.text(format!("{}\n\n{context}", soul.text).trim()).into(),
            name: soul.name,
            hash: soul.hash,
            accounts: soul.accounts,
            contacts: soul.contacts,
            nodes: soul.nodes,
        }))
    }

    fn tools(&self) -> Response {
        let view = |entry: &crate::registry::Entry| ToolView {
            name: entry.spec.name.into(),
            group: entry.spec.names()[1].into(),
            level: entry.spec.level as u8,
            description: entry.def.description.clone(),
            parameters: entry.def.parameters.clone(),
        };
        // A server is not started just to be listed.
        let server = |name: &String| ToolView {
            name: format!("{name}__*"),
            group: name.clone(),
            level: 3,
            description: format!("An MCP server; load_tools with \"{name}\" lists its tools."),
            parameters: Value::Null,
        };
        Response::Tools(
            self.registry()
                .available()
                .map(view)
                .chain(self.present().config.settings.mcp_servers.keys().map(server))
                .collect(),
        )
    }
}
