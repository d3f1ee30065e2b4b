//! What a sentence asks for. Rules settle the usual wordings for free; a model is asked only where they cannot.

use regex::{Captures, RegexBuilder};
use serde_json::{Value, json};
use strum::VariantNames;

use crate::llm::Request;
use crate::protocol::chat::{Message, Reply};
use crate::protocol::voice::{Change, Persona, Speed, VoiceType};

#[derive(Clone, Debug, PartialEq)]
pub enum Wish {
    Identity(Change),
    System(Topic),
    Chat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Topic {
    Project,
    Workpapers,
    Health,
    Today,
    Approvals,
    Agendas,
    Tokens,
    #[strum(serialize = "who_are_you")]
    Persona,
}

/// Anything longer is a message, whatever words it has.
const LONGEST: usize = 200;

/// Each must match a whole clause, so that "add a milestone to the current project" is left alone.
const RULES: [(&str, &str); 21] = [
    ("rename", r"(?:call|name|rename) yourself(?: to| as)? (NAME)"),
    (
        "rename",
        r"(?:your (?:new )?name is|(?:change|set) your name to|you(?:'re| are)(?: now)? called)(?: now)? (NAME)",
    ),
    ("rename", r"(?:i'll|i will|let me) call you (NAME)"),
    ("rename", r"(?:nenne? dich|du hei(?:ß|ss)t|dein name ist)(?: ab)?(?: jetzt| sofort)? (NAME)"),
    (
        "male_voice",
        r"(?:SWITCH (?:male|mail|man's|masculine) voice|(?:change|set|make) your voice(?: to)? (?:male|mail))",
    ),
    ("male_voice", r"(?:sprich mit|nimm|benutze)(?: eine[rn]?)? männliche[rn]? stimme"),
    ("female_voice", r"(?:SWITCH (?:female|woman's|feminine) voice|(?:change|set|make) your voice(?: to)? female)"),
    ("female_voice", r"(?:sprich mit|nimm|benutze)(?: eine[rn]?)? weibliche[rn]? stimme"),
    ("faster", r"(?:TALK (?:faster|fast|quicker|(?:more )?quickly|schneller|schnell)|speed up|TOO slow(?:ly)?)"),
    ("slower", r"(?:TALK (?:slower|slow|(?:more )?slowly|langsamer|langsam)|slow down|TOO (?:fast|quickly))"),
    ("normal_speed", r"TALK (?:normally|normal|at (?:a |your )?(?:normal|usual) (?:speed|pace))"),
    (
        "personality",
        r"(?:(?:change|set) your personality to|your personality is(?: now)?|deine persönlichkeit ist) (.+)",
    ),
    (
        "personality",
        r"(?:be|sei) ((?:a (?:bit|little) )?(?:more|less|mehr|weniger|etwas) [^ ]+(?: (?:and|und) (?:more |less )?[^ ]+)?)",
    ),
    (
        "project",
        r"(?:(?:in |on )?(?:which|what) project (?:are we|am i|are you|is (?:this|active|open))(?: in| on| working on)?|WHAT (?:current |active )?project(?: status)?|(?:in|an) welchem projekt (?:sind|arbeiten) wir|what are we working on)",
    ),
    (
        "workpapers",
        r"(?:(?:which|what|how many) work ?papers? (?:is|are)(?: still)? open|WHAT (?:current|open) work ?papers?|welche work ?papers? sind offen)",
    ),
    (
        "health",
        r"(?:(?:WHAT )?(?:system |runtime |current )?(?:status|health)(?: report)?|is everything (?:ok|okay|all right|running)|(?:are there )?any problems|wie ist (?:der|dein) status)",
    ),
    (
        "today",
        r"(?:what (?:did you do|have you done|happened|did we do|have we done) today|was hast du heute (?:gemacht|getan))",
    ),
    (
        "approvals",
        r"(?:(?:is|does) anything (?:wait|waiting) for (?:me|approval)|(?:are there )?any (?:open |pending )?approvals|what(?:'s| is) waiting for me)",
    ),
    (
        "agendas",
        r"(?:WHAT agendas|(?:which|what|how many) agendas (?:do (?:you|we|i) have|are there|are running)|what(?:'s| is) (?:on your agenda|due next))",
    ),
    ("tokens", r"how many tokens (?:have|did) (?:you|we) (?:used?|spen[dt])(?: today)?"),
    ("who_are_you", r"(?:what(?:'s| is) your name|who are you|wie hei(?:ß|ss)t du)"),
];
const SHORTHAND: [(&str, &str); 5] = [
    ("TOO", r"you(?:'re| are)? (?:speak|talk)(?:ing)?(?: way| much| a bit)? too"),
    ("NAME", r"[^ ]+(?: [^ ]+){0,2}?"),
    ("SWITCH", r"(?:use|switch to|change to|(?:speak|talk) (?:with|in))(?: an?| the| your)?"),
    ("TALK", r"(?:speak|talk|sprich|rede)(?: a(?: little)? bit| a little| bitte| etwas)*"),
    ("WHAT", r"(?:what(?:'s| is| are)|tell me|give me|list)(?: the| your| our| my| a)?"),
];
const BEFORE: &str =
    r"(?:(?:hey|hi|hello|ok|okay|so|now|please|bitte|from now on|(?:can|could|would|will) you|i want you to) )*";
const AFTER: &str =
    r"(?: (?:please|bitte|thanks|thank you|now|right now|from now on|at the moment|currently|again|gerade))*";
/// "I'll call you later" names nobody.
const NO_NAME: &str =
    r"^(?:back|later|soon|tomorrow|tonight|again|when|in|at|on|after|if|a|an|not|what|nice|funny|weird|cool)\b";

/// Words of the assistant or its state, which make a sentence worth a model's look.
const CUES: &str = r"\b(?:yourself|(?:go|went) by|voice|your (?:name|personality|tone|speed)|(?:speak|talk|sound)(?:ing)?|projects?|milestones?|work ?papers?|agendas?|approvals?|tokens|heartbeat)\b";
/// With none of these, a sentence is likely in a language that the cues miss.
const ENGLISH: &str =
    r"\b(?:the|is|are|you|your|it|to|of|and|for|my|what|how|this|that|please|hello|hi|thanks|yes|no|good|tell|i)\b";

const CHANGES: [&str; 7] = ["rename", "male_voice", "female_voice", "faster", "slower", "normal_speed", "personality"];
const PROMPT: &str = "Sort what a person said to their voice assistant. Most of it is chat: any task, any talk. \
    rename, male_voice, female_voice, faster, slower, normal_speed and personality change the assistant itself. \
    project, workpapers, health, today, approvals, agendas, tokens and who_are_you ask about its own state. \
    Reply as JSON. value is the new name or personality, in the person's words, and otherwise empty.";
const EXAMPLES: [[&str; 3]; 7] = [
    ["Write a note about the project meeting.", "chat", ""],
    ["I think Robin would suit you as your name.", "rename", "Robin"],
    ["How far along is our project?", "project", ""],
    ["Let's talk about dinner.", "chat", ""],
    ["Hablas demasiado rápido.", "slower", ""],
    ["I'd like you to sound cheerful and witty.", "personality", "cheerful and witty"],
    ["Quel temps fait-il à Lyon ?", "chat", ""],
];

/// Compiled for each use: a sentence is rare, and the daemon should not keep them.
fn find<'a>(pattern: &str, text: &'a str) -> Option<Captures<'a>> {
    RegexBuilder::new(pattern).case_insensitive(true).build().expect("the pattern is well formed").captures(text)
}

