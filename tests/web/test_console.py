"""The console and the browser client, in Chromium, with recordings as its microphone."""

import contextlib
import functools
import http.server
import re
import threading

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import avq
from avq.audio.files import read_audio
from avq_client import Client
from credentials import TOKENS, make_credentials
from processes import free_port
from servers import PATIENCE_SECONDS, running_server
from speech import RATE, clear_take, in_one_breath, write_wav

NAME = "<b>خمسة</b>"  # Right to left, and markup if the page lets it be.
STEPS = """\
intents: {Step: {data: [{sentences: ["{way} {way}"]}]}}
lists: {way: {values: [left, right]}}
"""
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

expect.set_options(timeout=1000 * PATIENCE_SECONDS)


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as running:
        yield running


@pytest.fixture
def browse(playwright, program, tmp_path):
    """Opens a page whose microphone says these recordings, from the start each time it opens."""
    stack, faults = contextlib.ExitStack(), []

    def open_page(url, *recordings, **context):
        flags = [*OFFLINE, "--use-fake-device-for-media-stream"]
        if recordings:
            pause = np.zeros(round(0.8 * RATE), np.float32)
            parts = [pause, *(part for recording in recordings for part in (recording, pause))]
            file = write_wav(tmp_path / "microphone.wav", np.concatenate(parts))
            flags += ["--use-fake-ui-for-media-stream"]
            flags += [f"--use-file-for-fake-audio-capture={file}%noloop"]
        else:
            flags += ["--deny-permission-prompts"]
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=flags)
        stack.callback(browser.close)
        page = browser.new_page(**context)
        page.set_default_timeout(1000 * PATIENCE_SECONDS)
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(url)
        return page

    with stack:
        yield open_page
    assert faults == []


def press(page, name):
    """By keyboard."""
    page.get_by_role("button", name=name, exact=True).first.press("Enter")


def heard(page):
    return page.locator("#heard summary strong")


def test_a_word_is_taught_heard_and_still_there_after_a_restart(browse, corpora, tmp_path):
    takes = [*map(read_audio, sorted((corpora / "commands-ar/dev/five").iterdir())[:4])]
    arguments = f"--http-port={free_port()}", f"--profiles=sqlite:///{tmp_path}/profiles.db"
    with running_server(*arguments) as server:
        page = browse(server.console_url, *takes)
        page.get_by_label("Teach a new word").fill(NAME)
        press(page, "Say it three times")
        expect(page.locator("#record")).to_have_text("Start again")
        press(page, "Play take 1")
        press(page, "Drop take 1")
        expect(page.locator("#takes li")).to_have_count(2)
        press(page, "Record the rest")
        expect(page.locator("#record")).to_have_text("Start again")
        press(page, "Save the word")
        expect(heard(page)).to_have_text([NAME] * 4)  # The last is a take that it was not taught.
        expect(page.locator("#notice")).to_be_empty()
        assert page.locator("main b").count() == 0

        with page.expect_download() as download:
            press(page, "Download the words as a model")
        download.value.save_as(tmp_path / "words.npz")
        assert NAME in avq.load(tmp_path / "words.npz").vocabulary
        server.process.kill()
        expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached")

    with running_server(*arguments):
        page.reload()
        expect(page.locator("#vocabulary .own bdi")).to_have_text([NAME])
        press(page, "Listen")
        expect(heard(page).last).to_have_text(NAME)


def test_a_miss_is_explained_and_corrected_at_a_phones_width(browse, shared_server, corpora, owner):
    phone = {"width": 340, "height": 700}
    page = browse(shared_server.console_url, clear_take(corpora, "left"), viewport=phone)
    page.get_by_label("Profile").fill(owner)
    page.get_by_label("Sensitivity").fill("0")
    press(page, "Listen")
    expect(heard(page)).to_have_text(["Missed"])
    press(page, "Stop")
    page.locator("#heard summary").press("Enter")
    expect(page.locator(".why")).to_contain_text("and needed 100%")
    expect(page.locator(".why")).to_contain_text("How it fits left")
    press(page, "It was left")
    expect(page.locator(".why")).to_contain_text("Learned that this was left")
    with Client(shared_server.address) as client:
        assert [p.utterances for p in client.list_profiles() if p.name == owner] == [1]
    assert page.evaluate("document.documentElement.scrollWidth") == phone["width"]


