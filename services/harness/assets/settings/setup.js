// Set-up: a provider and its key, then one of its models, which is tested before anything is saved.

import { api } from "../api.js";
import { byId, element } from "../dom.js";

/** Providers list these too, though they cannot chat. They go last. */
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
const trouble = byId("trouble", HTMLElement);

/** Counts changes of mind, so that a late answer to an earlier choice is dropped. */
let round = 0;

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
  round += 1;
  choose.hidden = true;
  connect.ariaBusy = choose.ariaBusy = null;
  list.classList.add("primary");
  progress.replaceChildren();
  trouble.replaceChildren();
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
function tell(tone, text, ...more) {
  const [advice, ...detail] = text.split("\n");
  const lines = [element("p", "", advice), ...detail.map((line) => element("small", "", line))];
  trouble.replaceChildren(element("div", `callout note ${tone}`, ...lines, ...more));
  trouble.scrollIntoView({ block: "nearest" });
}

/** @param {string[]} names */
function offer(names) {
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
 * Runs one step at a time, and says so meanwhile.
 * @param {HTMLFormElement} form
 * @param {string} doing
 * @param {(isWanted: () => boolean) => Promise<void>} step
 * @param {() => Node[]} [waysOn] Shown with a failure.
 */
function onSubmit(form, doing, step, waysOn = () => []) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    if (form === connect) startOver();
    const own = round;
    const isWanted = () => own === round;
    form.ariaBusy = "true";
    progress.textContent = doing;
    trouble.replaceChildren();
    await step(isWanted).catch((error) => isWanted() && tell("danger", error.message, ...waysOn()));
    if (!isWanted()) return;
    form.ariaBusy = null;
    progress.replaceChildren();
  });
}

function skipListing() {
  const skip = element("button", "small", "Type a model's name instead");
  skip.addEventListener("click", () => {
    trouble.replaceChildren();
    offer([]);
  });
  return [skip];
}

/** @param {() => boolean} isWanted */
async function listModels(isWanted) {
  /** @type {{name: string}[]} */
  const models = await api("POST", "/providers/models", connection());
  if (!isWanted()) return;
  offer(models.map(({ name }) => name));
  if (!models.length) tell("warning", "It lists no models. Load one there, or type its name.");
}

/** @param {() => boolean} isWanted */
async function testAndSave(isWanted) {
  const asDefault = byId("default", HTMLInputElement).checked;
  const candidate = { ...connection(), model: model.value || modelName.value, default: asDefault };
  await api("POST", "/providers/test", candidate);
  if (!isWanted()) return;
  const { warnings } = await api("POST", "/models", candidate);
  const next = finish.dataset.next ?? "/";
  if (!warnings.length) return location.assign(next);
  const onward = element("a", "button small", "Continue");
  onward.href = next;
  tell("warning", ["The model works and is saved, but:", ...warnings].join("\n"), onward);
}

connect.addEventListener("input", ({ target }) => {
  startOver();
  if (target === chosen()) showProvider();
});
// Not for the arrow keys, which must be able to move on through the choices.
connect.addEventListener("click", ({ target }) => {
  const wasPointed = target instanceof Element && target.matches(".choices label:hover input");
  if (wasPointed) setTimeout(() => (chosen()?.value ? key : address).focus());
});
model.addEventListener("change", showModel);
onSubmit(connect, "Asking for its models…", listModels, skipListing);
onSubmit(choose, "Sending one tiny request. A local model may take a while to load…", testAndSave);
showProvider();
