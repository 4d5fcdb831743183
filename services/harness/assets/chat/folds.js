// A fold's body is fetched when it is opened, and again if its source changes while it is open.

import { fragment } from "../api.js";
import { report } from "../dom.js";
import { morphChildren, parse } from "./morph.js";

/** @type {WeakMap<Element, string>} */
const fetched = new WeakMap();

/** @param {Element} fold */
async function load(fold) {
  const source = fold.getAttribute("data-source");
  const body = fold.querySelector(":scope > .body");
  if (!source || !body || !fold.hasAttribute("open") || fetched.get(fold) === source) return;
  fetched.set(fold, source);
  try {
    const html = await fragment(source);
    if (fetched.get(fold) === source) morphChildren(body, parse(html));
  } catch (error) {
    fetched.delete(fold);
    report(error);
  }
}

/** @param {Element} root */
export function refreshFolds(root) {
  root.querySelectorAll("details[open]").forEach(load);
}

addEventListener("toggle", ({ target }) => target instanceof Element && load(target), true);
