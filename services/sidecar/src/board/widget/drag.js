// Drag and drop. Dropping a card on another column changes its status, and dropping it on a card in
// the same column copies that card's priority. Touch drags only by the grip, so that it can still
// scroll.

import { COLUMNS, cards, columnOf, DESTINATIONS } from "./cards.js";
import { move, prioritise } from "./changes.js";
import { freeze } from "./columns.js";
import { byId, closest, element } from "./dom.js";

/** @import { Card } from "./cards.js" */

const DRAG_THRESHOLD_PX = 5;
/** What a drop on these columns does to a card from Review. */
const DECISIONS = new Map([
  ["closed", "Accept"],
  ["open", "Send back"],
]);

// Stacked columns are too far apart to drag between, so these stand in for them.
for (const status of DESTINATIONS) {
  const dropZone = element("div", "", COLUMNS.get(status));
  dropZone.dataset.status = status;
  byId("dock", HTMLElement).append(dropZone);
}

addEventListener("pointerdown", (down) => {
  const node = closest(down.target, ".card");
  const card = cards.get(node?.dataset.id ?? "");
  const mayDrag = down.pointerType !== "touch" || closest(down.target, ".grip");
  if (node && card && mayDrag && down.isPrimary && down.button === 0) track(down, node, card);
});

/**
 * @param {PointerEvent} down
 * @param {HTMLElement} node
 * @param {Card} card
 */
function track(down, node, card) {
  const ending = new AbortController();
  const options = { signal: ending.signal };
  const outcome = element("small", "");
  const ghost = element("div", "ghost", element("span", "", card.title), outcome);
  /** @type {ReturnType<typeof dropActionAt>} */
  let drop;
  const end = () => {
    ending.abort();
    drop?.target.classList.remove("aimed");
    ghost.remove();
    node.classList.remove("lifted");
    // Redraw only after the click event, which is lost if the card is replaced under the pointer.
    setTimeout(() => freeze(false));
  };
  /** @param {PointerEvent} event */
  const onPointerMove = ({ clientX: x, clientY: y }) => {
    if (!ghost.isConnected) {
      if (Math.hypot(x - down.clientX, y - down.clientY) < DRAG_THRESHOLD_PX) return;
      document.body.append(ghost);
      document.body.setPointerCapture(down.pointerId);
      node.classList.add("lifted");
    }
    drop?.target.classList.remove("aimed");
    drop = dropActionAt(card, document.elementFromPoint(x, y));
    drop?.target.classList.add("aimed");
    outcome.textContent = drop?.label ?? "";
    const left = Math.max(0, Math.min(x - ghost.offsetWidth / 2, innerWidth - ghost.offsetWidth));
    ghost.style.translate = `${left}px ${y - ghost.offsetHeight - 12}px`;
  };
  freeze(true);
  addEventListener("pointermove", onPointerMove, options);
  addEventListener("pointerup", () => drop?.run(), options);
  for (const name of ["pointerup", "pointercancel", "contextmenu"])
    addEventListener(name, end, options);
  addEventListener("keydown", ({ key }) => key === "Escape" && end(), options);
}

/**
 * What a drop on this element would do.
 * @param {Card} card
 * @param {Element | null} under
 */
function dropActionAt(card, under) {
  const column = closest(under, "[data-status]");
  const status = column?.dataset.status;
  if (column && status && status !== columnOf(card)) {
    // Kept work gets to Review by landing, which a move to Done offers.
    const to = status === "review" && card.stage === "kept" ? "closed" : status;
    if (!DESTINATIONS.includes(to)) return undefined;
    const decision = card.stage === "landed" && DECISIONS.get(to);
    const label = decision || `Move to ${COLUMNS.get(status)}`;
    return { target: column, label, run: () => move(card.id, () => to) };
  }
  const target = closest(under, ".card");
  const priority = cards.get(target?.dataset.id ?? "")?.priority ?? card.priority;
  const isRanked = status !== "closed" && status !== "review";
  if (!target || priority === card.priority || !isRanked) return undefined;
  return { target, label: `Make it P${priority}`, run: () => prioritise(card.id, () => priority) };
}
