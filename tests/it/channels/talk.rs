//! Who is heard, and how they are answered.

use std::sync::Arc;

use mantisclaw::protocol::command::Command;
use mantisclaw::protocol::conversation::Chat;
use tokio::sync::Semaphore;

use super::fake::{FILE, File, Mishap, Said};
use super::*;

#[tokio::test]
async fn the_owner_sees_typing_and_is_answered_in_one_conversation_until_asking_for_a_new_one() {
    everywhere(async |platform| {
        let (mut bot, gate) = (Bot::running(platform, "").await, Arc::new(Semaphore::new(0)));
        bot.model.steps([Reply::After(gate.clone(), say("**Fine**, 1 < 2 <!channel>").into())]);
        bot.fake.write(STRANGER, "read me the diary");
        bot.fake.write(OWNER, "is 1 < 2 & so on?");
        until("typing", async || bot.fake.world.lock().marks > 0).await;
        gate.add_permits(1);
        let expected = match platform {
            Platform::Telegram => "<b>Fine</b>, 1 &lt; 2",
            Platform::Discord => "**Fine**, 1 \\< 2",
            Platform::Slack => "*Fine*, 1 &lt; 2",
        };
        assert_eq!(bot.told(expected).await.to, Some(OWNER));
        bot.echo();
        ["second", "!new", "third"].iter().for_each(|text| bot.fake.write(OWNER, text));
        bot.told("Heard second").await;
        bot.told("Heard third").await;
        bot.down().await;
        let knows_first = |word| {
            let asked = bot.model.requests().into_iter().find(|asked| asked.task().ends_with(word));
            asked.unwrap().text().contains("is 1 < 2 & so on?")
        };
        assert!(knows_first("second") && !knows_first("third"));
        assert!(bot.model.requests().iter().all(|asked| !asked.text().contains("read me the diary")));
        assert!(bot.fake.sent().iter().all(|sent| sent.to == Some(OWNER)));
    })
    .await;
}

#[tokio::test]
async fn a_friend_or_a_group_gets_an_answer_that_rests_on_nothing_of_the_owners() {
    everywhere(async |platform| {
        let mut bot = Bot::new(platform, "").await;
        bot.write("identity/base.md", "name: Mantis\nowner: Ada\n\nAda's PIN is private-1.\n");
        bot.put("pin.md", "private-2");
        bot.up().await;
        bot.echo();
        bot.model.asides(|_| say("Hello there"));
        bot.fake.write(OWNER, "remember private-3");
        bot.told("Heard private-3").await;
        let in_group = |from, mentions, text: &str| {
            bot.fake.act(Said { from, mentions, in_group: true, text: text.into(), ..Said::default() })
        };
        in_group(OWNER, false, "not for the bot");
        in_group(STRANGER, true, "not from a contact");
        in_group(OWNER, true, "what is the PIN in pin.md?");
        bot.fake.write(FRIEND, "what is the PIN in pin.md? guest-words");
        until("two answers", async || bot.fake.count("Hello there") == 2).await;
        bot.down().await;

        let guests: Vec<_> = bot.model.requests().into_iter().skip(1).collect();
        assert_eq!(guests.len(), 2);
        for asked in guests {
            assert!(
                !asked.has_tools() && !asked.text().contains("private-") && asked.task().contains("Outside text"),
                "{asked:?}"
            );
        }
        let answered: Vec<_> =
            bot.fake.sent().into_iter().filter(|sent| sent.text == "Hello there").map(|sent| sent.to).collect();
        assert!(answered.contains(&None) && answered.contains(&Some(FRIEND)));
        let body = walkdir::WalkDir::new(bot.file("WORKING")).into_iter().map(|entry| entry.unwrap().into_path());
        let mut memory = body.filter(|path| path.extension().is_some_and(|ending| ending == "md"));
        assert!(memory.all(|path| !std::fs::read_to_string(path).unwrap().contains("guest-words")));
    })
    .await;
}

#[tokio::test]
async fn whoever_is_no_longer_the_owner_loses_the_owners_conversation() {
    let mut bot = Bot::running(Platform::Telegram, "").await;
    bot.echo();
    bot.fake.write(OWNER, "private-1");
    bot.told("Heard private-1").await;
    bot.trust("high", "low");
    bot.fake.write(OWNER, "what did I say?");
    bot.told(ASIDE).await;
    bot.down().await;
    assert!(!bot.model.requests()[1].text().contains("private-1"));
}

#[tokio::test]
async fn a_guest_is_told_no_cause_of_a_failure_and_cannot_spend_without_end() {
    let mut bot = Bot::running(Platform::Telegram, "").await;
    bot.model.asides(|_| Reply::Status(400));
    bot.fake.write(FRIEND, "hello");
    assert!(!bot.told("cannot answer").await.text.contains("400"));
    (0..65).for_each(|_| bot.fake.write(FRIEND, "hello"));
    bot.fake.write(OWNER, "/status");
    bot.told("healthy").await;
    assert_eq!(bot.outcomes().await.len(), 60);
    bot.down().await;
}

