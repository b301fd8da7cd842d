// The grammar editor.

import { listen } from "./listening.js";
import { $, action, counted, element, name, paragraph, warning } from "./page.js";
import { client, storedProfile } from "./server.js";

/** Show what the server makes of the grammar. Return whether it is free of mistakes. */
async function check() {
  const request = { grammar: $("grammar").value, profile: storedProfile() };
  $("grammar-result").replaceChildren(paragraph("Checking…"));
  try {
    $("grammar-result").replaceChildren(...describe(await client.call("CheckGrammar", request)));
    return true;
  } catch (error) {
    $("grammar-result").replaceChildren();
    if (error.status !== "INVALID_ARGUMENT") throw error;
    $("grammar-result").append(warning(error.message));
    selectLine(Number(error.message.match(/line (\d+)/)?.[1]));
    return false;
  }
}

function describe({ intents, sentences, words, warnings = [], guesses = [], nearTwins = [], samples }) {
  const size = `${counted(intents.length, "intent")}, ${counted(words, "word")}`;
  return [
    paragraph(`No mistakes: ${size} and ${counted(BigInt(sentences), "sentence")}, such as:`),
    element("ul", { className: "chips" }, ...samples.map((text) => element("li", {}, name(text)))),
    ...warnings.map(warning),
    ...guesses.map(({ word, pronunciations = [] }) =>
      paragraph("Guessed that ", name(word), ` sounds like ${pronunciations.join(" or ")}.`)),
    ...nearTwins.map(({ first, second }) =>
      paragraph("“", name(first), "” sounds much like “", name(second), "”.")),
  ];
}

function selectLine(number) {
  const lines = $("grammar").value.split("\n");
  if (!(number <= lines.length)) return;
  const end = lines.slice(0, number).join("\n").length;
  $("grammar").focus();
  $("grammar").setSelectionRange(end - lines[number - 1].length, end);
}

$("check").onclick = action(check);

$("try").onclick = action(async () => {
  if (!(await check())) return;
  $("target").value = "edited";
  await listen();
  $("stage").scrollIntoView({ block: "nearest" });
});
