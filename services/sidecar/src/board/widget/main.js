// Starts the board.

import { cards } from "./cards.js";
import { refresh } from "./changes.js";
import { byId, closest, showToast } from "./dom.js";
import { edit } from "./editor.js";
import { connect, host } from "./host.js";
import { openConversation, openDiff, showAutopilot } from "./planck.js";

/** The sidecar looks for others' changes only while it is told that someone watches. */
const WATCH_RENEWAL_MS = 30_000;

function update() {
  refresh();
  if (host.isPlanck) showAutopilot();
}

addEventListener("click", ({ target }) => {
  closest(target, "[data-closes]")?.closest("dialog")?.close();
  closest(target, "[popover] button")?.parentElement?.hidePopover();
  const card = cards.get(closest(target, "[data-id]")?.dataset.id ?? "");
  const part = closest(target, "[data-part]")?.dataset.part;
  if (!card) return;
  if (part === "diff") openDiff(card).catch(showToast);
  else if (part === "chat") openConversation(card).catch(showToast);
  else if (closest(target, ".card")) edit(card.id).catch(showToast);
});

await connect(update);
byId("transfer", HTMLElement).hidden = !host.isPlanck;
setInterval(() => document.hidden || update(), WATCH_RENEWAL_MS);
update();
