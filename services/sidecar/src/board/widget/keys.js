// The board by keyboard: arrows go from card to card, and with Shift they take the card along.

import { awaitsMerge, COLUMNS, cards, columnOf, DESTINATIONS } from "./cards.js";
import { erase, move, prioritise } from "./changes.js";
import { byId, closest } from "./dom.js";

/** @import { Card } from "./cards.js" */

/** @type {Record<string, [number, number] | undefined>} Steps across and down. */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

byId("columns", HTMLElement).onkeydown = (event) => {
  const node = closest(event.target, ".card");
  const card = cards.get(node?.dataset.id ?? "");
  if (!node || !card || event.altKey || event.ctrlKey || event.metaKey) return;
  const [across, down] = ARROWS[event.key] ?? [0, 0];
  if (event.key === "Delete") erase(card);
  else if (!across && !down) return;
  else if (!event.shiftKey) adjacentCard(node, across, down)?.querySelector("button")?.focus();
  else if (down) prioritise(card.id, (priority) => priority + down);
  else move(card.id, (now) => nextDestination(now, across));
  event.preventDefault();
};

/**
 * The nearest column in that direction to which `card` can go. Landed work goes back to Ready.
 * @param {Card} card
 * @param {number} across
 */
function nextDestination(card, across) {
  if (across < 0 && (awaitsMerge(card) || columnOf(card) === "needs_you")) return "open";
  const order = across > 0 ? [...COLUMNS.keys()] : [...COLUMNS.keys()].reverse();
  return order.slice(order.indexOf(columnOf(card)) + 1).find((it) => DESTINATIONS.includes(it));
}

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
