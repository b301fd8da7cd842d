// The vocabulary, and teaching a word by voice or by spelling.

import { toBase64 } from "../avq.js";
import { listen, reopen } from "./listening.js";
import { caption, clipOf, live, scope, start, stop } from "./live.js";
import { $, action, button, element, name, paragraph, play, warning } from "./page.js";
import { client, known, profileName } from "./server.js";

const TAKES = 3;

let takes = [];
let speechStart = 0;

const recorder = {
  label: "Recording takes",
  options: () => ({ grammarName: "", speechEvents: true, phonemes: true }),
  hear({ speechStarted, speechEnded }, stream) {
    if (speechStarted) speechStart = speechStarted.time ?? 0;
    if (!speechEnded || takes.length === TAKES) return;
    const { audio } = clipOf(stream, speechStart, speechEnded.time);
    takes.push({ audio, seconds: speechEnded.time - speechStart });
    scope.mark(`take ${takes.length}`, speechStart, speechEnded.time);
    if (takes.length === TAKES) stream.stop();
    showTakes();
  },
};

function showTakes() {
  const [recording, full] = [live.use === recorder, takes.length === TAKES];
  $("takes").replaceChildren(...takes.map(takeRow));
  $("save").hidden = !takes.length;
  const idle = full ? "Start again" : takes.length ? "Record the rest" : "Say it three times";
  $("record").textContent = recording ? "Stop recording" : idle;
  if (recording && !full) {
    const prompt = `Say it, then pause: take ${takes.length + 1} of ${TAKES}`;
    caption(prompt, { tentative: true });
    $("teach-result").replaceChildren(paragraph(prompt));
  } else if (takes.length) {
    $("teach-result").replaceChildren(paragraph("Play the takes, drop any bad one, and save."));
  }
}

function takeRow(take, index) {
  const title = `take ${index + 1}`;
  const hear = async () => {
    if (live.use === recorder) await stop(); // Or the take would be recorded again.
    await play(take.audio);
  };
  const drop = () => {
    takes = takes.filter((other) => other !== take);
    showTakes();
    $("record").focus();
  };
  return element("li", { className: "row" },
    element("span", {}, `Take ${index + 1} · ${take.seconds.toFixed(1)} s`),
    button("Play", hear, { ariaLabel: `Play ${title}` }),
    button("Drop", drop, { ariaLabel: `Drop ${title}` }));
}

async function record() {
  if (live.use === recorder) return stop();
  if (takes.length === TAKES) takes = [];
  await start(recorder);
}

async function enrol(recorded) {
  if (live.use === recorder) await stop();
  const word = $("new-word").value.trim();
  const audio = await Promise.all(recorded.map((take) => toBase64(take.audio)));
  const request = { profile: profileName(), word, takes: audio };
  const { warnings = [] } = await client.call("EnrollWord", request);
  takes = [];
  showTakes();
  $("teach").reset();
  $("new-word").focus();
  $("target").value = "words";
  $("teach-result").replaceChildren(paragraph("Added ", name(word), ". Try it now."), ...warnings.map(warning));
  await (recorded.length ? listen() : reopen());
}

async function remove(word) {
  if (!confirm(`Remove “${word}” and its takes?`)) return;
  await client.call("RemoveWord", { profile: profileName(), word });
  $("new-word").focus();
  await reopen();
}

function showVocabulary() {
  const own = known.profile?.words ?? [];
  const served = (known.model.vocabulary ?? []).filter((word) => !own.includes(word));
  const remover = (word) => button("×", () => remove(word), { ariaLabel: `Remove ${word}` });
  $("vocabulary").replaceChildren(
    ...own.map((word) => element("li", { className: "own" }, name(word), remover(word))),
    ...served.map((word) => element("li", {}, name(word))));
}

const SUBMISSIONS = { record, spell: () => enrol([]), save: () => enrol(takes) };
$("teach").onsubmit = action((control) => SUBMISSIONS[control.id]());
live.addEventListener("change", showTakes);
known.addEventListener("change", showVocabulary);
