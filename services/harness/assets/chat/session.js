// The page of a session.

import { api, request } from "../api.js";
import { byId, showToast } from "../dom.js";
import { refreshCount } from "../inbox-count.js";
import { onAction } from "./actions.js";
import { copy } from "./clipboard.js";
import { Composer, saveDraft } from "./composer.js";
import { follow } from "./live.js";
import { openWidget } from "./panel.js";
import { scrollToEnd } from "./scroll.js";
import { ignore, refreshAttention, refreshSessions } from "./session-list.js";
import { undoOrRedo } from "./undo.js";

/** @import { Status } from "./live.js" */

const main = byId("main", HTMLElement);
const { session = "" } = main.dataset;
const path = `/sessions/${session}`;
/** @type {Status | undefined} */
let status;
const messages = byId("messages", HTMLElement);
let announced = messages.lastElementChild;

/** A worker's conversation has no message box. */
const composer = document.getElementById("composer") ? new Composer(session, send) : undefined;

/** @type {import("./composer.js").Send} */
async function send(text, key, replace) {
  const attachments = await composer?.attachments.paths(session);
  // The server refuses an edit of a message that is gone, so do not abort the turn for one.
  if (replace && status?.busy && document.getElementById(`m${replace}`))
    await api("POST", `${path}/abort`);
  await api("POST", `${path}/prompt`, { text, attachments, replace, key });
  scrollToEnd();
  return undefined;
}

/** @param {Status} now */
function showStatus(now) {
  const before = status ?? now;
  status = now;
  const mark = now.approvals ? "● Approval needed · " : now.questions ? "● Question · " : "";
  const title = `${mark}${now.name || "New session"} · Planck`;
  if (document.title !== title) document.title = title;
  main.classList.toggle("busy", now.busy);
  if (now.name !== before.name) refreshSessions().catch(ignore);
  if (before.busy && !now.busy) refreshAttention().catch(ignore);
  const waits = now.approvals + now.questions !== before.approvals + before.questions;
  if (waits || (before.busy && !now.busy)) refreshCount().catch(ignore);
  if (!now.busy) announce();
  // The control that was just answered has been removed, and the focus was lost with it.
  const answered = now.approvals + now.questions < before.approvals + before.questions;
  if (answered && document.activeElement === document.body && getSelection()?.isCollapsed)
    composer?.focus();
}

/** Announces a turn's last message once it is complete: screen readers cannot follow a stream. */
function announce() {
  const last = messages.lastElementChild;
  if (last === announced || !last?.matches(".reply:not(#draft), .failure, .notice")) return;
  announced = last;
  byId("announcer", HTMLElement).textContent = (last.querySelector(".prose") ?? last).textContent;
}

/** @param {HTMLElement} button In the message. */
async function storedMessage(button) {
  const id = Number(button.closest("article")?.id.slice(1));
  const [message] = (await api("GET", `${path}/messages?after=${id - 1}&limit=1`)).messages;
  if (message?.id !== id) throw new Error("That message is no longer in the session.");
  return message;
}

/** @param {string} id */
function openDialog(id) {
  byId("menu", HTMLElement).hidePopover();
  byId(id, HTMLDialogElement).showModal();
}

onAction("stop", async () => {
  composer?.focus();
  await api("POST", `${path}/abort`);
});
onAction("raise-budget", async ({ dataset: { scope, setting = "", dollars } }) => {
  const budget = { [setting]: Number(dollars) };
  const { warnings } = await api("PATCH", `/defaults/${scope}`, { budget });
  showToast(warnings.join(" ") || "The budget is raised. Send a message or try again to go on.");
  dispatchEvent(new Event("outdated"));
});
onAction("edit", async (button) => {
  const message = await storedMessage(button);
  composer?.edit(message.id, message);
});
onAction("undo", async ({ dataset }) => {
  const undone = await undoOrRedo(path, "undo", Number(dataset.message));
  if (undone) composer?.restorePrompt(undone.text);
});
onAction("redo", async ({ dataset }) => {
  const redone = await undoOrRedo(path, "redo", Number(dataset.message));
  if (redone) composer?.removePrompt(redone.text);
});
onAction("fork", async (button) => {
  const { id, text } = await storedMessage(button);
  const fork = await api("POST", `${path}/fork`, { message_id: id });
  saveDraft(fork.id, { text });
  location.assign(`/sessions/${fork.id}`);
});
onAction("fork-all", async () =>
  location.assign(`/sessions/${(await api("POST", `${path}/fork`)).id}`),
);
onAction("copy-message", (button) =>
  copy(
    button,
    storedMessage(button).then(({ text }) => text),
  ),
);
onAction("copy-code", (button) =>
  copy(button, button.closest("figure")?.querySelector("pre")?.textContent ?? ""),
);
onAction("widget", async ({ dataset }) =>
  openWidget(await (await request("GET", dataset.source ?? "")).json()),
);
onAction("open-rename", () => {
  const field = byId("new-name", HTMLInputElement);
  field.value = status?.name ?? "";
  openDialog("rename");
  field.select();
});
onAction("open-delete", () => openDialog("delete"));
onAction("delete", async () => {
  // Otherwise the end of the stream would reload this page before it navigates away.
  stopFollowing();
  await api("DELETE", `${path}?purge=true`).catch((error) => {
    stopFollowing = start({ ...main.dataset, from: "" });
    throw error;
  });
  composer?.clear();
  location.replace("/");
});

/** @param {DOMStringMap} dataset An excerpt stays as it is, since its end is not the session's. */
function start(dataset) {
  return "excerpt" in dataset ? () => {} : follow(dataset, showStatus);
}

let stopFollowing = start(main.dataset);
