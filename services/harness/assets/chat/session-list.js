// The list of sessions, its search, and the badges for what needs attention in the settings.

import { fragment } from "../api.js";
import { byId, showToast } from "../dom.js";
import { onAction } from "./actions.js";
import { morphChildren, parse } from "./morph.js";

const DEBOUNCE_MS = 150;
const list = byId("sessions", HTMLElement);
const search = byId("search", HTMLInputElement);
const current = byId("main", HTMLElement).dataset.session ?? "";
let latestRequest = 0;
let debounceTimer = 0;

/** @param {Record<string, string>} query */
async function fetchList(query) {
  return withLocalTimes(
    parse(await fragment(`/page/sessions?${new URLSearchParams({ current, ...query })}`)),
  );
}

export async function refreshSessions() {
  const thisRequest = ++latestRequest;
  const fresh = await fetchList({ q: search.value });
  if (thisRequest === latestRequest) morphChildren(list, fresh);
}

/**
 * Only the browser knows the reader's time zone.
 * @template {ParentNode} Root
 * @param {Root} root
 */
function withLocalTimes(root) {
  const today = new Date().toDateString();
  const clock = new Intl.DateTimeFormat(undefined, { hour: "numeric", minute: "2-digit" });
  const calendar = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    time.textContent = (date.toDateString() === today ? clock : calendar).format(date);
  }
  return root;
}

export async function refreshAttention() {
  morphChildren(byId("attention", HTMLElement), parse(await fragment("/page/attention")));
}

/**
 * For a failed background refresh, which needs no message: a lost connection is reported elsewhere.
 */
export function ignore() {}

search.addEventListener("input", () => {
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(() => refreshSessions().catch(showToast), DEBOUNCE_MS);
});
document.addEventListener("visibilitychange", () => {
  if (!document.hidden) Promise.all([refreshSessions(), refreshAttention()]).catch(ignore);
});
onAction("older", async (button) => {
  const older = await fetchList({ before: button.dataset.before ?? "" });
  const first = older.querySelector("a");
  button.parentElement?.replaceWith(older);
  first?.focus();
});
withLocalTimes(list);
refreshAttention().catch(ignore);
