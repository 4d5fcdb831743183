// The diff: fetches the lines that the page has left out, and takes comments on lines.

import { fragment } from "../api.js";
import { onAction } from "../chat/actions.js";
import { element } from "../dom.js";
import { isSameLine, readDrafts, saveLineDraft } from "./drafts.js";

/** @import { LineDraft } from "./drafts.js" */

const NUMBER = ".lines p > button";
/** Comments on lines go with a decision, so a card that takes none takes no comments. */
const takesComments = () => document.getElementById("decisions") !== null;
const files = () => [...document.querySelectorAll("details")].filter((it) => it.matches(".file"));

/**
 * @param {HTMLElement} row
 * @returns {LineDraft} With no text.
 */
function lineOf(row) {
  const numbers = row.querySelector("button")?.dataset ?? {};
  return {
    path: row.closest("details")?.dataset.path ?? "",
    // A deleted file has no new line numbers, and git gives it 0.
    line: Number(numbers.new ?? row.dataset.before) || Number(numbers.old),
    removed: numbers.new ? undefined : numbers.old,
    code: row.lastElementChild?.textContent ?? "",
    text: "",
  };
}

/**
 * Gives the comment box under a row, and adds it first if there is none.
 * @param {HTMLElement} row
 */
function boxUnder(row) {
  const next = row.nextElementSibling;
  const shown = next?.matches(".draft") && next.querySelector("textarea");
  if (shown) return shown;
  const line = lineOf(row);
  const field = element("textarea", "");
  field.rows = 2;
  field.placeholder = field.ariaLabel = `Comment on line ${line.removed ?? line.line}`;
  field.value = readDrafts().lines.find((draft) => isSameLine(draft, line))?.text ?? "";
  const remove = element("button", "quiet small", "Remove");
  const hint = element("small", "muted", "Goes with your decision");
  const box = element("div", "draft", field, element("div", "row", hint, remove));
  const close = () => {
    row.querySelector("button")?.focus();
    box.remove();
  };
  field.addEventListener("input", () => saveLineDraft(line, field.value));
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" && !(event.key === "Enter" && (event.ctrlKey || event.metaKey)))
      return;
    if (field.value.trim()) row.querySelector("button")?.focus();
    else close();
  });
  remove.addEventListener("click", () => {
    saveLineDraft(line, "");
    close();
  });
  row.after(box);
  return field;
}

/** Makes the comment boxes match the stored drafts. */
export function showLineDrafts() {
  if (!takesComments()) return;
  // The box that is being typed in stays, or the next letter could be taken for a decision.
  for (const box of document.querySelectorAll(".lines .draft:not(:focus-within)")) box.remove();
  for (const draft of readDrafts().lines) {
    const file = files().find(({ dataset }) => dataset.path === draft.path);
    const number = draft.removed ? `old="${Number(draft.removed)}"` : `new="${Number(draft.line)}"`;
    const row = file?.querySelector(`button[data-${number}]`)?.parentElement;
    if (row && isSameLine(lineOf(row), draft)) boxUnder(row);
  }
}

/** @param {Element} file Tab stops at its first line, and the arrows go on from there. */
function offerToKeyboard(file) {
  const first = file.querySelector(NUMBER);
  if (takesComments() && first instanceof HTMLElement) first.tabIndex = 0;
}

onAction("more", async (button) => {
  const file = button.closest(".file");
  const lines = document.createElement("template");
  button.ariaBusy = "true";
  lines.innerHTML = await fragment(button.dataset.source ?? "").finally(() => {
    button.ariaBusy = null;
  });
  button.replaceWith(lines.content);
  if (file) offerToKeyboard(file);
  showLineDrafts();
});

let lastPointer = "";
addEventListener("pointerdown", ({ pointerType }) => {
  lastPointer = pointerType;
});

// A mouse also selects text, so it must hit the line's number. A thumb may hit anywhere on the line.
addEventListener("click", ({ target }) => {
  if (!(takesComments() && target instanceof Element)) return;
  const row = target.closest(".lines p");
  const isMeant =
    target.matches(NUMBER) || (lastPointer === "touch" && getSelection()?.isCollapsed);
  if (row instanceof HTMLElement && isMeant) boxUnder(row).focus();
});

addEventListener("keydown", (event) => {
  const { target, key } = event;
  const step = { ArrowDown: 1, ArrowUp: -1 }[key];
  if (!(step && target instanceof Element && target.matches(NUMBER))) return;
  const numbers = [...document.querySelectorAll(`.file[open] ${NUMBER}`)];
  const next = numbers[numbers.indexOf(target) + step];
  if (next instanceof HTMLElement) next.focus();
  event.preventDefault();
});

export function prepareDiff() {
  files().forEach(offerToKeyboard);
  showLineDrafts();
}

addEventListener("storage", showLineDrafts);
