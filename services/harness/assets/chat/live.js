// Follows a session while its tab is in view. A browser allows a host only six connections, so a
// hidden tab gives up its stream, and polls for approvals and questions instead.

import { api } from "../api.js";
import { byId } from "../dom.js";
import { apply } from "./patches.js";

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 5000;
/**
 * Reconnect after this much silence, since a sleeping phone's connection dies with no error. The
 * server sends a frame every ten seconds.
 */
const SILENCE_MS = 25000;
const POLL_MS = 3000;

/**
 * @typedef {{name: string, busy: boolean, approvals: number, questions: number}} Status
 */

/**
 * @param {DOMStringMap} dataset The page's `session`, `agent`, `version` and last entry, `from`.
 * @param {(status: Status) => void} onStatus Called after every change.
 * @returns {() => void} Stops following.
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
  const schedule = (step, ms) => {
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
    schedule(poll, POLL_MS);
  };

  const connect = () => {
    stream?.close();
    if (document.hidden) return schedule(poll, POLL_MS);
    const query = new URLSearchParams({ agent, version, ...(from && { from }) });
    stream = new EventSource(`/page/sessions/${session}/live?${query}`);
    schedule(connect, SILENCE_MS);
    stream.onmessage = ({ data, lastEventId }) => {
      schedule(connect, SILENCE_MS);
      JSON.parse(data).forEach(apply);
      from = lastEventId;
      retryMs = FIRST_RETRY_MS;
      notice.replaceChildren();
      onStatus(shownStatus());
    };
    stream.onerror = () => {
      // The stream was refused, perhaps because the key has changed. Only a plain request reveals
      // the status code.
      if (stream?.readyState === EventSource.CLOSED)
        api("GET", `/sessions/${session}`).catch(() => {});
      stream?.close();
      if (retryMs > FIRST_RETRY_MS)
        notice.textContent ||= "Planck cannot be reached. Reconnecting…";
      schedule(connect, retryMs);
      retryMs = Math.min(retryMs * 2, LAST_RETRY_MS);
    };
  };

  const listeners = new AbortController();
  document.addEventListener("visibilitychange", connect, listeners);
  addEventListener("online", connect, listeners);
  // For a change that no event of the session announces, such as another model.
  addEventListener("outdated", connect, listeners);
  onStatus(shownStatus());
  connect();
  return () => {
    listeners.abort();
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
