/**
 * @typedef {{id: string, name: string, status: string, model: string | null}} Agent
 * @typedef {{id: string, text: string}} Queued
 * @typedef {{id: string, agent_id: string, question: string, options: string[]}} Question
 * @typedef {{busy: boolean, agents: Agent[], questions: Question[], cost: number}} Session
 * @typedef {{id: string, name: string, args: object}} ToolCall
 * @typedef {{sidecar: string, uri: string, label: string, data?: object}} Ui
 * @typedef {object} Message
 * @property {number} id
 * @property {string} agent_id
 * @property {string} role
 * @property {string} text
 * @property {string | null} name
 * @property {string} thinking
 * @property {ToolCall[]} tool_calls
 * @property {string | null} call_id
 * @property {boolean} error
 * @property {Ui} [ui]
 * @typedef {{messages: Message[], has_more: boolean, queued: Queued[]}} Page
 */

/**
 * @param {string} method
 * @param {string} path Under `/api`.
 * @param {object} [body]
 * @returns {Promise<any>} The reply's JSON. A failure throws the server's explanation.
 */
export async function api(method, path, body) {
  const headers = { "content-type": "application/json" };
  const response = await fetch(`/api${path}`, { method, headers, body: JSON.stringify(body) });
  if (response.status === 401) location.assign("/login");
  const json = await response.json();
  if (!response.ok) throw new Error(json.error);
  return json;
}
