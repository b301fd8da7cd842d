"""What the timing benchmarks share: pinned processes, their cost, and the audio."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from avq.arrays import Floats, Hertz
from avq.audio.resample import resample
from avq_client.connection import Connection
from benchmarks.accuracy.tasks import COMMANDS, GAP, RATE, Recording, quiet_stream
from benchmarks.peers.pocketsphinx import decode, grammar_decoder, to_pcm
from tests.servers import Server, running_server

SCRIPTS = Path(sys.executable).parent
# Whatever is measured runs on one core, and whatever drives it on another.
DRIVER_CORE, *_, SUBJECT_CORE = 2 * sorted(os.sched_getaffinity(0))
_ON_SUBJECT_CORE = ("taskset", "--cpu-list", str(SUBJECT_CORE))
MB = 1e6

# A child inherits its parent's peak memory, so a small process stands between the two.
_METER = """
import resource, subprocess, sys, time
began = time.monotonic()
status = subprocess.call(sys.argv[2:])
wall, used = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
print(wall, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024, file=open(sys.argv[1], "w"))
sys.exit(status)
"""


class Figure(NamedTuple):
    what: str
    measured: str
    target: str = ""
    met: bool | None = None

    def cells(self) -> tuple[str, str, str]:
        return self.what, self.measured + (" **(missed)**" * (self.met is False)), self.target


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    peak_bytes: float
    output: str


def pin(core: int) -> None:
    os.sched_setaffinity(0, {core})


def cost_of(program: str, *arguments: object, repeats: int = 1) -> Cost:
    """Run one of avq's commands on the subject's core. Of several runs, give the median."""
    costs = []
    for _ in range(repeats):
        with tempfile.NamedTemporaryFile("r") as report:
            command = [sys.executable, "-c", _METER, report.name, SCRIPTS / program, *arguments]
            done = subprocess.run(
                [*_ON_SUBJECT_CORE, *map(str, command)],
                capture_output=True,
                text=True,
                stdin=subprocess.DEVNULL,
            )
            if done.returncode:
                raise SystemExit(f"{program} {arguments[0]} failed:\n{done.stderr}")
            costs.append(Cost(*map(float, report.read().split()), done.stdout))
    return sorted(costs, key=lambda cost: cost.cpu)[repeats // 2]


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The median CPU time of a function, in this process, on the subject's core."""
    times = []
    pin(SUBJECT_CORE)
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    pin(DRIVER_CORE)
    return sorted(times)[repeats // 2]


def pinned_server(
    *arguments: str, env: Mapping[str, str] | None = None
) -> AbstractContextManager[Server]:
    return running_server(*arguments, env=env, launcher=_ON_SUBJECT_CORE)


def connect(server: Server) -> Connection:
    return Connection(server.address, None, None, False)


def resident_bytes(server: Server) -> float:
    return server.metric("process_resident_memory_bytes")


@cache
def commands() -> Recording:
    """Real commands and other words, one every 1.5 s: far more matching than any real use."""
    return quiet_stream()


@cache
def commands_at(rate: Hertz) -> Floats:
    return resample(commands().samples, RATE, rate)


@cache
def pocketsphinx_speed() -> float:
    """Seconds of `commands` for each CPU second. It gets each utterance whole, its best case."""
    recording, decoder = commands(), grammar_decoder(COMMANDS)
    pieces = [
        to_pcm(recording.samples[round(start * RATE) : round((start + clip.seconds + GAP) * RATE)])
        for clip, start in zip(recording.clips, recording.starts, strict=True)
    ]
    seconds = cpu_seconds(lambda: [decode(decoder, piece) for piece in pieces], repeats=1)
    return len(recording.samples) / RATE / seconds
