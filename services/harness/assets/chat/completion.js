// Completes a `/` command at the start of a message, an argument of an MCP server's prompt, and a
// file after `@`.

import { api } from "../api.js";
import { byId, element } from "../dom.js";

/** @typedef {{text: string, label: string, hint?: string}} Choice */

/** @param {string} typed */
async function commands(typed) {
  /** @type {{name: string, description: string}[]} */
  const all = await api("GET", "/commands");
  const position = (/** @type {string} */ name) => name.toLowerCase().indexOf(typed.toLowerCase());
  return all
    .filter(({ name }) => position(name) >= 0)
    .sort((a, b) => position(a.name) - position(b.name))
    .map(({ name, description }) => ({ text: `/${name} `, label: `/${name}`, hint: description }));
}

/** @param {string} typed */
async function files(typed) {
  /** @type {string[]} */
  const paths = await api("GET", `/files?${new URLSearchParams({ q: typed })}`);
  return paths.map((path) => {
    // A folder gets no trailing space, so that completion continues with its files.
    const text = /\s/.test(path) ? `@"${path}" ` : `@${path}${path.endsWith("/") ? "" : " "}`;
    return { text, label: path };
  });
}

/** @param {string} text The message up to the cursor. */
async function promptArguments(text) {
  /** @type {{text: string, argument: string}[]} */
  const all = await api("GET", `/commands/completions?${new URLSearchParams({ text })}`);
  return all.map(({ text, argument }) => ({ text: `${text} `, label: text, hint: argument }));
}

/** One short line that starts with `/server:prompt` and a space. */
const IN_PROMPT = /^\/[^\s/:]+:\S+ .{0,500}$/;

export class Completion {
  #list = byId("completions", HTMLElement);
  /** @type {Choice[]} */
  #choices = [];
  #active = 0;
  #latestRequest = 0;

  /** @param {HTMLTextAreaElement} field */
  constructor(field) {
    this.field = field;
    field.addEventListener("input", () => this.#suggest());
    field.addEventListener("blur", () => this.close());
    // Otherwise the field loses the focus, and the list closes before the click.
    this.#list.addEventListener("mousedown", (event) => event.preventDefault());
  }

  close() {
    this.#latestRequest++;
    this.#show([]);
  }

  /**
   * @param {KeyboardEvent} event
   * @returns {boolean} Whether the list has consumed the key.
   */
  handleKey({ key, shiftKey }) {
    const count = this.#choices.length;
    if (count === 0 || shiftKey) return false;
    const choice = this.#choices[this.#active];
    const isPartial = !["", choice.text.trim()].includes(this.#word());
    if (key === "ArrowDown") this.#activate((this.#active + 1) % count);
    else if (key === "ArrowUp") this.#activate((this.#active + count - 1) % count);
    else if (key === "Escape") this.close();
    else if (key === "Tab" || (key === "Enter" && isPartial)) this.#accept(choice);
    else return false;
    return true;
  }

  #beforeCursor() {
    return this.field.value.slice(0, this.field.selectionStart);
  }

  /** The word being completed, with its `/` or `@`; empty if there is none. */
  #word() {
    const before = this.#beforeCursor();
    if (IN_PROMPT.test(before)) return before.slice(before.lastIndexOf(" ") + 1);
    return (
      before.match(/^\/[^\s/]*$/)?.[0] ?? before.slice(-500).match(/(?:^|\s)(@\S*)$/)?.[1] ?? ""
    );
  }

  async #suggest() {
    const word = this.#word();
    const before = this.#beforeCursor();
    const isArgument = IN_PROMPT.test(before) && word[0] !== "@";
    if (!word && !isArgument) return this.close();
    const request = ++this.#latestRequest;
    const source = word[0] === "/" ? commands : files;
    const found = isArgument ? promptArguments(before) : source(word.slice(1));
    const choices = await found.catch(() => []);
    if (request === this.#latestRequest) this.#show(choices);
  }

  /** @param {Choice[]} choices */
  #show(choices) {
    this.#choices = choices;
    const options = choices.map((choice, index) => {
      const option = element(
        "li",
        "",
        element("b", "", choice.label),
        element("small", "", choice.hint ?? ""),
      );
      return Object.assign(option, {
        id: `choice-${index}`,
        role: "option",
        onclick: () => this.#accept(choice),
      });
    });
    this.#list.replaceChildren(...options);
    this.#list.hidden = choices.length === 0;
    this.field.removeAttribute("aria-activedescendant");
    if (choices.length > 0) this.#activate(0);
  }

  /** @param {number} index */
  #activate(index) {
    this.#active = index;
    for (const [position, option] of [...this.#list.children].entries()) {
      option.ariaSelected = String(position === index);
    }
    this.#list.children[index].scrollIntoView({ block: "nearest" });
    this.field.setAttribute("aria-activedescendant", `choice-${index}`);
  }

  /** @param {Choice} choice */
  #accept({ text }) {
    const end = this.field.selectionStart;
    this.field.setRangeText(text, end - this.#word().length, end, "end");
    this.field.dispatchEvent(new Event("input"));
  }
}