/// Its words, without the marks that a transcript sets as it likes, and without the name that it begins with.
fn bare(said: &str, name: &str) -> String {
    let said = said.replace('’', "'").replace(|c: char| !c.is_alphanumeric() && !"'-".contains(c), " ");
    let mut words: Vec<_> = said.split_whitespace().map(|word| word.trim_matches('\'')).collect();
    if let Some(at) = words.iter().take(2).position(|word| word.eq_ignore_ascii_case(name)) {
        words.remove(at);
    }
    words.join(" ")
}

/// None if only a model can tell.
pub fn by_rules(said: &str, now: &Persona) -> Option<Wish> {
    if said.chars().count() > LONGEST {
        return Some(Wish::Chat);
    }
    let said = bare(said, &now.name);
    let rules = RULES.map(|(_, rule)| {
        let rule = SHORTHAND.iter().fold(rule.to_owned(), |rule, (short, long)| rule.replace(short, long));
        format!("^{BEFORE}{rule}{AFTER}$")
    });
    let clause = |clause: &str| {
        RULES.iter().zip(&rules).find_map(|((label, _), rule)| {
            wish(label, find(rule, clause)?.get(1).map_or("", |value| value.as_str()), now)
        })
    };
    let together = |all: Change, part: &str| match clause(part)? {
        Wish::Identity(one) => Some(Change {
            name: one.name.or(all.name),
            voice_type: one.voice_type.or(all.voice_type),
            personality: one.personality.or(all.personality),
            speech_speed: one.speech_speed.or(all.speech_speed),
        }),
        _ => None,
    };
    let parts: Vec<_> = said.split(" and ").flat_map(|part| part.split(" und ")).collect();
    let several = (parts.len() > 1).then(|| parts.into_iter().try_fold(Change::default(), together)).flatten();
    let is_plain_chat = || find(CUES, &said).is_none() && (find(ENGLISH, &said).is_some() || !said.contains(' '));
    several.map(Wish::Identity).or_else(|| clause(&said)).or_else(|| is_plain_chat().then_some(Wish::Chat))
}

