// Applies the server's patches, which `src/http/pages/patch.rs` describes.

import { byId, element } from "../dom.js";
import { refreshDetails } from "./lazy-details.js";
import { morph, morphChildren, parse } from "./morph.js";

/**
 * @typedef {{op: "fill", id: string, html: string} | {op: "put", html: string}
 *   | {op: "think", text: string, whole: boolean} | {op: "blocks" | "runs", from: number, html: string}
 *   | {op: "raw", text: string} | {op: "settle", id: string} | {op: "discard" | "reload"}} Patch
 */

const messages = byId("messages", HTMLElement);
/** Raw text is appended inside these elements when one of them ends the draft. */
const CONTAINERS = "figure, pre, pre > code, .run, blockquote, ul, ol, li, p";

/** @type {{article: HTMLElement, prose: HTMLElement, thinking?: HTMLElement} | null} */
let draft = null;

/** @param {Patch} patch */
export function apply(patch) {
  switch (patch.op) {
    case "fill":
      if (patch.id === "messages") draft = null;
      return morphChildren(byId(patch.id, HTMLElement), parse(patch.html));
    case "put":
      return [...parse(patch.html).children].forEach(put);
    case "think":
      return showThinking(patch.text, patch.whole);
    case "blocks": {
      const { prose } = openDraft();
      return morphChildren(prose, parse(patch.html), prose.children[patch.from] ?? null);
    }
    case "runs": {
      const code = openDraft().prose.lastElementChild?.querySelector("code");
      return code && morphChildren(code, parse(patch.html), code.children[patch.from] ?? null);
    }
    case "raw":
      return appendRaw(patch.text);
    case "settle":
      return finishDraft(patch.id);
    case "discard":
      draft?.article.remove();
      draft = null;
      return;
    case "reload":
      return location.reload();
  }
}

/** @param {Element} fresh */
function put(fresh) {
  const shown = document.getElementById(fresh.id);
  if (!shown) {
    messages.insertBefore(fresh, draft?.article ?? null);
    return;
  }
  morph(shown, fresh);
  refreshDetails(shown);
}

function openDraft() {
  if (!draft) {
    const prose = element("div", "prose");
    draft = { article: messages.appendChild(element("article", "reply", prose)), prose };
    draft.article.id = "draft";
  }
  return draft;
}

/**
 * @param {string} text
 * @param {boolean} whole
 */
function showThinking(text, whole) {
  const open = openDraft();
  if (!open.thinking) {
    open.thinking = element("div", "body");
    const summary = element("summary", "", "Thinking");
    open.article.prepend(element("details", "thinking", summary, open.thinking));
  }
  if (whole) morphChildren(open.thinking, element("div", "", text));
  else appendText(open.thinking, text);
}

/** @param {string} text */
function appendRaw(text) {
  /** @type {Element} */
  let parent = openDraft().prose;
  while (parent.lastElementChild?.matches(CONTAINERS)) parent = parent.lastElementChild;
  const last = parent.lastChild;
  const isRaw = last instanceof Element && last.className === "raw";
  appendText(isRaw ? last : parent.appendChild(element("span", "raw")), text);
}

/**
 * @param {Element} parent
 * @param {string} text
 */
function appendText(parent, text) {
  if (parent.lastChild instanceof Text) parent.lastChild.appendData(text);
  else parent.append(text);
}

/** @param {string} id After a reconnect, a reply with this id may be shown already. */
function finishDraft(id) {
  if (!draft || document.getElementById(id)) return;
  draft.article.id = id;
  draft = null;
}
