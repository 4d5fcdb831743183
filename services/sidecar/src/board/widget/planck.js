// What only Planck's own pages can do for the board: autopilot, diffs, conversations and files.

import { refresh } from "./changes.js";
import { byId, coalesced, confirmed, counted, element, report } from "./dom.js";
import { askPlanck } from "./host.js";

/** @import { Card } from "./cards.js" */

/** Autopilot stops by itself, which changes no card. */
const WHILE_FLYING_MS = 2000;
const MOST_DIFF_LINES = 5000;
const pilot = byId("pilot", HTMLButtonElement);
const crew = byId("crew", HTMLSelectElement);
const merge = byId("merge", HTMLButtonElement);
const file = byId("file", HTMLInputElement);
let flightTimer = 0;
/** @type {string | undefined} The session that the person has picked; empty for a new one. */
let chosen;

export const showAutopilot = coalesced(async () => {
  clearTimeout(flightTimer);
  const state = await askPlanck("autopilot").catch(() => undefined);
  if (!state) return;
  /** @type {{running: string[], sessions: {id: string, name: string}[]}} */
  const { running, sessions } = state;
  chosen ??= state.session ?? running[0];
  const choices = [{ id: "", name: "a new session" }, ...sessions];
  if (crew.dataset.choices !== JSON.stringify(choices)) {
    crew.dataset.choices = JSON.stringify(choices);
    crew.replaceChildren(...choices.map(({ id, name }) => new Option(`in ${name}`, id)));
  }
  crew.value = choices.find(({ id }) => id === chosen)?.id ?? "";
  crew.hidden = Boolean(state.session);
  pilot.ariaChecked = String(running.includes(state.session ?? crew.value));
  merge.hidden = !state.ahead;
  merge.textContent = `Merge into ${state.target ?? "your branch"}`;
  merge.dataset.detail = `${counted(state.ahead ?? 0, "commit")} from ${state.branch} will move your branch and its files.`;
  byId("autopilot", HTMLElement).hidden = false;
  if (running.length) flightTimer = setTimeout(showAutopilot, WHILE_FLYING_MS);
});

/**
 * @param {HTMLElement} control
 * @param {() => Promise<void>} job
 */
async function busyWith(control, job) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  await job().catch(report);
  await showAutopilot();
  control.ariaBusy = null;
}

crew.onchange = () => {
  chosen = crew.value;
  showAutopilot();
};

pilot.onclick = () =>
  busyWith(pilot, async () => {
    const enabled = pilot.ariaChecked !== "true";
    chosen ||= (await askPlanck("new-session")).id;
    await askPlanck("switch", { session: chosen, enabled });
  });

merge.onclick = async () => {
  if (!(await confirmed(`${merge.textContent}?`, merge.dataset.detail ?? "", "Merge"))) return;
  await busyWith(merge, async () => report((await askPlanck("merge")).message));
};

byId("export", HTMLElement).onclick = () => askPlanck("export").catch(report);
byId("import", HTMLElement).onclick = () => file.click();
file.onchange = () =>
  busyWith(file, async () => {
    const bytes = await file.files?.[0]?.arrayBuffer();
    file.value = "";
    if (!bytes) return;
    const { created, updated, unchanged } = await askPlanck("import", { bytes });
    report(`${counted(created, "card")} added, ${updated} updated and ${unchanged} unchanged.`);
    await refresh();
  });

/** @param {Card} card */
export function openConversation({ work }) {
  return askPlanck("conversation", { session: work.session, agent: work.agent_id });
}

/** @param {Card} card */
export async function openDiff({ id, title }) {
  /** @type {string[]} */
  const lines = (await askPlanck("diff", { id })).diff.trimEnd().split("\n");
  let isInHunk = false;
  const rows = lines.slice(0, MOST_DIFF_LINES).map((line) => {
    if (line.startsWith("diff --git ")) {
      isInHunk = false;
      return element("b", "", line.slice(line.lastIndexOf(" b/") + 3));
    }
    isInHunk ||= line.startsWith("@@");
    if (!isInHunk && /^(index|---|\+\+\+) /.test(line)) return false;
    if (!isInHunk || line.startsWith("@@")) return element("small", "", line);
    return element(line[0] === "+" ? "ins" : line[0] === "-" ? "del" : "span", "", line);
  });
  const rest = lines.length - MOST_DIFF_LINES;
  const cut = rest > 0 && element("b", "", `${counted(rest, "more line")} not shown`);
  byId("subject", HTMLElement).textContent = title;
  byId("lines", HTMLElement).replaceChildren(element("div", "", ...rows, cut));
  byId("diff", HTMLDialogElement).showModal();
}