/// It asks for a fact, in English, and for nothing to be done.
pub fn is_question(said: &str) -> bool {
    find(r"^(?:how|what|which|where|when|is|are|did|has|have)\b[^.!?]*\??$", said).is_some()
}

/// One choice from a flat list, after examples: that much a small model does well.
pub fn request(said: &str) -> Request {
    let examples = EXAMPLES.iter().flat_map(|[said, intent, value]| {
        let text = json!({ "intent": intent, "value": value }).to_string();
        [Message::User((*said).into()), Message::Assistant(Reply { text, ..Reply::default() })]
    });
    let messages = [Message::System(PROMPT.into())].into_iter().chain(examples).chain([Message::User(said.into())]);
    let labels = [&["chat"][..], &CHANGES, Topic::VARIANTS].concat();
    let schema = json!({
        "type": "object", "required": ["intent", "value"], "additionalProperties": false,
        "properties": { "intent": { "type": "string", "enum": labels }, "value": { "type": "string" } },
    });
    Request { messages: messages.collect(), schema: Some(schema), max_tokens: Some(60), ..Request::default() }
}

/// What makes no sense is chat, and so is a name or a personality that was not said.
pub fn from_reply(reply: &str, said: &str, now: &Persona) -> Wish {
    let object = reply.find('{').zip(reply.rfind('}')).and_then(|(start, end)| reply.get(start..=end));
    let verdict: Value = object.and_then(|object| serde_json::from_str(object).ok()).unwrap_or_default();
    let [label, value] = ["intent", "value"].map(|key| verdict[key].as_str().unwrap_or_default().trim());
    let was_said = said.to_lowercase().contains(&value.to_lowercase());
    wish(label, if was_said { value } else { "" }, now).unwrap_or(Wish::Chat)
}

fn wish(label: &str, value: &str, now: &Persona) -> Option<Wish> {
    let mut change = Change::default();
    match (label, now.speech_speed) {
        ("rename" | "personality", _) if value.is_empty() => return None,
        ("rename", _) if find(NO_NAME, value).is_some() || value.split(' ').count() > 3 => return None,
        ("rename", _) => {
            let (first, rest) = value.split_at(value.ceil_char_boundary(1));
            change.name = Some(first.to_uppercase() + rest);
        }
        ("personality", _) => change.personality = Some(value.into()),
        ("male_voice", _) => change.voice_type = Some(VoiceType::Male),
        ("female_voice", _) => change.voice_type = Some(VoiceType::Female),
        ("normal_speed", _) | ("faster", Speed::Slow) | ("slower", Speed::Fast) => {
            change.speech_speed = Some(Speed::Normal);
        }
        ("faster", _) => change.speech_speed = Some(Speed::Fast),
        ("slower", _) => change.speech_speed = Some(Speed::Slow),
        (topic, _) => return topic.parse().ok().map(Wish::System),
    }
    Some(Wish::Identity(change))
}
