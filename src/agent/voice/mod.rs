//! The voice commands. What is said and answered is one conversation among the owner's others.

mod report;

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::Agent;
use super::dispatch::Answer;
use crate::home::voice::Speaker;
use crate::llm::{ModelError, Tag};
use crate::protocol::Problem;
use crate::protocol::chat::ToolCall;
use crate::protocol::command::Command;
use crate::protocol::conversation::ConversationCommand;
use crate::protocol::dispatcher::Actor;
use crate::protocol::run::{Cause, Order, Outcome, Wait};
use crate::protocol::view::{Failure, Response};
use crate::protocol::voice::{
    Audio, Change, Delivery, Heard, History, Intent, Persona, SPOKEN_CHARS, Said, Talked, VoiceCommand, VoiceView,
};
use crate::voice::intent::{self, Wish};
use crate::voice::{persona, wording};

/// Marks the conversation. Renamed, it is kept as any other, and a new one begins.
const TITLE: &str = "Spoken conversation";
/// For the model's verdict on a sentence, which is chat without one.
const PATIENCE: Duration = Duration::from_secs(45);

impl Agent {
    pub(super) async fn voice(self: &Arc<Self>, actor: &Actor, command: VoiceCommand) -> Answer {
        let journal = &self.registry().journal;
        let view = match command {
            VoiceCommand::Transcribe { audio } => VoiceView::Heard(Heard { text: self.hear(audio).await? }),
            VoiceCommand::Speak { text } => VoiceView::Spoken(self.say(&text).await?),
            VoiceCommand::Persona => VoiceView::Persona(self.stored_persona().map_err(Failure::new)?),
            VoiceCommand::Configure(change) => VoiceView::Persona(self.change_persona(change)?),
            VoiceCommand::Greeting => VoiceView::Greeting(self.delivery(&self.greeting()?)),
            VoiceCommand::Talk { said, speak } => VoiceView::Talked(self.talk(actor, said, speak).await?),
            VoiceCommand::History { limit } => VoiceView::History(journal.read(|db| {
                let conversation = db.conversation_titled(TITLE)?;
                let turns = conversation.map(|id| db.turns(id, 0, limit)).transpose()?;
                Ok(History { conversation, turns: turns.unwrap_or_default() })
            })?),
            VoiceCommand::Clear => {
                if let Some(id) = journal.read(|db| db.conversation_titled(TITLE))? {
                    self.conversation(ConversationCommand::Delete { id }).await?;
                }
                return Ok(Response::Done { message: "The spoken conversation is cleared.".into() });
            }
        };
        Ok(Response::Voice(view))
    }

    pub(super) fn stored_persona(&self) -> Result<Persona, Problem> {
        persona::load(self.registry().live.home(), &self.present().latest.name)
    }

    /// A broken file does not strike it dumb.
    fn persona(&self) -> Persona {
        let stored = self.stored_persona().inspect_err(|problem| tracing::warn!("{problem}"));
        stored.unwrap_or_else(|_| persona::usual(&self.present().latest.name))
    }

    fn change_persona(&self, mut change: Change) -> Result<Persona, Failure> {
        let present = self.present();
        change.name.iter_mut().chain(&mut change.personality).for_each(|text| present.redactor.scrub(text));
        persona::change(self.registry().live.home(), &present.latest.name, &change)
    }

    async fn hear(&self, audio: Audio) -> Result<String, Failure> {
        self.speech.transcribe(&self.present(), audio).await
    }

    async fn say(&self, text: &str) -> Result<Audio, Failure> {
        if text.chars().count() > SPOKEN_CHARS {
            return Err(Failure::wrong_call(format!("{SPOKEN_CHARS} characters are spoken at most. Send it in parts")));
        }
        let delivery = self.delivery(text);
        if !delivery.text.contains(char::is_alphanumeric) {
            return Err(Failure::wrong_call("the text has no words to speak"));
        }
        self.speech.speak(&self.present(), &delivery).await
    }

    fn delivery(&self, markdown: &str) -> Delivery {
        let (present, persona) = (self.present(), self.persona());
        let voice = &present.config.settings.voice;
        let is_chosen = [&voice.tts.base_url, &voice.tts.female, &voice.tts.male].iter().any(|named| named.is_some());
        Delivery {
            text: wording::within_limit(wording::speakable(&present.redactor.text(markdown))),
            voice_type: persona.voice_type,
            rate: persona.speech_speed.rate(),
            language: voice.language.clone(),
            by_browser: voice.tts.backend == Speaker::Auto && !is_chosen,
        }
    }

