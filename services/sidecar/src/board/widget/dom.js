// Builds the page. Strings only ever become text nodes, never markup.

const TOAST_MS = 8000;
let toastTimer = 0;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string | false | undefined)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  for (const child of children) if (child) node.append(child);
  return node;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 * @returns {Kind}
 */
export function byId(id, kind) {
  const node = document.getElementById(id);
  if (!(node instanceof kind)) throw new Error(`the page has no #${id}`);
  return node;
}

/**
 * @param {EventTarget | null} target
 * @param {string} selector
 */
export function closest(target, selector) {
  const found = target instanceof Element ? target.closest(selector) : null;
  return found instanceof HTMLElement ? found : undefined;
}

/** @param {unknown} message A text or an error. */
export function messageText(message) {
  return message instanceof Error ? message.message : String(message);
}

/** @param {unknown} message Shown for a while. */
export function showToast(message) {
  const toast = byId("toast", HTMLElement);
  toast.textContent = messageText(message);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), TOAST_MS);
}

/** @param {string} text For screen readers alone. */
export function announce(text) {
  byId("news", HTMLElement).textContent = text;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function pluralize(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} cost */
export function dollars(cost) {
  return cost > 0 && cost < 0.01 ? "<$0.01" : `$${cost.toFixed(2)}`;
}

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} detail
 * @property {string} [yes] The main button. Without it, the dialog only informs.
 * @property {string} [other] A second way to go on.
 * @property {boolean} [isDangerous] Whether `yes` destroys something.
 * @property {string} [draft] What its field for a remark starts with. Without it, there is no field.
 * @property {string} [output] What a command printed.
 */

/**
 * @param {Question} question
 * @returns {Promise<{choice: string, remark: string}>} The choice is `yes`, `other` or empty.
 */
export function ask({ title, detail, yes, other, isDangerous, draft, output }) {
  const dialog = byId("confirm", HTMLDialogElement);
  const remark = byId("remark", HTMLTextAreaElement);
  const printed = byId("output", HTMLElement);
  byId("question", HTMLElement).textContent = title;
  byId("consequence", HTMLElement).textContent = detail;
  byId("no", HTMLElement).textContent = yes ? "Cancel" : "Close";
  for (const [choice, label] of Object.entries({ yes, other })) {
    const button = byId(choice, HTMLButtonElement);
    [button.textContent, button.hidden] = [label ?? "", !label];
    button.onclick = () => dialog.close(choice);
  }
  byId("yes", HTMLElement).classList.toggle("danger", Boolean(isDangerous));
  byId("remarks", HTMLElement).hidden = draft === undefined;
  [printed.textContent, printed.hidden] = [output ?? "", !output];
  [remark.value, dialog.returnValue] = [draft ?? "", ""];
  dialog.showModal();
  // Test runners sum up at the end.
  printed.scrollTo(0, printed.scrollHeight);
  return new Promise((resolve) => {
    dialog.onclose = () => resolve({ choice: dialog.returnValue, remark: remark.value.trim() });
  });
}

/**
 * @param {string} title
 * @param {string} detail
 * @param {string} yes
 */
export async function confirmed(title, detail, yes) {
  return (await ask({ title, detail, yes, isDangerous: true })).choice === "yes";
}

/**
 * Runs `job`, unless the control's last job is still running.
 * @param {HTMLElement} control
 * @param {() => Promise<unknown>} job
 */
export async function busyWith(control, job) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  await job().catch(showToast);
  control.ariaBusy = null;
}

/**
 * Runs `job` for one caller at a time. All calls made during a run share one later run.
 * @param {() => Promise<void>} job Must not reject.
 */
export function coalesced(job) {
  let last = Promise.resolve();
  let isQueued = false;
  return () => {
    if (!isQueued) {
      isQueued = true;
      last = last.then(() => {
        isQueued = false;
        return job();
      });
    }
    return last;
  };
}
