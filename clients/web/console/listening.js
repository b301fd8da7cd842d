// Listening for commands, with the settings that the page shows.

import { caption, clipOf, live, scope, start, stop } from "./live.js";
import { addHeard } from "./heard.js";
import { $, action } from "./page.js";
import { profileName, refresh, storedProfile } from "./server.js";

export const SERVED = "served:"; // Before the name of a server's grammar, in the menu.

const microphone = { label: "Listening", options: () => freshOptions($("adapt").checked), hear };
let opened; // The options that a stream cannot change.

export async function listen() {
  await start(microphone);
  caption("Listening…", { tentative: true });
}

/** A stream keeps the words and the profile that it began with, so a change needs a new one. */
export const reopen = () => (live.use === microphone ? start(microphone) : refresh());

export function reconfigure() {
  if (live.use?.hear === hear) live.stream.configure(options());
}

async function freshOptions(adapt) {
  await refresh();
  opened = { adapt, profile: adapt ? profileName() : storedProfile() };
  return options();
}

function options() {
  const target = $("target").value;
  const grammar =
    target === "edited"
      ? { grammar: $("grammar").value }
      : { grammarName: target.startsWith(SERVED) ? target.slice(SERVED.length) : "" };
  const sensitivity = $("sensitivity").valueAsNumber;
  const partials = target !== "words";
  return { ...opened, ...grammar, sensitivity, partials, phonemes: true, rejections: true };
}

function hear({ word, sentence, rejection, partial }, stream) {
  if (partial) return caption(`${partial.text}…`, { tentative: true });
  const utterance = word ?? sentence ?? rejection;
  if (!utterance) return;
  const { start = 0, end } = utterance;
  const text = word?.word ?? sentence?.text;
  caption(text ?? "Not recognised", { tentative: !text });
  scope.mark(text ?? "?", start, end, !text);
  addHeard({
    word,
    sentence,
    rejection,
    ofGrammar: $("target").value !== "words",
    needed: 1 - $("sensitivity").valueAsNumber,
    clip: clipOf(stream, start, end),
    phonemes: scope.phonemes(start, end),
    onCorrected: reopen,
  });
}

$("listen").onclick = action(() => (live.use ? stop() : listen()));

$("example").onclick = action(async () => {
  await refresh(); // It says clearly if the server is gone.
  const recording = await (await fetch("example.wav")).arrayBuffer();
  $("target").value = "words";
  // The example is not this user's voice, so nothing adapts to it.
  await start({ label: "Playing the example", options: () => freshOptions(false), hear, recording });
});