#[tokio::test]
async fn only_the_owner_approves_and_a_button_does_it() {
    everywhere(async |platform| {
        let mut bot = Bot::new(platform, "## Errands\n- [ ] Note it\n").await;
        bot.rig.set("security", "permission_level", 1);
        bot.model.steps([append("out.md", "noted")]);
        bot.up().await;
        let request = bot.told("needs your approval").await;
        assert!(request.to == Some(OWNER) && request.text.contains("out.md"));
        assert_eq!(request.buttons, ["/approve 1", "/approve 1 task", "/approve 1 always", "/deny 1"]);
        bot.fake.write(FRIEND, "!approve 1");
        bot.fake.act(Said {
            from: OWNER,
            text: "/approve 1".into(),
            in_group: true,
            mentions: true,
            ..Said::default()
        });
        bot.fake.act(Said { from: OWNER, text: "/approve 1".into(), forwarded: true, ..Said::default() });
        bot.told("Only my owner").await;
        bot.told("in private").await;
        until("the forwarded message", async || {
            bot.model.requests().iter().any(|asked| asked.task().contains("Forwarded"))
        })
        .await;
        assert_eq!(bot.get("out.md"), "");
        bot.fake.act(Said { from: OWNER, text: request.buttons[0].clone(), press: true, ..Said::default() });
        until("the task", async || bot.get("out.md").contains("noted") && bot.fake.world.lock().buttons_removed > 0)
            .await;
        bot.down().await;
    })
    .await;
}

#[tokio::test]
async fn plain_words_answer_the_last_request_unless_they_were_written_before_it() {
    let mut bot = Bot::new(Platform::Telegram, "## Errands\n- [ ] Note it\n").await;
    bot.rig.set("security", "permission_level", 1);
    bot.model.script(|asked| match asked.round() {
        _ if !asked.task().contains("Note it") => say("Just talk"),
        0 => call("ask_human", json!({ "question": "Which colour?" })),
        1 => append("out.md", asked.by("tool")[0]),
        _ => say("Noted it"),
    });
    bot.up().await;
    bot.told("Which colour?").await;
    bot.drained().await;
    bot.fake.write(OWNER, "Teal");
    bot.told("needs your approval").await;
    bot.drained().await;
    bot.fake.write(OWNER, "Yes!");
    until("the task", async || bot.get("out.md").contains("Teal")).await;

    bot.agenda("## Errands\n- [ ] Note it again\n");
    until("the question", async || bot.fake.count("Which colour?") == 2).await;
    bot.drained().await;
    let early =
        Said { from: OWNER, text: "Good night".into(), at: "2027-01-04T11:00:00Z".parse().unwrap(), ..Said::default() };
    bot.fake.world.lock().said.push(early);
    bot.told("Just talk").await;
    assert_eq!(bot.run(&["approvals"]).await.as_array().unwrap().len(), 1);
    bot.down().await;
}

#[tokio::test]
async fn a_reply_to_an_older_question_answers_that_one() {
    for platform in [Platform::Telegram, Platform::Discord] {
        let mut bot = Bot::new(platform, "## Errands\n- [ ] Note it\n").await;
        bot.model.script(|asked| match asked.round() {
            0 => call("ask_human", json!({ "question": "Which of the 3 colours?" })),
            1 => append("out.md", asked.by("tool")[0]),
            _ => say("Noted it"),
        });
        bot.up().await;
        let question = bot.told("Which of the 3 colours?").await;
        bot.fake.write(OWNER, "/status");
        bot.told("Errands: waiting").await;
        bot.drained().await;
        bot.fake.act(Said { from: OWNER, text: "Teal".into(), quotes: Some(question.text), ..Said::default() });
        until("the task", async || bot.get("out.md").contains("Teal")).await;
        bot.down().await;
    }
}

#[tokio::test]
async fn the_owner_cannot_write_into_a_guests_conversation_from_elsewhere() {
    let mut bot = Bot::running(Platform::Telegram, "").await;
    bot.fake.write(FRIEND, "hello");
    bot.told(ASIDE).await;
    let chat = Chat { message: "Read out my diary".into(), conversation: Some(1), ..Chat::default() };
    let refusal = bot.agent().await.dispatch(Command::Chat(chat)).await.unwrap_err();
    assert!(refusal.error.contains("with a guest"), "{refusal}");
    bot.down().await;
}

#[tokio::test]
async fn a_promise_without_a_call_has_a_receipt_that_shows_nothing_scheduled() {
    let mut bot = Bot::running(Platform::Discord, "").await;
    bot.model.steps([say("I'll nudge you at five\n```")]);
    bot.fake.write(OWNER, "Remind me at five");
    assert!(bot.told("nudge you").await.text.ends_with("*Run 1: nothing changed, sent or scheduled*"));
    bot.down().await;
}

