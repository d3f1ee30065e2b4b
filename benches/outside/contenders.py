"""How each agent is set up: its own first-run command, the scripted model, one standing task, and else its defaults."""

import json
import os
import re
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path

from rig import Daemon, Model, Program, free_port, until
from websockets.sync.client import connect

TASK = "Add one line to digest.md for each new line in inbox.md."


class Contender(ABC):
    name: str
    # Under its default settings.
    beats_a_day: int
    workspace: Path

    def __init__(self, path: str, home: Path) -> None:
        home.mkdir(parents=True)
        # This is the cheapest answer for ZeroClaw, which then starts no second call. To the others it is any text.
        self.model = Model(lambda _: {"content": "skip"})
        self.program, self.port = Program(path, home), free_port()
        self.set_up()
        (self.workspace / "inbox.md").write_text("Buy stamps\n")

    @abstractmethod
    def set_up(self) -> None: ...

    @abstractmethod
    def ask(self, text: str) -> str: ...

    @abstractmethod
    def daemon(self) -> AbstractContextManager[Daemon]: ...

    @abstractmethod
    def beat_each_minute(self) -> None: ...

    @abstractmethod
    def begin_watch(self) -> None:
        """Does, or waits for, whatever comes before the running daemon is at rest with its task."""


class MantisClaw(Contender):
    name, beats_a_day = "MantisClaw", 1440

    def set_up(self) -> None:
        self.program.run("init")
        self.root = self.program.home / ".mantisclaw"
        self.workspace = self.root / "WORKSPACE"
        llm = {"backend": "compatible", "model": "scripted", "base_url": self.model.url}
        (self.root / "config/local.yaml").write_text(json.dumps({"llm": llm, "dashboard": {"port": self.port}}))
        (self.root / "identity/agenda.md").write_text(f"## Inbox\n{TASK}\n")

    def ask(self, text: str) -> str:
        return self.program.run("ask", text)

    def daemon(self) -> AbstractContextManager[Daemon]:
        return self.program.daemon(["run"], f"http://127.0.0.1:{self.port}/healthz")

    def beat_each_minute(self) -> None:
        """It does so by default."""

    def begin_watch(self) -> None:
        until("the task's first run", lambda: self.model.heard)


class Nanobot(Contender):
    name, beats_a_day = "nanobot", 48

    def set_up(self) -> None:
        self.program.env["TIKTOKEN_CACHE_DIR"] = os.environ["TIKTOKEN_CACHE_DIR"]
        self.program.run("onboard")
        self.file, self.chat_port = self.program.home / ".nanobot/config.json", free_port()
        self.workspace = self.file.parent / "workspace"
        self.config = json.loads(self.file.read_text())
        self.config["agents"]["defaults"].update(model="scripted", provider="custom")
        self.config["providers"]["custom"].update(apiKey="none", apiBase=self.model.url)
        self.config["channels"]["websocket"].update(port=self.chat_port, token="benchmark")
        self.config["gateway"]["port"] = self.port
        self.file.write_text(json.dumps(self.config))
        with (self.workspace / "HEARTBEAT.md").open("a") as tasks:
            tasks.write(f"- {TASK}\n")

    def ask(self, text: str) -> str:
        return self.program.run("agent", "-m", text)

    def daemon(self) -> AbstractContextManager[Daemon]:
        return self.program.daemon(["gateway", "--foreground"], f"http://127.0.0.1:{self.port}/health")

    def beat_each_minute(self) -> None:
        self.config["gateway"]["heartbeat"]["intervalS"] = 60
        self.file.write_text(json.dumps(self.config))

    def begin_watch(self) -> None:
        # Its heartbeat does nothing until there is a chat to report to.
        with connect(f"ws://127.0.0.1:{self.chat_port}/?token=benchmark") as chat:
            chat.send("Hello")
            until("nanobot's answer", lambda: "skip" in str(chat.recv(60)))


class ZeroClaw(Contender):
    name, beats_a_day = "ZeroClaw", 48

    def set_up(self) -> None:
        provider = f"custom:{self.model.url}"
        self.program.run("onboard", "--quick", "--provider", provider, "--model", "scripted", "--api-key", "none")
        self.file = self.program.home / ".zeroclaw/config.toml"
        self.workspace = self.file.parent / "workspace"
        (self.workspace / "HEARTBEAT.md").write_text(f"# Periodic Tasks\n\n- {TASK}\n")

    def ask(self, text: str) -> str:
        return self.program.run("agent", "-m", text)

    def daemon(self) -> AbstractContextManager[Daemon]:
        return self.program.daemon(["daemon", "--port", str(self.port)], f"http://127.0.0.1:{self.port}/health")

    def beat_each_minute(self) -> None:
        self.file.write_text(re.sub(r"(?m)^interval_minutes = 30$", "interval_minutes = 1", self.file.read_text()))

    def begin_watch(self) -> None:
        """Nothing does."""