    async fn talk(self: &Arc<Self>, actor: &Actor, said: Said, speak: bool) -> Result<Talked, Failure> {
        let heard = match said {
            Said::Text(text) if text.trim().is_empty() => return Err(Failure::wrong_call("the text is empty")),
            Said::Text(text) => text,
            Said::Audio(audio) => self.hear(audio).await?,
        };
        let heard = self.present().redactor.text(heard.trim()).into_owned();
        let (mut intent, mut run, mut reply) = (None, None, "I heard nothing.".to_owned());
        if !heard.is_empty() {
            let (kind, order) = self.understand(actor, &heard).await?;
            let id = self.runtime.launch(order, false).map_err(Failure::new)?;
            self.runtime.settled(id).await;
            let over = self.find_run(id)?;
            reply = match (over.wait, over.outcome) {
                (Some(Wait::Owner { question, .. }), _) => format!("I need your answer in the inbox: {question}"),
                (None, Outcome::Quiet) if over.summary.is_empty() => "There was nothing to do.".into(),
                _ => over.summary,
            };
            (intent, run) = (Some(kind), Some((id, over.outcome)));
        }
        let (speech, (run, outcome)) = (self.delivery(&reply), run.unzip());
        // The work is done, so its answer is given even without a voice.
        let spoken = if speak { Some(self.speech.speak(&self.present(), &speech).await) } else { None };
        let audio_error = spoken.as_ref().and_then(|spoken| spoken.as_ref().err()).map(ToString::to_string);
        Ok(Talked { heard, intent, run, outcome, reply, speech, audio: spoken.and_then(Result::ok), audio_error })
    }

    /// The run that answers. Where code has the answer, that run calls no model.
    async fn understand(self: &Arc<Self>, actor: &Actor, heard: &str) -> Result<(Intent, Order), Failure> {
        let (agenda, persona) = (self.usable(None)?.name.clone(), self.persona());
        let mut order = Order { agenda, cause: Cause::Owner, task: heard.into(), ..Order::by(actor) };
        let answer = |summary: String| {
            let args = json!({ "status": "done", "summary": summary });
            Some(ToolCall { name: "finish".into(), args, ..ToolCall::default() })
        };
        let (wish, is_sure) = match intent::by_rules(heard, &persona) {
            Some(wish) => (wish, true),
            None => (self.classify(heard, &persona).await, false),
        };
        let intent = match wish {
            Wish::Identity(change) => {
                actor.permit(&Command::Voice(VoiceCommand::Configure(change.clone())))?;
                order.plan = answer(wording::confirmation(&change, &self.change_persona(change.clone())?));
                Intent::Identity
            }
            Wish::System(topic) if is_sure || intent::is_question(heard) => {
                order.plan = answer(self.report(topic).await?);
                Intent::System
            }
            // It may be a task after all, or in another language, so a model gets the facts and keeps its tools.
            Wish::System(topic) => {
                order.manner = format!("{}\nTrue now: {}", wording::manner(&persona), self.report(topic).await?);
                Intent::System
            }
            Wish::Chat => {
                order.manner = wording::manner(&persona);
                Intent::Chat
            }
        };
        let registry = self.registry();
        order.conversation = Some(registry.journal.write(|db| match db.conversation_titled(TITLE)? {
            Some(id) => Ok(id),
            None => db.begin_conversation(TITLE, registry.clock.now()),
        })?);
        Ok((intent, order))
    }

    /// If the model is down or the budget is spent, the chat's run says so.
    async fn classify(&self, heard: &str, persona: &Persona) -> Wish {
        let (registry, present) = (self.registry(), self.present());
        let chat = &present.identity.chat;
        let Ok([day, own, _]) = registry.limits(&present, chat, &Order::default(), 0) else { return Wish::Chat };
        let purse = |quote| {
            let room = day.room(&quote).and_then(|in_day| Ok(in_day.min(own.room(&quote)?).min(quote.reply)));
            room.map_err(ModelError::OverBudget)
        };
        let (model, tag) =
            (registry.live.model(&present, chat), Tag { run: None, agenda: chat.name.clone(), purpose: "classify" });
        match tokio::time::timeout(PATIENCE, model.complete_within(&purse, intent::request(heard), &tag, &|_| {})).await
        {
            Ok(Ok(reply)) => intent::from_reply(&reply.text, heard, persona),
            _ => Wish::Chat,
        }
    }
}
