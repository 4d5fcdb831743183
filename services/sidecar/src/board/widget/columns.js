// Draws the columns. Each shows its first cards only, and a node is kept while its card looks the
// same, so the cost of an update does not grow with the page.

import { COLUMNS, cards, columnOf, drawCard, renderKey } from "./cards.js";
import { byId, closest, element } from "./dom.js";
import { risk } from "./proof.js";

/** @import { Card } from "./cards.js" */

const STEP = 50;
const stacked = matchMedia("(width < 64rem)");
export const filter = byId("filter", HTMLInputElement);
const EMPTY = new Map([
  ["blocked", "Nothing is waiting"],
  ["open", "Nothing is ready"],
  ["in_progress", "Nobody is working"],
  ["needs_you", "Nothing needs you"],
  ["review", "Nothing to review"],
  ["closed", "Nothing is done yet"],
]);
/** @type {Record<string, ((a: Card, b: Card) => number) | undefined>} The others go by rank. */
const ORDERS = {
  review: (a, b) => risk(b) - risk(a) || a.rank - b.rank,
  closed: (a, b) => finishedAt(b) - finishedAt(a),
};
/**
 * The cards' descriptions and notes, which are read only while the filter has text.
 * @type {Map<string, {updated_at: string, text: string}>}
 */
export const longTexts = new Map();
/** @type {Map<string, {key: string, node: HTMLElement}>} */
let drawn = new Map();
let isFrozen = false;
/** The card that a person last handled. It is shown wherever it lands. */
let followed = "";

const columns = [...COLUMNS].map(([status, name]) => {
  const count = element("span", "count");
  const list = element("ul", "");
  const empty = element("p", "empty");
  const more = element("button", "more quiet");
  const section = element("section", "column", element("h2", "", name, " ", count));
  section.append(element("div", "scroll", list, empty, more));
  section.dataset.status = status;
  section.ariaLabel = name;
  byId("columns", HTMLElement).append(section);
  const column = { status, count, list, empty, more, extra: 0 };
  more.onclick = () => {
    const first = list.children.length;
    column.extra += STEP;
    draw();
    list.children[first]?.querySelector("button")?.focus();
  };
  return column;
});

filter.oninput = draw;
stacked.onchange = draw;

/** @param {boolean} frozen True during a drag, so that no card moves. */
export function freeze(frozen) {
  isFrozen = frozen;
  draw();
}

/** @param {string} id */
export function keepInView(id) {
  followed = id;
}

/**
 * @param {string} id
 * @param {string} [part]
 */
export function focusCard(id, part = "open") {
  const node = drawn.get(id)?.node;
  const button = node?.querySelector(`[data-part="${part}"]`) ?? node?.querySelector("button");
  if (button instanceof HTMLElement) button.focus();
  return Boolean(button);
}

export function draw() {
  if (isFrozen) return;
  const focused = document.hasFocus()
    ? closest(document.activeElement, ".card [data-part]")
    : undefined;
  const focusedCard = closest(focused ?? null, ".card");
  const neighbour = closest(
    focusedCard?.nextElementSibling ?? focusedCard?.previousElementSibling ?? null,
    "li",
  );
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  const wanted = [...cards.values()].filter((card) => matches(card, words));
  const before = drawn;
  drawn = new Map();
  for (const { status, count, list, empty, more, extra } of columns) {
    const all = wanted.filter((card) => columnOf(card) === status);
    all.sort(ORDERS[status] ?? ((a, b) => a.rank - b.rank));
    const limit = (stacked.matches ? 6 : STEP) + extra;
    const shown = all.filter(
      ({ id }, at) => at < limit || [followed, focusedCard?.dataset.id].includes(id),
    );
    arrange(
      list,
      shown.map((card) => nodeOf(card, before)),
    );
    count.textContent = all.length.toLocaleString("en");
    empty.hidden = all.length > 0;
    empty.textContent = words.length ? "No match" : (EMPTY.get(status) ?? "");
    more.hidden = shown.length === all.length;
    more.textContent = `Show ${Math.min(STEP, all.length - shown.length)} more`;
  }
  if (!focusedCard || document.activeElement === focused) return;
  const stays = focusCard(focusedCard.dataset.id ?? "", focused?.dataset.part);
  if (!stays && !focusCard(neighbour?.dataset.id ?? "")) byId("new", HTMLElement).focus();
}

/**
 * @param {Card} card
 * @param {string[]} words
 */
function matches({ id, title, holder, stage }, words) {
  if (!words.length) return true;
  const short = `${id} ${title} ${holder ?? ""} ${stage ?? ""}`.toLowerCase();
  return words.every((word) => short.includes(word) || longTexts.get(id)?.text.includes(word));
}

/** @param {Card} card A rejected card is not closed. */
function finishedAt({ closed_at, updated_at }) {
  return Date.parse(closed_at ?? updated_at) || 0;
}

/**
 * @param {Card} card
 * @param {typeof drawn} before
 */
function nodeOf(card, before) {
  const key = renderKey(card);
  const old = before.get(card.id);
  const node = old?.key === key ? old.node : drawCard(card);
  if (old && old.node !== node) node.classList.add("changed");
  drawn.set(card.id, { key, node });
  return node;
}

/**
 * Moves as few nodes as it can, since a node that moves loses the focus.
 * @param {HTMLElement} list
 * @param {Element[]} nodes
 */
function arrange(list, nodes) {
  const kept = new Set(nodes);
  for (const child of [...list.children]) if (!kept.has(child)) child.remove();
  let next = list.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = node.nextElementSibling;
    else list.insertBefore(node, next);
  }
}
