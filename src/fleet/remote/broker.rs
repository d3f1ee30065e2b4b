//! The broker's folder on the hub: its certificate, and the configuration that says who may do what.

use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sysinfo::{Pid, ProcessesToUpdate, Signal, System};
use url::Url;

use super::key::Key;
use super::wire::{self, Account, HUB};
use crate::home::{Home, files};
use crate::protocol::text::preview;

const PORT: u16 = 4222;
const RECORD: &str = "broker.json";

#[derive(Clone, Serialize, Deserialize)]
pub struct Broker {
    #[serde(skip)]
    folder: PathBuf,
    /// As agents reach it.
    pub host: String,
    pub port: u16,
    /// Every agent's key is derived from this one.
    pub key: Key,
}

impl Broker {
    /// None until it is set up.
    pub fn load(home: &Home) -> Result<Option<Self>> {
        let folder = folder(home);
        Ok(super::read_json(&folder.join(RECORD))?.map(|broker| Self { folder, ..broker }))
    }

    /// A second time only the address changes, so every key stays good.
    pub fn set_up(home: &Home, address: &str) -> Result<Self> {
        let ((host, port), folder) = (parse(address)?, folder(home));
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let key = match Self::load(home)? {
            Some(old) => old.key,
            None => {
                let made = rcgen::generate_simple_self_signed([wire::CERTIFIED_NAME.to_owned()])?;
                files::replace_private(&folder.join("key.pem"), &made.signing_key.serialize_pem())?;
                files::replace_private(&folder.join("cert.pem"), &made.cert.pem())?;
                Key::random()?
            }
        };
        let broker = Self { folder, host, port, key };
        files::replace_private(&broker.folder.join(RECORD), &serde_json::to_string(&broker)?)?;
        Ok(broker)
    }

    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.join("cert.pem")
    }

    pub fn start_command(&self) -> String {
        let path = self.folder.join("nats.conf").to_string_lossy().into_owned();
        format!("nats-server -c {}", shlex::try_quote(&path).unwrap_or_default())
    }

    /// The hub is on the broker's machine, where the agents' address for it need not lead anywhere.
    pub fn account(&self) -> Account {
        let address = self.loopback().map_or(format!("127.0.0.1:{}", self.port), |_| self.address());
        Account { address, certificate: self.certificate(), user: HUB.into(), key: self.key.clone() }
    }

    fn loopback(&self) -> Option<IpAddr> {
        self.host.trim_matches(['[', ']']).parse().ok().filter(IpAddr::is_loopback)
    }

    /// Writes the configuration for these agents, and has a running broker read it. That drops whoever is not in it.
    /// False if none is running.
    pub fn configure(&self, agents: &[(String, Key)]) -> Result<bool> {
        let user = |name: &str, key: &Key, permissions: Value| json!({ "user": name, "password": key.password(), "permissions": permissions });
        let hub = user(HUB, &self.key, json!({ "publish": ">", "subscribe": ">" }));
        let agents = agents.iter().map(|(name, key)| user(name, key, wire::permissions(name)));
        let configuration = json!({
            "host": self.loopback().map_or("0.0.0.0".into(), |own| own.to_string()),
            "port": self.port,
            "pid_file": self.folder.join("nats.pid"),
            // So that an agent whose line died is known to be gone within a minute.
            "ping_interval": "20s",
            "tls": { "cert_file": self.certificate(), "key_file": self.folder.join("key.pem"), "timeout": 10 },
            "jetstream": { "store_dir": self.folder },
            "authorization": { "timeout": 10, "users": Vec::from_iter([hub].into_iter().chain(agents)) },
        });
        let note = "# MantisClaw writes this file anew whenever an agent is invited or removed.";
        files::replace_private(&self.folder.join("nats.conf"), &format!("{note}\n{configuration:#}\n"))?;
        reload(&self.folder)
    }
}

fn folder(home: &Home) -> PathBuf {
    home.data().join("broker")
}

fn parse(address: &str) -> Result<(String, u16)> {
    let address = address.trim();
    let bare = ["nats://", "tls://"].iter().find_map(|scheme| address.strip_prefix(scheme)).unwrap_or(address);
    let plain = |url: &Url| url.path().len() < 2 && url.username().is_empty() && url.port() != Some(0);
    let url = Url::parse(&format!("nats://{bare}")).ok().filter(plain);
    let (host, port) = url.as_ref().and_then(|url| Some((url.host_str()?, url.port()))).ok_or_else(|| {
        anyhow!("\"{}\" is not an address. Write HOST or HOST:PORT, as agents reach this machine", preview(address, 80))
    })?;
    ensure!(!["0.0.0.0", "[::]"].contains(&host), "no agent can reach {host}. Give this machine's name or address");
    Ok((if host == "localhost" { "127.0.0.1" } else { host }.into(), port.unwrap_or(PORT)))
}

/// A broker that was killed leaves its number behind, and another program may have that by now.
fn reload(folder: &Path) -> Result<bool> {
    let number = fs::read_to_string(folder.join("nats.pid")).ok().and_then(|text| text.trim().parse().ok());
    let Some(pid) = number.map(Pid::from_u32) else { return Ok(false) };
    let mut system = System::new()?;
    system.refresh_processes(ProcessesToUpdate::Some(&[pid]), false);
    let Some(broker) = system.process(pid).filter(|process| process.name() == "nats-server") else { return Ok(false) };
    ensure!(
        broker.kill_with(Signal::Hangup) == Some(true),
        "the broker's configuration is written, but not in force. Run `nats-server --signal reload={pid}` as its user"
    );
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_host_with_or_without_a_port() {
        assert_eq!(parse(" hub.example ").unwrap(), ("hub.example".into(), 4222));
        assert_eq!(parse("tls://[::1]:7000/").unwrap(), ("[::1]".into(), 7000));
        for wrong in ["", "two words", "hub:port", "hub:0", "0.0.0.0", "https://hub.example", "me@hub"] {
            assert!(parse(wrong).is_err(), "{wrong}");
        }
    }
}
