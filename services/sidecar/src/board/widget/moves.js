// What it means to move a card that has work: to land, accept or withdraw that work.

import { awaitsMerge, beingLanded } from "./cards.js";
import { draw } from "./columns.js";
import { ask, confirmed, messageText, showToast } from "./dom.js";
import { callBoard, callHostAction, host } from "./host.js";

/** @import { Card } from "./cards.js" */

/**
 * Asks the person first, if the move would decide about the card's work.
 * @param {Card} card
 * @param {string} status
 */
export async function changeStatus(card, status) {
  const isWorkedOn = card.stage === "working" || card.stage === "verifying";
  if (!host.isPlanck) return setStatus(card, status);
  if (awaitsMerge(card)) return status === "closed" ? accept(card) : withdraw(card, status);
  if (status !== "closed") return setStatus(card, status);
  if (card.stage === "kept") return landOrLeave(card);
  if (isWorkedOn) {
    const detail = "An agent is still on it. What it has done is not checked, and does not land.";
    if (!(await confirmed(`Close “${card.title}”?`, detail, "Close it"))) return;
  }
  return setStatus(card, status);
}

/**
 * @param {Card} card
 * @param {string} status
 */
async function setStatus({ id }, status) {
  /** @type {Card} */
  const moved = await callBoard("update", { id, edit: { status } });
  if (status !== "open" || moved.ready) return;
  const blockers = moved.blocked_by.join(", ");
  showToast(
    blockers ? `${id} waits for ${blockers}, so it is not ready yet.` : `${id} is not due.`,
  );
}

/** @param {Card} card */
async function landOrLeave(card) {
  const { choice } = await ask({
    title: `Land the work of “${card.title}”?`,
    detail:
      "It has not landed. Landing runs its checks first. If you leave it, no merge takes it, " +
      "and the cards that wait for this one start without it.",
    yes: "Land it",
    other: "Leave it unlanded",
  });
  if (choice === "other") await setStatus(card, "closed");
  // Its checks may take minutes, and other moves must not wait for them.
  if (choice === "yes") land(card);
}

/** @param {Card} card */
export async function land({ id, title }) {
  beingLanded.add(id);
  draw();
  try {
    showToast((await callHostAction("land", { id })).message);
  } catch (error) {
    const [detail, ...output] = messageText(error)
      .replace(`${id} has not landed. `, "")
      .split("\n");
    // The dialog may be asking about another card by now.
    if (document.querySelector("#confirm[open]")) showToast(`${id} has not landed. ${detail}`);
    else ask({ title: `“${title}” has not landed`, detail, output: output.join("\n") });
  }
  beingLanded.delete(id);
  draw();
}

/** @type {Map<string, string>} By card, so that a refusal or Cancel loses no typed text. */
const unsentRemarks = new Map();

/** @param {Card} card */
async function accept(card) {
  const { proof, replaced_check } = /** @type {any} */ (card.work);
  const doubts = [
    proof?.concerns?.length && card.proof_in_words?.summary,
    typeof replaced_check === "string" && "An agent changed its check.",
  ].filter(Boolean);
  if (doubts.length) {
    const question = { title: `Accept “${card.title}”?`, detail: doubts.join(" "), yes: "Accept" };
    if ((await ask(question)).choice !== "yes") return;
  }
  await decide(card, "accept", "");
}

/**
 * @param {Card} card
 * @param {string} status
 */
async function withdraw(card, status) {
  const detail = "Its work leaves the next merge, with all that builds on it, and is kept.";
  if (status !== "open") {
    const isSure = await confirmed(`Withdraw “${card.title}”?`, detail, "Withdraw");
    return isSure ? setStatus(card, status) : undefined;
  }
  const title = `Send “${card.title}” back?`;
  const draft = unsentRemarks.get(card.id) ?? "";
  const { choice, remark } = await ask({ title, detail, yes: "Send back", other: "Reject", draft });
  unsentRemarks.set(card.id, remark);
  if (choice === "other") await decide(card, "reject", remark);
  if (choice === "yes") await (remark ? decide(card, "rework", remark) : setStatus(card, status));
}

/**
 * @param {Card} card
 * @param {string} decision
 * @param {string} comment
 */
async function decide({ id, work: { commit = "" } }, decision, comment) {
  showToast((await callHostAction("review", { id, decision, comment, commit })).message);
  unsentRemarks.delete(id);
}
