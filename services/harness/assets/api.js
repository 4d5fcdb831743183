// Requests to the server. A failed request throws an `Error` with the server's message.

/**
 * @param {string} method
 * @param {string} path
 * @param {BodyInit} [body]
 * @param {string} [type]
 * @returns {Promise<Response>}
 */
export async function request(method, path, body, type = "application/json") {
  const response = await fetch(path, { method, headers: { "content-type": type }, body }).catch(
    () => {
      throw new Error("Planck cannot be reached. Check that it is running, and try again.");
    },
  );
  // Without a valid login, reloading shows the login page.
  if (response.status === 401) location.reload();
  if (response.ok) return response;
  const failure = await response.json().catch(() => ({}));
  throw new Error(failure.error ?? `The server answered ${response.status}.`);
}

/**
 * @param {string} method
 * @param {string} path Under `/api`.
 * @param {object} [body]
 * @returns {Promise<any>} The reply's JSON.
 */
export async function api(method, path, body) {
  return (await request(method, `/api${path}`, JSON.stringify(body))).json();
}

/**
 * @param {string} path
 * @returns {Promise<string>} A piece of a page, rendered by the server.
 */
export async function fragment(path) {
  return (await request("GET", path)).text();
}

/** A slow refresh makes the pause longer, so that a huge board does not keep the server busy. */
const PAUSE_PER_REFRESH = 10;

/**
 * Refreshes now, whenever the tab comes back into view, and every so often while it is in view. A
 * failure is tried again at the next turn.
 * @param {() => Promise<void>} refresh
 * @param {number} pauseMs
 */
export function keepCurrent(refresh, pauseMs) {
  let timer = 0;
  const run = async () => {
    clearTimeout(timer);
    if (document.hidden) return;
    const started = performance.now();
    await refresh().catch(() => {});
    clearTimeout(timer);
    timer = setTimeout(run, Math.max(pauseMs, (performance.now() - started) * PAUSE_PER_REFRESH));
  };
  document.addEventListener("visibilitychange", run);
  run();
}
