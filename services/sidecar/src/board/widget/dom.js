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

/**
 * @param {string} question
 * @param {string} detail
 * @param {string} verb
 * @returns {Promise<boolean>}
 */
export function confirmed(question, detail, verb) {
  const dialog = byId("confirm", HTMLDialogElement);
  byId("question", HTMLElement).textContent = question;
  byId("consequence", HTMLElement).textContent = detail;
  const yes = byId("yes", HTMLButtonElement);
  yes.textContent = verb;
  yes.classList.toggle("danger", verb !== "Merge");
  yes.onclick = () => dialog.close("yes");
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes");
  });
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
