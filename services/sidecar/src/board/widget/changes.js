// Keeps the cards current, and makes a person's changes in the order in which they were asked for.

import { awaitsMerge, COLUMNS, cards, columnOf } from "./cards.js";
import { draw, filter, keepInView, longTexts } from "./columns.js";
import { announce, byId, coalesced, confirmed, messageText, pluralize, showToast } from "./dom.js";
import { callBoard, callHostAction, host } from "./host.js";
import { changeStatus } from "./moves.js";

/** @import { Card } from "./cards.js" */

const MAX_ANNOUNCED = 3;
let lastChange = Promise.resolve();

export const refresh = coalesced(async () => {
  const problem = byId("problem", HTMLElement);
  try {
    await callBoard("watch");
    const latest = await listCards(true);
    announceMoves(latest);
    if (host.isPlanck && cards.size && countWaiting(latest) !== countWaiting([...cards.values()])) {
      callHostAction("recount-inbox").catch(() => {});
    }
    cards.clear();
    for (const card of latest) cards.set(card.id, card);
    problem.replaceChildren();
    if (lacksLongTexts()) {
      for (const { id, updated_at, description = "", notes = "" } of await listCards(false)) {
        longTexts.set(id, { updated_at, text: `${description} ${notes}`.toLowerCase() });
      }
    }
    draw();
  } catch (error) {
    if (problem.textContent !== messageText(error)) problem.textContent = messageText(error);
  }
  byId("columns", HTMLElement).ariaBusy = null;
});

filter.addEventListener("input", () => lacksLongTexts() && refresh());

function lacksLongTexts() {
  const isStale = (/** @type {Card} */ card) =>
    longTexts.get(card.id)?.updated_at !== card.updated_at;
  return filter.value.trim() !== "" && [...cards.values()].some(isStale);
}

/** @param {boolean} brief Whether to leave out the long texts. */
async function listCards(brief) {
  /** @type {Card[]} */
  let all = [];
  for (let after; after !== null; ) {
    const page = await callBoard("list", { after, brief });
    all = all.concat(page.items);
    after = page.next;
  }
  return all;
}

/** @param {Card[]} list Only those that wait for a person count. */
function countWaiting(list) {
  return list.filter((card) => awaitsMerge(card) || columnOf(card) === "needs_you").length;
}

/** @param {Card[]} latest */
function announceMoves(latest) {
  const moved = latest.filter((card) => columnOf(cards.get(card.id) ?? card) !== columnOf(card));
  const each = moved.map((card) => `${card.title} is now in ${COLUMNS.get(columnOf(card))}.`);
  if (moved.length > MAX_ANNOUNCED) announce(`${pluralize(moved.length, "card")} moved.`);
  else if (moved.length) announce(each.join(" "));
}

/**
 * @param {string} id
 * @param {(card: Card) => Promise<unknown>} change Is given the card as earlier changes left it.
 */
function enqueueChange(id, change) {
  keepInView(id);
  const run = async () => {
    const card = cards.get(id);
    if (card) await change(card).catch(showToast);
    await refresh();
  };
  lastChange = lastChange.then(run);
  return lastChange;
}

/**
 * @param {string} id
 * @param {(card: Card) => string | undefined} choose Picks its new status, if any.
 */
export function move(id, choose) {
  return enqueueChange(id, async (card) => {
    const status = choose(card);
    if (status) await changeStatus(card, status);
  });
}

/**
 * @param {string} id
 * @param {(from: number) => number} choose
 */
export function prioritise(id, choose) {
  return enqueueChange(id, async (card) => {
    const priority = Math.max(0, Math.min(4, choose(card.priority)));
    if (priority !== card.priority) await callBoard("update", { id, edit: { priority } });
    announce(`${card.title} has priority ${priority}.`);
  });
}

/**
 * @param {Card} card
 * @returns {Promise<boolean>} Whether the person went through with it.
 */
export async function erase(card) {
  const { id, title } = card;
  const waiting = [...cards.values()].filter((other) => other.depends_on.includes(id)).length;
  const consequences = [
    "This cannot be undone.",
    awaitsMerge(card) && "Its work leaves the next merge, with all that builds on it.",
    waiting && `${pluralize(waiting, "card")} will no longer wait for it.`,
  ];
  const detail = consequences.filter(Boolean).join(" ");
  if (!(await confirmed(`Delete “${title}”?`, detail, "Delete"))) return false;
  await enqueueChange(id, async () => {
    await (host.isPlanck ? callHostAction : callBoard)("delete", { id });
    announce(`${title} is deleted.`);
  });
  return true;
}
