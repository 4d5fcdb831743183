// Speaks MCP Apps to the page around the frame.

/** @type {Map<number, (reply: any) => void>} */
const waiting = new Map();
let lastId = 0;

/** What the host can do beyond MCP Apps: only Planck's own pages review work and run autopilot. */
export const host = { isPlanck: false };

/**
 * @param {string} method
 * @param {object} params
 * @returns {Promise<any>}
 */
function request(method, params) {
  const id = ++lastId;
  parent.postMessage({ jsonrpc: "2.0", id, method, params }, "*");
  return new Promise((resolve, reject) => {
    waiting.set(id, ({ result, error }) =>
      error ? reject(new Error(error.message)) : resolve(result),
    );
  });
}

/**
 * Calls the sidecar's tool `board`.
 * @param {string} op
 * @param {object} [fields]
 * @returns {Promise<any>}
 */
export async function callBoard(op, fields) {
  const result = await request("tools/call", { name: "board", arguments: { op, ...fields } });
  const text = result.content[0].text;
  if (!result.isError) return JSON.parse(text);
  throw new Error(inPageWords(text.startsWith("{") ? JSON.parse(text).message : text));
}

/** @param {string} message The server says "bead" where the page says "card". */
export function inPageWords(message) {
  return message.replace(/\bbead(s?)\b/g, "card$1");
}

/**
 * @param {string} action
 * @param {object} [fields]
 */
export function callHostAction(action, fields) {
  return request("planck/board", { wish: action, ...fields });
}

/** @param {{theme?: string}} [context] */
function applyTheme(context) {
  if (context?.theme) document.documentElement.dataset.theme = context.theme;
}

/** @param {() => void} onChange Is called whenever the board may have changed. */
export async function connect(onChange) {
  addEventListener("message", ({ source, data }) => {
    if (source !== parent) return;
    if (data.method === "notifications/resources/updated") onChange();
    if (data.method === "ui/notifications/host-context-changed") applyTheme(data.params);
    if (data.method) return;
    waiting.get(data.id)?.(data);
    waiting.delete(data.id);
  });
  const { hostContext, hostCapabilities } = await request("ui/initialize", {
    appInfo: { name: "Board", version: "1" },
    appCapabilities: {},
    protocolVersion: "2026-01-26",
  });
  applyTheme(hostContext);
  host.isPlanck = Boolean(hostCapabilities?.experimental?.["planck/board"]);
  parent.postMessage({ jsonrpc: "2.0", method: "ui/notifications/initialized" }, "*");
}
