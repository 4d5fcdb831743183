// Shows a sidecar's widget beside the chat.

import { byId, element } from "../dom.js";
import { mountWidget } from "../widget.js";

/** @import { Offer } from "../widget.js" */

const panel = byId("widget", HTMLElement);
let closing = new AbortController();

/** @param {Offer} offer */
export function openWidget(offer) {
  const opener = document.activeElement;
  closeWidget();
  closing = new AbortController();
  const { label } = offer.ui;
  const close = element("button", "quiet square");
  close.ariaLabel = `Close ${label}`;
  close.dataset.icon = "close";
  close.onclick = () => {
    closeWidget();
    if (opener instanceof HTMLElement) opener.focus();
  };
  const bar = element("header", "bar", element("h2", "", label), close);
  panel.replaceChildren(bar, mountWidget(offer, closing.signal));
  panel.hidden = false;
  close.focus();
}

function closeWidget() {
  closing.abort();
  panel.replaceChildren();
  panel.hidden = true;
}
