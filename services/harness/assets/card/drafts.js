// What a person has typed on a card and not sent yet. The browser keeps it across reloads and tabs.

import { showToast } from "../dom.js";

/**
 * A comment on a line. A line is known by its text too, since the work may change under a draft.
 * @typedef {object} LineDraft
 * @property {string} path
 * @property {number} line In the new file. For a removed line, the place that it was removed from.
 * @property {string} [removed] A removed line's number in the old file.
 * @property {string} code
 * @property {string} text
 *
 * @typedef {{lines: LineDraft[], fields: Record<string, string>}} Drafts
 */

const KEY = `planck.drafts.${location.pathname}`;
/** @type {Drafts | undefined} Stands in for storage that is full or forbidden. */
let unstored;

/** @returns {Drafts} */
export function readDrafts() {
  try {
    return unstored ?? { lines: [], fields: {}, ...JSON.parse(localStorage.getItem(KEY) ?? "{}") };
  } catch {
    return { lines: [], fields: {} };
  }
}

/** @param {(drafts: Drafts) => void} change */
export function changeDrafts(change) {
  const drafts = readDrafts();
  change(drafts);
  try {
    const isEmpty = !drafts.lines.length && !Object.values(drafts.fields).some(Boolean);
    if (isEmpty) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, JSON.stringify(drafts));
  } catch {
    if (!unstored) showToast("The browser cannot store your drafts. Send them before you leave.");
    unstored = drafts;
  }
  dispatchEvent(new Event("drafts"));
}

/**
 * @param {LineDraft} draft Replaces any other on its line.
 * @param {string} text Without any, the draft is removed.
 */
export function saveLineDraft(draft, text) {
  changeDrafts((drafts) => {
    drafts.lines = drafts.lines.filter((other) => !isSameLine(other, draft));
    if (text.trim()) drafts.lines.push({ ...draft, text });
  });
}

/**
 * @param {LineDraft} one
 * @param {LineDraft} other
 */
export function isSameLine(one, other) {
  const { path, line, removed, code } = one;
  return (
    path === other.path && line === other.line && removed === other.removed && code === other.code
  );
}
