"""Times every command and route on a new home, and on one with ten times a heavy year's data.

Arguments: the program, and how many heavy years (default 10).
"""

import json
import random
import shlex
import sqlite3
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from functools import partial
from pathlib import Path
from statistics import median

from rig import Daemon, Json, Model, Program, fetch, free_port, timed

TOKEN = "a-token-for-the-benchmark-0123456789"
AGENDAS = 20
# A heavy year.
RUNS, CONVERSATIONS, NOTES = 200 * 365, 5 * 365, 10 * 365
COMMANDS = [line.strip() for line in """
    --version | init | check | status | tick | soul | ask Hello | agenda list | agenda next A0 | agenda run A0
    agenda run A0 --dry-run | runs | runs --agenda A3 -n 50 --json | why 1 | undo {run} | approvals | grants | messages
    conversation list | conversation show 1 | conversation branch 1 | memory search "{words}"
    memory search --chats "{words}" | skill list | skill run workspace-status | model list | tool list
    workflow list | workflow run two | channel list | plugin list | user list | key list | key create --role viewer | audit
    fleet list | fleet agendas | fleet task "@ann Hello" | fleet tasks | shared set a 1 | shared keys | --agent ann status
    tool call read_file '{{"path": "inbox.md"}}' | tool call search_files '{{"query": "{words}"}}'
    """.replace("\n", "|").split("|") if line.strip()]  # fmt: skip
PAGES = [
    "/",
    "/?chat=1",
    "/agendas",
    "/runs",
    "/runs?agenda=A0&before=500",
    "/run?id=1",
    "/inbox",
    "/usage",
    "/memory?q={word}",
    "/identity?file=agenda",
    "/soul",
    "/prompts",
    "/log",
    "/workflows",
    "/fleet",
    "/audit",
    "/panel/pulse",
    "/panel/chats",
    "/panel/folder",
    "/panel/workpapers",
    "/api/memory/search?q={word}",
]
POSTS: dict[str, Json] = {
    "/api/chat": {"message": "And then?", "conversation": 1},
    "/v1/chat/completions": {"model": "any", "messages": [{"role": "user", "content": "Hello"}]},
    "/api/agendas/A0/run": {},
    "/api/hooks/in": {},
}


def script(request: Json) -> Json:
    if not request.get("tools") or request["messages"][-1]["role"] == "tool":
        return {"content": "Noted what was new."}
    arguments = json.dumps({"path": "notes.md", "content": "Something is new.\n"})
    call = {"index": 0, "id": "1", "type": "function", "function": {"name": "append_file", "arguments": arguments}}
    return {"tool_calls": [call]}


