// The dialog that merges landed cards, or opens pull requests for them. Any page can show it.

import { api } from "../api.js";
import { element, showToast } from "../dom.js";

/**
 * @typedef {object} PlannedCard
 * @property {string} id
 * @property {string} title
 * @property {string | null} stage
 * @property {string} commit
 * @property {string} proof
 * @property {string | null} why
 * @property {string[]} conflicts
 */

/** @typedef {{target: string | null, taken: PlannedCard[], left: PlannedCard[]}} Plan */

/** @type {Promise<unknown> | undefined} */
let styles;

/** Settles once the dialog is closed, and whatever it has started has ended. */
export async function openMergeDialog() {
  styles ??= new Promise((resolve) => {
    const link = element("link", "");
    link.rel = "stylesheet";
    link.href = new URL("merge-dialog.css", import.meta.url).href;
    link.onload = link.onerror = resolve;
    document.head.append(link);
  });
  await styles;
  if (!document.getElementById("merge-dialog")) await new MergeDialog().show();
}

class MergeDialog {
  heading = element("h2", "", "Merge");
  list = element("ul", "");
  outcome = element("div", "outcome");
  close = button("", "Cancel", () => this.dialog.close());
  merge = button("primary merge", "Merge", () => this.send("/autopilot/merge", {}));
  pullRequest = button("pr", "Pull request", () => this.send("/autopilot/pr", {}));
  each = button("pr-each", "One for each", () => this.send("/autopilot/pr", { each: true }));
  dialog = element(
    "dialog",
    "",
    this.heading,
    element("div", "scroll", this.list),
    this.outcome,
    element("footer", "row", this.close, this.pullRequest, this.each, this.merge),
  );
  /** @type {Plan} What a merge takes and leaves unless it is told otherwise. */
  usual = { target: null, taken: [], left: [] };
  /** What it takes and leaves of `ticked`. */
  plan = this.usual;
  /** @type {Set<string>} The cards that the person wants, also those that cannot go now. */
  ticked = new Set();
  /** Jobs run in turn, so that a merge takes the plan for the last tick. */
  lastJob = Promise.resolve();
  isSending = false;
  hasForge = false;

  async show() {
    const { dialog } = this;
    dialog.id = "merge-dialog";
    this.heading.id = "merge-heading";
    dialog.setAttribute("aria-labelledby", this.heading.id);
    this.outcome.role = "status";
    this.draw();
    document.body.append(dialog);
    dialog.showModal();
    this.tell("muted", "Reading what has landed…");
    this.enqueue(async () => {
      const forge = api("GET", "/forge").catch(() => ({}));
      await this.load();
      this.hasForge = Boolean((await forge).forge);
      this.outcome.replaceChildren();
      if (!this.cards().length) this.tell("muted", "No work waits to be merged.");
    });
    await new Promise((resolve) => dialog.addEventListener("close", resolve));
    dialog.remove();
    await this.lastJob;
  }

  /** @param {() => Promise<void>} job */
  enqueue(job) {
    const run = async () => {
      this.dialog.ariaBusy = "true";
      await job().catch((error) => this.tell("callout danger", error.message));
      this.draw();
      this.dialog.ariaBusy = null;
    };
    this.lastJob = this.lastJob.then(run);
  }

  /** What the person has unticked stays so. */
  async load() {
    const unticked = this.usual.taken.map(({ id }) => id).filter((id) => !this.ticked.has(id));
    this.plan = this.usual = await api("GET", "/autopilot/merge");
    const ids = this.plan.taken.map(({ id }) => id);
    this.ticked = new Set(ids.filter((id) => !unticked.includes(id)));
    if (this.ticked.size < ids.length) await this.planTicked();
  }

  async planTicked() {
    const query = new URLSearchParams({ ids: [...this.ticked].join(",") });
    // No ids would mean all of them.
    this.plan = { ...this.usual, taken: [], left: [] };
    if (this.ticked.size) this.plan = await api("GET", `/autopilot/merge?${query}`);
  }

  cards() {
    return [...this.usual.taken, ...this.usual.left];
  }

  /**
   * @param {string} id
   * @param {boolean} isTicked
   */
  tick(id, isTicked) {
    this.enqueue(async () => {
      this.ticked[isTicked ? "add" : "delete"](id);
      await this.planTicked();
      this.outcome.replaceChildren();
    });
  }

  /**
   * Names the cards and their commits, so that work which lands meanwhile is not taken unseen.
   * @param {string} path
   * @param {object} fields
   */
  send(path, fields) {
    this.whileSending("Running the checks on the result…", async () => {
      const ids = this.plan.taken.map(({ id }) => id);
      if (!ids.length) return this.outcome.replaceChildren();
      const shown = this.cards().filter(({ id }) => ids.includes(id));
      const commits = Object.fromEntries(shown.map(({ id, commit }) => [id, commit]));
      const { message, urls = [] } = await api("POST", path, { ids, commits, ...fields });
      this.plan = this.usual = { ...this.usual, taken: [], left: [] };
      this.tell("callout ok", message, urls);
    });
  }

