// The actions that the bundled board's frame may ask of this page, beyond what any widget may.

import { api, request } from "../api.js";
import { element } from "../dom.js";

export const BOARD = { sidecar: "batteries", uri: "ui://widgets/board" };
const LISTED_SESSIONS = 20;

/**
 * @param {any} params
 * @returns {Promise<object>}
 */
export async function runHostAction({ wish: action, id, session, agent, enabled, stay_on, bytes }) {
  switch (action) {
    case "autopilot":
      return autopilotStatus();
    case "new-session":
      return api("POST", "/sessions", { name: "Backlog" });
    case "switch":
      return api("POST", `/sessions/${pathSegment(session)}/autopilot`, { enabled, stay_on });
    case "merge":
      return api("POST", "/autopilot/merge");
    case "diff":
      return api("GET", `/board/${pathSegment(id)}/diff`);
    case "import":
      return (await request("POST", "/api/board/import", bytes, "application/jsonl")).json();
    case "export":
      return download(await request("GET", "/api/board/export"));
    case "conversation":
      location.assign(
        `/sessions/${pathSegment(session)}${agent ? `/agents/${pathSegment(agent)}` : ""}`,
      );
      return {};
    default:
      throw new Error(`The board cannot ask for ${action}.`);
  }
}

/** @param {unknown} id It comes from a card, which anyone may have written. */
function pathSegment(id) {
  if (typeof id === "string" && /^[\p{L}\p{N}][\p{L}\p{N}_.-]*$/u.test(id)) return id;
  throw new Error("That is no id.");
}

/** The sessions in which autopilot runs or could run, and the one that this page shows, if any. */
async function autopilotStatus() {
  const [{ sessions: running, ...status }, latest] = await Promise.all([
    api("GET", "/autopilot"),
    api("GET", `/sessions?limit=${LISTED_SESSIONS}`),
  ]);
  const names = new Map(running.map((/** @type {string} */ id) => [id, id]));
  for (const { id, name } of latest) names.set(id, name ? `“${name}”` : "an unnamed session");
  const sessions = [...names].map(([id, name]) => ({ id, name }));
  const session = location.pathname.match(/^\/sessions\/(\w+)/)?.[1];
  return { ...status, running, sessions, session };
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
