//! Shorthand for tests of the loop. Paths are relative to the workspace.

use super::*;

impl Rig {
    /// A home with these files, whose model notes something in `out.md` in every run.
    pub async fn with(agenda: &str, files: &[(&str, &str)]) -> Self {
        let rig = Self::new(agenda).await;
        files.iter().for_each(|(path, text)| rig.put(path, text));
        rig.model.steps([append("out.md", "noted\n")]);
        rig
    }

    pub fn file(&self, path: &str) -> PathBuf {
        self.path("WORKSPACE").join(path)
    }

    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        self.write(&format!("WORKSPACE/{path}"), content);
    }

    pub fn add(&self, path: &str, text: &str) {
        self.append(&format!("WORKSPACE/{path}"), text);
    }

    pub fn get(&self, path: &str) -> String {
        self.read(&format!("WORKSPACE/{path}"))
    }

    /// Ticks, and returns the first message of each run that this started.
    pub async fn wakes(&self) -> Vec<String> {
        let before = self.model.starts().len();
        self.tick().await;
        self.model.starts()[before..].iter().map(|asked| asked.task().into()).collect()
    }

    /// Ticks, and returns the first message of the one run that this must start.
    pub async fn wake(&self) -> String {
        let mut wakes = self.wakes().await;
        assert_eq!(wakes.len(), 1, "{wakes:#?}");
        wakes.remove(0)
    }

    /// Ticks, and no run may start.
    pub async fn rests(&self) {
        assert_eq!(self.wakes().await, [""; 0]);
    }

    /// Of the first agenda.
    pub async fn state(&self) -> Value {
        self.run(&["status"]).await["agendas"][0]["state"].take()
    }

    /// The messages that are due, oldest first.
    pub async fn told(&self) -> Vec<String> {
        let letters = self.run(&["messages"]).await;
        letters.as_array().unwrap().iter().rev().map(|letter| letter["text"].as_str().unwrap().into()).collect()
    }

    /// What one call by the owner answers, or why it failed.
    pub async fn use_tool(&self, name: &str, args: Value) -> Result<String, String> {
        let run = self.run(&["tool", "call", name, &args.to_string()]).await;
        let summary = run["summary"].as_str().unwrap().into();
        if run["outcome"] == "done" { Ok(summary) } else { Err(summary) }
    }
}

pub fn read(path: &str) -> Reply {
    call("read_file", json!({ "path": path }))
}

pub fn write(path: &str, content: &str) -> Reply {
    call("write_file", json!({ "path": path, "content": content }))
}

pub fn edit(path: &str, old: &str, new: &str) -> Reply {
    call("edit_file", json!({ "path": path, "old": old, "new": new }))
}

/// `item 0`, `item 1` and so on, each on its line.
pub fn items(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|number| format!("item {number}\n")).collect()
}

/// The numbers of the items that these messages show as files or as new lines.
pub fn shown(wakes: &[String]) -> Vec<usize> {
    let blocks = wakes.iter().flat_map(|wake| wake.split("\n\n")).filter(|block| !block.starts_with("Lines removed"));
    blocks.flat_map(str::lines).filter_map(|line| line.strip_prefix("item ")?.parse().ok()).collect()
}

/// A reply that does not come.
pub fn never() -> Reply {
    Reply::After(Arc::new(tokio::sync::Semaphore::new(0)), say("").into())
}

/// Makes the folder a git repository if it is none, and commits all that is in it.
pub fn commit(folder: &std::path::Path) {
    for words in [&["init", "--quiet"][..], &["add", "."], &["commit", "--quiet", "--message=Publish"]] {
        let mut git = std::process::Command::new("git");
        git.current_dir(folder).args(["-c", "user.name=Test", "-c", "user.email=test@example.org"]).args(words);
        assert!(git.status().unwrap().success());
    }
}
