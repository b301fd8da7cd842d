"""nginx in front of two servers that share a Redis, watched by Prometheus. All are real, and
run the files of deploy/ with only their addresses and paths changed."""

import json
import os
import re
import shutil
import signal
import subprocess
import threading
import urllib.error
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import yaml
from grpc import StatusCode

from avq.audio.files import read_audio
from avq_client import Client, ClientError, Options, Tls
from credentials import TOKENS, make_credentials
from processes import SCRIPTS, accepts_connections, free_port, running
from servers import running_server, wait_until
from speech import LivePipe, pcm, say


def start(stack, port, *command):
    service = stack.enter_context(running(*command))
    service.wait_until(lambda: accepts_connections(port), f"{command[0]} to listen")
    stack.callback(service.wait)
    stack.callback(service.process.terminate)  # Killing nginx would leave its workers behind.


def start_nginx(stack, nginx, deploy, folder, replicas):
    port = free_port()
    config = (deploy / "nginx.conf").read_text()
    kinds = ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"]
    temporary = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    for theirs, ours in {
        "avq-1.example.com:50051": replicas[0].address,
        "avq-2.example.com:50051": replicas[1].address,
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/avq": str(folder),
        "/run": str(folder),
        "/var/log/nginx": str(folder),
        "http {": "http {" + temporary,
    }.items():
        assert theirs in config
        config = config.replace(theirs, ours)
    (folder / "nginx.conf").write_text(config)
    start(stack, port, nginx, "-c", folder / "nginx.conf", "-e", "stderr", "-g", "daemon off;")
    return f"127.0.0.1:{port}"


