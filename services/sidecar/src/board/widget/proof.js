// What the checks have shown of a card's work.

import { element } from "./dom.js";

/** @import { Card } from "./cards.js" */

/**
 * @typedef {object} Proof
 * @property {"proven" | "passed" | "unchecked"} level
 * @property {boolean} failed
 * @property {string} [check] The card's check, as it was at the time.
 * @property {object[]} concerns
 * @property {string[]} notes
 * @property {{command: string, outcome: string, output: string}[]} runs
 */

/** @param {Card} card The board gives words only for a proof that is well formed. */
function proofOf({ work, proof_in_words }) {
  return proof_in_words && { .../** @type {Proof} */ (work.proof), words: proof_in_words };
}

/** @param {Card} card */
export function checkBadge(card) {
  const proof = proofOf(card);
  // A verdict says nothing of a check that was set after it.
  const isCurrent = proof && (!proof.check || proof.check === card.check);
  if (!isCurrent) return Boolean(card.check) && element("span", "badge", "check not run");
  const state = proof.failed ? "failed" : proof.level;
  const label = { proven: "proven", passed: "check passed", failed: "check failed" };
  const badge = element("span", `badge ${state}`, state === "unchecked" ? state : label[state]);
  badge.title = proof.words.summary;
  return badge;
}

/** @param {Card} card The higher, the sooner its work should be read. */
export function risk(card) {
  const proof = proofOf(card);
  const concerns = (proof?.concerns.length ?? 0) + Number("replaced_check" in card.work);
  return concerns * 3 + { unchecked: 2, passed: 1, proven: 0 }[proof?.level ?? "unchecked"];
}

/** @param {Card} card The reasons to read its work before merging that. */
export function concernNotes(card) {
  const [proof, replaced] = [proofOf(card), card.work.replaced_check];
  return [
    Boolean(proof?.concerns.length) && element("p", "concern", proof?.words.summary),
    typeof replaced === "string" &&
      element(
        "p",
        "concern",
        "An agent changed its check, which was: ",
        element("code", "", replaced),
      ),
  ];
}

/** @param {Card} card All of its proof, for the editor. */
export function proofDetails(card) {
  const proof = proofOf(card);
  if (!proof) return [];
  const runs = proof.runs.map(({ command, outcome, output }, at) => {
    const printed = element("pre", "", `$ ${command}\n${output}`);
    printed.tabIndex = 0;
    const run = element("details", "run", element("summary", "", proof.words.runs[at]), printed);
    // Test runners sum up at the end.
    run.ontoggle = () => printed.scrollTo(0, printed.scrollHeight);
    run.open = proof.failed && outcome === "failed";
    return run;
  });
  const summary = !proof.concerns.length && element("p", "", proof.words.summary);
  return [summary, ...proof.notes.map((note) => element("p", "muted", note)), ...runs];
}
