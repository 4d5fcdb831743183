// Undo and redo. They ask for confirmation only if a file would not be restored, or if more than
// one prompt is affected.

import { api } from "../api.js";
import { byId, element, showToast } from "../dom.js";

/**
 * @typedef {{path: string, reason: string, can_overwrite: boolean}} Kept
 * @typedef {{text: string, kept: Kept[], problem: string | null}} Undone
 */

const MAX_LISTED = 200;

/**
 * @param {string} path The session's path under `/api`.
 * @param {"undo" | "redo"} action
 * @param {number} message_id The prompt's id.
 * @returns {Promise<Undone | undefined>} `undefined` if the person cancels.
 */
export async function undoOrRedo(path, action, message_id) {
  /** @type {Undone} */
  const plan = await api("POST", `${path}/${action}`, { message_id, dry_run: true });
  const later = document.querySelectorAll(`#m${message_id} ~ .said`).length;
  const isSimple = !later && !plan.kept.length && !plan.problem;
  const overwrite = isSimple ? [] : await confirmPlan(action, plan, later);
  if (!overwrite) return undefined;
  /** @type {Undone} */
  const done = await api("POST", `${path}/${action}`, { message_id, overwrite });
  const expected = new Set(
    plan.kept.map(({ path }) => path).filter((it) => !overwrite.includes(it)),
  );
  const [first, ...others] = done.kept.filter(({ path }) => !expected.has(path));
  const rest = others.length ? ` So do ${others.length} more.` : "";
  if (first) showToast(`${first.path} stays as it is: ${first.reason}.${rest}`);
  return done;
}

/**
 * @param {"undo" | "redo"} action
 * @param {Undone} plan
 * @param {number} later How many later prompts are undone too.
 * @returns {Promise<string[] | undefined>} The paths to overwrite.
 */
function confirmPlan(action, { kept, problem }, later) {
  const dialog = byId("travel", HTMLDialogElement);
  const verb = action === "undo" ? "Undo" : "Redo";
  byId("travel-title", HTMLElement).textContent =
    `${verb} ${later ? `the last ${later + 1} prompts` : "this prompt"}?`;
  byId("travel-go", HTMLElement).textContent = verb;
  byId("travel-text", HTMLElement).textContent = [
    later ? "Their messages and their changes to files are taken back." : "",
    problem ? `Not all files can be restored: ${problem}.` : "",
    kept.length ? "These stay as they are. Tick any that you want restored all the same." : "",
    kept.length > MAX_LISTED ? `Only ${MAX_LISTED} of ${kept.length} are listed.` : "",
  ].join(" ");
  const list = byId("kept", HTMLElement);
  list.replaceChildren(...kept.slice(0, MAX_LISTED).map(fileCheckbox));
  const boxes = [...list.querySelectorAll("input")].filter((box) => !box.disabled);
  const possible = kept.filter((file) => file.can_overwrite).map((file) => file.path);
  const all = selectAllBox(boxes);
  if (possible.length > 1) list.prepend(element("label", "", all, `All ${possible.length}`));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      const ticked = boxes.filter((box) => box.checked).map((box) => box.value);
      const chosen = all.checked ? possible : ticked;
      resolve(dialog.returnValue === "go" ? chosen : undefined);
    };
  });
}

/**
 * A box that ticks all the others, and is cleared with any of them.
 * @param {HTMLInputElement[]} boxes
 */
function selectAllBox(boxes) {
  const all = element("input", "");
  Object.assign(all, { type: "checkbox", id: "kept-all" });
  all.onchange = () => {
    for (const box of boxes) box.checked = all.checked;
  };
  for (const box of boxes) {
    box.onchange = () => {
      all.checked = false;
    };
  }
  return all;
}

/** @param {Kept} file */
function fileCheckbox({ path, reason, can_overwrite }) {
  const box = element("input", "");
  Object.assign(box, { type: "checkbox", value: path, disabled: !can_overwrite });
  return element("label", "", box, element("code", "", path), element("small", "muted", reason));
}
