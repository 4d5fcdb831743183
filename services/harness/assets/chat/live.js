// Follows a session while its tab is in view. A browser allows a host only six connections, so a
// hidden tab gives up its stream, and only asks now and then whether something waits.

import { api } from "../api.js";
import { byId } from "../dom.js";
import { apply } from "./patches.js";

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 5000;
/** The server sends a frame every ten seconds. A sleeping phone's connection dies unannounced. */
const SILENCE_MS = 25000;
const POLL_MS = 3000;

/**
 * @typedef {{name: string, busy: boolean, approvals: number, questions: number}} Status
 */

/**
 * @param {DOMStringMap} place The page's `session`, `agent`, `version` and last entry, `from`.
 * @param {(status: Status) => void} onStatus Called after every change.
 * @returns {() => void} Stops it.
 */
export function follow({ session, agent = "", version = "", from = "" }, onStatus) {
  const notice = byId("connection", HTMLElement);
  /** @type {EventSource | undefined} */
  let stream;
  let timer = 0;
  let retryMs = FIRST_RETRY_MS;

  /**
   * @param {() => void} step
   * @param {number} ms
   */
  const next = (step, ms) => {
    clearTimeout(timer);
    timer = setTimeout(step, ms);
  };

  const poll = async () => {
    const detail = await api("GET", `/sessions/${session}`).catch(() => null);
    if (!document.hidden) return;
    if (detail) {
      onStatus({
        ...detail,
        approvals: detail.approvals.length,
        questions: detail.questions.length,
      });
    }
    next(poll, POLL_MS);
  };

  const connect = () => {
    stream?.close();
    if (document.hidden) return next(poll, POLL_MS);
    const query = new URLSearchParams({ agent, version, ...(from && { from }) });
    stream = new EventSource(`/page/sessions/${session}/live?${query}`);
    next(connect, SILENCE_MS);
    stream.onmessage = ({ data, lastEventId }) => {
      next(connect, SILENCE_MS);
      JSON.parse(data).forEach(apply);
      [from, retryMs] = [lastEventId, FIRST_RETRY_MS];
      notice.replaceChildren();
      onStatus(shownStatus());
    };
    stream.onerror = () => {
      // It was refused, perhaps for a key that has changed, which only a plain request can tell.
      if (stream?.readyState === EventSource.CLOSED)
        api("GET", `/sessions/${session}`).catch(() => {});
      stream?.close();
      if (retryMs > FIRST_RETRY_MS)
        notice.textContent ||= "Planck cannot be reached. Reconnecting…";
      next(connect, retryMs);
      retryMs = Math.min(retryMs * 2, LAST_RETRY_MS);
    };
  };

  const ending = new AbortController();
  document.addEventListener("visibilitychange", connect, ending);
  addEventListener("online", connect, ending);
  // For a change that no event of the session announces, such as another model.
  addEventListener("outdated", connect, ending);
  onStatus(shownStatus());
  connect();
  return () => {
    ending.abort();
    stream?.close();
    clearTimeout(timer);
  };
}

/** @returns {Status} */
function shownStatus() {
  const waiting = byId("waiting", HTMLElement);
  return {
    name: byId("name", HTMLElement).textContent ?? "",
    busy: document.getElementById("busy") !== null,
    approvals: waiting.querySelectorAll(".approval").length,
    questions: waiting.querySelectorAll(".question").length,
  };
}
