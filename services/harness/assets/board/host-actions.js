// The actions that the bundled board's frame may ask of this page, beyond what any widget may.

import { api, request } from "../api.js";
import { element } from "../dom.js";

/** The pages of Planck to which the board links. */
const PAGES = /^\/(board\/[^/]+(\/messages)?|sessions\/\w+)?$/;

/**
 * @param {any} params
 * @returns {Promise<object>}
 */
export async function runHostAction({ wish: action, id, ...fields }) {
  switch (action) {
    case "autopilot":
      return api("GET", "/autopilot");
    case "choices":
      return choices();
    case "switch":
      return api("POST", "/autopilot", fields);
    case "merge":
      await (await import("./merge-dialog.js")).openMergeDialog();
      return {};
    case "recount-inbox":
      await (await import("../inbox-count.js")).refreshCount();
      return {};
    case "review":
      return api("POST", `/board/${pathSegment(id)}/review`, fields);
    case "land":
      return api("POST", `/board/${pathSegment(id)}/land`);
    case "delete":
      return api("DELETE", `/board/${pathSegment(id)}`);
    case "import":
      return (await request("POST", "/api/board/import", fields.bytes, "application/jsonl")).json();
    case "export":
      return download(await request("GET", "/api/board/export"));
    case "linked-card":
      return { id: takeLinkedCard() };
    case "go":
      return go(fields.href, fields.inNewTab);
    default:
      throw new Error(`The board cannot ask for ${action}.`);
  }
}

/** @param {unknown} id It comes from a card, which anyone may have written. */
function pathSegment(id) {
  if (typeof id === "string" && /^[\p{L}\p{N}][\p{L}\p{N}_.-]*$/u.test(id)) return id;
  throw new Error("That is no id.");
}

/** The teams and models that a run can have. */
async function choices() {
  /** @type {[{alias: string}[], {id: string}[]]} */
  const [teams, models] = await Promise.all([api("GET", "/teams"), api("GET", "/models")]);
  return { teams: teams.map(({ alias }) => alias), models: models.map(({ id }) => id) };
}

/** The id in the address `/board#ID`. It is removed, so that a reload opens no editor. */
function takeLinkedCard() {
  if (location.pathname !== "/board" || !location.hash) return "";
  const id = decodeURIComponent(location.hash.slice(1));
  history.replaceState(null, "", location.pathname);
  return id;
}

/**
 * @param {string} href One of Planck's pages, or a pull request.
 * @param {boolean} inNewTab
 */
function go(href, inNewTab) {
  const url = new URL(href, location.href);
  const isOwn = url.origin === location.origin;
  if (isOwn ? !PAGES.test(url.pathname) : !/^https?:$/.test(url.protocol)) {
    throw new Error("The board cannot open that address.");
  }
  if (isOwn && !inNewTab) location.assign(url.pathname);
  else open(url, "_blank", "noreferrer");
  return {};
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
