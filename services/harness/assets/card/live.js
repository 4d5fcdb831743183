// Keeps a card's page current. The server renders it anew, and only what differs is changed.

import { fragment, keepCurrent } from "../api.js";
import { morphChildren } from "../chat/morph.js";
import { byId, showToast } from "../dom.js";

const PAUSE_MS = 3000;
/** The server renders these empty, and scripts fill them. */
const OWN_PARTS = "#last-decision, #decide, #toast";
const WAITING = "This card has changed. The page follows once you leave the text box.";
export const OTHER_WORK = "The work has changed since you opened this page.";
const card = byId("card", HTMLElement).dataset;

/**
 * @param {string} path The card's, under `/page`.
 * @param {() => void} prepare Does to the new parts what was done to the page when it opened.
 */
export function followCard(path, prepare) {
  const refresh = async () => {
    if ((await fragment(`/page${path}/version`)) === card.version || isDeciding()) return;
    const html = await fragment(location.pathname + location.search);
    const fresh = new DOMParser().parseFromString(html, "text/html");
    if (isDeciding()) return;
    const hasOtherWork = fresh.getElementById("card")?.dataset.commit !== card.commit;
    if (losesFocus(fresh, hasOtherWork)) return showToast(WAITING);
    if (byId("toast", HTMLElement).textContent === WAITING) showToast("");
    show(fresh, hasOtherWork);
    prepare();
  };
  /** @param {Error} error */
  const warn = (error) => showToast(`This page may be out of date. ${error.message}`);
  keepCurrent(() => refresh().catch(warn), PAUSE_MS);
}

/** A decision is about the work that was shown when the person began it. */
function isDeciding() {
  return document.querySelector("#decide[open], #confirm:disabled") !== null;
}

/**
 * If the field that is being typed in went away, the next letter could be taken for a decision.
 * @param {Document} fresh
 * @param {boolean} hasOtherWork
 */
function losesFocus(fresh, hasOtherWork) {
  const field = document.activeElement;
  if (!(field instanceof HTMLTextAreaElement)) return false;
  return field.form ? !fresh.getElementById(field.form.id) : hasOtherWork;
}

/**
 * @param {Document} fresh
 * @param {boolean} hasOtherWork
 */
function show(fresh, hasOtherWork) {
  const changes = document.getElementById("changes");
  if (hasOtherWork) changes?.remove();
  // A diff that stays keeps its comment boxes, and the lines that were fetched for it.
  for (const part of fresh.querySelectorAll(`${OWN_PARTS}, #changes`))
    part.toggleAttribute("data-keep", true);
  if (document.getElementById("task")) fresh.getElementById("task")?.removeAttribute("open");
  document.title = fresh.title;
  morphChildren(document.body, fresh.body);
  if (!(changes && hasOtherWork)) return;
  // Nobody must accept this work for having read the other.
  const notice = byId("last-decision", HTMLElement);
  [notice.textContent, notice.hidden] = [OTHER_WORK, false];
  scrollTo(0, 0);
}
