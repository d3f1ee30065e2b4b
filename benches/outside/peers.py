"""MantisClaw beside nanobot and ZeroClaw. The arguments are their three programs; `scripts/peers` gives them."""

import socket
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from contenders import Contender, MantisClaw, Nanobot, ZeroClaw
from rig import timed, until

Figures = dict[str, float]
KINDS: list[type[Contender]] = [MantisClaw, Nanobot, ZeroClaw]
SAMPLES = 11
BEATS = 3
DAY = 86_400
# From a daemon's first work to the start of a measurement: half a beat, so that no beat falls on its edge.
LEAD = 30


def start_time(agent: Contender) -> float:
    with agent.daemon() as daemon:
        return daemon.start_time


def briefly(agents: list[Contender]) -> list[Figures]:
    """They take turns, so that a slow moment of the machine falls on all alike."""
    answers = [[timed(partial(agent.ask, "Hello")) for agent in agents] for _ in range(SAMPLES)]
    starts = [[start_time(agent) for agent in agents] for _ in range(SAMPLES)]
    return [
        {
            "first request, bytes": agent.model.heard[0].size,
            "start until health answers, ms": median(turn[place] for turn in starts) * 1000,
            "one question from the command line, ms": median(turn[place] for turn in answers) * 1000,
        }
        for place, agent in enumerate(agents)
    ]


def at_rest(agent: Contender, each_minute: bool) -> Figures:
    """Watches an idle daemon for some minutes. At one beat a minute, it then changes the file that the task names."""
    if each_minute:
        agent.beat_each_minute()
    with agent.daemon() as daemon:
        began, heard = time.monotonic(), agent.model.heard
        agent.begin_watch()
        time.sleep(max(5, began + LEAD - time.monotonic()))
        calls, cpu = len(heard), daemon.cpu()
        time.sleep(60 * BEATS)
        seen = {
            "calls": len(heard) - calls,
            "bytes": sum(request.size for request in heard[calls:]),
            "cpu": daemon.cpu() - cpu,
            **{field: daemon.mebibytes(field) for field in ("VmRSS", "RssAnon", "VmHWM")},
        }
        if each_minute:
            calls, changed = len(heard), time.monotonic()
            with (agent.workspace / "inbox.md").open("a") as inbox:
                inbox.write("Call the dentist\n")
            until(f"{agent.name} to call the model", lambda: heard[calls:])
            seen["wake"] = heard[calls].at - changed
        return seen


def a_day(agent: Contender, usual: Figures, quick: Figures) -> Figures:
    """A peer's default beat is too slow to wait for, so its day is the time between beats plus that many quick beats."""
    beats, days = agent.beats_a_day / BEATS, DAY / (60 * BEATS)
    unseen_beats = 0 if agent.beats_a_day == DAY // 60 else beats
    return {
        "model calls in an idle day": quick["calls"] * beats,
        "bytes sent in an idle day, KB": quick["bytes"] * beats / 1000,
        "CPU time in an idle day, s": usual["cpu"] * days + max(0, quick["cpu"] - usual["cpu"]) * unseen_beats,
        "from a change to the request, at a beat a minute, ms": quick["wake"] * 1000,
        "idle memory, resident, MiB": quick["VmRSS"],
        "idle memory, without mapped files, MiB": quick["RssAnon"],
        "peak memory, MiB": quick["VmHWM"],
    }


def main() -> None:
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        sys.exit("this needs a network namespace with only loopback; scripts/peers makes one")
    kinds = list(zip(KINDS, sys.argv[1:], strict=True))
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(6) as pool:
        brief, usual, quick = ([kind(path, Path(scratch, use, kind.name)) for kind, path in kinds] for use in "abc")
        columns = briefly(brief)
        # Side by side, since nothing that is measured here depends on a free core.
        rests = [
            (pool.submit(at_rest, a, False), pool.submit(at_rest, b, True)) for a, b in zip(usual, quick, strict=True)
        ]
        for column, agent, (slow, fast) in zip(columns, usual, rests, strict=True):
            column.update(a_day(agent, slow.result(), fast.result()))
    print(f"| | {' | '.join(agent.name for agent in brief)} | better peer ÷ MantisClaw |\n|---|---|---|---|---|")
    for measure in columns[0]:
        ours, *theirs = values = [column[measure] for column in columns]
        ratio = f"{min(theirs) / ours:.1f}" if ours else "∞" if min(theirs) else "level"
        print(f"| {measure} | {' | '.join(f'{value:,.{int(value < 100)}f}' for value in values)} | {ratio} |")


if __name__ == "__main__":
    main()
