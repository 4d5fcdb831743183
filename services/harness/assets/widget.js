// Shows a sidecar's widget beside the chat, and is its MCP Apps host. The frame is sandboxed, so
// all that it can do is what is answered here: read its own page, and call its sidecar's actions.

import { api } from "./api.js";
import { byId, element } from "./dom.js";

/** @import { Message, Ui } from "./api.js" */

const panel = byId("widget", HTMLElement);
let closing = new AbortController();

/**
 * @param {Ui} ui
 * @param {Message} result The tool's result that offered it.
 * @param {object} [input] That call's arguments.
 */
export function openWidget({ sidecar, uri, label, data }, result, input) {
  closeWidget();
  closing = new AbortController();
  const { signal } = closing;
  const query = `?${new URLSearchParams({ sidecar, uri })}`;
  const frame = element("iframe", "");
  frame.sandbox.add("allow-scripts", "allow-forms");
  frame.title = label;
  frame.src = `/api/widget/frame${query}`;

  /** @param {object} message */
  const send = (message) => frame.contentWindow?.postMessage({ jsonrpc: "2.0", ...message }, "*");

  const start = () => {
    send({ method: "ui/notifications/tool-input", params: { arguments: input ?? {} } });
    const content = [{ type: "text", text: result.text }];
    send({ method: "ui/notifications/tool-result", params: { content, structuredContent: data } });
    const changes = new EventSource(`/api/widget/events${query}`);
    changes.addEventListener("changed", () =>
      send({ method: "notifications/resources/updated", params: { uri } }),
    );
    signal.addEventListener("abort", () => changes.close());
  };

  let started = false;
  /** @param {MessageEvent} event */
  const hear = ({ source, data: message }) => {
    if (source !== frame.contentWindow || typeof message?.method !== "string") return;
    const { id, method, params } = message;
    if (id !== undefined) {
      answer(method, params, uri, query).then(
        (result) => send({ id, result }),
        (error) => send({ id, error: { code: -32000, message: error.message } }),
      );
    } else if (method === "ui/notifications/initialized" && !started) {
      started = true;
      start();
    }
  };
  addEventListener("message", hear, { signal });

  const close = element("button", "", "Close");
  close.onclick = closeWidget;
  panel.replaceChildren(element("header", "", element("h2", "", label), close), frame);
  panel.hidden = false;
}

export function closeWidget() {
  closing.abort();
  panel.replaceChildren();
  panel.hidden = true;
}

/**
 * @param {string} method
 * @param {any} params
 * @param {string} uri
 * @param {string} query Names the widget to the API.
 * @returns {Promise<object>}
 */
async function answer(method, params, uri, query) {
  if (method === "ping") return {};
  if (method === "ui/initialize") {
    const theme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    return {
      protocolVersion: "2026-01-26",
      hostInfo: { name: "planck", version: "1" },
      hostCapabilities: { serverTools: {}, serverResources: {} },
      hostContext: { theme, displayMode: "inline" },
    };
  }
  if (method === "tools/call") {
    return api("POST", `/widget/action${query}`, {
      name: params.name,
      arguments: params.arguments,
    });
  }
  if (method === "resources/read" && params.uri === uri) {
    const { html } = await api("GET", `/widget${query}`);
    return { contents: [{ uri, mimeType: "text/html;profile=mcp-app", text: html }] };
  }
  throw new Error(`Planck does not let a widget use ${method} in this way`);
}
