// Set-up: a provider and its key, then one of its models, which is tested before anything is saved.

import { api } from "../api.js";
import { byId, element } from "../dom.js";

/** Providers also list models that cannot chat. These are sorted last. */
const NOT_FOR_CHAT = /embed|whisper|tts|dall-e|moderation|rerank|transcribe|realtime|image|audio/i;

const connect = byId("connect", HTMLFormElement);
const choose = byId("choose", HTMLFormElement);
const address = byId("address", HTMLInputElement);
const key = byId("key", HTMLInputElement);
const model = byId("model", HTMLSelectElement);
const modelName = byId("model-name", HTMLInputElement);
const list = byId("list", HTMLButtonElement);
const finish = byId("finish", HTMLButtonElement);
const progress = byId("progress", HTMLElement);
const errorBox = byId("trouble", HTMLElement);

/** Incremented whenever the form changes, so that a late answer to an earlier choice is dropped. */
let generation = 0;

/** @returns {HTMLInputElement | null} */
function chosen() {
  return connect.querySelector("[name=provider]:checked");
}

function connection() {
  const provider = chosen()?.value;
  const server = { base_url: address.value, type: byId("protocol", HTMLSelectElement).value };
  return { ...(provider ? { provider } : server), key: key.value };
}

function startOver() {
  generation += 1;
  choose.hidden = true;
  connect.ariaBusy = choose.ariaBusy = null;
  list.classList.add("primary");
  progress.replaceChildren();
  errorBox.replaceChildren();
}

function showProvider() {
  const choice = chosen();
  if (!choice) return;
  const isReady = "ready" in choice.dataset;
  const link = byId("get-key", HTMLAnchorElement);
  // A key that was pasted for one provider must not go to the next.
  key.value = "";
  key.required = Boolean(choice.value) && !isReady;
  key.placeholder = key.required ? "Paste it here" : isReady ? "Keep as it is" : "If it needs one";
  address.required = !choice.value;
  link.href = choice.dataset.keys ?? "";
  link.hidden = !choice.dataset.keys;
  byId("destination", HTMLElement).textContent =
    `Sent only to ${choice.dataset.address ?? "the address above"}.`;
  byId("server", HTMLElement).hidden = Boolean(choice.value);
  byId("credentials", HTMLElement).hidden = false;
}

/**
 * @param {string} tone
 * @param {string} text The next step, then on further lines the provider's own words.
 * @param {...Node} more
 */
function showCallout(tone, text, ...more) {
  const [advice, ...detail] = text.split("\n");
  const lines = [element("p", "", advice), ...detail.map((line) => element("small", "", line))];
  errorBox.replaceChildren(element("div", `callout note ${tone}`, ...lines, ...more));
  errorBox.scrollIntoView({ block: "nearest" });
}

/** @param {string[]} names */
function showModels(names) {
  const last = (/** @type {string} */ name) => Number(NOT_FOR_CHAT.test(name));
  const options = names.toSorted((a, b) => last(a) - last(b)).map((name) => new Option(name, name));
  const suggested = chosen()?.dataset.model ?? "";
  model.replaceChildren(...options, new Option("Another…", ""));
  if (names.includes(suggested)) model.value = suggested;
  modelName.value = names.length ? "" : suggested;
  byId("listed", HTMLElement).hidden = names.length === 0;
  choose.hidden = false;
  list.classList.remove("primary");
  showModel();
  (names.length ? model : modelName).focus();
}

function showModel() {
  modelName.required = !model.value;
  byId("unlisted", HTMLElement).hidden = Boolean(model.value);
}

/**
 * Runs `step` on submit, one at a time, and shows `progressText` meanwhile.
 * @param {HTMLFormElement} form
 * @param {string} progressText
 * @param {(isCurrent: () => boolean) => Promise<void>} step
 * @param {() => Node[]} [recoveryActions] Shown with a failure.
 */
function onSubmit(form, progressText, step, recoveryActions = () => []) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    if (form === connect) startOver();
    const started = generation;
    const isCurrent = () => started === generation;
    form.ariaBusy = "true";
    progress.textContent = progressText;
    errorBox.replaceChildren();
    await step(isCurrent).catch(
      (error) => isCurrent() && showCallout("danger", error.message, ...recoveryActions()),
    );
    if (!isCurrent()) return;
    form.ariaBusy = null;
    progress.replaceChildren();
  });
}

function skipListing() {
  const skip = element("button", "small", "Type a model's name instead");
  skip.addEventListener("click", () => {
    errorBox.replaceChildren();
    showModels([]);
  });
  return [skip];
}

/** @param {() => boolean} isCurrent */
async function listModels(isCurrent) {
  /** @type {{name: string}[]} */
  const models = await api("POST", "/providers/models", connection());
  if (!isCurrent()) return;
  showModels(models.map(({ name }) => name));
  if (!models.length)
    showCallout("warning", "It lists no models. Load one there, or type its name.");
}

/** @param {() => boolean} isCurrent */
async function testAndSave(isCurrent) {
  const asDefault = byId("default", HTMLInputElement).checked;
  const candidate = { ...connection(), model: model.value || modelName.value, default: asDefault };
  await api("POST", "/providers/test", candidate);
  if (!isCurrent()) return;
  const { warnings } = await api("POST", "/models", candidate);
  const next = finish.dataset.next ?? "/";
  if (!warnings.length) return location.assign(next);
  const continueLink = element("a", "button small", "Continue");
  continueLink.href = next;
  showCallout(
    "warning",
    ["The model works and is saved, but:", ...warnings].join("\n"),
    continueLink,
  );
}

connect.addEventListener("input", ({ target }) => {
  startOver();
  if (target === chosen()) showProvider();
});
// Only a pointer moves the focus on, so that arrow keys can still step through the choices.
connect.addEventListener("click", ({ target }) => {
  const wasPointed = target instanceof Element && target.matches(".choices label:hover input");
  if (wasPointed) setTimeout(() => (chosen()?.value ? key : address).focus());
});
model.addEventListener("change", showModel);
onSubmit(connect, "Asking for its models…", listModels, skipListing);
onSubmit(choose, "Sending one tiny request. A local model may take a while to load…", testAndSave);
showProvider();
