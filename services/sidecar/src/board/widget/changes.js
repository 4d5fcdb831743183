// Keeps the cards current, and makes a person's changes in the order in which they were asked for.

import { COLUMNS, cards, columnOf } from "./cards.js";
import { draw, keepInView } from "./columns.js";
import { announce, byId, coalesced, confirmed, messageText, pluralize, showToast } from "./dom.js";
import { callBoard } from "./host.js";

/** @import { Card } from "./cards.js" */

const MAX_ANNOUNCED = 3;
let lastChange = Promise.resolve();

export const refresh = coalesced(async () => {
  const problem = byId("problem", HTMLElement);
  try {
    await callBoard("watch");
    /** @type {Card[]} */
    let latest = [];
    for (let after; after !== null; ) {
      const page = await callBoard("list", { after, brief: true });
      latest = latest.concat(page.items);
      after = page.next;
    }
    announceMoves(latest);
    cards.clear();
    for (const card of latest) cards.set(card.id, card);
    problem.replaceChildren();
    draw();
  } catch (error) {
    if (problem.textContent !== messageText(error)) problem.textContent = messageText(error);
  }
  byId("columns", HTMLElement).ariaBusy = null;
});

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
 * @param {(from: string) => string | undefined} choose Picks a column, given the current one.
 */
export function move(id, choose) {
  return enqueueChange(id, async (card) => {
    const status = choose(columnOf(card));
    if (!status || status === columnOf(card)) return;
    /** @type {Card} */
    const moved = await callBoard("update", { id, edit: { status } });
    if (status !== "open" || moved.ready) return;
    const blockers = moved.blocked_by.join(", ");
    showToast(
      blockers ? `${id} waits for ${blockers}, so it is not ready yet.` : `${id} is not due.`,
    );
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
export async function erase({ id, title }) {
  const waiting = [...cards.values()].filter((card) => card.depends_on.includes(id)).length;
  const freed = waiting ? ` ${pluralize(waiting, "card")} will no longer wait for it.` : "";
  if (!(await confirmed(`Delete “${title}”?`, `This cannot be undone.${freed}`, "Delete"))) {
    return false;
  }
  await enqueueChange(id, () =>
    callBoard("delete", { id }).then(() => announce(`${title} is deleted.`)),
  );
  return true;
}
