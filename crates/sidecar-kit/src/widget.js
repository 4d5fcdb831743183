// Runs in every widget made with the kit. It speaks MCP Apps to the page around it: marked buttons
// and forms call actions, and the body is replaced whenever the sidecar says that it has changed.

const uri = document.documentElement.dataset.uri;
/** @type {Map<number, (message: any) => void>} */
const waiting = new Map();
let lastId = 0;
let latestRender = 0;
const errorMessage = document.createElement("p");
errorMessage.role = "alert";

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
function showError(error) {
  errorMessage.textContent = error.message;
  document.documentElement.append(errorMessage);
}

async function render() {
  const thisRender = ++latestRender;
  const { contents } = await request("resources/read", { uri });
  if (thisRender !== latestRender) return;
  const page = new DOMParser().parseFromString(contents[0].text, "text/html");
  document.body.replaceWith(page.body);
}

/**
 * @param {HTMLElement} control
 * @param {object} fields
 */
async function callAction({ dataset }, fields) {
  errorMessage.remove();
  const given = { ...JSON.parse(dataset.arguments ?? "{}"), ...fields };
  const result = await request("tools/call", { name: dataset.action, arguments: given });
  if (result.isError) throw new Error(result.content[0]?.text);
}

addEventListener("message", ({ source, data }) => {
  if (source !== parent) return;
  if (data.method === "notifications/resources/updated") render().catch(showError);
  if (data.method) return;
  waiting.get(data.id)?.(data);
  waiting.delete(data.id);
});

addEventListener("click", ({ target }) => {
  const button = target instanceof Element && target.closest("[data-action]:not(form)");
  if (button instanceof HTMLElement) callAction(button, {}).catch(showError);
});

addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  if (form instanceof HTMLFormElement && form.dataset.action) {
    callAction(form, Object.fromEntries(new FormData(form))).catch(showError);
  }
});

const appInfo = { name: document.title, version: "1" };
request("ui/initialize", { appInfo, appCapabilities: {}, protocolVersion: "2026-01-26" })
  .then(() => parent.postMessage({ jsonrpc: "2.0", method: "ui/notifications/initialized" }, "*"))
  .catch(showError);

export {};
