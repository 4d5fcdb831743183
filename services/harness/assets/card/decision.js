// Accepts, rejects or sends back a card's work, and goes on to the next card.

import { api } from "../api.js";
import { onAction } from "../chat/actions.js";
import { byId, element, showToast } from "../dom.js";
import { showLineDrafts } from "./changes.js";
import { changeDrafts, readDrafts, saveLineDraft } from "./drafts.js";
import { leaveMessage, reloadWith } from "./last-decision.js";
import { OTHER_WORK } from "./live.js";

/** @import { LineDraft } from "./drafts.js" */

/** The second half of a double tap must not decide the next card, which nobody has read. */
const ARMING_MS = 500;
const QUOTED_CHARS = 200;
/** @type {Record<string, {verb: string, effect: string, hint: string}>} */
const WORDS = {
  accept: {
    verb: "Accept",
    effect: "Your comments stay on the card. No worker acts on them.",
    hint: "A comment (optional)",
  },
  reject: {
    verb: "Reject",
    effect: "No merge takes this work, and cards that build on it are held back.",
    hint: "Why (optional)",
  },
  rework: {
    verb: "Send back",
    effect: "A worker goes on from this work, and is given your comments.",
    hint: "What should change",
  },
};

/**
 * @param {string} path The card's, under `/api`.
 * @param {DOMStringMap} card Its `commit`, whether it `waits` for review, the `next` card that
 *   does, and how many are `done`.
 * @returns {() => void} Wakes the buttons, which the server renders asleep.
 */
export function offerDecisions(path, card) {
  const dialog = byId("decide", HTMLDialogElement);
  const comment = byId("decision-comment", HTMLTextAreaElement);
  const confirm = byId("confirm", HTMLButtonElement);
  const problem = byId("decide-error", HTMLElement);
  const firstCommit = card.commit;

  /** The buttons come and go with the card's stage. */
  const showBusy = () =>
    document.getElementById("choices")?.toggleAttribute("disabled", confirm.disabled);

  /** @param {() => Promise<void>} work It leaves the page, so only a failure frees the buttons. */
  const exclusively = async (work) => {
    confirm.disabled = true;
    showBusy();
    await work().catch((error) => {
      confirm.disabled = false;
      showBusy();
      [problem.textContent, problem.hidden] = [error.message, false];
      if (!dialog.open) showToast(error);
    });
  };

  /** @param {string} decision */
  const decide = (decision) =>
    exclusively(async () => {
      const lines = sortedDrafts().map(toComment);
      const body = { decision, comment: comment.value, lines, commit: card.commit ?? "" };
      const { message } = await api("POST", `${path}/review`, body);
      changeDrafts((drafts) => {
        [drafts.lines, drafts.fields.decision] = [[], ""];
        if (comment.value.includes(unsent())) drafts.fields.comment = "";
      });
      if (!("waits" in card)) return reloadWith(message);
      const done = String(Number(card.done) + 1);
      leaveMessage(message, location.pathname);
      location.assign(`/review?${new URLSearchParams({ done, next: card.next ?? "" })}`);
    });

  const showDrafts = () => {
    const drafts = sortedDrafts();
    const count = `${drafts.length} comment${drafts.length === 1 ? "" : "s"} on lines`;
    const counter = document.getElementById("draft-count");
    if (counter) counter.textContent = drafts.length ? count : "";
    byId("drafts", HTMLElement).replaceChildren(...drafts.map(listed));
    comment.required = confirm.value === "rework" && !drafts.length;
  };

  onAction("decide", (button) => {
    const decision = button.getAttribute("value") ?? "";
    if (!comment.value.includes(unsent())) comment.value = `${comment.value}\n${unsent()}`.trim();
    const hasWords = readDrafts().lines.length || comment.value.trim();
    // The page may have followed its card while the hand was on its way to the key.
    const isOtherWork = card.commit !== firstCommit;
    if (decision === "accept" && !hasWords && !isOtherWork) return decide(decision);
    const { verb, effect, hint } = WORDS[decision];
    byId("decide-title", HTMLElement).textContent = `${verb} this work?`;
    byId("decide-effect", HTMLElement).textContent = effect;
    [confirm.textContent, confirm.value, comment.placeholder] = [verb, decision, hint];
    confirm.classList.toggle("danger", decision === "reject");
    [problem.textContent, problem.hidden] = [OTHER_WORK, !isOtherWork];
    showDrafts();
    return dialog.showModal();
  });

  onAction("land", (button) =>
    exclusively(async () => {
      button.textContent = "Checking…";
      // A refusal may quote a check's output, which is too long for a toast.
      const { message } = await api("POST", `${path}/land`).catch((error) => error);
      reloadWith(message);
    }),
  );

  byId("decision", HTMLFormElement).addEventListener("submit", (event) => {
    event.preventDefault();
    if (!confirm.disabled) decide(confirm.value);
  });
  addEventListener("drafts", showDrafts);
  addEventListener("storage", showDrafts);
  return () => {
    showDrafts();
    setTimeout(showBusy, ARMING_MS);
  };
}

/** What is typed under "Add a comment" goes with the decision, which leaves the page. */
function unsent() {
  return readDrafts().fields.comment?.trim() ?? "";
}

function sortedDrafts() {
  return readDrafts().lines.toSorted((a, b) => a.path.localeCompare(b.path) || a.line - b.line);
}

/** @param {LineDraft} draft A worker no longer has a removed line, so the comment quotes it. */
function toComment({ path, line, removed, code, text }) {
  const start = [...code.trim()].slice(0, QUOTED_CHARS).join("");
  const quote = removed ? `On the removed line "${start}": ` : "";
  return { path, line, text: quote + text.trim() };
}

/** @param {LineDraft} draft */
function listed(draft) {
  const remove = element("button", "quiet small square");
  [remove.type, remove.dataset.icon, remove.ariaLabel] = ["button", "close", "Remove this comment"];
  remove.addEventListener("click", () => {
    saveLineDraft(draft, "");
    showLineDrafts();
  });
  const place = element("small", "path muted", `${draft.path}:${draft.line}`);
  return element("li", "", element("div", "", place, element("p", "literal", draft.text)), remove);
}
