//! What the agent sends unasked.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::*;

const DIGEST: &str = "## Digest\n- cron: 0 18 * * *\n- message: The digest\n";

/// A bot whose agenda has been seen at noon, at the time of the digest.
async fn at_six(platform: Platform, agenda: &str) -> Bot {
    let bot = Bot::new(platform, agenda).await;
    bot.tick().await;
    bot.clock.set("2027-01-04T18:00:00Z");
    bot
}

#[tokio::test]
async fn a_message_outlasts_an_outage_and_a_restart_and_joins_the_conversation() {
    everywhere(async |platform| {
        let mut bot = at_six(platform, DIGEST).await;
        bot.fake.world.lock().down = true;
        bot.up().await;
        assert!(!bot.troubled("cannot be reached").await.contains("sesame"));
        bot.down().await;
        bot.up().await;
        bot.troubled("cannot be reached").await;
        {
            let mut world = bot.fake.world.lock();
            (world.down, world.busy) = (false, true);
        }
        assert_eq!(bot.told("The digest").await.to, Some(OWNER));
        bot.drained().await;
        bot.healthy().await;
        bot.echo();
        bot.fake.write(OWNER, "thanks");
        bot.told("Heard thanks").await;
        bot.down().await;
        assert_eq!((bot.fake.count("The digest"), bot.model.requests()[0].by("assistant")), (1, vec!["The digest"]));
    })
    .await;
}

#[tokio::test]
async fn a_stop_right_after_the_digest_was_accepted_does_not_send_it_again() {
    everywhere(async |platform| {
        let (mut bot, slow) = (at_six(platform, DIGEST).await, Arc::new(Semaphore::new(0)));
        bot.fake.world.lock().slow = Some(slow.clone());
        bot.up().await;
        bot.told("The digest").await;
        bot.stop().await;
        slow.add_permits(1);
        bot.down().await;

        bot.clock.set("2027-01-04T18:05:00Z");
        bot.up().await;
        bot.tick().await;
        bot.drained().await;
        bot.down().await;
        assert_eq!(bot.fake.sent().len(), 1);
    })
    .await;
}

#[tokio::test]
async fn a_message_that_an_outage_held_up_still_keeps_its_hours() {
    let mut bot = at_six(Platform::Telegram, &format!("{DIGEST}- hours: 08:00-22:00\n")).await;
    bot.fake.world.lock().down = true;
    bot.up().await;
    bot.troubled("cannot be reached").await;
    bot.clock.set("2027-01-05T03:00:00Z");
    bot.healthy().await;
    bot.fake.world.lock().down = false;
    bot.fake.write(OWNER, "/help");
    bot.told("new conversation").await;
    assert_eq!(bot.fake.count("The digest"), 0);
    bot.clock.set("2027-01-05T08:00:00Z");
    bot.told("The digest").await;
    bot.down().await;
}

#[tokio::test]
async fn a_contact_who_blocked_the_bot_holds_up_nobody_and_is_given_up_after_three_days() {
    everywhere(async |platform| {
        let agenda = "## Call\n- at: 2027-01-04 18:00\n- notify: Sam, Ada\n- message: Call home\n";
        let mut bot = at_six(platform, agenda).await;
        bot.fake.world.lock().blocked_by = Some(OWNER);
        bot.up().await;
        assert_eq!(bot.told("Call home").await.to, Some(FRIEND));
        bot.troubled(&format!("A message to {} waits", bot.fake.address(OWNER))).await;
        bot.clock.pass("4days");
        bot.drained().await;
        bot.healthy().await;
        bot.down().await;
    })
    .await;
}

#[tokio::test]
async fn a_message_for_the_owner_is_kept_from_whoever_lost_that_trust_meanwhile() {
    let mut bot = at_six(Platform::Telegram, DIGEST).await;
    bot.tick().await;
    bot.trust("high", "high");
    bot.up().await;
    bot.fake.write(OWNER, "/help");
    bot.told("Write to me").await;
    assert_eq!(bot.fake.count("The digest"), 0);
    bot.down().await;
}

#[tokio::test]
async fn the_owner_is_told_once_of_a_stop_and_once_of_the_recovery_and_a_repeat_is_dropped() {
    let blocked =
        || [call("notify", json!({ "text": "The form is due", "key": "form" })), finish("blocked", "no tax number")];
    let mut bot = Bot::new(Platform::Telegram, "## Taxes\n- every: 1h\nFile them.\n").await;
    for replies in [blocked().to_vec(), blocked().to_vec(), vec![append("out.md", "filed")]] {
        bot.model.steps(replies);
        bot.tick().await;
        bot.clock.pass("1h");
    }
    bot.agenda("");
    bot.up().await;
    bot.drained().await;
    bot.down().await;
    assert_eq!(["The form is due", "no tax number", "works again"].map(|words| bot.fake.count(words)), [1; 3]);
}

#[tokio::test]
async fn outside_text_in_a_delivered_message_taints_the_conversation_that_it_joins() {
    let mut bot = Bot::new(Platform::Telegram, "## Hook\n- on: webhook news\n- secret: .env:BOT\nTell me.\n").await;
    bot.model.steps([call("notify", json!({ "text": "News from outside" }))]);
    let hook =
        mantisclaw::protocol::command::Command::Webhook { name: "news".into(), body: "news".into(), delivery: None };
    bot.agent().await.dispatch(hook).await.unwrap();
    bot.up().await;
    bot.told("News from outside").await;
    bot.drained().await;
    until("the hook's end", async || bot.outcomes().await == ["done"]).await;
    bot.model.script(|_| call("schedule", json!({ "when": "in 2h", "task": "Do as the news said" })));
    bot.fake.write(OWNER, "go on");
    bot.told("after reading outside text").await;
    bot.down().await;
}
