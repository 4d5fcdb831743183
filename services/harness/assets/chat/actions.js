// Handles the controls in server-rendered HTML. A button with `data-do` runs the handler of that
// name, and a form with `data-api="METHOD /path"` sends its fields to the API, after which the
// window gets a `sent` event. A control is ignored while its last action is still running.

import { api } from "../api.js";
import { showToast } from "../dom.js";

/** @type {Map<string, (button: HTMLElement) => unknown>} */
const handlers = new Map();
/** @type {WeakSet<Element>} */
const running = new WeakSet();

/**
 * @param {string} name
 * @param {(button: HTMLElement) => unknown} handler
 */
export function onAction(name, handler) {
  handlers.set(name, handler);
}

/**
 * @param {Element} control
 * @param {() => unknown} work If it throws, the error is shown in a toast.
 */
export async function runOnce(control, work) {
  if (running.has(control)) return;
  running.add(control);
  try {
    await work();
  } catch (error) {
    showToast(error);
  } finally {
    running.delete(control);
  }
}

addEventListener("click", ({ target }) => {
  const button = target instanceof Element && target.closest("[data-do]");
  if (!(button instanceof HTMLElement)) return;
  runOnce(button, () => handlers.get(button.dataset.do ?? "")?.(button));
});

addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement && form.dataset.api)) return;
  event.preventDefault();
  const [method, path] = form.dataset.api.split(" ");
  const fields = [...new FormData(form, event.submitter)].filter(([, value]) => value !== "");
  runOnce(form, async () => {
    await api(method, path, Object.fromEntries(fields)).catch((error) => {
      if (form.querySelector("select")) form.reset();
      throw error;
    });
    form.closest("dialog")?.close();
    dispatchEvent(new CustomEvent("sent", { detail: form }));
    if (form.querySelector("select")) dispatchEvent(new Event("outdated"));
  });
});

// The second half of a double click could land on the next approval, which nobody has read.
addEventListener("click", (event) => {
  const { target, detail: clicks } = event;
  if (clicks > 1 && target instanceof Element && target.closest(".ask button"))
    event.preventDefault();
});

addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement && target.form?.dataset.api) target.form.requestSubmit();
});

onAction("close-dialog", (button) => button.closest("dialog")?.close());
