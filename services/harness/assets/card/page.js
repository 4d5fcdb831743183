// A card's own page.

import { api } from "../api.js";
import { runOnce } from "../chat/actions.js";
import { byId } from "../dom.js";
import { prepareDiff } from "./changes.js";
import { offerDecisions } from "./decision.js";
import { changeDrafts, readDrafts } from "./drafts.js";
import { reloadWith, showMessage } from "./last-decision.js";
import { followCard } from "./live.js";

const card = byId("card", HTMLElement).dataset;
const path = `/board/${encodeURIComponent(card.id ?? "")}`;

/**
 * @param {string} id A form with one text field, if the page has it.
 * @param {(text: string) => Promise<unknown>} send
 * @param {() => void} showResult
 */
function onSubmit(id, send, showResult) {
  addEventListener("submit", (event) => {
    const form = event.target;
    if (!(form instanceof HTMLFormElement && form.id === id)) return;
    event.preventDefault();
    runOnce(form, async () => {
      await send(form.querySelector("textarea")?.value.trim() ?? "");
      changeDrafts(({ fields }) => delete fields[id]);
      form.reset();
      showResult();
    });
  });
}

onSubmit(
  "comment",
  (text) => api("POST", `${path}/comments`, { text }),
  () => location.reload(),
);
onSubmit(
  "answer",
  (answer) => api("PATCH", path, answer ? { answer } : { status: "open" }),
  () => reloadWith("The card is open again. A worker takes it up while autopilot is on."),
);

addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLTextAreaElement && target.form)) return;
  const { id } = target.form;
  changeDrafts(({ fields }) => {
    fields[id] = target.value;
  });
});

addEventListener("keydown", ({ target, key, ctrlKey, metaKey }) => {
  if (target instanceof HTMLTextAreaElement && key === "Enter" && (ctrlKey || metaKey))
    target.form?.requestSubmit();
});

addEventListener("keydown", (event) => {
  const { target, key, repeat, ctrlKey, metaKey, altKey } = event;
  const isTyping = target instanceof Element && target.matches("input, textarea, select");
  if (isTyping || repeat || ctrlKey || metaKey || altKey) return;
  const control = document.querySelector(`[data-key="${CSS.escape(key.toLowerCase())}"]`);
  if (!(control instanceof HTMLElement) || document.querySelector("dialog[open]")) return;
  // Otherwise the letter would be typed into the dialog that it opens.
  event.preventDefault();
  control.click();
});

// Only the browser knows the reader's time zone.
const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const wakeDecisions = offerDecisions(path, card);

function prepare() {
  for (const form of document.forms) {
    const field = form.querySelector("textarea");
    if (field && field !== document.activeElement) field.value = readDrafts().fields[form.id] ?? "";
  }
  for (const time of document.querySelectorAll("time"))
    time.textContent = dates.format(new Date(time.dateTime));
  prepareDiff();
  wakeDecisions();
}

showMessage();
prepare();
followCard(path, prepare);
