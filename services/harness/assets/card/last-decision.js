// Carries the server's message about a decision over to the page that comes next.

import { byId, element } from "../dom.js";

const KEY = "planck.lastDecision";

/**
 * @param {string} message
 * @param {string} [card] The address of the card that it is about, if that is not the next page.
 */
export function leaveMessage(message, card) {
  try {
    sessionStorage.setItem(KEY, JSON.stringify({ message, card }));
  } catch {
    // Where storage is forbidden, the card's history still tells what was done.
  }
}

/** @param {string} message Shown at the top of this page, once that is up to date. */
export function reloadWith(message) {
  leaveMessage(message);
  history.replaceState(null, "", location.pathname + location.search);
  scrollTo(0, 0);
  location.reload();
}

export function showMessage() {
  try {
    const left = JSON.parse(sessionStorage.getItem(KEY) ?? "null");
    if (!left) return;
    sessionStorage.removeItem(KEY);
    const notice = byId("last-decision", HTMLElement);
    notice.append(left.message, " ");
    if (left.card) notice.appendChild(element("a", "", "See it again")).href = left.card;
    notice.hidden = false;
  } catch {
    // As above.
  }
}
