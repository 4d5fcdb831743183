// Keeps the end of the conversation in view, unless the reader has gone elsewhere.

import { fragment } from "../api.js";
import { byId } from "../dom.js";
import { onAction } from "./actions.js";
import { parse } from "./morph.js";

const NEAR_PX = 24;
const FAR_PX = 100;
const scroller = byId("scroller", HTMLElement);
const latest = byId("latest", HTMLButtonElement);

let following = true;
let lastTop = 0;

const distance = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;

export function goToEnd() {
  following = true;
  scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
  latest.hidden = true;
}

function noteMove() {
  const top = scroller.scrollTop;
  // Content that shrinks moves it up too, but leaves it at the end.
  if (top < lastTop) following = distance() < 2;
  else if (top > lastTop && distance() < NEAR_PX) following = true;
  lastTop = top;
  latest.hidden = following || distance() < FAR_PX;
}

const sizes = new ResizeObserver(() => {
  noteMove();

  if (following) goToEnd();
});
sizes.observe(scroller);
sizes.observe(byId("content", HTMLElement));
scroller.addEventListener("scroll", noteMove, { passive: true });
latest.addEventListener("click", goToEnd);

// What the reader opens is to stay under their eyes.
scroller.addEventListener("click", ({ target }) => {
  const fold = target instanceof Element && target.closest("summary")?.parentElement;
  if (!(fold instanceof HTMLDetailsElement)) return;
  if (!fold.open) following = false;
  else requestAnimationFrame(() => distance() < NEAR_PX && goToEnd());
});

onAction("earlier", async (button) => {
  const page = parse(await fragment(button.dataset.source ?? ""));
  const anchor = button.nextElementSibling;
  if (!anchor) return;
  const top = anchor.getBoundingClientRect().top;
  following = false;
  button.replaceWith(page);
  scroller.scrollTop += anchor.getBoundingClientRect().top - top;
  scroller.focus({ preventScroll: true });
});
