import { element, showToast } from "../dom.js";

const TICK_MS = 1500;

/**
 * @param {HTMLElement} button Shows a tick for a moment.
 * @param {Promise<string> | string} text
 */
export async function copy(button, text) {
  if (isSecureContext) {
    // Safari allows a write only during the click, so the text is passed as a promise.
    const blob = Promise.resolve(text).then((text) => new Blob([text], { type: "text/plain" }));
    await navigator.clipboard.write([new ClipboardItem({ "text/plain": blob })]);
  } else if (!copyWithoutClipboard(await text)) {
    return showToast("This browser did not allow copying. Select the text instead.");
  }
  button.dataset.icon = "check";
  setTimeout(() => button.setAttribute("data-icon", "copy"), TICK_MS);
}

/** @param {string} text For plain HTTP on a home network, where there is no clipboard API. */
function copyWithoutClipboard(text) {
  const field = document.body.appendChild(element("textarea", "unseen", text));
  field.select();
  const copied = document.execCommand("copy");
  field.remove();
  return copied;
}
