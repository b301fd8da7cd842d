// The list of what was heard. Each entry opens to say why, and to take a correction.

import { toBase64 } from "../avq.js";
import { $, action, button, element, name, paragraph, percent, play } from "./page.js";
import { client, known, profileName, storedProfile } from "./server.js";

const MAX_ENTRIES = 30;
const WORST_STEPS = 5; // About the length of one sound.

export function addHeard(heard) {
  const { word, sentence, rejection, phonemes } = heard;
  const candidates = candidatesOf(heard);
  const detail = sentence
    ? [sentence.intent, ...Object.entries(sentence.slots ?? {}).map((slot) => slot.join("="))]
    : phonemes.map((run) => run.label);
  const title = element("strong", {}, name(word?.word ?? sentence?.text ?? "Missed"));
  const sounds = element("span", { className: "sounds" }, detail.join(" "));
  const said = element("span", { className: "said" }, title, " ", sounds);
  const summary = element("summary", {}, said, ...meter(candidates[0]?.confidence));
  const details = element("details", {}, summary);
  details.addEventListener("toggle", () => details.append(why(heard, candidates)), { once: true });
  $("heard").prepend(element("li", { className: rejection ? "missed" : "" }, details));
  $("heard").children[MAX_ENTRIES]?.remove();
}

function candidatesOf({ word, sentence, rejection }) {
  if (rejection) return rejection.candidates ?? [];
  if (word) return [word, ...(word.alternatives ?? [])];
  const sentences = [sentence, ...(sentence.alternatives ?? [])];
  return sentences.map(({ text, confidence }) => ({ word: text, confidence }));
}

function meter(confidence) {
  const fill = element("span");
  fill.style.width = percent(confidence);
  return [
    element("span", { className: "bar" }, fill),
    element("span", { className: "number" }, percent(confidence)),
  ];
}

function why(heard, candidates) {
  const rows = (title, list, more = () => []) =>
    element("div", {}, element("h3", {}, title), ...list.map(({ word, confidence }) => {
      const label = element("span", { className: "said" }, name(word));
      return element("div", { className: "row" }, label, ...meter(confidence), ...more(word));
    }));
  const panel = element("div", { className: "why" });
  const replay = button("Play", () => play(heard.clip.audio));
  const reason = element("span", { className: "said" }, verdict(heard, candidates));
  panel.append(element("div", { className: "row" }, reason, replay));
  if (heard.sentence) panel.append(rows("Word by word", heard.sentence.words));
  if (heard.ofGrammar) {
    if (candidates.length) panel.append(rows("Nearest sentences", candidates));
    return panel;
  }

  const [fit, outcome] = [element("div"), element("div", { role: "status" })];
  const correct = async (word) => {
    const audio = await toBase64(heard.clip.audio);
    await client.call("CorrectProfile", { profile: profileName(), word, audio });
    await heard.onCorrected();
    outcome.replaceChildren(paragraph("Learned that this was ", name(word), "."));
  };
  const compare = async (word) => fit.replaceChildren(...(await alignment(heard, word)));
  const fix = (word) => [button("It was this", () => correct(word), { ariaLabel: `It was ${word}` })];
  const choices = (known.model.vocabulary ?? []).map((word) => new Option(word, word));
  const menu = element("select", { ariaLabel: "Another word" }, ...choices);
  const other = element("div", { className: "row" }, menu,
    button("Compare", () => compare(menu.value)),
    button("It was this", () => correct(menu.value)));
  if (candidates.length) {
    panel.append(rows("Nearest words", candidates.slice(0, 3), fix));
    fit.append(element("p", { className: "quiet" }, "Comparing…"));
    action(() => compare(candidates[0].word).catch((error) => fit.replaceChildren(error.message)))();
  }
  panel.append(fit, element("div", {}, element("h3", {}, "Another word"), other), outcome);
  return panel;
}

function verdict({ rejection, needed }, [best]) {
  if (!rejection) return `Accepted: it needed ${percent(needed)}.`;
  if (!best) return "Nothing came near: it may have been too long or too short.";
  return (best.confidence ?? 0) < needed
    ? `The nearest got ${percent(best.confidence)}, and needed ${percent(needed)}.`
    : "It came near, but did not stand out from the sound around it.";
}

/** A bar for each frame of the word's template, and its worst stretch in words. */
async function alignment({ clip, phonemes }, word) {
  const request = { word, profile: storedProfile(), audio: await toBase64(clip.audio) };
  const { steps, threshold = 0 } = await client.call("AlignWord", request);
  const scores = steps.map(({ similarity = 0 }) => similarity);
  const bars = scores.map((score) => {
    const bar = element("span", { className: score < threshold ? "low" : "" });
    bar.style.height = percent(Math.max(score, 0));
    return bar;
  });

  const size = Math.min(WORST_STEPS, scores.length);
  const mean = (first) => scores.slice(first, first + size).reduce((a, b) => a + b) / size;
  const means = scores.slice(size - 1).map((_, first) => mean(first));
  const worst = means.indexOf(Math.min(...means));
  const [from, to] = [steps[worst], steps[worst + size - 1]].map(({ time = 0 }) => clip.start + time);
  const sounds = phonemes.filter((run) => run.end > from && run.start <= to).map((run) => run.label);
  const part = ["start", "middle", "end"][Math.floor((3 * (worst + size / 2)) / scores.length)];
  const finding =
    means[worst] >= threshold
      ? "It matches all the way through."
      : `The match is poorest at the ${part}, which sounded like ${sounds.join(" ") || "silence"}.`;
  return [
    element("h3", {}, "How it fits ", name(word), ", from start to end"),
    element("div", { className: "fit", role: "img", ariaLabel: finding }, ...bars),
    element("p", { className: "quiet" }, finding),
  ];
}
