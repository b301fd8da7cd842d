"""Starting, signals, and workers."""

import asyncio
import contextlib
import dataclasses
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import click
import grpc
import pytest
from grpc_calls import (
    NOT_SERVING,
    SERVING,
    Code,
    OpenStream,
    audio,
    config,
    connect,
    fails,
    get_model,
    health,
    recognize,
    words,
)
from grpc_health.v1 import health_pb2, health_pb2_grpc

import avq
from avq.cli.serve import read_settings
from avq.errors import OptionError
from avq.model.file import load_model, save_model, shipped_model_path
from avq.recognition.recognizer import Recognizer
from avq.server.core.metrics import Metrics, Row
from avq.server.core.settings import Settings
from avq.server.process.assets import Assets
from avq.server.process.worker import Worker
from servers import AVQ_SERVE, PATIENCE_SECONDS, running_server, server_environment, wait_until
from speech import RATE, clear_take, pcm, say


def failure(*arguments):
    """The one line with which a server refuses to start."""
    command = [AVQ_SERVE, "--port=0", "--metrics-port=0", *map(str, arguments)]
    result = subprocess.run(
        command, env=server_environment(), capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    return line


def worker_pids(server):
    """The workers, by the command line that multiprocessing gives them."""
    pid = server.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return {int(c) for c in children if b"spawn_main" in Path(f"/proc/{c}/cmdline").read_bytes()}


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    return False


def renamed(model, old, new):
    return model.without_word(old).with_word(dataclasses.replace(model.word(old), name=new))


def test_options_come_from_variables_too(monkeypatch):
    monkeypatch.setattr(os, "environ", server_environment())
    assert read_settings([]) == Settings()
    os.environ |= {"AVQ_PORT": "7", "AVQ_WORKERS": "x", "AVQ_INSECURE": "true", "AVQ_MODEL": "m"}
    os.environ |= {"AVQ_LOG_FORMAT": "json", "AVQ_HOST": ""}
    expected = Settings(port=7, workers=2, insecure=True, model=Path("m"), log_format="json")
    assert read_settings(["--workers=2"]) == expected
    os.environ["AVQ_INSECURE"] = "false"
    assert not read_settings(["--workers=2"]).insecure


@pytest.mark.parametrize(
    ("variable", "value", "phrase"),
    [
        ("AVQ_PORT", "tcp://10.0.0.1:50051", "AVQ_PORT"),
        ("AVQ_PORT", "70000", "65535"),
        ("AVQ_PORT", "9464", "share"),
        ("AVQ_INSECURE", "maybe", "AVQ_INSECURE"),
        ("AVQ_LOG_FORMAT", "xml", "--log-format"),
        ("AVQ_WORKERS", "0", "--workers"),
        ("AVQ_IDLE_SECONDS", "nan", "--idle-seconds"),
        ("AVQ_TLS_CERT", "cert.pem", "--tls-key"),
    ],
)
def test_bad_settings(monkeypatch, variable, value, phrase):
    monkeypatch.setattr(os, "environ", server_environment(**{variable: value}))
    with pytest.raises((OptionError, click.BadParameter)) as raised:
        read_settings([])
    assert phrase in getattr(raised.value, "format_message", raised.value.__str__)()


def test_the_private_name_by_which_grpc_wakes_the_loop_still_holds():
    """If a new grpcio fails this, live streams would starve behind files: mend `event_loop`."""
    code = """
        import asyncio, grpc
        from avq.server.process import event_loop

        async def main():
            await grpc.aio.server().stop(None)
            print(asyncio.get_running_loop().drains_grpc)

        event_loop.run(main())
    """
    command = [sys.executable, "-c", textwrap.dedent(code)]
    assert subprocess.check_output(command, text=True) == "True\n"


def test_workers_are_refused_where_a_port_is_not_spread_over_them(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert read_settings([]).workers == 1
    with pytest.raises(OptionError, match="only Linux"):
        read_settings(["--workers=2"])


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", AVQ_SERVE, "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "50051" in result.stdout
    assert not {"numpy", "grpc", "asyncio"} & set(result.stderr.split())


def test_a_missing_model_is_an_error(tmp_path):
    assert "gone.npz" in failure("--model", tmp_path / "gone.npz")


@pytest.mark.parametrize("option", ["--port", "--metrics-port"])
def test_a_busy_port_is_an_error(option):
    # As another server's workers would hold it.
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as other:
        line = failure(option, other.getsockname()[1], "--workers=2")
    assert "already in use" in line and line.endswith(option)


@pytest.mark.parametrize("workers", [1, 2])
def test_reload_then_stop(tmp_path, corpora, workers):
    path = tmp_path / "model.npz"
    old = load_model()
    new = renamed(old, "yes", "開く fünf")
    save_model(old, path)
    speech, last = audio(pcm(say(corpora, "yes"))), pcm(clear_take(corpora, "no"))
    with (
        running_server("--workers", workers, model=path) as server,
        connect(server) as channel,
        OpenStream(channel) as stream,
    ):
        stream.send(*speech[:5])
        save_model(new, path)
        server.process.send_signal(signal.SIGHUP)
        server.wait_for_metric("avq_model_reloads_total", 1, result="ok")
        path.write_bytes(b"half a model")
        server.process.send_signal(signal.SIGHUP)
        server.wait_for_metric("avq_model_reloads_total", 1, result="failed")
        assert "model.npz" in server.log()
        assert server.metric("avq_model_info") == 1
        assert server.metric("avq_model_info", identity=new.identity) == 1
        assert words(recognize(channel, config(), *speech)) == ["開く fünf"]
        stream.send(*speech[5:])
        assert stream.next_event().word.word == "yes"

        stream.send(*audio(last))
        seconds = (2 * sum(len(each.audio) for each in speech) + len(last)) / (2 * RATE)
        server.wait_for_metric("avq_audio_seconds_total", pytest.approx(seconds))
        watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        assert next(watch).status == SERVING
        server.process.terminate()
        assert next(watch).status == NOT_SERVING
        watch.cancel()
        with fails(Code.UNAVAILABLE):
            recognize(channel, config())
        assert stream.next_event().word.word == "no"
        with fails(Code.UNAVAILABLE, "stopping"):
            stream.next_event()
        assert server.process.wait(PATIENCE_SECONDS) == 0
        assert len(server.records()) == len(server.log().splitlines())


def test_a_model_that_loads_but_does_not_run_is_left_out(monkeypatch):
    async def test():
        model, metrics = load_model(), Metrics(Row())
        worker = Worker(Settings(), None, Assets(model, {}, None), metrics)
        monkeypatch.setattr(Recognizer, "warm_up", lambda _: 1 / 0)
        assert not await worker.use(Assets(model.without_word("yes"), {}, None))
        assert metrics.row.model.decode() == model.identity

    asyncio.run(test())


def test_workers_share_a_port_and_their_metrics_and_are_replaced(tmp_path, corpora):
    path = Path(shutil.copy(shipped_model_path(), tmp_path))
    speech = audio(pcm(say(corpora, "on")), 2**20)

    def hear_on_new_connections(count):
        for _ in range(count):
            with connect(server) as channel:
                assert words(recognize(channel, config(), *speech)) == ["on"]

    with running_server("--workers=2", model=path) as server:
        assert "already in use" in failure("--port", server.port, "--workers=2")
        hear_on_new_connections(10)
        assert server.metric("avq_words_total") == 10

        path.unlink()  # A replacement gets the model from memory.
        first = worker_pids(server)
        with connect(server) as channel, OpenStream(channel) as stream:
            for pid in first:
                os.kill(pid, signal.SIGKILL)
            with pytest.raises(grpc.RpcError):
                stream.next_event()
        server.wait_for_metric("avq_worker_restarts_total", 2)
        server.wait_for_metric("avq_workers", 2)
        second = worker_pids(server)
        assert len(first) == len(second - first) == 2
        hear_on_new_connections(10)
        assert server.metric("avq_words_total") == 20
        server.wait_for_metric("avq_active_streams", 0)

        server.process.kill()
        wait_until(lambda: not any(map(is_running, second)), "orphaned workers to stop")


def unprivileged(program):
    """What to start a command with so that file permissions bind it."""
    if os.geteuid() != 0:
        return []
    powerless = [program("setpriv"), "--bounding-set=-all", "--inh-caps=-all"]
    folders = [*Path(sys.executable).resolve().parents, *Path(sys.executable).parents]
    if all(folder.stat().st_mode & stat.S_IXOTH for folder in folders):
        return [*powerless, "--reuid=65534", "--regid=65534", "--clear-groups"]
    return powerless  # Only root can reach this Python, so the name stays and the powers go.


def test_an_ordinary_user_with_a_read_only_install_and_no_home(corpora, program):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users.
        package = Path(folder, "avq")
        shutil.copytree(Path(avq.__file__).parent, package, ignore=shutil.ignore_patterns("__pyc*"))
        shutil.copy(shipped_model_path(), package / "model")
        scratch = Path(folder, "tmp")
        for path in (*package.rglob("*"), package):
            path.chmod(0o555)
        scratch.mkdir()
        scratch.chmod(0o1777)
        Path(folder).chmod(0o555)
        env = {"PYTHONPATH": folder, "HOME": f"{folder}/no", "TMPDIR": scratch}
        env |= dict.fromkeys(
            ["XDG_CACHE_HOME", "XDG_STATE_HOME", "NUMBA_CACHE_DIR", "AVQ_PROFILES"]
        )
        with (
            running_server(env=env, launcher=unprivileged(program)) as server,
            connect(server) as channel,
        ):
            assert health(channel) == SERVING
            assert "compiling" in server.records()[0]["message"]  # This copy has no kernels yet.
            assert "go" in get_model(channel).vocabulary
            assert words(recognize(channel, config(), *audio(pcm(say(corpora, "go"))))) == ["go"]
            with fails(Code.UNAVAILABLE, "--profiles"):
                recognize(channel, config(adapt=True, profile="hall"))
        assert not [*package.rglob("__pycache__")] and not Path(env["HOME"]).exists()
