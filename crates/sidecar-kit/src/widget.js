// Runs in every widget made with the kit. It speaks MCP Apps to the page around it: marked buttons
// and forms call actions, and the body is replaced whenever the sidecar says that it has changed.

const uri = document.documentElement.dataset.uri;
/** @type {Map<number, (message: any) => void>} */
const waiting = new Map();
let lastId = 0;
let latestRender = 0;
const complaint = document.createElement("p");
complaint.role = "alert";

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

/** @param {Error} error */
function complain(error) {
  complaint.textContent = error.message;
  document.documentElement.append(complaint);
}

async function render() {
  const mine = ++latestRender;
  const { contents } = await request("resources/read", { uri });
  if (mine !== latestRender) return;
  const page = new DOMParser().parseFromString(contents[0].text, "text/html");
  document.body.replaceWith(page.body);
}

/**
 * @param {HTMLElement} control
 * @param {object} fields
 */
async function act({ dataset }, fields) {
  complaint.remove();
  const given = { ...JSON.parse(dataset.arguments ?? "{}"), ...fields };
  const result = await request("tools/call", { name: dataset.action, arguments: given });
  if (result.isError) throw new Error(result.content[0]?.text);
}

addEventListener("message", ({ source, data }) => {
  if (source !== parent) return;
  if (data.method === "notifications/resources/updated") render().catch(complain);
  if (data.method) return;
  waiting.get(data.id)?.(data);
  waiting.delete(data.id);
});

addEventListener("click", ({ target }) => {
  const button = target instanceof Element && target.closest("[data-action]:not(form)");
  if (button instanceof HTMLElement) act(button, {}).catch(complain);
});

addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  if (form instanceof HTMLFormElement && form.dataset.action) {
    act(form, Object.fromEntries(new FormData(form))).catch(complain);
  }
});

const appInfo = { name: document.title, version: "1" };
request("ui/initialize", { appInfo, appCapabilities: {}, protocolVersion: "2026-01-26" })
  .then(() => parent.postMessage({ jsonrpc: "2.0", method: "ui/notifications/initialized" }, "*"))
  .catch(complain);

export {};
