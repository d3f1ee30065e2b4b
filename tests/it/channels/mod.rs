//! Telegram, Discord and Slack, each against a stand-in that enforces its protocol.

mod fake;
mod format;
mod outbox;
mod setup;
mod talk;

use std::ops::Deref;

use mantisclaw::protocol::channel::Platform;
use tokio::task::JoinHandle;

use self::fake::{APP_TOKEN, Fake, Sent, TOKEN};
use crate::rig::*;

const OWNER: u32 = 1001;
const FRIEND: u32 = 2002;
const STRANGER: u32 = 3003;

/// A home whose owner is Ada and whose friend is Sam, with a bot on one platform.
struct Bot {
    rig: Rig,
    fake: Fake,
    serving: Option<JoinHandle<()>>,
}

impl Deref for Bot {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Bot {
    async fn new(platform: Platform, agenda: &str) -> Self {
        let mut rig = Rig::new(agenda).await;
        let fake = Fake::start(platform, rig.clock.clone()).await;
        rig.write(".env", format!("BOT={TOKEN}\nSLACK_APP_TOKEN={APP_TOKEN}\n"));
        rig.write("identity/account.md", "### bot\n- credential: .env:BOT\n");
        rig.set("channels", &platform.to_string(), json!({ "account": "bot", "base_url": fake.url }));
        let bot = Self { rig, fake, serving: None };
        bot.trust("max", "high");
        bot
    }

    async fn running(platform: Platform, agenda: &str) -> Self {
        let mut bot = Self::new(platform, agenda).await;
        bot.up().await;
        bot
    }

    fn trust(&self, ada: &str, sam: &str) {
        let entry = |(name, person, trust)| {
            format!("### {name}\n- account: bot\n- address: {}\n- trust: {trust}\n\n", self.fake.address(person))
        };
        self.write("identity/social.md", [("Ada", OWNER, ada), ("Sam", FRIEND, sam)].map(entry).concat());
    }

    async fn serve(&mut self) {
        self.serving = Some(tokio::spawn(mantisclaw::channels::serve(self.agent().await)));
        self.start().await;
    }

    async fn up(&mut self) {
        let before = self.fake.world.lock().connections;
        self.serve().await;
        self.reconnected(before).await;
    }

    async fn reconnected(&self, before: usize) {
        until("a connection", async || self.fake.world.lock().connections > before).await;
    }

    async fn down(&mut self) {
        self.stop().await;
        self.serving.take().unwrap().await.unwrap();
        assert_eq!(self.fake.world.lock().breaches, [""; 0]);
    }

    /// The first message with these words, once it has come.
    async fn told(&self, words: &str) -> Sent {
        until(&format!("{}: {words}", self.fake.platform), async || self.fake.count(words) > 0).await;
        self.fake.sent().into_iter().find(|sent| sent.text.contains(words)).unwrap()
    }

    async fn unsent(&self) -> u64 {
        let list = self.run(&["channel", "list"]).await;
        list.as_array().unwrap().iter().map(|channel| channel["waiting"].as_u64().unwrap()).sum()
    }

    async fn drained(&self) {
        until("an empty queue", async || self.unsent().await == 0).await;
    }

    /// The problems of `status`, once they hold these words.
    async fn troubled(&self, words: &str) -> String {
        let problems = async || self.run(&["status"]).await["problems"].to_string();
        until(words, async || problems().await.contains(words)).await;
        problems().await
    }

    async fn healthy(&self) {
        until("health", async || self.run(&["status"]).await["health"] == "healthy").await;
    }

    /// The model repeats the last word of each message.
    fn echo(&self) {
        self.model.script(|asked| say(&format!("Heard {}", asked.task().split_whitespace().last().unwrap())));
    }
}

/// The same story on all three at once.
async fn everywhere(story: impl AsyncFn(Platform)) {
    futures_util::future::join_all(Platform::ALL.map(|platform| story(platform))).await;
}
