"""What the benchmarks of whole programs share: a scripted model, and processes to start and weigh."""

import json
import os
import signal
import socket
import subprocess
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


@dataclass
class Heard:
    at: float
    size: int


class Model:
    """An OpenAI-compatible server. `script` turns a request into the assistant's message."""

    def __init__(self, script: Callable[[Json], Json]) -> None:
        self.heard: list[Heard] = []
        heard = self.heard

        class Handler(BaseHTTPRequestHandler):
            disable_nagle_algorithm = True

            def do_GET(self) -> None:
                self.answer("application/json", json.dumps({"data": [{"id": "scripted", "object": "model"}]}))

            def do_POST(self) -> None:
                raw = self.rfile.read(int(self.headers["content-length"]))
                heard.append(Heard(time.monotonic(), len(raw)))
                request = json.loads(raw)
                message = {"role": "assistant", **script(request)}
                choice = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
                usage = {"prompt_tokens": len(raw) // 4, "completion_tokens": 5, "total_tokens": len(raw) // 4 + 5}
                reply = {"id": "1", "created": 1, "model": "scripted", "usage": usage}
                if request.get("stream"):
                    chunk = {**reply, "object": "chat.completion.chunk", "choices": [{**choice, "delta": message}]}
                    self.answer("text/event-stream", f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n")
                else:
                    whole = {**reply, "object": "chat.completion", "choices": [{**choice, "message": message}]}
                    self.answer("application/json", json.dumps(whole))

            def answer(self, kind: str, body: str) -> None:
                self.send_response(200)
                self.send_header("content-type", kind)
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, *_: object) -> None:
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, daemon=True).start()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def until(what: str, holds: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(what)
        time.sleep(0.001)


def timed(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


@dataclass
class Daemon:
    pid: int
    start_time: float

    def family(self) -> list[int]:
        found = [self.pid]
        for pid in found:
            for listed in Path(f"/proc/{pid}/task").glob("*/children"):
                with suppress(OSError):
                    found.extend(map(int, listed.read_text().split()))
        return found

    def mebibytes(self, name: str) -> float:
        """One field of /proc/PID/status, summed over the daemon and its children."""
        lines = (line for pid in self.family() for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        return sum(int(line.split()[1]) for line in lines if line.startswith(f"{name}:")) / 1024

    def cpu(self) -> float:
        # Linux's id for the CPU clock of another process, which is finer than /proc's hundredths of a second.
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self.family())


@dataclass
class Program:
    """One program, with a home folder of its own and nothing else of this user's."""

    path: str
    home: Path
    env: dict[str, str] = field(default_factory=dict)

    def options(self) -> Json:
        env = {"HOME": str(self.home), "PATH": os.defpath, **self.env}
        return {"env": env, "cwd": self.home, "stdin": subprocess.DEVNULL}

    def run(self, *words: str) -> str:
        done = subprocess.run([self.path, *words], capture_output=True, text=True, check=False, **self.options())
        if done.returncode:
            raise RuntimeError(f"{self.path} {' '.join(words)}: {done.stderr[-500:] or done.stdout[-500:]}")
        return str(done.stdout)

    @contextmanager
    def daemon(self, words: list[str], health: str) -> Iterator[Daemon]:
        """Its start time ends when the URL `health` answers."""

        def answers() -> bool:
            if child.poll() is not None:
                raise RuntimeError(f"{self.path} ended: {log.read_text()[-500:]}")
            with suppress(OSError), fetch(health):
                return True
            return False

        log, began = self.home / "daemon.log", time.monotonic()
        with log.open("a") as out:
            child = subprocess.Popen([self.path, *words], stdout=out, stderr=out, **self.options())
        try:
            until(f"{self.path} to answer", answers)
            yield Daemon(child.pid, time.monotonic() - began)
        finally:
            child.send_signal(signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                child.wait(20)
            child.kill()
