// What only Planck's own pages can do for the board: autopilot, diffs, conversations and files.

import { refresh } from "./changes.js";
import { byId, coalesced, confirmed, element, pluralize, showToast } from "./dom.js";
import { callHostAction } from "./host.js";

/** @import { Card } from "./cards.js" */

/** Autopilot's status is polled, since it can stop without changing any card. */
const AUTOPILOT_POLL_MS = 2000;
const MAX_DIFF_LINES = 5000;
const autopilotSwitch = byId("pilot", HTMLButtonElement);
const stayOn = byId("stay", HTMLInputElement);
const sessionPicker = byId("crew", HTMLSelectElement);
const merge = byId("merge", HTMLButtonElement);
const file = byId("file", HTMLInputElement);
let autopilotTimer = 0;
/** @type {string | undefined} The session that the person has picked; empty for a new one. */
let chosen;

export const showAutopilot = coalesced(async () => {
  clearTimeout(autopilotTimer);
  const state = await callHostAction("autopilot").catch(() => undefined);
  if (!state) return;
  /** @type {{running: string[], sessions: {id: string, name: string}[]}} */
  const { running, sessions } = state;
  chosen ??= state.session ?? running[0];
  const choices = [{ id: "", name: "a new session" }, ...sessions];
  if (sessionPicker.dataset.choices !== JSON.stringify(choices)) {
    sessionPicker.dataset.choices = JSON.stringify(choices);
    sessionPicker.replaceChildren(...choices.map(({ id, name }) => new Option(`in ${name}`, id)));
  }
  sessionPicker.value = choices.find(({ id }) => id === chosen)?.id ?? "";
  sessionPicker.hidden = Boolean(state.session);
  const shown = state.session ?? sessionPicker.value;
  autopilotSwitch.ariaChecked = String(running.includes(shown));
  if (running.includes(shown) && !stayOn.ariaBusy)
    stayOn.checked = Boolean(state.staying_on?.includes(shown));
  showPause(state.paused);
  merge.hidden = !state.ahead;
  merge.textContent = `Merge into ${state.target ?? "your branch"}`;
  merge.dataset.detail = `${pluralize(state.ahead ?? 0, "commit")} from ${state.branch} will move your branch and its files.`;
  byId("autopilot", HTMLElement).hidden = false;
  if (running.length) autopilotTimer = setTimeout(showAutopilot, AUTOPILOT_POLL_MS);
});

/** @param {{until: string, reason: string}} [pause] */
function showPause(pause) {
  const note = byId("paused", HTMLElement);
  const until = pause && new Date(pause.until).toLocaleTimeString();
  const text = pause
    ? `Autopilot is paused until ${until}, and goes on by itself. ${pause.reason}`
    : "";
  // Screen readers say it again whenever it is set.
  if (note.textContent !== text) note.textContent = text;
}

/**
 * @param {HTMLElement} control
 * @param {() => Promise<void>} job
 */
async function busyWith(control, job) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  await job().catch(showToast);
  await showAutopilot();
  control.ariaBusy = null;
}

sessionPicker.onchange = () => {
  chosen = sessionPicker.value;
  showAutopilot();
};

autopilotSwitch.onclick = () =>
  busyWith(autopilotSwitch, async () => {
    const enabled = autopilotSwitch.ariaChecked !== "true";
    chosen ||= (await callHostAction("new-session")).id;
    await callHostAction("switch", { session: chosen, enabled, stay_on: stayOn.checked });
  });

stayOn.onchange = () =>
  busyWith(stayOn, async () => {
    if (autopilotSwitch.ariaChecked !== "true") return;
    await callHostAction("switch", { session: chosen, enabled: true, stay_on: stayOn.checked });
  });

merge.onclick = async () => {
  if (!(await confirmed(`${merge.textContent}?`, merge.dataset.detail ?? "", "Merge"))) return;
  await busyWith(merge, async () => showToast((await callHostAction("merge")).message));
};

byId("export", HTMLElement).onclick = () => callHostAction("export").catch(showToast);
byId("import", HTMLElement).onclick = () => file.click();
file.onchange = () =>
  busyWith(file, async () => {
    const bytes = await file.files?.[0]?.arrayBuffer();
    file.value = "";
    if (!bytes) return;
    const { created, updated, unchanged } = await callHostAction("import", { bytes });
    showToast(
      `${pluralize(created, "card")} added, ${updated} updated and ${unchanged} unchanged.`,
    );
    await refresh();
  });

/** @param {Card} card */
export function openConversation({ work }) {
  return callHostAction("conversation", { session: work.session, agent: work.agent_id });
}

/** @param {Card} card */
export async function openDiff({ id, title }) {
  /** @type {string[]} */
  const lines = (await callHostAction("diff", { id })).diff.trimEnd().split("\n");
  let isInHunk = false;
  const rows = lines.slice(0, MAX_DIFF_LINES).map((line) => {
    if (line.startsWith("diff --git ")) {
      isInHunk = false;
      return element("b", "", line.slice(line.lastIndexOf(" b/") + 3));
    }
    isInHunk ||= line.startsWith("@@");
    if (!isInHunk && /^(index|---|\+\+\+) /.test(line)) return false;
    if (!isInHunk || line.startsWith("@@")) return element("small", "", line);
    return element(line[0] === "+" ? "ins" : line[0] === "-" ? "del" : "span", "", line);
  });
  const rest = lines.length - MAX_DIFF_LINES;
  const cut = rest > 0 && element("b", "", `${pluralize(rest, "more line")} not shown`);
  byId("subject", HTMLElement).textContent = title;
  byId("lines", HTMLElement).replaceChildren(element("div", "", ...rows, cut));
  byId("diff", HTMLDialogElement).showModal();
}
