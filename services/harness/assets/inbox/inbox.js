// Keeps the home page's inbox current. The server renders it, and `actions.js` sends its forms.

import { api, fragment, keepCurrent } from "../api.js";
import { onAction } from "../chat/actions.js";
import { morphChildren, parse } from "../chat/morph.js";
import { refreshSessions } from "../chat/session-list.js";
import { byId, element, showToast } from "../dom.js";
import { showCount } from "../inbox-count.js";

const PAUSE_MS = 3000;
/** Asking git, for work that was merged by hand, costs far more than the rest. */
const GIT_PAUSE_MS = 60_000;
/** For so long, an approval that has appeared or moved cannot be allowed. */
const SETTLE_MS = 700;
const inbox = byId("inbox", HTMLElement);
const outdated = element("p", "callout warning");
let latestRequest = 0;
let askedGitAt = 0;

async function refresh() {
  const thisRequest = ++latestRequest;
  const asksGit = Date.now() - askedGitAt > GIT_PAUSE_MS;
  if (asksGit) askedGitAt = Date.now();
  const html = await fragment(`/page/inbox?git=${asksGit}`).catch((error) => {
    outdated.textContent = `The inbox may be out of date. ${error.message}`;
    if (thisRequest === latestRequest) inbox.before(outdated);
    throw error;
  });
  if (thisRequest !== latestRequest) return;
  const [places, runs] = [placesOfApprovals(), runIds()];
  outdated.remove();
  morphChildren(inbox, withLocalTimes(parse(html)));
  showState();
  for (const [approval, top] of placesOfApprovals()) {
    if (places.get(approval) !== top) guard(approval);
  }
  if (runs !== runIds()) await refreshSessions();
}

function placesOfApprovals() {
  const approvals = [...inbox.querySelectorAll(".approval")];
  return new Map(approvals.map((it) => [it, it.getBoundingClientRect().top]));
}

function runIds() {
  return [...inbox.querySelectorAll(".report")].map((report) => report.id).join();
}

/**
 * A thumb that was on its way to something else must not allow a call that nobody has read.
 * @param {Element} approval
 */
function guard(approval) {
  for (const button of approval.querySelectorAll("button[value^=allow]")) {
    button.setAttribute("disabled", "");
    setTimeout(() => button.removeAttribute("disabled"), SETTLE_MS);
  }
}

/**
 * @template {ParentNode} Root
 * @param {Root} root
 */
function withLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const moment = new Date(time.dateTime);
    const isToday = moment.toDateString() === new Date().toDateString();
    const dateStyle = isToday ? undefined : "medium";
    time.textContent = moment.toLocaleString(undefined, { dateStyle, timeStyle: "short" });
  }
  return root;
}

/**
 * A half-typed answer is kept for the tab, so it outlives a visit to its card, and its item being
 * drawn anew.
 * @param {Element} control
 */
function draftKey(control) {
  return `inbox:${control.closest(".ask")?.id}`;
}

function showState() {
  const count = Number(document.getElementById("inbox-header")?.dataset.count ?? 0);
  showCount(count);
  document.title = count ? `(${count}) Planck` : "Planck";
  for (const field of inbox.querySelectorAll("input:not([type=hidden])")) {
    const draft = sessionStorage.getItem(draftKey(field));
    if (draft && field instanceof HTMLInputElement && !field.value) field.value = draft;
  }
}

inbox.addEventListener("input", ({ target }) => {
  if (target instanceof HTMLInputElement) sessionStorage.setItem(draftKey(target), target.value);
});

addEventListener("sent", (event) => {
  const form = /** @type {CustomEvent<HTMLFormElement>} */ (event).detail;
  sessionStorage.removeItem(draftKey(form));
  if (form.dataset.done) showToast(form.dataset.done);
  // The control is about to go, and would take the focus with it.
  if (form.contains(document.activeElement)) inbox.focus({ preventScroll: true });
  refresh().catch(showToast);
});

onAction("merge", async () => {
  const { openMergeDialog } = await import("../board/merge-dialog.js");
  await openMergeDialog();
  await refresh();
});

onAction("push", ({ dataset }) => askForge("/autopilot/pr", { ids: dataset.cards?.split(" ") }));
onAction("issue", ({ dataset }) =>
  askForge(`/forge/issues/${dataset.number}`, {
    accept: "accept" in dataset,
    digest: dataset.accept,
  }),
);

/**
 * A refusal can change the inbox too, as when an issue has been edited.
 * @param {string} path
 * @param {object} body
 */
async function askForge(path, body) {
  showToast("Asking the forge…");
  showToast((await api("POST", path, body).finally(refresh)).message);
}

withLocalTimes(inbox);
showState();
inbox.querySelector(".report")?.setAttribute("open", "");
keepCurrent(refresh, PAUSE_MS);
