// Autopilot's switch, its options and its status. There is one for the workspace, whoever set it.

import { awaitsMerge, cards, link } from "./cards.js";
import { refresh } from "./changes.js";
import { busyWith, byId, coalesced, dollars, element, messageText } from "./dom.js";
import { callHostAction, inPageWords } from "./host.js";

/**
 * @typedef {object} Run
 * @property {string} session
 * @property {string} team
 * @property {string | null} model
 * @property {number | null} budget_usd
 * @property {string | null} deadline
 * @property {number} cost
 * @property {boolean} stay_on
 * @property {boolean} is_stopping
 */

/** The status is polled, since a run can start or stop without changing any card. */
const POLL_MS = { on: 2000, off: 10_000 };
const autopilotSwitch = byId("pilot", HTMLButtonElement);
const merge = byId("merge", HTMLButtonElement);
const optionsDialog = byId("options", HTMLDialogElement);
const options = {
  team: byId("team", HTMLSelectElement),
  model: byId("model", HTMLSelectElement),
  budget: byId("budget", HTMLInputElement),
  deadline: byId("deadline", HTMLInputElement),
  stayOn: byId("stay", HTMLInputElement),
};
let autopilotTimer = 0;
/** @type {Run | undefined} The run that is on. */
let current;
/** @type {Run | undefined} The run whose options are open; none for a new one. */
let adjusted;

export const showAutopilot = coalesced(async () => {
  clearTimeout(autopilotTimer);
  const state = await callHostAction("autopilot").catch(() => undefined);
  const pause = state?.runs.length ? POLL_MS.on : POLL_MS.off;
  autopilotTimer = setTimeout(() => document.hidden || showAutopilot(), pause);
  if (!state) return;
  /** @type {Run[]} */
  const runs = state.runs;
  current = runs.find((run) => !run.is_stopping);
  autopilotSwitch.ariaChecked = String(Boolean(current));
  showLines(runs.length ? runs.map(runLine) : [stopLine(state.last_stop)]);
  showPause(state.paused);
  merge.hidden = !state.ahead && ![...cards.values()].some(awaitsMerge);
  merge.textContent = `Merge into ${state.target ?? "your branch"}…`;
  byId("autopilot", HTMLElement).classList.remove("unknown");
});

/** @param {HTMLElement[]} lines An equal line is left alone, so it keeps the focus. */
function showLines(lines) {
  const [shown, next] = [byId("runs", HTMLElement), element("div", "", ...lines)];
  if (shown.innerHTML !== next.innerHTML) shown.replaceChildren(...next.children);
}

/** @param {Run} run */
function runLine(run) {
  const facts = [
    `team ${run.team}`,
    run.model,
    `${dollars(run.cost)} ${run.budget_usd ? `of ${dollars(run.budget_usd)}` : "spent"}`,
    run.deadline && `until ${timeInWords(run.deadline)}`,
    run.stay_on && "waits for new cards",
  ];
  const state = run.is_stopping ? "Autopilot is finishing its cards" : "Autopilot is on";
  const change = element("button", "link", "Change");
  change.id = "adjust";
  return element(
    "p",
    "",
    element("span", "", element("b", "", state), ` · ${facts.filter(Boolean).join(" · ")}`),
    link("run", `/sessions/${encodeURIComponent(run.session)}`, "Session"),
    run === current && change,
  );
}

/** @param {{session: string, reason: string, at: string} | null} stop */
function stopLine(stop) {
  if (!stop) return element("p", "", "Autopilot is off.");
  const why = element(
    "span",
    "",
    `Autopilot stopped at ${timeInWords(stop.at)}: ${inPageWords(stop.reason)}`,
  );
  return element(
    "p",
    "",
    why,
    link("run", `/sessions/${encodeURIComponent(stop.session)}`, "Report"),
  );
}

/** @param {{until: string, reason: string}} [pause] */
function showPause(pause) {
  const note = byId("paused", HTMLElement);
  const text = pause
    ? `Autopilot is paused until ${timeInWords(pause.until)}, and goes on by itself. ${pause.reason}`
    : "";
  // Screen readers say it again whenever it is set.
  if (note.textContent !== text) note.textContent = text;
}

/** @param {string} time With its day, unless that is today. */
function timeInWords(time) {
  const date = new Date(time);
  const clock = date.toLocaleTimeString([], { hour: "numeric", minute: "2-digit" });
  if (date.toDateString() === new Date().toDateString()) return clock;
  return `${clock} on ${date.toLocaleDateString([], { month: "short", day: "numeric" })}`;
}

/** @param {string} time As a field of the type `time` has it. */
function clockOf(time) {
  return new Date(time).toTimeString().slice(0, 5);
}

/** The next time that the clock shows what was entered. */
function enteredDeadline() {
  const clock = options.deadline.value;
  if (!clock) return undefined;
  if (adjusted?.deadline && clockOf(adjusted.deadline) === clock) return adjusted.deadline;
  const [hours, minutes] = clock.split(":").map(Number);
  const time = new Date();
  time.setHours(hours, minutes, 0, 0);
  if (time.getTime() <= Date.now()) time.setDate(time.getDate() + 1);
  return time.toISOString();
}

async function openOptions() {
  /** @type {{teams: string[], models: string[]}} */
  const { teams, models } = await callHostAction("choices");
  const run = current;
  adjusted = run;
  /** @type {(select: HTMLSelectElement, names: string[], fixed?: string | null) => void} */
  const offer = (select, names, fixed) => {
    select.replaceChildren(
      new Option(fixed ?? "The default", ""),
      ...names.map((it) => new Option(it)),
    );
    select.disabled = Boolean(run);
  };
  offer(options.team, teams, run?.team);
  offer(options.model, models, run?.model);
  options.budget.value = String(run?.budget_usd ?? "");
  options.deadline.value = run?.deadline ? clockOf(run.deadline) : "";
  options.stayOn.checked = Boolean(run?.stay_on);
  byId("purpose", HTMLElement).textContent = run ? "Change this run" : "Switch autopilot on";
  byId("start", HTMLElement).textContent = run ? "Save" : "Start";
  byId("refusal", HTMLElement).replaceChildren();
  optionsDialog.showModal();
  byId("start", HTMLElement).focus();
}

byId("launch", HTMLFormElement).oninput = () => byId("refusal", HTMLElement).replaceChildren();
byId("launch", HTMLFormElement).onsubmit = (event) => {
  event.preventDefault();
  busyWith(byId("start", HTMLElement), async () => {
    try {
      await callHostAction("switch", {
        enabled: true,
        stay_on: options.stayOn.checked,
        team: options.team.value || undefined,
        model: options.model.value || undefined,
        budget_usd: options.budget.value ? options.budget.valueAsNumber : undefined,
        deadline: enteredDeadline(),
      });
      optionsDialog.close();
    } catch (error) {
      byId("refusal", HTMLElement).textContent = inPageWords(messageText(error));
    }
    await showAutopilot();
  });
};

autopilotSwitch.onclick = () =>
  busyWith(autopilotSwitch, async () => {
    if (!current) return openOptions();
    await callHostAction("switch", { enabled: false });
    await showAutopilot();
  });

byId("runs", HTMLElement).onclick = ({ target }) => {
  if (target instanceof HTMLButtonElement) busyWith(target, openOptions);
};

merge.onclick = () =>
  busyWith(merge, async () => {
    await callHostAction("merge");
    await refresh();
    await showAutopilot();
  });