  handToWorker() {
    this.whileSending("Moving the work onto your latest commit…", async () => {
      this.tell("callout", (await api("POST", "/autopilot/update")).message);
      await this.load();
    });
  }

  /**
   * @param {string} progress
   * @param {() => Promise<void>} job
   */
  whileSending(progress, job) {
    this.isSending = true;
    this.draw();
    this.enqueue(async () => {
      this.tell("muted", progress);
      await job().finally(() => {
        this.isSending = false;
      });
    });
  }

  /**
   * @param {string} look
   * @param {string} message
   * @param {string[]} [urls]
   */
  tell(look, message, urls = []) {
    const [first, ...rest] = (message.charAt(0).toUpperCase() + message.slice(1)).split("\n");
    if (!this.dialog.open) return showToast(first);
    // After its first line, a refusal has the output of the check that failed.
    const isOutput = look.includes("danger") && rest.some((line) => line.startsWith("$ "));
    const output = element("pre", "", rest.join("\n"));
    output.tabIndex = 0;
    const words = (isOutput ? first : [first, ...rest].join("\n")).split(
      /(https?:\/\/\S*[^\s.,;:)])/,
    );
    const said = element("p", look, ...words.map((it) => (urls.includes(it) ? linkTo(it) : it)));
    const unsaid = urls.filter((url) => /^https?:\/\//.test(url) && !words.includes(url));
    this.outcome.replaceChildren(said, ...(isOutput ? [output] : []), ...unsaid.map(linkTo));
    // Test runners sum up at the end.
    output.scrollTo(0, output.scrollHeight);
  }

  draw() {
    const focused = this.list.querySelector("li:focus-within");
    const count = this.plan.taken.length;
    const cards = this.cards();
    this.heading.textContent = `Merge into ${this.usual.target ?? "your branch"}`;
    this.list.replaceChildren(...cards.map((card) => this.row(card)));
    if (focused instanceof HTMLElement) {
      const at = cards.findIndex(({ id }) => id === focused.dataset.id);
      this.list.children[at]?.querySelector("input")?.focus();
    }
    this.merge.textContent = count ? `Merge ${count} card${count > 1 ? "s" : ""}` : "Merge";
    this.merge.hidden = !cards.length;
    this.pullRequest.textContent = count > 1 ? "One pull request" : "Pull request";
    this.pullRequest.hidden = !cards.length || !this.hasForge;
    this.each.hidden = this.pullRequest.hidden || count < 2;
    for (const action of [this.merge, this.pullRequest, this.each]) {
      action.disabled = !count || this.isSending;
    }
    this.close.textContent = cards.length && !this.isSending ? "Cancel" : "Close";
    if (!this.dialog.contains(document.activeElement)) this.close.focus();
  }

  /** @param {PlannedCard} card */
  row(card) {
    const isIt = (/** @type {PlannedCard} */ other) => other.id === card.id;
    const tick = element("input", "");
    tick.type = "checkbox";
    tick.checked = this.plan.taken.some(isIt);
    tick.disabled = this.isSending || card.stage === "kept" || card.stage === "rejected";
    tick.onchange = () => this.tick(card.id, tick.checked);
    const asTicked = this.ticked.has(card.id) ? this.plan.left.find(isIt) : undefined;
    const { why, conflicts } = asTicked ?? card;
    const id = element(card.stage ? "a" : "span", "", card.stage ? card.id : card.id.slice(0, 12));
    if (id instanceof HTMLAnchorElement) id.href = `/board/${encodeURIComponent(card.id)}`;
    const row = element(
      "li",
      "",
      element("label", "", tick, element("span", "", card.title)),
      stageBadge(card),
      element("small", "muted", id, ` · ${card.proof}`),
    );
    if (!tick.checked && conflicts.length) {
      const hand = button("small hand", "Hand it to a worker", () => this.handToWorker());
      hand.disabled = this.isSending;
      const files = conflicts.map((path) => element("code", "", path));
      row.append(
        element("small", "why danger", "Left out: it conflicts with newer commits."),
        element("div", "row conflicts", ...files, hand),
      );
    } else if (!tick.checked && why) {
      row.append(element("small", "why warning", `Left out: ${why}.`));
    }
    row.dataset.id = card.id;
    return row;
  }
}

/** @param {PlannedCard} card */
function stageBadge({ stage }) {
  if (stage === "accepted") return element("span", "badge ok", stage);
  const label = { landed: "not reviewed", kept: "held back" }[stage ?? ""];
  return element("span", "badge muted", label ?? stage ?? "no card");
}

/** @param {string} url */
function linkTo(url) {
  const link = element("a", "", url);
  [link.href, link.target, link.rel] = [url, "_blank", "noreferrer"];
  return link;
}

/**
 * @param {string} className
 * @param {string} label
 * @param {() => void} onClick
 */
function button(className, label, onClick) {
  const node = element("button", className, label);
  node.onclick = onClick;
  return node;
}