def test_a_grammar_is_mended_and_tried_while_adapting(browse, shared_server, corpora, owner):
    page = browse(shared_server.console_url, in_one_breath(corpora, "left", "right"))
    page.get_by_label("Profile").fill(owner)
    page.get_by_label("Adapt to my voice").check()
    page.locator("#grammar-card summary").press("Enter")
    page.locator("#grammar").fill(STEPS.replace("{way} {", "{road} {"))
    press(page, "Try it")
    expect(page.locator("#grammar-result")).to_contain_text(re.compile("line 1.*road", re.I))
    page.locator("#grammar").fill(STEPS)
    press(page, "Try it")
    expect(page.locator("#grammar-result")).to_contain_text("2 words and 4 sentences")
    expect(page.locator("#heard .said")).to_have_text(["left right Step way=left,right"])
    with Client(shared_server.address) as client:
        assert owner in [profile.name for profile in client.list_profiles()]


def test_with_no_microphone_the_example_plays_and_a_word_is_typed(browse, shared_server, owner):
    page = browse(shared_server.console_url)
    press(page, "Listen")
    expect(page.get_by_role("alert")).to_contain_text("The microphone is blocked")
    press(page, "Play the example")
    expect(heard(page)).to_have_text(["go", "stop", "left", "yes"])
    expect(page.locator("#heard .sounds").first).not_to_be_empty()
    page.get_by_label("Profile").fill(owner)
    page.get_by_label("Teach a new word").fill("banana")
    press(page, "Add by English spelling")
    expect(page.locator("#vocabulary .own bdi")).to_have_text(["banana"])
    page.on("dialog", lambda dialog: dialog.accept())
    press(page, "Remove banana")
    expect(page.locator("#vocabulary .own")).to_have_count(0)


@contextlib.contextmanager
def another_site(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


def test_a_secured_server_serves_only_tokens_and_the_sites_it_allows(browse, corpora, tmp_path):
    secured = make_credentials(tmp_path).server_arguments
    (empty := tmp_path / "site").mkdir()
    first_word = """async ([server, token]) => {
        const { Client } = await import(`${server}avq.js`);
        const stream = await new Client({ token }).listen();
        stream.configure({ wake: "yes" });
        for await (const { word } of stream) return [word.word, word.wake];
    }"""
    opens = """([server, token]) => new Promise((resolve) => {
        const url = `${server.replace("http", "ws")}v1/recognize`;
        const socket = new WebSocket(url, ["avq.v1", `bearer.${token}`]);
        socket.onopen = socket.onerror = ({ type }) => resolve(type === "open");
    })"""
    with (
        another_site(empty) as guest,
        another_site(empty) as stranger,
        running_server("--http-port=0", f"--allow-origin={guest}", *secured) as server,
    ):
        page = browse(server.console_url, clear_take(corpora, "yes"), ignore_https_errors=True)
        expect(page.get_by_role("alert")).to_contain_text("needs a token")
        page.get_by_label("Token").fill(TOKENS["ann"])
        press(page, "Connect")
        expect(page.locator("#vocabulary")).to_contain_text("yes")

        arguments = [server.console_url, TOKENS["ann"]]
        page.goto(guest)
        assert page.evaluate(first_word, arguments) == ["yes", True]
        assert page.evaluate(opens, arguments)
        page.goto(stranger)
        assert not page.evaluate(opens, arguments)
        assert TOKENS["ann"] not in server.log()
