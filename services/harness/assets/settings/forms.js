// Sends each form that has `data-send="METHOD /path"` to the API, then shows the page afresh.
//
// `:name` in that path, or in `data-next`, is replaced by the field of that name. `data-confirm` is
// a question to ask first, and `data-done` is the message shown on success. With `data-leave`, the
// browser goes to the reply's `url` instead.

import { api, request } from "../api.js";
import { byId, element, showToast } from "../dom.js";

/** @typedef {Record<string, any>} Fields */

/** The forms with unsaved input. @type {WeakSet<HTMLFormElement>} */
const unsaved = new WeakSet();

/**
 * A dotted name becomes a nested object, and an empty field becomes null.
 * @param {HTMLFormElement} form
 * @returns {Fields}
 */
function readFields(form) {
  /** @type {Fields} */
  const fields = {};
  for (const control of form.querySelectorAll("[name]")) {
    const { name, value, type, dataset } = /** @type {HTMLInputElement} */ (control);
    const [outer, inner] = name.split(".");
    const typed = type === "number" ? Number(value) : "json" in dataset ? JSON.parse(value) : value;
    const given = value === "" && type !== "textarea" ? null : typed;
    fields[outer] = inner ? { ...fields[outer], [inner]: given } : given;
  }
  return fields;
}

/**
 * Replaces each `:name` in the path with that field, and removes the field from `fields`.
 * @param {string} path
 * @param {Fields} fields
 */
function fillPath(path, fields) {
  return path.replace(/\/:(\w+)/g, (_, name) => {
    const value = String(fields[name]).trim();
    delete fields[name];
    return `/${encodeURIComponent(value)}`;
  });
}

/**
 * @param {string} question
 * @param {string} action
 * @returns {Promise<boolean>}
 */
function confirmed(question, action) {
  const dialog = byId("confirm", HTMLDialogElement);
  byId("question", HTMLElement).textContent = question;
  byId("confirmed", HTMLElement).textContent = action;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

/** @param {string} address */
async function loadPage(address) {
  const html = await (await request("GET", address)).text();
  const page = new DOMParser().parseFromString(html, "text/html");
  const main = byId("main", HTMLElement);
  const focused = document.activeElement?.id ?? "";
  for (const form of [...main.querySelectorAll("form")]) {
    if (unsaved.has(form)) page.getElementById(form.id)?.replaceWith(form);
  }
  main.replaceChildren(...(page.getElementById("main")?.childNodes ?? []));
  document.title = page.title;

  (document.getElementById(focused) ?? main).focus({ preventScroll: true });
  showLocalTimes();
}

/**
 * @param {HTMLFormElement} form As it was when it was sent.
 * @param {string} tone
 * @param {string[]} lines
 */
function showCallout(form, tone, lines) {
  const note = element("div", `callout note ${tone}`, ...lines.map((it) => element("p", "", it)));
  note.role = "alert";
  const own = form.id ? document.getElementById(form.id) : null;
  const near = own ?? (form.isConnected ? form.closest("ul, article, header, form") : null);
  if (own) own.append(note);
  else (near ?? document.querySelector("#main > *"))?.after(note);
  note.scrollIntoView({ block: "nearest" });
}

/** @param {HTMLFormElement} form */
async function send(form) {
  const { send = "", next, confirm, done = "Saved." } = form.dataset;
  const action = form.querySelector("button")?.firstChild?.textContent ?? "";
  if (confirm && !(await confirmed(confirm, action))) return;
  const [method, path] = send.split(" ");
  const body = readFields(form);
  const reply = await api(method, fillPath(path, body), body);
  unsaved.delete(form);
  if ("leave" in form.dataset) return location.assign(reply.url);
  if (next) history.replaceState(null, "", fillPath(next, { ...readFields(form), ...reply }));
  await loadPage(location.href);
  showToast(done);
  if (reply.warnings?.length) showCallout(form, "warning", reply.warnings);
}

/**
 * The editor has no line numbers, so the line that an error names is selected.
 * @param {HTMLFormElement} form
 * @param {string} message
 */
function selectErrorLine(form, message) {
  const editor = form.querySelector("textarea");
  const number = Number(/\.json:(\d+)/.exec(message)?.[1]);
  if (!editor || !number) return;
  const lines = editor.value.split("\n").slice(0, number);
  const end = lines.join("\n").length;
  editor.setSelectionRange(end - (lines.at(-1)?.length ?? 0), end);
  editor.focus({ preventScroll: true });
}

export function showLocalTimes() {
  for (const time of document.querySelectorAll("time")) {
    const moment = new Date(time.dateTime);
    const isToday = moment.toDateString() === new Date().toDateString();
    const dateStyle = isToday ? undefined : "medium";
    time.textContent = moment.toLocaleString(undefined, { dateStyle, timeStyle: "short" });
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.dataset.send) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  showToast("");
  for (const note of document.querySelectorAll(".note")) note.remove();
  await send(form).catch((error) => {
    showCallout(form, "danger", [error.message]);
    selectErrorLine(form, error.message);
  });
  form.ariaBusy = null;
});

document.addEventListener("input", ({ target }) => {
  const form = target instanceof Element && target.closest("form");
  if (form) unsaved.add(form);
  const count = document.getElementById("count");
  if (count && target instanceof HTMLTextAreaElement) {
    count.textContent = String([...target.value.trim()].length);
  }
});

document.addEventListener("keydown", (event) => {
  const editor = document.getElementById("editor");
  if (editor instanceof HTMLFormElement && event.key === "s" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    editor.requestSubmit();
  }
});

addEventListener("beforeunload", (event) => {
  const editor = document.getElementById("editor");
  if (editor instanceof HTMLFormElement && unsaved.has(editor)) event.preventDefault();
});

showLocalTimes();
const rest = document.getElementById("pending")?.dataset.rest;
if (rest) loadPage(rest).catch(showToast);
