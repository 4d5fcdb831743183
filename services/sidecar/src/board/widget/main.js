// Starts the board.

import { showAutopilot } from "./autopilot.js";
import { cards, pageOf } from "./cards.js";
import { refresh } from "./changes.js";
import { byId, closest, showToast } from "./dom.js";
import { edit } from "./editor.js";
import { callHostAction, connect, host } from "./host.js";
import { land } from "./moves.js";
import { follow } from "./planck.js";

/** The sidecar looks for others' changes only while it is told that someone watches. */
const WATCH_RENEWAL_MS = 30_000;

async function update() {
  await refresh();
  // Reading the status also makes the server correct the cards' stages against git.
  if (host.isPlanck) showAutopilot();
}

addEventListener("click", (event) => {
  const { target } = event;
  closest(target, "[data-closes]")?.closest("dialog")?.close();
  closest(target, "[popover] button")?.parentElement?.hidePopover();
  const card = cards.get(closest(target, "[data-id]")?.dataset.id ?? "");
  if (!card || closest(target, "a")) return;
  if (closest(target, "[data-part=land]")) land(card);
  else if (!closest(target, ".card")) return;
  else if (host.isPlanck && card.stage === "landed") follow(pageOf(card), event);
  else edit(card.id).catch(showToast);
});

await connect(update);
for (const id of ["transfer", "autopilot", "runs"]) byId(id, HTMLElement).hidden = !host.isPlanck;
setInterval(() => document.hidden || update(), WATCH_RENEWAL_MS);
await update();
const { id: linked } = host.isPlanck ? await callHostAction("linked-card") : { id: "" };
if (linked) edit(linked).catch(showToast);
