// The dialog in which a card is made or changed. Updates of the board never touch it.

import { address, cardFooter, cards, needsPerson, pleas, reviewNote, stageBadge } from "./cards.js";
import { erase, move, refresh } from "./changes.js";
import { focusCard, keepInView } from "./columns.js";
import { announce, byId, confirmed, element, messageText, showToast } from "./dom.js";
import { callBoard } from "./host.js";
import { concernNotes, proofDetails } from "./proof.js";

/** @import { Card } from "./cards.js" */

const MAX_SUGGESTED = 20;
const editor = byId("editor", HTMLDialogElement);
const errorMessage = byId("complaint", HTMLElement);
const picker = byId("dependency", HTMLInputElement);
const inputs = {
  title: byId("title", HTMLInputElement),
  description: byId("description", HTMLTextAreaElement),
  status: byId("status", HTMLSelectElement),
  priority: byId("priority", HTMLSelectElement),
  check: byId("check", HTMLTextAreaElement),
  notes: byId("notes", HTMLTextAreaElement),
  answer: byId("answer", HTMLTextAreaElement),
};
/** @type {Card | undefined} The card as the person last knew it; none for a new one. */
let edited;
/** @type {Record<string, unknown>} */
let initial = {};
/** @type {string[]} */
let dependencies = [];

/** @param {string} [id] */
export async function edit(id) {
  /** @type {Card | undefined} */
  const card = id ? await callBoard("get", { id }) : undefined;
  if (editor.open) return;
  edited = card;
  editor.dataset.id = id ?? "";
  editor.classList.toggle("fresh", !card);
  const heading = card ? [address(card), " ", stageBadge(card)] : ["New card"];
  byId("heading", HTMLElement).replaceChildren(element("span", "", ...heading));
  const closed = card?.close_reason && element("p", "muted", `Closed: ${card.close_reason}`);
  const facts = card
    ? [
        cardFooter(card),
        closed,
        reviewNote(card),
        ...pleas(card),
        ...concernNotes(card),
        ...proofDetails(card),
      ]
    : [];
  byId("facts", HTMLElement).replaceChildren(element("div", "", ...facts));
  byId("reply", HTMLElement).hidden = !(card && needsPerson(card));
  /** @type {Record<string, unknown>} */
  const values = { priority: 2, ...card };
  for (const [name, input] of Object.entries(inputs)) input.value = String(values[name] ?? "");
  picker.value = "";
  setDependencies(card?.depends_on ?? []);
  initial = entered();
  errorMessage.replaceChildren();
  editor.showModal();
  (card && needsPerson(card) ? inputs.answer : inputs.title).focus();
}

/** @returns {Record<string, unknown>} */
function entered() {
  const texts = Object.entries(inputs).map(([name, input]) => [name, input.value]);
  const depends_on = [...dependencies, picker.value.trim()].filter(Boolean);
  return { ...Object.fromEntries(texts), priority: Number(inputs.priority.value), depends_on };
}

/**
 * @param {Record<string, unknown>} a
 * @param {Record<string, unknown>} b
 */
function differences(a, b) {
  return Object.keys(initial).filter((name) => JSON.stringify(a[name]) !== JSON.stringify(b[name]));
}

/** @param {string[]} ids */
function setDependencies(ids) {
  dependencies = [...new Set(ids)];
  const chips = dependencies.map((id) => {
    const name = cards.get(id)?.title ?? id;
    const remove = element("button", "quiet", "×");
    remove.type = "button";
    remove.ariaLabel = `Do not wait for ${name}`;
    remove.onclick = () => {
      setDependencies(dependencies.filter((other) => other !== id));
      picker.focus();
    };
    return element("li", "", element("span", "", name), remove);
  });
  byId("dependencies", HTMLElement).replaceChildren(...chips);
}

function suggestions() {
  const text = picker.value.trim().toLowerCase();
  const others = [...cards.values()].filter(
    ({ id }) => ![edited?.id, ...dependencies].includes(id),
  );
  const fitting = others.filter(({ id, title }) => `${id} ${title}`.toLowerCase().includes(text));
  return fitting.slice(0, MAX_SUGGESTED);
}

