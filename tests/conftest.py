"""Fixtures for the whole suite, and the rule that nothing may be skipped in CI."""

import ctypes.util
import os
import secrets
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from avq.model.whisper_file import installed_whisper
from avq.server.profiles import operations
from avq.server.profiles.stores import open_store
from processes import accepts_connections, free_port, running
from servers import running_server
from virtual_microphone import running_microphone
from voices import digits_recognizer

REPOSITORY = Path(__file__).resolve().parent.parent

# A background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The same examples on every run, and no deadline that a busy machine could miss.
settings.register_profile(
    "avq",
    derandomize=True,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
# For a search of some minutes: pytest --hypothesis-profile=long
settings.register_profile("long", settings.get_profile("avq"), derandomize=False, max_examples=3000)
settings.load_profile("avq")


@pytest.fixture(scope="session")
def repository():
    return REPOSITORY


@pytest.fixture(scope="session")
def corpora():
    """The folder of real speech."""
    folder = Path(os.environ.get("AVQ_CORPORA", REPOSITORY.parent / "shared" / "corpora"))
    if not folder.is_dir():
        pytest.skip(f"no corpora at {folder}; set AVQ_CORPORA to their folder")
    return folder.resolve()


@pytest.fixture(scope="session")
def second_look():
    """For tests whose results depend on it."""
    if not installed_whisper():
        pytest.skip("the second look's network is not there; run `avq download`")


@pytest.fixture(scope="session")
def program():
    """A function that gives the path of a system program, or skips the test without it."""

    def find(name):
        # Debian keeps nginx off an ordinary user's PATH.
        path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
        return path or pytest.skip(f"{name} is not installed")

    return find


@pytest.fixture(scope="session")
def shared_server():
    """A server with the shipped model, for tests that neither stop it nor read its metrics."""
    with running_server("--http-port=0") as server:
        yield server


@pytest.fixture
def virtual_microphone(program, request):
    """Mono, unless it is given a number of channels as an indirect parameter."""
    channels = getattr(request, "param", 1)
    program("pulseaudio")
    program("paplay")
    if not ctypes.util.find_library("portaudio"):
        pytest.skip("PortAudio is not installed")
    # Not tmp_path, which can be too long for the address of a socket.
    with (
        tempfile.TemporaryDirectory() as folder,
        running_microphone(Path(folder), channels) as microphone,
    ):
        yield microphone


@pytest.fixture(scope="module")
def redis_url(program, tmp_path_factory):
    port, folder = free_port(), tmp_path_factory.mktemp("redis")
    arguments = "--bind", "127.0.0.1", "--port", port, "--dir", folder
    with running(program("redis-server"), *arguments) as redis:
        redis.wait_until(lambda: accepts_connections(port), "it listened")
        yield f"redis://127.0.0.1:{port}"


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    sqlite = request.param == "sqlite"
    store = open_store(
        f"sqlite:///{tmp_path}/p.db" if sqlite else request.getfixturevalue("redis_url")
    )
    yield store
    store.close()


@pytest.fixture
def owner():
    return secrets.token_hex(4)


@pytest.fixture(scope="module")
def digits(corpora):
    return digits_recognizer(corpora)


@pytest.fixture
def key(store, digits, owner):
    """The first arguments of an operation on a new profile."""
    operations.load(store, digits.model, owner, "me", create=True)
    return store, digits.model, owner, "me"


def fail_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI must run every test. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped_in_ci((yield))
