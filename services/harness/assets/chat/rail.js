// The list of sessions, its search, and the marks for what needs attention in the settings.

import { fragment } from "../api.js";
import { byId, report } from "../dom.js";
import { onAction } from "./actions.js";
import { morphChildren, parse } from "./morph.js";

const PAUSE_MS = 150;
const list = byId("sessions", HTMLElement);
const search = byId("search", HTMLInputElement);
const current = byId("main", HTMLElement).dataset.session ?? "";
let asked = 0;
let pause = 0;

/** @param {Record<string, string>} query */
async function fetchList(query) {
  return dated(
    parse(await fragment(`/page/sessions?${new URLSearchParams({ current, ...query })}`)),
  );
}

export async function refreshSessions() {
  const mine = ++asked;
  const fresh = await fetchList({ q: search.value });
  if (mine === asked) morphChildren(list, fresh);
}

/**
 * Only the browser knows the reader's time zone.
 * @template {ParentNode} Root
 * @param {Root} root
 */
function dated(root) {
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

/** Being out of date is no reason to alarm anyone: a lost connection is reported elsewhere. */
export function ignore() {}

search.addEventListener("input", () => {
  clearTimeout(pause);
  pause = setTimeout(() => refreshSessions().catch(report), PAUSE_MS);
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
dated(list);
refreshAttention().catch(ignore);