/** @param {string} [id] */
function pick(id) {
  if (!id || !cards.has(id)) return;
  setDependencies([...dependencies, id]);
  picker.value = "";
}

/** Takes what is typed as one card's title, or as a list of ids. Throws unless that is clear. */
function pickTyped() {
  const text = picker.value.trim();
  if (!text) return;
  const ids = text.split(/[\s,]+/).filter(Boolean);
  if (ids.every((id) => cards.has(id))) return ids.forEach(pick);
  const titled = [...cards.values()].filter(
    ({ title }) => title.toLowerCase() === text.toLowerCase(),
  );
  const fitting = titled.length ? titled : suggestions();
  if (fitting.length === 1) return pick(fitting[0].id);
  picker.focus();
  const problem = fitting.length ? "Several cards match" : "No card matches";
  throw new Error(`${problem} “${text}”. Choose the one to wait for from the list.`);
}

picker.onfocus = picker.oninput = (/** @type {Event} */ event) => {
  // Accept only a choice from the list: typed text could be the start of a longer id.
  if (!(event instanceof InputEvent) || event.inputType === "insertReplacementText") {
    pick(picker.value);
  }
  const options = suggestions().map(({ id, title }) => new Option(title, id));
  byId("others", HTMLElement).replaceChildren(...options);
};

picker.addEventListener("keydown", (event) => {
  const text = picker.value.trim();
  if (event.key !== "Enter" || !text) return;
  event.preventDefault();
  pick(cards.has(text) ? text : suggestions()[0]?.id);
});

/**
 * Sends only what the person has changed, and asks before that overwrites someone else's change.
 * A new status is left to the caller, since that may need a question.
 * @returns {Promise<Card>}
 */
async function save() {
  pickTyped();
  const values = entered();
  if (!edited) {
    const { status: _status, notes: _notes, answer: _answer, ...draft } = values;
    return callBoard("create", { draft });
  }
  const [known, changed] = [edited, differences(initial, values)];
  /** @type {Card} */
  const current = await callBoard("get", { id: known.id });
  const conflicting = differences(known, current).filter((name) => changed.includes(name));
  if (conflicting.length) {
    edited = {
      ...known,
      ...Object.fromEntries(Object.entries(current).filter(([name]) => conflicting.includes(name))),
    };
    const names = conflicting.join(" and ").replace("depends_on", "dependencies");
    throw new Error(`Someone has changed the ${names} meanwhile. Save again to overwrite that.`);
  }
  const { status: _status, ...changes } = Object.fromEntries(
    changed.map((name) => [name, values[name]]),
  );
  return callBoard("update", { id: known.id, edit: changes });
}

byId("form", HTMLFormElement).onsubmit = async (event) => {
  event.preventDefault();
  if (editor.ariaBusy) return;
  editor.ariaBusy = "true";
  try {
    const { id, title } = await save();
    keepInView(id);
    await refresh();
    editor.close();
    announce(`${title} is saved.`);
    focusCard(id);
    const status = inputs.status.value;
    if (edited && status !== initial.status)
      move(id, (now) => (now.status === status ? undefined : status));
  } catch (error) {
    errorMessage.textContent = messageText(error);
  } finally {
    editor.ariaBusy = null;
  }
};

editor.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    byId("form", HTMLFormElement).requestSubmit();
  }
});

async function cancel() {
  const isChanged = differences(initial, entered()).length > 0;
  if (
    !isChanged ||
    (await confirmed("Discard your changes?", "They have not been saved.", "Discard"))
  ) {
    editor.close();
  }
}

byId("cancel", HTMLElement).onclick = cancel;
editor.addEventListener("cancel", (event) => {
  if (!event.cancelable) return;
  event.preventDefault();
  cancel();
});

// The card's node may have been replaced since it opened the dialog.
editor.onclose = () => {
  if (document.activeElement === document.body) focusCard(editor.dataset.id ?? "");
};

byId("delete", HTMLElement).onclick = async () => {
  if (edited && (await erase(edited))) editor.close();
};
byId("new", HTMLElement).onclick = () => edit().catch(showToast);
