// Shows one session. Stored messages are fetched by id, so a reconnect loses and doubles nothing;
// events only say when to fetch, and carry the text that is still streaming.

import { api } from "./api.js";
import { byId, element, report } from "./dom.js";
import { closeWidget, openWidget } from "./widget.js";

/** @import { Message, Page, Question, Queued, Session } from "./api.js" */

const scroller = byId("scroller", HTMLElement);
const messages = byId("messages", HTMLElement);
const live = byId("live", HTMLElement);
const queued = byId("queued", HTMLElement);
const questions = byId("questions", HTMLElement);
const agents = byId("agents", HTMLElement);
const earlier = byId("earlier", HTMLButtonElement);
const stop = byId("stop", HTMLButtonElement);

const CHANGES = [
  "turn_start",
  "turn_end",
  "usage_delta",
  "tool_end",
  "worker_spawned",
  "worker_exit",
  "compacted",
  "cleared",
  "question",
  "question_closed",
  "message_queued",
  "messages_flushed",
  "message_cancelled",
  "idle",
];

export class Conversation {
  /** @type {Map<string, string>} */
  #names = new Map();
  /** @type {Map<string, HTMLElement>} What each agent is saying now. */
  #streaming = new Map();
  /** @type {HTMLElement[]} Streamed texts that go once their stored copies are shown. */
  #spoken = [];
  /** @type {Map<string, HTMLElement>} */
  #asked = new Map();
  /** @type {Map<string, object>} The arguments of each agent's calls, for their widgets. */
  #inputs = new Map();
  #first = 0;
  #last = 0;
  #syncing = false;
  #stale = false;
  #closed = false;

