"""Real `avq-serve` processes on free loopback ports, for tests."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

AVQ_SERVE = str(Path(sys.executable).with_name("avq-serve"))
PATIENCE_SECONDS = 120  # Only a failing test waits so long: enough to compile on a busy machine.


def wait_until(condition, what="the condition"):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def server_environment(**variables):
    """This process's environment, without options that the developer has set for a server.

    A variable given as None is left out.
    """
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("AVQ_")}
    merged = inherited | variables
    return {name: str(value) for name, value in merged.items() if value is not None}


class Server:
    """A server that has said that it is serving."""

    def __init__(self, process, log_file):
        self.process = process
        self._log_file = log_file
        announcement = wait_until(self._announcement, "the server to start")
        self.address = announcement["address"]
        self.port = int(self.address.rpartition(":")[2])
        self.console_url = announcement["console_url"]
        self.metrics_url = announcement["metrics_url"]
        self.metrics_port = int(self.metrics_url.removesuffix("/metrics").rpartition(":")[2])

    def _announcement(self):
        assert self.process.poll() is None, f"the server ended:\n{self.log()}"
        return next((record for record in self.records() if "metrics_url" in record), None)

    def log(self):
        """All that it has written so far."""
        return self._log_file.read_text(encoding="utf-8", errors="replace")

    def records(self):
        whole_lines = self.log().split("\n")[:-1]
        return [json.loads(line) for line in whole_lines if line.startswith("{")]

    def exposition(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.metrics_url, timeout=PATIENCE_SECONDS) as response:
            return response.read().decode()

    def samples(self):
        families = text_string_to_metric_families(self.exposition())
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the samples of this name that have these labels."""
        named = [sample for sample in self.samples() if sample.name == name]
        assert named, f"there is no metric {name}"
        return sum(sample.value for sample in named if labels.items() <= sample.labels.items())

    def wait_for_metric(self, name, value, **labels):
        wait_until(lambda: self.metric(name, **labels) == value, f"{name}{labels} to be {value}")


@contextlib.contextmanager
def running_server(*arguments, model=None, env=None, launcher=()):
    """Run a server, with profiles of its own, until the block ends. Later arguments win."""
    with tempfile.TemporaryDirectory() as folder:
        log_file = Path(folder, "server.log")
        command = [*launcher, AVQ_SERVE, "--port=0", "--metrics-port=0", "--log-format=json"]
        command += [f"--model={model}"] if model else []
        variables = {"AVQ_PROFILES": f"sqlite:///{folder}/profiles.sqlite", **(env or {})}
        with log_file.open("wb") as log:
            process = subprocess.Popen(
                [*command, *map(str, arguments)],
                env=server_environment(**variables),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            yield Server(process, log_file)
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE_SECONDS)
            finally:
                process.kill()
