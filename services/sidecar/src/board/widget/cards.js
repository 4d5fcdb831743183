// What is on the board, and how one card looks.

import { element } from "./dom.js";
import { host } from "./host.js";
import { checkBadge, concernNotes } from "./proof.js";

/**
 * @typedef {object} Card
 * @property {string} id
 * @property {string} title
 * @property {string} [description]
 * @property {string} [notes]
 * @property {string} status
 * @property {number} priority
 * @property {string} [assignee]
 * @property {string} [holder]
 * @property {string} [check]
 * @property {string[]} depends_on
 * @property {string[]} blocked_by
 * @property {boolean} ready
 * @property {Record<string, unknown>} work Any client of Beads can write it.
 * @property {{summary: string, runs: string[]}} [proof_in_words]
 * @property {string} [awaits_approval]
 * @property {string} [close_reason]
 * @property {string} [closed_at]
 * @property {number} rank
 */

/** The columns' names, keyed by the status that a card gets when it is moved there. */
export const COLUMNS = new Map([
  ["blocked", "Blocked"],
  ["open", "Ready"],
  ["in_progress", "In progress"],
  ["closed", "Done"],
]);
const NAMED_BLOCKERS = 2;

/** @type {Map<string, Card>} */
export const cards = new Map();

/** @param {Card} card */
export function columnOf({ status, ready }) {
  if (status === "closed" || status === "in_progress") return status;
  return ready ? "open" : "blocked";
}

/** @param {Card} card Its key covers all that it shows, so an equal key needs no redraw. */
export function renderKey(card) {
  const blockers = card.blocked_by.slice(0, NAMED_BLOCKERS).map((id) => cards.get(id)?.title);
  return JSON.stringify([{ ...card, rank: 0 }, blockers]);
}

/** @param {Card} card */
export function drawCard(card) {
  const priority = element("span", `priority p${card.priority}`, `P${card.priority}`);
  priority.title = `Priority ${card.priority}`;
  const grip = element("span", "grip");
  grip.ariaHidden = "true";
  const title = part("open", "title", card.title);
  title.setAttribute("aria-describedby", "keys");
  const isParked = !COLUMNS.has(card.status);
  const tags = element(
    "p",
    "tags",
    priority,
    element("code", "", card.id),
    isParked && element("span", "badge", card.status),
    checkBadge(card),
  );
  const notes = [blockerNote(card), ...pleas(card), ...concernNotes(card)];
  const node = element("li", "card", title, tags, ...notes, cardFooter(card), grip);
  node.dataset.id = card.id;
  return node;
}

/** @param {Card} card */
function blockerNote({ blocked_by }) {
  const titles = blocked_by.slice(0, NAMED_BLOCKERS).map((id) => `“${cards.get(id)?.title ?? id}”`);
  const others = blocked_by.length - titles.length;
  const waits = `Waits for ${titles.join(", ")}${others ? ` and ${others} more` : ""}`;
  return titles.length > 0 && element("p", "waits", waits);
}

/** @param {Card} card */
export function needsPerson({ status, work }) {
  return status === "blocked" && typeof work.needs_person === "string";
}

/** @param {Card} card What it needs of a person, and what its worker said last. */
export function pleas(card) {
  const { needs_person, last_words } = card.work;
  const plea = (/** @type {unknown} */ text) =>
    element("p", "plea", element("b", "", "Needs you: "), `${text}`);
  if (card.awaits_approval) {
    return [plea(`its worker waits for approval to use ${card.awaits_approval}.`)];
  }
  if (!needsPerson(card)) return [];
  const quote = typeof last_words === "string" && element("p", "quote", `“${last_words}”`);
  return [plea(needs_person), quote];
}

/** @param {Card} card Who holds it, what it has cost, and links to its diff and conversation. */
export function cardFooter({ holder, work }) {
  const cost = typeof work.cost === "number" && work.cost > 0 ? work.cost : 0;
  const dollars = cost < 0.01 ? "<$0.01" : `$${cost.toFixed(2)}`;
  const hasDiff = host.isPlanck && typeof work.diff_summary === "string";
  const line = element(
    "p",
    "credits",
    holder && element("span", "holder", element("span", "unseen", "Held by "), holder),
    cost > 0 && element("span", "cost", dollars),
    hasDiff && part("diff", "link", element("span", "unseen", "Diff: "), `${work.diff_summary}`),
    host.isPlanck && typeof work.session === "string" && part("chat", "link", "Chat"),
  );
  return line.hasChildNodes() && line;
}

/**
 * @param {string} name What a click on it does.
 * @param {string} className
 * @param {...(Node | string)} content
 */
function part(name, className, ...content) {
  const button = element("button", className, ...content);
  button.type = "button";
  button.dataset.part = name;
  return button;
}
