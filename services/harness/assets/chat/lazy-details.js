// Fetches the body of a `<details>` when it is opened, and again if its `data-source` changes while
// it is open.

import { fragment } from "../api.js";
import { showToast } from "../dom.js";
import { morphChildren, parse } from "./morph.js";

/** @type {WeakMap<Element, string>} */
const fetched = new WeakMap();

/** @param {Element} details */
async function load(details) {
  const source = details.getAttribute("data-source");
  const body = details.querySelector(":scope > .body");
  if (!source || !body || !details.hasAttribute("open") || fetched.get(details) === source) return;
  fetched.set(details, source);
  try {
    const html = await fragment(source);
    if (fetched.get(details) === source) morphChildren(body, parse(html));
  } catch (error) {
    fetched.delete(details);
    showToast(error);
  }
}

/** @param {Element} root */
export function refreshDetails(root) {
  root.querySelectorAll("details[open]").forEach(load);
}

addEventListener("toggle", ({ target }) => target instanceof Element && load(target), true);
