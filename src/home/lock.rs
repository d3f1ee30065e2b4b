//! Who may act in a home, and how a command finds its daemon.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::thread;
use std::time::Duration;

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};

use crate::home::{Home, files, secrets};

const DAEMON_LOCK: &str = "daemon.lock";
const ACTING_LOCK: &str = "home.lock";
const WAITING_LOCK: &str = "waiting.lock";
const DOOR: &str = "daemon.json";
const TRIES: usize = 1000;

/// Held until it is dropped or the process dies.
#[derive(Debug)]
pub struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being spawned shares the descriptor.
        self.0.unlock().ok();
    }
}

/// Where the running daemon listens, and the key that lets this machine's commands in.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Door {
    pub address: SocketAddr,
    pub key: String,
}

impl Door {
    pub fn new(address: SocketAddr) -> anyhow::Result<Self> {
        Ok(Self { address, key: secrets::random_key()? })
    }
}

impl Home {
    /// Makes this process the home's one daemon. To act, it also needs [`Home::try_lock`].
    pub fn lock_daemon(&self) -> anyhow::Result<Lock> {
        let file = self.lock_file(DAEMON_LOCK)?;
        for _ in 0..TRIES {
            // Probes share the lock and a daemon does not, which tells the two apart.
            if !self.taken(file.try_lock_shared())? {
                let at = self.door().map(|door| format!(", at http://{}", door.address)).unwrap_or_default();
                bail!("A daemon is already running in {}{at}. Stop it, or use another home.", self.root.display());
            }
            // The dead daemon's door goes first, or for a moment it would pass for ours.
            match fs::remove_file(self.data().join(DOOR)) {
                Err(error) if error.kind() != ErrorKind::NotFound => bail!("cannot remove data/{DOOR}: {error}"),
                _ => file.unlock()?,
            }
            if self.taken(file.try_lock())? {
                for folder in ["identity", "config", "data"] {
                    files::sweep(&self.root.join(folder), files::DRAFT);
                }
                return Ok(Lock(file));
            }
            thread::sleep(Duration::from_millis(2));
        }
        bail!("Another program holds {}. Close it and try again.", self.data().join(DAEMON_LOCK).display())
    }

    pub fn daemon_running(&self) -> bool {
        let Ok(probe) = File::open(self.data().join(DAEMON_LOCK)).map(Lock) else { return false };
        matches!(probe.0.try_lock_shared(), Err(TryLockError::WouldBlock))
    }

    /// The lock of whoever acts in this home, or none while someone else has it.
    pub fn try_lock(&self) -> anyhow::Result<Option<Lock>> {
        let file = self.lock_file(ACTING_LOCK)?;
        Ok(self.taken(file.try_lock())?.then(|| Lock(file)))
    }

    /// Held while waiting for [`Home::try_lock`], so that a holder with nothing to do knows to let go.
    pub fn want(&self) -> anyhow::Result<Lock> {
        let file = self.lock_file(WAITING_LOCK)?;
        file.lock_shared().with_context(|| format!("cannot lock a file in {}", self.data().display()))?;
        Ok(Lock(file))
    }

    pub fn is_wanted(&self) -> bool {
        let Ok(probe) = File::open(self.data().join(WAITING_LOCK)).map(Lock) else { return false };
        matches!(probe.0.try_lock(), Err(TryLockError::WouldBlock))
    }

    pub fn publish(&self, door: &Door) -> anyhow::Result<()> {
        files::replace_private(&self.private_data()?.join(DOOR), &serde_json::to_string(door)?)
    }

    /// None unless a daemon is running and has published its door.
    pub fn door(&self) -> Option<Door> {
        let bytes = self.daemon_running().then(|| fs::read(self.data().join(DOOR)))?.ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    fn lock_file(&self, name: &str) -> anyhow::Result<File> {
        let path = self.private_data()?.join(name);
        let opened = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        opened.with_context(|| format!("cannot open {}", path.display()))
    }

    fn taken(&self, attempt: Result<(), TryLockError>) -> anyhow::Result<bool> {
        match attempt {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => bail!("cannot lock a file in {}: {error}", self.data().display()),
        }
    }
}