def start_prometheus(stack, prometheus, deploy, folder, replicas):
    port = free_port()
    config = yaml.safe_load((deploy / "prometheus" / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    targets = [f"127.0.0.1:{replica.metrics_port}" for replica in replicas]
    config["scrape_configs"][0]["static_configs"] = [{"targets": targets}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    shutil.copy(deploy / "prometheus" / "alerts.yml", folder)
    start(
        stack,
        port,
        prometheus,
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/metrics",
        f"--web.listen-address=127.0.0.1:{port}",
    )

    def query(expression):
        """The values that are numbers."""
        url = f"http://127.0.0.1:{port}/api/v1/query?query={urllib.parse.quote(expression)}"
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
                series = json.load(reply)["data"]["result"]
        except urllib.error.HTTPError as error:
            assert error.code == 503, error.read()  # Still starting.
            return []
        return [float(each["value"][1]) for each in series if each["value"][1] != "NaN"]

    return query


@pytest.fixture(scope="module")
def cluster(program, repository, tmp_path_factory):
    redis, nginx, prometheus = map(program, ["redis-server", "nginx", "prometheus"])
    deploy, folder = repository / "deploy", tmp_path_factory.mktemp("cluster")
    credentials = make_credentials(folder)
    with ExitStack() as stack:
        port = free_port()
        start(stack, port, redis, "--bind", "127.0.0.1", "--port", port, "--dir", folder)
        arguments = [*credentials.server_arguments, f"--profiles=redis://127.0.0.1:{port}"]
        replicas = [stack.enter_context(running_server(*arguments)) for _ in range(2)]
        query = start_prometheus(stack, prometheus, deploy, folder, replicas)
        address = start_nginx(stack, nginx, deploy, folder, replicas)
        client = stack.enter_context(Client(address, tls=Tls(credentials.ca), token=TOKENS["ann"]))
        yield SimpleNamespace(
            address=address, ca=credentials.ca, client=client, replicas=replicas, query=query
        )


def test_nginx_lets_a_long_stream_through(cluster, corpora):
    audio = [bytes(3 << 20), pcm(say(corpora, "go"))]
    assert [event.word for event in cluster.client.recognize(audio)] == ["go"]


def test_nginx_lets_many_streams_share_a_connection(cluster):
    count, streams, hang_up = 140, [], threading.Event()

    def open_streams():
        return sum(replica.metric("avq_active_streams") for replica in cluster.replicas)

    def stream():
        while True:
            try:
                return list(cluster.client.recognize(iter(hang_up.wait, True)))
            except ClientError as error:
                # On a busy machine, a server may think itself overloaded for a moment.
                assert error.code == StatusCode.RESOURCE_EXHAUSTED
                hang_up.wait(0.2)

    with ThreadPoolExecutor(count) as pool:
        try:
            while len(streams) < count:
                streams.extend(pool.submit(stream) for _ in range(10))
                wait_until(lambda: open_streams() == len(streams) or any(s.done() for s in streams))
            shares = [replica.metric("avq_active_streams") for replica in cluster.replicas]
        finally:
            hang_up.set()
    assert [stream.result() for stream in streams] == [[]] * count
    assert min(shares) > count / 3


def test_every_query_of_the_dashboard_and_the_alerts_has_data(cluster, corpora, repository):
    wait_until(lambda: cluster.query('up{job="avq"}') == [1, 1], "both servers to be scraped")
    speech = pcm(say(corpora, "yes", "left", "stop", "go")) * 3
    chunks = [speech[at : at + 3200] for at in range(0, len(speech), 3200)]
    assert list(cluster.client.recognize(chunks, options=Options(adapt=True, profile="hall")))

    dashboard = json.loads((repository / "deploy" / "grafana-dashboard.json").read_text())
    queries = [
        target["expr"].replace("$__rate_interval", "5m").replace("$instance", ".+")
        for panel in dashboard["panels"]
        for target in panel["targets"]
    ]
    alerts = (repository / "deploy" / "prometheus" / "alerts.yml").read_text()
    selectors = re.findall(r"\bavq_\w+(?:\{.*?\})?", alerts)
    assert queries and selectors
    for expression in queries + selectors:
        wait_until(lambda expression=expression: cluster.query(expression), expression)


def test_nginx_gives_up_on_a_frozen_replica(cluster):
    def flood():
        yield bytes(3200)
        (frozen,) = wait_until(
            lambda: [r for r in cluster.replicas if r.metric("avq_active_streams")]
        )
        frozen.process.send_signal(signal.SIGSTOP)
        # Past this, the replica wakes and ends the call with OK. nginx's own timeout is longer.
        thaw.start()
        while thaw.is_alive():
            yield bytes(1 << 16)

    def wake():
        for replica in cluster.replicas:
            replica.process.send_signal(signal.SIGCONT)

    wait_until(lambda: not any(r.metric("avq_active_streams") for r in cluster.replicas))
    thaw = threading.Timer(45, wake)
    try:
        with pytest.raises(ClientError):
            list(cluster.client.recognize(flood()))
    finally:
        thaw.cancel()
        wake()
    wait_until(lambda: not any(r.metric("avq_active_streams") for r in cluster.replicas))


def test_a_client_carries_on_with_its_profile_when_its_server_is_killed(cluster, corpora):
    # This word exists in the profile alone, so hearing it shows that a server has the profile.
    *takes, fresh = sorted((corpora / "commands-ar" / "dev" / "open").iterdir())[:4]
    cluster.client.enroll_word("kitchen", "open", [take.read_bytes() for take in takes])

    def learned():
        return {each.name: each.utterances for each in cluster.client.list_profiles()}["kitchen"]

    command = [SCRIPTS / "avq-mic", "--server", cluster.address, "--tls-ca", cluster.ca]
    command += ["--file", "-", "--json", "--adapt", "--profile", "kitchen"]
    env = os.environ | {"AVQ_TOKEN": TOKENS["ann"]}
    with running(*command, stdin=subprocess.PIPE, env=env) as mic:
        with LivePipe(mic.process.stdin).speaking() as voice:
            voice.say(say(corpora, "yes"))
            mic.wait_until(lambda: mic.stdout and learned(), "the first word to be learned")
            before = learned()

            (serving,) = [each for each in cluster.replicas if each.metric("avq_active_streams")]
            serving.process.kill()
            mic.wait_for_stderr("Reconnected")
            voice.say(read_audio(fresh))
            mic.wait_until(lambda: len(mic.stdout) == 2, "the second word")
        assert mic.wait() == 0
        assert [json.loads(line)["word"] for line in mic.stdout] == ["yes", "open"]
    wait_until(lambda: learned() > before, "the survivor to add to the profile")
    wait_until(lambda: cluster.query('ALERTS{alertname="AvqDown"}') == [1], "the alert")
