// Keeps the end of the conversation in view, unless the reader has scrolled away.

import { fragment } from "../api.js";
import { byId } from "../dom.js";
import { onAction } from "./actions.js";
import { parse } from "./morph.js";

const NEAR_PX = 24;
const FAR_PX = 100;
const scroller = byId("scroller", HTMLElement);
const latest = byId("latest", HTMLButtonElement);

let following = !byId("main", HTMLElement).hasAttribute("data-excerpt");
let lastTop = 0;

const distanceToEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;

export function scrollToEnd() {
  following = true;
  scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
  latest.hidden = true;
}

function onScroll() {
  const top = scroller.scrollTop;
  // Shrinking content also lowers `scrollTop`, but leaves the view at the end.
  if (top < lastTop) following = distanceToEnd() < 2;
  else if (top > lastTop && distanceToEnd() < NEAR_PX) following = true;
  lastTop = top;
  latest.hidden = following || distanceToEnd() < FAR_PX;
}

const sizes = new ResizeObserver(() => {
  onScroll();

  if (following) scrollToEnd();
});
sizes.observe(scroller);
sizes.observe(byId("content", HTMLElement));
scroller.addEventListener("scroll", onScroll, { passive: true });
latest.addEventListener("click", scrollToEnd);

// Stop following when the reader opens a `<details>`, so that it stays in view.
scroller.addEventListener("click", ({ target }) => {
  const details = target instanceof Element && target.closest("summary")?.parentElement;
  if (!(details instanceof HTMLDetailsElement)) return;
  if (!details.open) following = false;
  else requestAnimationFrame(() => distanceToEnd() < NEAR_PX && scrollToEnd());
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

onAction("later", async (button) => {
  const page = parse(await fragment(button.dataset.source ?? ""));
  following = false;
  button.replaceWith(page);
  scroller.focus({ preventScroll: true });
});
