"""Kill writers of a profile and of a model at random moments, and check what each leaves.

It is a program of its own because it forks, which a test process with threads must not.
"""

import itertools
import json
import os
import random
import signal
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from avq.adaptation.profile_file import read_profile
from avq.model.file import load_model, model_bytes, write_model
from avq.server.profiles.records import change
from avq.server.profiles.stores import open_store

KILLS = 100
folder, redis_url, model = Path(sys.argv[1]), sys.argv[2], load_model()
first = read_profile((folder / "first.profile").read_bytes())
versions = [model, model.without_word(model.vocabulary[0])]
files = itertools.cycle(map(model_bytes, versions))


def write_profiles(url, report):
    store = open_store(url)
    while True:
        change(
            store,
            model,
            "",
            "me",
            lambda p: replace(first, utterances=p.utterances + 1),
            create=True,
        )
        report()


def check_profile(url, reported):
    """Every write that was reported is there."""
    store = open_store(url)
    profile = read_profile(store.read("", "me").data)
    store.close()
    assert profile.utterances >= reported
    assert profile.memory.tobytes() == first.memory.tobytes()


def write_models(report):
    for data in files:
        write_model(data, folder / "words.npz")
        report()


def check_model(_):
    assert load_model(folder / "words.npz").identity in {version.identity for version in versions}


def kill_during(write, check):
    reported = killed = 0
    for _ in range(KILLS):
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                write(lambda writing=writing: os.write(writing, b"."))
            finally:
                os._exit(1)
        os.close(writing)
        with os.fdopen(reading, "rb", buffering=0) as reports:
            reported += len(reports.read(1))
            time.sleep(random.uniform(0, 0.005))
            os.kill(child, signal.SIGKILL)
            killed += os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
            reported += len(reports.read())
        check(reported)
    return killed


counts = {
    kind: kill_during(partial(write_profiles, url), partial(check_profile, url))
    for kind, url in (("sqlite", str(folder / "profiles.db")), ("redis", redis_url))
}
print(json.dumps(counts | {"model": kill_during(write_models, check_model)}))
