// What only Planck's own pages can do for the board: follow links, and import and export files.

import { refresh } from "./changes.js";
import { busyWith, byId, closest, pluralize, showToast } from "./dom.js";
import { callHostAction } from "./host.js";

const MIDDLE_BUTTON = 1;
const file = byId("file", HTMLInputElement);

/**
 * @param {string} href
 * @param {MouseEvent} click
 */
export function follow(href, { button, ctrlKey, metaKey }) {
  const inNewTab = button === MIDDLE_BUTTON || ctrlKey || metaKey;
  callHostAction("go", { href, inNewTab }).catch(showToast);
}

for (const name of /** @type {const} */ (["click", "auxclick"])) {
  addEventListener(name, (event) => {
    const href = closest(event.target, "a")?.getAttribute("href");
    if (!href || event.button > MIDDLE_BUTTON) return;
    event.preventDefault();
    follow(href, event);
  });
}

byId("export", HTMLElement).onclick = () => callHostAction("export").catch(showToast);
byId("import", HTMLElement).onclick = () => file.click();
file.onchange = () =>
  busyWith(file, async () => {
    const bytes = await file.files?.[0]?.arrayBuffer();
    file.value = "";
    if (!bytes) return;
    const { created, updated, unchanged } = await callHostAction("import", { bytes });
    showToast(
      `${pluralize(created, "card")} added, ${updated} updated and ${unchanged} unchanged.`,
    );
    await refresh();
  });
