// The message box. What is in it is saved as it changes, and is the same in every tab.

import { byId } from "../dom.js";
import { onAction, runOnce } from "./actions.js";
import { Attachments } from "./attachments.js";
import { Completion } from "./completion.js";

/**
 * @typedef {object} Draft
 * @property {string} text
 * @property {{name: string, path?: string, key?: string}[]} [attachments]
 * @property {{id: number, aside: Draft}} [editing] The message being edited, and the earlier draft.
 * @property {{text: string, key: string}} [sent] What was last sent, in case its reply was lost.
 */

/**
 * Resolves to the id of the session that it has created, if any. The draft moves to that session.
 * @typedef {(text: string, key: string, replace?: number) => Promise<string | undefined>} Send
 */

const DOUBLE_PRESS_MS = 500;
const hasKeyboard = matchMedia("(pointer: fine), (pointer: none)").matches;

/** @param {string} session */
function storageKey(session) {
  return `planck.draft.${session}`;
}

/**
 * @param {string} session
 * @param {Draft} draft What its message box is to hold.
 */
export function saveDraft(session, draft) {
  try {
    if (draft.text || draft.editing || draft.attachments?.length) {
      localStorage.setItem(storageKey(session), JSON.stringify(draft));
    } else {
      localStorage.removeItem(storageKey(session));
    }
  } catch {
    // Storage is full or forbidden: the draft lasts as long as the page.
  }
}

export class Composer {
  form = byId("composer", HTMLFormElement);
  #field = byId("prompt", HTMLTextAreaElement);
  #completion = new Completion(this.#field);
  /** @type {Draft["editing"]} */
  #editing;
  /** @type {Draft["sent"]} */
  #sent;
  /** Keeps a double press that sends an edit from also sending the restored draft. */
  #ignoreSubmitUntil = 0;
  #session;
  #sending = Promise.resolve();

  /**
   * @param {string | undefined} session
   * @param {Send} send
   */
  constructor(session, send) {
    this.#session = session ?? "new";
    this.attachments = new Attachments(session, () => this.#save());
    const typed = this.#field.value;
    this.#show(typed ? { text: typed } : this.#stored());
    addEventListener(
      "storage",
      ({ key }) => key === storageKey(this.#session) && this.#show(this.#stored()),
    );
    this.#field.addEventListener("input", () => {
      this.#ignoreSubmitUntil = 0;
      this.#save();
    });
    this.#field.addEventListener("keydown", (event) => this.#onKeyDown(event));
    onAction("cancel-edit", () => this.#cancelEdit());
    this.form.addEventListener("submit", (event) => {
      event.preventDefault();
      // Submits run in sequence, so a second press finds the box empty or holding the next message.
      this.#sending = this.#sending.then(() =>
        runOnce(this.form, () => this.#submit(send, event.timeStamp)),
      );
    });
    this.focus();
  }

  /** Does nothing on a phone, where the keyboard would cover the conversation. */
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

  /** @param {string} text An undone prompt, which fills the box if that is empty. */
  restorePrompt(text) {
    if (!this.#field.value) this.#setText(text);
  }

  /** @param {string} text A redone prompt, which leaves the box if it is there unchanged. */
  removePrompt(text) {
    if (this.#field.value === text) this.#setText("");
  }

  /** @param {string} text */
  #setText(text) {
    this.#field.value = text;
    this.#save();
    this.focus();
  }

  clear() {
    this.#show({ text: "" });
    this.#save();
  }

  /**
   * @param {Send} send
   * @param {number} pressedAt
   */
  async #submit(send, pressedAt) {
    const [text, editing] = [this.#field.value, this.#editing];
    if ((!text.trim() && this.attachments.isEmpty) || pressedAt < this.#ignoreSubmitUntil) return;
    this.#completion.close();
    this.form.ariaBusy = "true";
    const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    if (this.#sent?.text !== text) this.#sent = { text, key };
    this.#save();
    // The text stays in the box until the server has stored it, so that a failure loses nothing.
    const sending = send(text, this.#sent.key, editing?.id);
    const started = await sending.finally(() => this.form.removeAttribute("aria-busy"));
    const now = this.#field.value;
    const typedSince = now.startsWith(text) ? now.slice(text.length) : now;
    if (started) {
      this.clear();
      this.#session = started;
    }
    if (editing?.aside.text) this.#ignoreSubmitUntil = performance.now() + DOUBLE_PRESS_MS;
    this.#show({ ...editing?.aside, text: (editing?.aside.text ?? "") + typedSince });
    this.#save();
  }

  /** @param {KeyboardEvent} event */
  #onKeyDown(event) {
    // In Safari, only the key code identifies the Enter that ends an IME composition.
    if (event.isComposing || event.keyCode === 229) return;
    const sends =
      event.key === "Enter" && !event.shiftKey && (hasKeyboard || event.ctrlKey || event.metaKey);
    if (this.#completion.handleKey(event)) event.preventDefault();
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
      attachments: this.attachments.persistent,
      editing: this.#editing,
      sent: this.#sent,
    };
  }

  /** @returns {Draft} */
  #stored() {
    try {
      return JSON.parse(localStorage.getItem(storageKey(this.#session)) ?? "") ?? { text: "" };
    } catch {
      return { text: "" };
    }
  }

  /** @param {Draft} draft */
  #show({ text, attachments = [], editing, sent }) {
    if (this.#field.value !== text) this.#field.value = text;
    this.#editing = editing;
    this.#sent = sent;
    this.attachments.replace(attachments);
    byId("editing", HTMLElement).hidden = !editing;
    this.#fitHeight();
  }

  #save() {
    this.#fitHeight();
    saveDraft(this.#session, this.#draft());
  }

  #fitHeight() {
    if (CSS.supports("field-sizing", "content")) return;
    this.#field.style.height = "auto";
    this.#field.style.height = `${this.#field.scrollHeight}px`;
  }
}