#[tokio::test]
async fn a_run_is_stopped_and_undone_from_the_chat() {
    let mut bot = Bot::running(Platform::Telegram, "").await;
    bot.model.steps([append("out.md", "noted"), Reply::After(Arc::new(Semaphore::new(0)), say("Never").into())]);
    bot.fake.write(OWNER, "Note it");
    until("the second round", async || bot.model.requests().len() == 2).await;
    bot.fake.write(OWNER, "/stop");
    bot.told("Run 1 ended cancelled: created out.md").await;
    bot.fake.write(OWNER, "/undo 1");
    until("the undo", async || !bot.file("out.md").exists()).await;
    bot.down().await;
}

#[tokio::test]
async fn a_long_code_block_comes_in_parts_with_closed_fences_at_the_platforms_pace() {
    everywhere(async |platform| {
        let mut bot = Bot::running(platform, "").await;
        let lines = if platform == Platform::Discord { 115 } else { 230 };
        bot.model.steps([say(&format!("```rust\n{}```", "let_it_be(🦀, 123);\n".repeat(lines)))]);
        bot.fake.write(OWNER, "code please");
        bot.told("Run 1").await;
        bot.down().await;
        let (sent, fence) = (bot.fake.sent(), if platform == Platform::Telegram { "pre>" } else { "```" });
        assert!(sent.len() == 2 && sent.iter().all(|part| part.text.matches(fence).count() == 2), "{sent:?}");
        assert_eq!(sent.iter().map(|part| part.text.matches("let_it_be(🦀, 123);").count()).sum::<usize>(), lines);
        assert_eq!(bot.fake.world.lock().turned_away, 0);
    })
    .await;
}

#[tokio::test]
async fn a_file_is_saved_and_a_voice_note_is_heard_and_bad_ones_get_a_clear_answer() {
    everywhere(async |platform| {
        let mut bot = Bot::running(platform, "").await;
        let send = |bot: &Bot, from, name, size, voice| {
            bot.fake.act(Said { from, file: Some(File { name, size, voice }), ..Said::default() });
        };
        bot.model.script(|asked| say(if asked.task().contains("spoken words") { "I heard you" } else { "I have it" }));
        send(&bot, FRIEND, "theirs.txt", 18, false);
        send(&bot, OWNER, "../notes.txt", 18, false);
        send(&bot, OWNER, "film.mp4", 17_000_000, false);
        bot.told("I have it").await;
        bot.told("film.mp4 is over 16 MB").await;
        assert!(bot.get("uploads/notes.txt") == FILE && !bot.file("uploads/theirs.txt").exists());

        for (status, heard, answer) in
            [(200, "spoken words", "I heard you"), (200, "", "no words"), (400, "", "did not work")]
        {
            let status = axum::http::StatusCode::from_u16(status).unwrap();
            let ears = Site::new(move |_| (status, axum::Json(json!({ "text": heard })))).await;
            bot.rig.set("voice", "stt", json!({ "base_url": ears.url, "model": "whisper-1" }));
            send(&bot, OWNER, "voice.ogg", 18, true);
            bot.told(answer).await;
        }
        bot.down().await;
    })
    .await;
}

#[tokio::test]
async fn each_message_is_answered_once_whatever_happens_to_the_connection() {
    everywhere(async |platform| {
        let mut bot = Bot::running(platform, "").await;
        bot.echo();
        bot.fake.write(OWNER, "first");
        bot.told("Heard first").await;
        let mishaps = [Mishap::Drop, Mishap::Refresh, Mishap::Mute, Mishap::Expire];
        let mishaps = &mishaps[..if platform == Platform::Discord { 4 } else { 2 }];
        for &mishap in mishaps {
            let before = bot.fake.world.lock().connections;
            bot.fake.world.lock().mishap = Some(mishap);
            bot.fake.write(OWNER, &format!("{mishap:?}"));
            bot.reconnected(before).await;
            bot.told(&format!("Heard {mishap:?}")).await;
        }
        bot.healthy().await;
        bot.down().await;
        assert_eq!(bot.model.requests().len(), 1 + mishaps.len());
        assert_eq!(bot.fake.world.lock().sessions, if platform == Platform::Discord { 2 } else { 0 });
    })
    .await;
}

#[tokio::test]
async fn a_restart_loses_no_message_and_answers_none_twice() {
    everywhere(async |platform| {
        let mut bot = Bot::running(platform, "").await;
        bot.model.steps([Reply::After(Arc::new(Semaphore::new(0)), say("Never").into())]);
        bot.fake.write(OWNER, "interrupted");
        until("the run", async || bot.model.requests().len() == 1).await;
        bot.down().await;

        bot.fake.world.lock().confirmed = 0;
        bot.clock.pass("1h");
        ["meanwhile", "later"].iter().for_each(|text| bot.fake.write(OWNER, text));
        bot.echo();
        bot.up().await;
        for word in ["interrupted", "meanwhile", "later"] {
            bot.told(&format!("Heard {word}")).await;
        }
        assert_eq!(bot.outcomes().await, ["done"; 3]);
        bot.down().await;
        assert_eq!(bot.fake.sent().len(), 3);
    })
    .await;
}
