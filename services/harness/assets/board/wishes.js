// All that the bundled board's frame may ask of the page, beyond what any widget may.

import { api, request } from "../api.js";
import { element } from "../dom.js";

export const BOARD = { sidecar: "batteries", uri: "ui://widgets/board" };
const LISTED_SESSIONS = 20;

/**
 * @param {any} params
 * @returns {Promise<object>}
 */
export async function grant({ wish, id, session, agent, enabled, bytes }) {
  switch (wish) {
    case "autopilot":
      return autopilot();
    case "new-session":
      return api("POST", "/sessions", { name: "Backlog" });
    case "switch":
      return api("POST", `/sessions/${segment(session)}/autopilot`, { enabled });
    case "merge":
      return api("POST", "/autopilot/merge");
    case "diff":
      return api("GET", `/board/${segment(id)}/diff`);
    case "import":
      return (await request("POST", "/api/board/import", bytes, "application/jsonl")).json();
    case "export":
      return download(await request("GET", "/api/board/export"));
    case "conversation":
      location.assign(`/sessions/${segment(session)}${agent ? `/agents/${segment(agent)}` : ""}`);
      return {};
    default:
      throw new Error(`The board cannot ask for ${wish}.`);
  }
}

/** @param {unknown} id It comes from a card, which anyone may have written. */
function segment(id) {
  if (typeof id === "string" && /^[\p{L}\p{N}][\p{L}\p{N}_.-]*$/u.test(id)) return id;
  throw new Error("That is no id.");
}

/** Where it runs, where it could, and the session that this page shows, if any. */
async function autopilot() {
  const [{ sessions: running, ...branches }, latest] = await Promise.all([
    api("GET", "/autopilot"),
    api("GET", `/sessions?limit=${LISTED_SESSIONS}`),
  ]);
  const names = new Map(running.map((/** @type {string} */ id) => [id, id]));
  for (const { id, name } of latest) names.set(id, name ? `“${name}”` : "an unnamed session");
  const sessions = [...names].map(([id, name]) => ({ id, name }));
  const session = location.pathname.match(/^\/sessions\/(\w+)/)?.[1];
  return { ...branches, running, sessions, session };
}

/** @param {Response} response */
async function download(response) {
  const link = element("a", "");
  link.href = URL.createObjectURL(await response.blob());
  link.download = "issues.jsonl";
  link.click();
  URL.revokeObjectURL(link.href);
  return {};
}
