// Chooses the session, which the address's fragment names, and sends prompts to it.

import { api } from "./api.js";
import { Conversation } from "./conversation.js";
import { byId, report } from "./dom.js";

const sessions = byId("sessions", HTMLSelectElement);
const teams = byId("teams", HTMLSelectElement);
const prompt = byId("prompt", HTMLTextAreaElement);
const composer = byId("composer", HTMLFormElement);
const send = byId("send", HTMLButtonElement);

/** @type {Conversation | null} */
let conversation = null;

const currentId = () => location.hash.slice(1);

async function listSessions() {
  /** @type {{id: string, name: string}[]} */
  const stored = await api("GET", "/sessions");
  sessions.replaceChildren(
    new Option("New session", ""),
    ...stored.map(({ id, name }) => new Option(name, id)),
  );
  sessions.value = currentId();
}

async function listTeams() {
  /** @type {{alias: string, name: string}[]} */
  const known = await api("GET", "/teams");
  const others = known.filter((team) => team.alias !== "default");
  teams.replaceChildren(
    new Option("Default team", ""),
    ...others.map(({ alias, name }) => new Option(name, alias)),
  );
}

function showSession() {
  conversation?.close();
  conversation = currentId() ? new Conversation(currentId()) : null;
  teams.hidden = conversation !== null;
  sessions.value = currentId();
}

async function submit() {
  const text = prompt.value;
  if (!text.trim()) return;
  report("");
  if (!currentId()) {
    const session = await api("POST", "/sessions", { template: teams.value || null });
    history.pushState(null, "", `#${session.id}`);
    showSession();
  }
  await api("POST", `/sessions/${encodeURIComponent(currentId())}/prompt`, { text });
  // Only now is it stored, and whatever was typed meanwhile is kept.
  prompt.value = prompt.value.replace(text, "");
  await listSessions();
}

composer.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (send.disabled) return;
  send.disabled = true;
  await submit().catch(report);
  send.disabled = false;
});
prompt.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  composer.requestSubmit();
});
sessions.onchange = () => {
  location.hash = sessions.value;
};
window.onhashchange = showSession;

showSession();
Promise.all([api("GET", "/notices"), listSessions(), listTeams()])
  .then(([notices]) => notices.length && report(notices.join("\n")))
  .catch(report);