class Home:
    def __init__(self, path: str, folder: Path, years: float) -> None:
        self.program, self.port = Program(path, folder, {"MANTISCLAW_API_KEY": TOKEN, "HOOK": TOKEN[::-1]}), free_port()
        self.root, self.dice = folder / ".mantisclaw", random.Random(7)
        self.words = ["".join(self.dice.choices("aeioubdfgklmnprstv", k=7)) for _ in range(30_000)]
        self.program.run("init")
        llm = {"backend": "compatible", "model": "scripted", "base_url": Model(script).url, "context_window": 32768}
        settings = {"llm": llm, "dashboard": {"port": self.port}, "budget": {"tokens_per_day": 10**12}}
        (self.root / "config/local.yaml").write_text(json.dumps({**settings, "memory": {"embeddings": "off"}}))
        agendas = "".join(f"## A{number}\n- every: 30d\nNote what is new.\n" for number in range(AGENDAS))
        hook = "## Hook\n- on: webhook in\n- secret: .env:HOOK\n- paused: true\nNote it.\n"
        (self.root / "identity/agenda.md").write_text(agendas + hook)
        steps = {"one": {"prompt": "Draft it", "next": ["two"]}, "two": {"prompt": "Check {{ one.output }}"}}
        (self.root / "WORKSPACE/WORKING/TOOLS/workflows/two.json").write_text(json.dumps({"steps": steps}))
        self.program.run("tick")
        self.program.run("fleet", "spawn", "ann")
        with self.daemon():
            self.http("/api/chat", {"message": "Hello"})
        if years:
            self.write_notes(int(years * NOTES))
            self.lengthen_past(int(years * RUNS), int(years * CONVERSATIONS))

    def daemon(self) -> AbstractContextManager[Daemon]:
        return self.program.daemon(["run"], f"http://127.0.0.1:{self.port}/healthz")

    def http(self, path: str, body: Json | None = None) -> bytes:
        key = TOKEN[::-1] if "/hooks/" in path else TOKEN
        headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        with fetch(urllib.request.Request(f"http://127.0.0.1:{self.port}{path}", data, headers)) as answer:
            return bytes(answer.read())

    def prose(self, count: int) -> str:
        # Few words are common and most are rare, as in real text.
        return " ".join(self.words[int(len(self.words) ** self.dice.random()) - 1] for _ in range(count))

    def write_notes(self, count: int) -> None:
        for number in range(count):
            note = self.root / f"WORKSPACE/notes/{number // 300}/{number}.md"
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(f"# {self.prose(4)}\n\n{self.prose(80)}\n\n{self.prose(80)}\n")

    def lengthen_past(self, runs: int, conversations: int) -> None:
        """Copies the first runs, with their steps and cost, evenly over the last 365 days."""
        with closing(sqlite3.connect(self.root / "data/mantisclaw.db")) as db, db:
            db.create_function("prose", 1, self.prose)
            last, now = db.execute("SELECT max(id) FROM runs").fetchone()[0], int(time.time() * 1000)
            db.execute("CREATE TEMP TABLE copies (new, old, time)")
            gap = 365 * 86_400_000 // runs
            db.executemany(
                "INSERT INTO copies VALUES (?, ?, ?)",
                ((last + 1 + n, 1 + n % AGENDAS, now - (runs - n) * gap) for n in range(runs)),
            )

            def copy(table: str, key: str, **changed: str) -> None:
                fields = [
                    f"{changed.get(name, f'{table}.[{name}]')}"
                    for _, name, *_ in db.execute(f"PRAGMA table_info({table})")
                ]
                db.execute(
                    f"INSERT INTO {table} SELECT {', '.join(fields)} FROM copies CROSS JOIN {table} ON {key} = old"
                )

            copy("runs", "id", id="new", started="time", ended="time", summary="prose(12)", noted="1")
            copy("steps", "run", id="NULL", run="new")
            copy("usage", "run", run="new", at="time")
            some = f"FROM copies WHERE new % {runs // conversations} = 0"
            db.execute(f"INSERT INTO conversations (id, title, updated) SELECT new, prose(4), time {some}")
            fields = "conversation, run, at, message, attachments, outcome, reply"
            for _ in range(4):
                db.execute(
                    f"INSERT INTO turns ({fields}) SELECT new, new, time, prose(12), '[]', 'done', prose(40) {some}"
                )
            fields = "run, agenda_id, receivers, text, due, delivered"
            db.execute(f"INSERT INTO outbox ({fields}) SELECT new, 1, '[]', prose(20), time, 1 {some}")

    def commands(self) -> Iterator[tuple[str, Callable[[], float]]]:
        def once(line: str) -> float:
            run = json.loads(self.program.run("agenda", "run", "A1", "--json"))["id"] if "{run}" in line else None
            words = shlex.split(line.format(run=run, words=" ".join(self.dice.sample(self.words[:3000], 2))))
            return timed(lambda: self.program.run(*words))

        return ((line, partial(once, line)) for line in COMMANDS)

    def routes(self) -> Iterator[tuple[str, Callable[[], float]]]:
        def once(path: str) -> float:
            return timed(
                partial(
                    self.http,
                    path.format(id=flow if path.endswith("/workflow") else 1, word=self.dice.choice(self.words[:3000])),
                    POSTS.get(path),
                )
            )

        def is_plain(path: str, route: Json) -> bool:
            needs = {field["name"] for field in route.get("parameters", []) if field["required"]}
            return needs <= {"id"} and not path.endswith("/events")

        flow = json.loads(self.program.run("workflow", "run", "two", "--json"))["run"]
        described = json.loads(self.http("/api/openapi.json"))["paths"].items()
        reads = [path for path, methods in described if "get" in methods and is_plain(path, methods["get"])]
        return ((path, partial(once, path)) for path in [*reads, *PAGES, *POSTS])


def typical(once: Callable[[], float]) -> str:
    """The median of five after a first call, which is shown too if it had to build something."""
    try:
        first, rest = once(), median(once() for _ in range(5))
    except (OSError, RuntimeError) as error:
        return f"failed: {str(error)[-80:].strip()}"
    return f"{rest * 1000:,.1f}" + (f" (first {first * 1000:,.0f})" if first > rest * 3 + 0.1 else "")


def main() -> None:
    table: dict[str, list[str]] = {}
    for years in (0, float(sys.argv[2]) if sys.argv[2:] else 10):
        with tempfile.TemporaryDirectory() as scratch:
            home = Home(str(Path(sys.argv[1]).resolve()), Path(scratch), years)
            down = {name: typical(once) for name, once in home.commands()}
            with home.daemon() as daemon:
                up = {name: typical(once) for name, once in [*home.commands(), *home.routes()]}
                up["run, until /healthz answers"] = f"{daemon.start_time * 1000:,.1f}"
            for name, figure in up.items():
                table.setdefault(name, []).extend([down.get(name, ""), figure])
    print("| ms | new home, daemon down | up | large home, daemon down | up |\n|---|---|---|---|---|")
    for name, figures in table.items():
        print(f"| `{name}` | {' | '.join(figures)} |")


if __name__ == "__main__":
    main()
