// Starts the console: each module wires up its own part of the page.

import "./grammar.js";
import "./settings.js";
import "./words.js";
import { $, action, counted } from "./page.js";
import { client, known, refresh } from "./server.js";

known.addEventListener("change", () => {
  const { vocabulary = [], secondLook, serverVersion } = known.model;
  const look = `second look ${secondLook ? "on" : "off"}`;
  $("model").textContent = `${counted(vocabulary.length, "word")} · ${look} · version ${serverVersion}`;
  $("sign-in").hidden = true;
});

$("sign-in").onsubmit = action(async () => {
  client.token = $("token").value;
  await refresh();
  sessionStorage.setItem("avq.token", client.token);
});

action(refresh)();
