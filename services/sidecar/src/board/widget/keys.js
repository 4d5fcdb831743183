// The board by keyboard: arrows go from card to card, and with Shift they take the card along.

import { COLUMNS, cards } from "./cards.js";
import { erase, move, prioritise } from "./changes.js";
import { byId, closest } from "./dom.js";

/** @type {Record<string, [number, number] | undefined>} Steps across and down. */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

byId("columns", HTMLElement).onkeydown = (event) => {
  const node = closest(event.target, ".card");
  const card = cards.get(node?.dataset.id ?? "");
  if (!node || !card || event.altKey || event.ctrlKey || event.metaKey) return;
  const [across, down] = ARROWS[event.key] ?? [0, 0];
  const order = [...COLUMNS.keys()];
  if (event.key === "Delete") erase(card);
  else if (!across && !down) return;
  else if (!event.shiftKey) adjacentCard(node, across, down)?.querySelector("button")?.focus();
  else if (down) prioritise(card.id, (priority) => priority + down);
  else move(card.id, (from) => order[order.indexOf(from) + across]);
  event.preventDefault();
};

/**
 * The card next to `node` in that direction. Empty columns are skipped.
 * @param {HTMLElement} node
 * @param {number} across
 * @param {number} down
 */
function adjacentCard(node, across, down) {
  const lists = [...document.querySelectorAll(".column ul:has(li)")];
  const at = lists.findIndex((list) => list.contains(node));
  const row = [...lists[at].children].indexOf(node) + down;
  const others = lists[at + across]?.children;
  return others?.[Math.min(row, others.length - 1)];
}