  /** @param {string} id */
  constructor(id) {
    this.path = `/sessions/${encodeURIComponent(id)}`;
    this.events = new EventSource(`/api${this.path}/events`);
    this.events.addEventListener("open", () => this.#sync());
    this.#on("text_delta", (event) => this.#stream(event.agent_id, event.text));
    this.#on("notice", (event) => report(event.text));
    this.#on("retry", (event) => {
      this.#endSpeech(event.agent_id);
      report(`Trying again: ${event.reason}`);
      this.#sync();
    });
    for (const name of CHANGES) {
      this.#on(name, (event) => {
        if (name === "usage_delta" || name === "turn_end") this.#endSpeech(event.agent_id);
        this.#sync();
      });
    }
    earlier.onclick = () => this.#showEarlier().catch(report);
    stop.onclick = () => api("POST", `${this.path}/abort`).catch(report);
    this.#sync();
  }

  close() {
    this.#closed = true;
    this.events.close();
    closeWidget();
    for (const part of [messages, live, questions, queued, agents]) part.replaceChildren();
    earlier.hidden = stop.hidden = true;
  }

  /**
   * @param {string} name
   * @param {(event: Record<string, string>) => void} handle
   */
  #on(name, handle) {
    this.events.addEventListener(name, (event) => handle(JSON.parse(event.data)));
  }

  /**
   * @param {string} agent
   * @param {string} text
   */
  #stream(agent, text) {
    const speech =
      this.#streaming.get(agent) ?? element("article", "assistant", this.#author(agent));
    this.#streaming.set(agent, speech);
    following(() => {
      if (!speech.isConnected) live.append(speech);
      speech.append(text);
    });
  }

  /** @param {string} agent */
  #endSpeech(agent) {
    const speech = this.#streaming.get(agent);
    if (speech) this.#spoken.push(speech);
    this.#streaming.delete(agent);
  }

  async #sync() {
    this.#stale = true;
    if (this.#syncing) return;
    this.#syncing = true;
    while (this.#stale && !this.#closed) {
      this.#stale = false;
      await this.#fetchNews().catch(report);
    }
    this.#syncing = false;
  }

  async #fetchNews() {
    const superseded = this.#spoken.length;
    /** @type {Session} */
    const session = await api("GET", this.path);
    /** @type {Page} */
    const page = await api(
      "GET",
      `${this.path}/messages${this.#last ? `?after=${this.#last}` : ""}`,
    );
    if (this.#closed) return;
    this.#showTeam(session);
    following(() => {
      for (const speech of this.#spoken.splice(0, superseded)) speech.remove();
      messages.append(...page.messages.flatMap((message) => this.#render(message)));
      this.#showQuestions(session.questions);
      queued.replaceChildren(...page.queued.map((prompt) => this.#renderQueued(prompt)));
    });
    if (this.#last) this.#stale ||= page.has_more;
    else earlier.hidden = !page.has_more;
    this.#first ||= page.messages[0]?.id ?? 0;
    this.#last = page.messages.at(-1)?.id ?? this.#last;
  }

  async #showEarlier() {
    earlier.hidden = true;
    /** @type {Page} */
    const page = await api("GET", `${this.path}/messages?before=${this.#first}`);
    if (this.#closed) return;
    messages.prepend(...page.messages.flatMap((message) => this.#render(message)));
    this.#first = page.messages[0]?.id ?? this.#first;
    earlier.hidden = !page.has_more;
  }

  /** @param {Session} session */
  #showTeam(session) {
    const rows = session.agents.map(({ id, name, status, model }) => {
      this.#names.set(id, name);
      return element("li", status, `${name} · ${model ?? "no model"} · ${status}`);
    });
    if (session.cost > 0) rows.push(element("li", "", `$${session.cost.toFixed(4)}`));
    agents.replaceChildren(...rows);
    stop.hidden = !session.busy;
  }

  /** @param {string} agent */
  #name(agent) {
    return this.#names.get(agent) ?? "worker";
  }

  /** @param {string} agent */
  #author(agent) {
    return element("div", "author", this.#name(agent));
  }

  /**
   * @param {Message} message
   * @returns {HTMLElement[]}
   */
  #render(message) {
    const { agent_id: agent, role, text, name, thinking, tool_calls: calls, error } = message;
    const who = this.#name(agent);
    for (const call of calls) this.#inputs.set(`${agent} ${call.id}`, call.args);
    if (role === "tool")
      return [folded(`↳ ${name}: ${text}`, text, error), ...this.#offer(message)];
    if (role === "notice")
      return [element("article", error ? "notice failed" : "notice", `${who}: ${text}`)];
    if (role === "user" && name) return [folded(`${name} → ${who}: ${text}`, text)];
    if (role === "user") return [element("article", "user", text)];
    return [
      ...(thinking ? [folded(`${who} is thinking`, thinking)] : []),
      ...(text ? [element("article", "assistant", this.#author(agent), text)] : []),
      ...calls.map((call) =>
        folded(
          `${who}: ${call.name} ${Object.values(call.args).join(" ")}`,
          JSON.stringify(call.args, null, 2),
        ),
      ),
    ];
  }

  /**
   * @param {Message} result
   * @returns {HTMLElement[]} A button for its widget, if it has one.
   */
  #offer(result) {
    const { ui } = result;
    if (!ui) return [];
    const input = this.#inputs.get(`${result.agent_id} ${result.call_id}`);
    const button = element("button", "offer", ui.label);
    button.onclick = () => openWidget(ui, result, input);
    return [button];
  }

  /** @param {Question[]} open Those already shown stay, with whatever has been typed in them. */
  #showQuestions(open) {
    for (const [id, card] of this.#asked) {
      if (!open.some((question) => question.id === id)) card.remove();
    }
    for (const question of open.filter(({ id }) => !this.#asked.has(id))) {
      this.#asked.set(question.id, questions.appendChild(this.#renderQuestion(question)));
    }
  }

  /** @param {Question} question */
  #renderQuestion({ id, agent_id: agent, question, options }) {
    /** @param {string} text */
    const answer = (text) => api("POST", `${this.path}/answer`, { id, text }).catch(report);
    const choices = options.map((option) => {
      const choice = element("button", "", option);
      choice.type = "button";
      choice.onclick = () => answer(option);
      return choice;
    });
    const own = element("input", "");
    own.placeholder = own.ariaLabel = "Your answer";
    const form = element("form", "", ...choices, own);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      answer(own.value);
    });
    return element("article", "question", this.#author(agent), question, form);
  }

  /** @param {Queued} prompt */
  #renderQueued(prompt) {
    const cancel = element("button", "", "Cancel");
    cancel.onclick = () => api("DELETE", `${this.path}/queue/${prompt.id}`).catch(report);
    return element(
      "article",
      "user",
      element("div", "author", "Queued"),
      `${prompt.text}\n`,
      cancel,
    );
  }
}

/**
 * @param {string} summary
 * @param {string} text
 * @param {boolean} [failed]
 */
function folded(summary, text, failed) {
  const line = element("summary", "", summary.slice(0, 200));
  return element("details", failed ? "failed" : "", line, element("pre", "", text));
}

/**
 * Keeps the end in view, unless the reader has scrolled up.
 * @param {() => void} change
 */
function following(change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  change();
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}
