// Shows how many things wait in the inbox, in each element that has `data-inbox-count`.

import { fragment, keepCurrent } from "./api.js";

const COUNT_PAUSE_MS = 30_000;

/** @param {number} count */
export function showCount(count) {
  for (const badge of document.querySelectorAll("[data-inbox-count]")) {
    badge.textContent = String(count);
    badge.toggleAttribute("hidden", count === 0);
  }
}

export async function refreshCount() {
  showCount(Number(await fragment("/page/inbox/count")));
}

// The inbox has the count already.
if (!document.getElementById("inbox")) keepCurrent(refreshCount, COUNT_PAUSE_MS);
