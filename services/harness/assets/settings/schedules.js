// Offers the browser's time zones, and keeps a run that is under way up to date.

import { fragment } from "../api.js";
import { showLocalTimes } from "./forms.js";

const REFRESH_MS = 2000;

async function refreshRuns() {
  const runs = document.getElementById("runs");
  if (document.hidden || !runs?.querySelector("[data-open]")) return;
  const page = new DOMParser().parseFromString(await fragment(location.href), "text/html");
  const fresh = page.getElementById("runs");
  /** @param {Element} list */
  const badges = (list) => [...list.querySelectorAll(".badge, small")].map((it) => it.textContent);
  // Replace the list only if it has changed, since that takes the focus from a link in it.
  if (fresh && String(badges(fresh)) !== String(badges(runs))) runs.replaceWith(fresh);
  showLocalTimes();
}

const zone = document.getElementById("zone");
if (zone instanceof HTMLInputElement) {
  zone.list?.append(...Intl.supportedValuesOf("timeZone").map((name) => new Option(name)));
  if ("own" in zone.dataset) zone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
}

// Failures are ignored: the next tick tries again.
setInterval(() => refreshRuns().catch(() => {}), REFRESH_MS);
