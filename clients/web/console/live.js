// The page's one stream. Listening and teaching take turns with it.

import { $, report } from "./page.js";
import { Scope } from "./scope.js";
import { client } from "./server.js";

const MARGIN_SECONDS = 0.3; // The recogniser needs some of the pause around a word.

export const scope = new Scope($("scope"));

/** Its `use` is what `start` was given, while the stream runs. It fires "change". */
export const live = Object.assign(new EventTarget(), { stream: undefined, use: undefined });

let ended = Promise.resolve();
let starting = Promise.resolve();

/** `use` has a `label`, `options()`, `hear(event, stream)`, and perhaps a `recording`. */
export function start(use) {
  // One at a time, or two quick clicks would leave a microphone open with no way to stop it.
  starting = starting.catch(() => {}).then(() => open(use));
  return starting;
}

/** Resolves when the server has sent the last events and saved what it learned. */
export function stop() {
  live.stream?.stop();
  return ended;
}

export function caption(text, { tentative = false } = {}) {
  $("caption").textContent = text;
  $("caption").classList.toggle("tentative", tentative);
}

export const clipOf = (stream, start, end) => stream.clip(start - MARGIN_SECONDS, end + MARGIN_SECONDS);

async function open(use) {
  await stop();
  const stream = await client.listen(await use.options(), use);
  scope.follow(stream);
  show(stream, use);
  ended = pump(stream, use).catch(report).finally(() => show());
}

async function pump(stream, use) {
  for await (const event of stream) {
    if (event.phonemes) scope.addPhonemes(event.phonemes);
    else if (event.formatWarning) report(event.formatWarning);
    else use.hear(event, stream);
  }
}

function show(stream, use) {
  Object.assign(live, { stream, use });
  $("listen").textContent = use ? "Stop" : "Listen";
  $("state").textContent = use?.label ?? "Microphone off";
  $("state").classList.toggle("live", Boolean(use));
  if (!use && $("caption").classList.contains("tentative")) {
    caption("Press Listen, and say a word", { tentative: true });
  }
  live.dispatchEvent(new Event("change"));
}
