// What is on the board, and how one card looks.

import { dollars, element, pluralize } from "./dom.js";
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
 * @property {Review} review
 * @property {string | null} stage
 * @property {{number: number, url: string, state: string}} [pull_request]
 * @property {number} comment_count
 * @property {{summary: string, runs: string[]}} [proof_in_words]
 * @property {string} [awaits_approval]
 * @property {string} [close_reason]
 * @property {string} [closed_at]
 * @property {string} updated_at
 * @property {number} rank
 */

/**
 * @typedef {object} Review
 * @property {{kind: string, by: string, comment?: string}} [decision]
 * @property {string} [held_back]
 * @property {string} [merged_into]
 */

export const COLUMNS = new Map([
  ["blocked", "Waiting"],
  ["open", "Ready"],
  ["in_progress", "In progress"],
  ["needs_you", "Needs you"],
  ["review", "Review"],
  ["closed", "Done"],
]);
/** The columns to which a person can move a card. Each key is the status that the card gets. */
export const DESTINATIONS = ["blocked", "open", "in_progress", "closed"];
const NAMED_BLOCKERS = 2;
/** Fields that change with other cards, as when the integration branch is rebuilt. */
const UNSHOWN = new Set(["rank", "updated_at", "base", "commit", "branch", "checked_tree"]);

/** @type {Map<string, Card>} */
export const cards = new Map();
/** @type {Set<string>} The cards whose kept work is being checked at this person's request. */
export const beingLanded = new Set();

/** @param {Card} card */
export function columnOf(card) {
  const { status, stage, ready } = card;
  if (needsPerson(card) || card.awaits_approval) return "needs_you";
  if (stage === "landed") return "review";
  if (status === "closed" || stage === "rejected") return "closed";
  if (status === "in_progress") return status;
  return ready ? "open" : "blocked";
}

/** @param {Card} card Whether its work is on the integration branch, and not merged yet. */
export function awaitsMerge({ stage }) {
  return stage === "landed" || stage === "accepted";
}

/** @param {Card} card Its key covers all that it shows, so an equal key needs no redraw. */
export function renderKey(card) {
  const blockers = card.blocked_by.slice(0, NAMED_BLOCKERS).map((id) => cards.get(id)?.title);
  const ifShown = (/** @type {string} */ name, /** @type {unknown} */ value) =>
    UNSHOWN.has(name) ? undefined : value;
  return JSON.stringify([card, blockers, beingLanded.has(card.id)], ifShown);
}

/** @param {Card} card */
export function drawCard(card) {
  const priority = element("span", `priority p${card.priority}`, `P${card.priority}`);
  priority.title = `Priority ${card.priority}`;
  const grip = element("span", "grip");
  grip.ariaHidden = "true";
  const title = part("open", "title", card.title);
  title.setAttribute("aria-describedby", "keys");
  const isParked = columnOf(card) === "blocked" && card.status !== "open";
  const tags = element(
    "p",
    "tags",
    priority,
    address(card),
    isParked && element("span", "badge", card.status),
    element("span", "verdicts", stageBadge(card), checkBadge(card)),
  );
  const notes = [blockerNote(card), reviewNote(card), ...pleas(card), ...concernNotes(card)];
  const node = element("li", "card", title, tags, ...notes, cardFooter(card), grip);
  node.dataset.id = card.id;
  return node;
}

/** @param {Card} card Its id, as a link to its own page. */
export function address(card) {
  const code = element("code", "", card.id);
  return host.isPlanck ? link("page", pageOf(card), code) : code;
}

/** @param {Card} card */
export function pageOf({ id }) {
  return `/board/${encodeURIComponent(id)}`;
}

/** @param {Card} card */
export function stageBadge({ id, stage, review }) {
  const now = beingLanded.has(id) ? "verifying" : stage;
  if (!now) return undefined;
  let label = now;
  if (now === "kept") label = review.held_back ? "held back" : "kept, not landed";
  if (now === "merged" && review.merged_into) label = `merged into ${review.merged_into}`;
  return element("span", `stage ${now}`, label);
}

/** @param {Card} card Why its work has left the integration branch. */
export function reviewNote({ stage, review: { held_back, decision } }) {
  if (stage === "kept" && held_back) return element("p", "waits", `Held back: ${held_back}`);
  const isRedone = decision?.kind === "rework" && (stage === "kept" || stage === "working");
  if (!decision?.comment || !(isRedone || stage === "rejected")) return undefined;
  const verb = isRedone ? "Sent back" : "Rejected";
  return element("p", "waits", `${verb} by ${decision.by}: ${decision.comment}`);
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
  if (card.awaits_approval) {
    return [element("p", "plea", `Its worker waits for approval to use ${card.awaits_approval}.`)];
  }
  if (!needsPerson(card)) return [];
  const quote = typeof last_words === "string" && element("p", "quote", `“${last_words}”`);
  // Below its first line is a check's output, which the editor shows.
  const [reason, ...rest] = `${needs_person}`.split("\n");
  return [element("p", "plea", reason, element("span", "rest", ["", ...rest].join("\n"))), quote];
}

/** @param {Card} card Who holds it, what it has cost, and links to what was done for it. */
export function cardFooter(card) {
  const { id, holder, work, comment_count, pull_request } = card;
  const page = pageOf(card);
  const canLand = card.status === "closed" && card.stage === "kept" && !beingLanded.has(id);
  const links = [
    Boolean(card.awaits_approval) && link("inbox", "/", "Decide"),
    canLand && part("land", "link", "Land it"),
    typeof work.diff_summary === "string" &&
      link("diff", page, element("span", "unseen", "Diff: "), work.diff_summary),
    comment_count > 0 && link("comments", page, pluralize(comment_count, "comment")),
    typeof work.session === "string" && link("chat", `${page}/messages`, "Chat"),
    pull_request && pullRequestLink(pull_request),
  ];
  const line = element(
    "p",
    "credits",
    holder && element("span", "holder", element("span", "unseen", "Held by "), holder),
    typeof work.cost === "number" && work.cost > 0 && element("span", "cost", dollars(work.cost)),
    ...(host.isPlanck ? links : []),
  );
  return line.hasChildNodes() && line;
}

/** @param {NonNullable<Card["pull_request"]>} request Any client of Beads can write its address. */
function pullRequestLink({ number, url, state }) {
  const label = `Pull request #${number}${state === "open" ? "" : `, ${state}`}`;
  return /^https?:\/\//.test(url) ? link("forge", url, label) : element("span", "", label);
}

/**
 * The frame may not navigate, so planck.js hands a click on it to the host.
 * @param {string} name
 * @param {string} href
 * @param {...(Node | string)} content
 */
export function link(name, href, ...content) {
  const anchor = element("a", "link", ...content);
  anchor.href = href;
  anchor.draggable = false;
  anchor.dataset.part = name;
  return anchor;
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
