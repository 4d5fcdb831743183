// Shows how many things wait in the inbox, in each element that has `data-inbox-count`.

import { fragment } from "./api.js";

const COUNT_PAUSE_MS = 30_000;
/** A slow refresh makes the pause longer, so that a huge board does not keep the server busy. */
const PAUSE_PER_REFRESH = 10;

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

/**
 * Refreshes now, whenever the tab comes back into view, and every so often while it is in view. A
 * failure is tried again at the next turn.
 * @param {() => Promise<void>} refresh
 * @param {number} pauseMs
 */
export function keepCurrent(refresh, pauseMs) {
  let timer = 0;
  const run = async () => {
    clearTimeout(timer);
    if (document.hidden) return;
    const started = performance.now();
    await refresh().catch(() => {});
    clearTimeout(timer);
    timer = setTimeout(run, Math.max(pauseMs, (performance.now() - started) * PAUSE_PER_REFRESH));
  };
  document.addEventListener("visibilitychange", run);
  run();
}

// The inbox has the count already.
if (!document.getElementById("inbox")) keepCurrent(refreshCount, COUNT_PAUSE_MS);
