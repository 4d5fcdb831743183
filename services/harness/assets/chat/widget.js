// Shows a sidecar's widget beside the chat, and is its MCP Apps host. The frame is sandboxed, so
// all that it can do is what is answered here: read its own page, and call its sidecar's actions.

import { api } from "../api.js";
import { byId, element } from "../dom.js";

/**
 * @typedef {object} Offer
 * @property {{sidecar: string, uri: string, label: string, data?: object}} ui
 * @property {object} input The arguments of the call that offered it.
 * @property {string} text That call's result.
 */

const panel = byId("widget", HTMLElement);
let closing = new AbortController();

/** @param {Offer} offer */
export function openWidget({ ui: { sidecar, uri, label, data }, input, text }) {
  const opener = document.activeElement;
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
    send({ method: "ui/notifications/tool-input", params: { arguments: input } });
    const content = [{ type: "text", text }];
    send({ method: "ui/notifications/tool-result", params: { content, structuredContent: data } });
    watch(query, signal, () =>
      send({ method: "notifications/resources/updated", params: { uri } }),
    );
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

  const close = element("button", "quiet square");
  close.ariaLabel = `Close ${label}`;
  close.dataset.icon = "close";
  close.onclick = () => {
    closeWidget();
    if (opener instanceof HTMLElement) opener.focus();
  };
  panel.replaceChildren(element("header", "bar", element("h2", "", label), close), frame);
  panel.hidden = false;
  close.focus();
}

/**
 * Holds a connection only while the tab is in view. Each starts with a change.
 * @param {string} query
 * @param {AbortSignal} signal
 * @param {() => void} onChange
 */
function watch(query, signal, onChange) {
  /** @type {EventSource | undefined} */
  let changes;
  const connect = () => {
    changes?.close();
    if (document.hidden || signal.aborted) return;
    changes = new EventSource(`/api/widget/events${query}`);
    changes.addEventListener("changed", onChange);
  };
  document.addEventListener("visibilitychange", connect, { signal });
  signal.addEventListener("abort", connect);
  connect();
}

function closeWidget() {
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
    const { theme } = document.documentElement.dataset;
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
