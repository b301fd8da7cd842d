// The settings, which the browser remembers, and the download of the words.

import { SERVED, reconfigure, reopen } from "./listening.js";
import { $, action, element } from "./page.js";
import { client, known, profileName, refresh } from "./server.js";

for (const id of ["sensitivity", "profile", "adapt", "grammar"]) {
  const [control, key] = [$(id), `avq.${id}`];
  const property = control.type === "checkbox" ? "checked" : "value";
  control[property] = JSON.parse(localStorage.getItem(key)) ?? control[property];
  control.addEventListener("input", () => localStorage.setItem(key, JSON.stringify(control[property])));
}

function showSensitivity() {
  $("sensitivity-value").value = $("sensitivity").valueAsNumber.toFixed(2);
}

function showGrammars() {
  const [menu, chosen] = [$("target"), $("target").value];
  const own = [...menu.options].filter((option) => !option.value.startsWith(SERVED));
  const served = (known.model.grammars ?? []).map((name) => new Option(`Grammar: ${name}`, SERVED + name));
  menu.replaceChildren(...own, ...served);
  menu.value = chosen;
  menu.value ||= "words";
}

async function download() {
  const profile = profileName();
  await refresh();
  if (!known.profile) {
    throw new Error("There is nothing of yours to download yet: teach a word, or adapt, first.");
  }
  const { model } = await client.call("ExportProfile", { profile });
  const bytes = Uint8Array.from(atob(model), (character) => character.charCodeAt());
  const href = URL.createObjectURL(new Blob([bytes]));
  element("a", { href, download: "words.npz" }).click();
  URL.revokeObjectURL(href);
}

showSensitivity();
$("sensitivity").oninput = showSensitivity;
$("sensitivity").onchange = $("target").onchange = reconfigure;
$("adapt").onchange = $("profile").onchange = action(reopen);
$("download").onclick = action(download);
known.addEventListener("change", showGrammars);
