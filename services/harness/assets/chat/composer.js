// The message box. What is in it is saved as it changes, and is the same in every tab.

import { byId } from "../dom.js";
import { onAction, runOnce } from "./actions.js";
import { Attachments } from "./attachments.js";
import { Completion } from "./completion.js";

/**
 * @typedef {object} Draft
 * @property {string} text
 * @property {{name: string, path: string}[]} [attachments]
 * @property {{id: number, aside: Draft}} [editing] The message to replace, and what was there before.
 */

const hasKeyboard = matchMedia("(pointer: fine), (pointer: none)").matches;

export class Composer {
  form = byId("composer", HTMLFormElement);
  #field = byId("prompt", HTMLTextAreaElement);
  #completion = new Completion(this.#field);
  /** @type {Draft["editing"]} */
  #editing;
  #key;
  #sending = Promise.resolve();

  /**
   * @param {string | undefined} session
   * @param {(text: string, replace?: number) => Promise<void>} send
   */
  constructor(session, send) {
    this.#key = `planck.draft.${session ?? "new"}`;
    this.attachments = new Attachments(session, () => this.#save());
    const typed = this.#field.value;
    this.#show(typed ? { text: typed } : this.#stored());
    addEventListener("storage", ({ key }) => key === this.#key && this.#show(this.#stored()));
    this.#field.addEventListener("input", () => this.#save());
    this.#field.addEventListener("keydown", (event) => this.#hear(event));
    onAction("cancel-edit", () => this.#cancelEdit());
    this.form.addEventListener("submit", (event) => {
      event.preventDefault();
      // One after the other: a second press then finds the box empty, or the next message in it.
      this.#sending = this.#sending.then(() => runOnce(this.form, () => this.#submit(send)));
    });
    this.focus();
  }

  /** On a phone, the keyboard would cover the conversation. */
  focus() {
    if (hasKeyboard) this.#field.focus();
  }

  /**
   * @param {number} id
   * @param {Draft} message
   */
  edit(id, { text, attachments }) {
    this.#show({
      text,
      attachments,
      editing: { id, aside: this.#editing?.aside ?? this.#draft() },
    });
    this.#save();
    this.#field.focus();
  }

  forget() {
    this.#show({ text: "" });
    this.#save();
  }

  /** @param {(text: string, replace?: number) => Promise<void>} send */
  async #submit(send) {
    const text = this.#field.value;
    if (!text.trim() && this.attachments.isEmpty) return;
    this.#completion.close();
    this.form.ariaBusy = "true";
    // It stays in the box until it is stored, so that a failure loses nothing.
    await send(text, this.#editing?.id).finally(() => this.form.removeAttribute("aria-busy"));
    const now = this.#field.value;
    this.#show(
      this.#editing?.aside ?? { text: now.startsWith(text) ? now.slice(text.length) : now },
    );
    this.#save();
  }

  /** @param {KeyboardEvent} event */
  #hear(event) {
    // Safari ends a composition with an Enter that only its code tells apart.
    if (event.isComposing || event.keyCode === 229) return;
    const sends =
      event.key === "Enter" && !event.shiftKey && (hasKeyboard || event.ctrlKey || event.metaKey);
    if (this.#completion.takes(event)) event.preventDefault();
    else if (event.key === "Escape") this.#cancelEdit();
    else if (sends) {
      event.preventDefault();
      this.form.requestSubmit();
    }
  }

  #cancelEdit() {
    if (!this.#editing) return;
    this.#show(this.#editing.aside);
    this.#save();
    this.focus();
  }

  /** @returns {Draft} */
  #draft() {
    return {
      text: this.#field.value,
      attachments: this.attachments.uploaded,
      editing: this.#editing,
    };
  }

  /** @returns {Draft} */
  #stored() {
    try {
      return JSON.parse(localStorage.getItem(this.#key) ?? "") ?? { text: "" };
    } catch {
      return { text: "" };
    }
  }

  /** @param {Draft} draft */
  #show({ text, attachments = [], editing }) {
    if (this.#field.value !== text) this.#field.value = text;
    this.#editing = editing;
    this.attachments.replace(attachments);
    byId("editing", HTMLElement).hidden = !editing;
    this.#fit();
  }

  #save() {
    this.#fit();
    const draft = this.#draft();
    try {
      if (draft.text || draft.editing || draft.attachments?.length) {
        localStorage.setItem(this.#key, JSON.stringify(draft));
      } else {
        localStorage.removeItem(this.#key);
      }
    } catch {
      // Storage is full or forbidden: the draft lasts as long as the page.
    }
  }

  #fit() {
    if (CSS.supports("field-sizing", "content")) return;
    this.#field.style.height = "auto";
    this.#field.style.height = `${this.#field.scrollHeight}px`;
  }
}
