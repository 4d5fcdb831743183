// The MCP Apps host for a sidecar's widget. The frame is sandboxed, so it can only make the
// requests handled here: read its own page, and call its sidecar's actions. Only the board can do
// more.

import { api } from "./api.js";
import { element } from "./dom.js";

export const BOARD = { sidecar: "batteries", uri: "ui://widgets/board" };

/**
 * @typedef {object} Offer
 * @property {{sidecar: string, uri: string, label: string, data?: object}} ui
 * @property {object} input The arguments of the call that offered it.
 * @property {string} text That call's result.
 */

/**
 * @param {Offer} offer
 * @param {AbortSignal} signal Removes the host's listeners and closes its connection.
 * @returns {HTMLIFrameElement}
 */
export function mountWidget({ ui: { sidecar, uri, label, data }, input, text }, signal) {
  const isBoard = sidecar === BOARD.sidecar && uri === BOARD.uri;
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
  const onMessage = ({ source, data: message }) => {
    if (source !== frame.contentWindow || typeof message?.method !== "string") return;
    const { id, method, params } = message;
    if (id !== undefined) {
      handleRequest(method, params, uri, query, isBoard).then(
        (result) => send({ id, result }),
        (error) => send({ id, error: { code: -32000, message: error.message } }),
      );
    } else if (method === "ui/notifications/initialized" && !started) {
      started = true;
      start();
    }
  };
  addEventListener("message", onMessage, { signal });

  const root = document.documentElement;
  const themes = new MutationObserver(() =>
    send({
      method: "ui/notifications/host-context-changed",
      params: { theme: root.dataset.theme },
    }),
  );
  themes.observe(root, { attributeFilter: ["data-theme"] });
  signal.addEventListener("abort", () => themes.disconnect());
  return frame;
}

/**
 * Stays connected only while the tab is visible. Each connection starts with a `changed` event.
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

/**
 * @param {string} method
 * @param {any} params
 * @param {string} uri
 * @param {string} query Names the widget to the API.
 * @param {boolean} isBoard
 * @returns {Promise<object>}
 */
async function handleRequest(method, params, uri, query, isBoard) {
  if (method === "planck/board" && isBoard) {
    return (await import("./board/host-actions.js")).runHostAction(params);
  }
  if (method === "ping") return {};
  if (method === "ui/initialize") {
    const { theme } = document.documentElement.dataset;
    const experimental = isBoard ? { "planck/board": {} } : undefined;
    return {
      protocolVersion: "2026-01-26",
      hostInfo: { name: "planck", version: "1" },
      hostCapabilities: { serverTools: {}, serverResources: {}, experimental },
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
