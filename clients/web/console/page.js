// Small helpers for the page. Text only ever enters it as text nodes.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A name in any script, kept from reordering the text around it. */
export const name = (text) => element("bdi", {}, text);

export const paragraph = (...children) => element("p", {}, ...children);

export const warning = (text) => element("p", { className: "poor" }, sentenceCase(text));

export const percent = (fraction = 0) => `${Math.round(100 * fraction)}%`;

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count == 1 ? "" : "s"}`;

export function button(label, work, properties = {}) {
  return element("button", { type: "button", onclick: action(work), ...properties }, label);
}

/** Make a handler that shows its failure as the page's one line. A busy button keeps the focus. */
export function action(work) {
  return async (event) => {
    const control = event?.submitter ?? event?.currentTarget ?? {};
    if (event?.type === "submit") event.preventDefault();
    if (control.ariaBusy === "true" && control instanceof HTMLButtonElement) return;
    $("notice").textContent = "";
    control.ariaBusy = "true";
    try {
      await work(control);
    } catch (error) {
      report(error);
    } finally {
      control.ariaBusy = "false";
    }
  };
}

export function report(error) {
  const needsToken = error.status === "UNAUTHENTICATED";
  const message = needsToken ? "This server needs a token that it knows." : error.message;
  $("notice").textContent = sentenceCase(message);
  if (needsToken) {
    $("sign-in").hidden = false;
    $("token").focus();
  }
}

export function play(blob) {
  const audio = new Audio(URL.createObjectURL(blob));
  audio.onended = () => URL.revokeObjectURL(audio.src);
  return audio.play();
}

const sentenceCase = (text) => text.charAt(0).toUpperCase() + text.slice(1);
