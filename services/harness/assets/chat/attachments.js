// The files that go with the next message: picked, pasted or dropped.

import { request } from "../api.js";
import { byId, element, showToast } from "../dom.js";
import { onAction } from "./actions.js";
import { discardFiles, loadFile, storeFile } from "./file-store.js";

const MAX_FILES = 20;
const MAX_FILE_BYTES = 100 * 1024 * 1024;
/** A larger image would reach the model only as a file. */
const MAX_IMAGE_BYTES = 3_700_000;
const SHRUNK_PIXELS = 2400;

/**
 * @typedef {object} Attachment
 * @property {string} name
 * @property {string} [path] In the workspace, once it is uploaded.
 * @property {string} [key] Its key in the browser's file store, if there is no session yet.
 * @property {File} [file]
 * @property {Promise<unknown>} [saving] Set while it is being uploaded or stored.
 * @property {string} [preview]
 */

export class Attachments {
  /** @type {Attachment[]} */
  #items = [];
  #list = byId("attachments", HTMLElement);

  /**
   * @param {string | undefined} session Without one, files wait until the message is sent.
   * @param {() => void} onChange
   */
  constructor(session, onChange) {
    this.session = session;
    this.onChange = onChange;
    const picker = byId("picker", HTMLInputElement);
    onAction("attach", () => picker.click());
    picker.addEventListener("change", () => {
      this.#add(picker.files ?? []);
      picker.value = "";
    });
    addEventListener("paste", (event) => {
      const pasted = event.clipboardData;
      // Office programs copy a picture of the text along with the text. Paste only the text.
      if (!pasted?.files.length || pasted.types.includes("text/rtf")) return;
      event.preventDefault();
      this.#add(pasted.files);
    });
    for (const name of /** @type {const} */ (["dragover", "drop"])) {
      addEventListener(name, (event) => {
        if (!event.dataTransfer?.types.includes("Files")) return;
        event.preventDefault();
        if (name === "drop") this.#add(event.dataTransfer.files);
      });
    }
  }

  get isEmpty() {
    return this.#items.length === 0;
  }

  /** @returns {Attachment[]} The attachments that survive a reload. */
  get persistent() {
    if (!this.session) return this.#items.map(({ name, key }) => ({ name, key }));
    return this.#items.flatMap(({ name, path }) => (path ? [{ name, path }] : []));
  }

  /** @param {Attachment[]} items */
  replace(items) {
    for (const item of this.#items) {
      if (item.preview && !items.includes(item)) URL.revokeObjectURL(item.preview);
    }
    this.#items = items;
    this.#list.replaceChildren(...items.map((item) => this.#chip(item)));
  }

  /**
   * @param {string} session
   * @returns {Promise<string[]>} The path of each attachment, once uploaded to that session.
   */
  async paths(session) {
    const items = this.#items;
    for (const item of items) await (this.session ? item.saving : upload(session, item));
    return items.map(({ path }) => path ?? "");
  }

  /** @param {Iterable<File>} files */
  #add(files) {
    for (const file of files) {
      if (this.#items.length >= MAX_FILES)
        return showToast(`A message takes ${MAX_FILES} files at most.`);
      if (file.size > MAX_FILE_BYTES) {
        showToast(`${file.name} is over 100 MB. Put it in the workspace, and name it with @.`);
        continue;
      }
      /** @type {Attachment} */
      const item = { name: file.name, file };
      if (isImage(file)) item.preview = URL.createObjectURL(file);
      if (this.session) {
        item.saving = upload(this.session, item);
      } else {
        item.key = crypto.getRandomValues(new Uint32Array(4)).join("-");
        item.saving = storeFile(item.key, file);
      }
      this.#change([...this.#items, item]);
      item.saving.then(
        () => {
          item.saving = undefined;
          this.#change(this.#items);
        },
        (error) => {
          this.#remove(item);
          showToast(`${item.name} was not attached. ${error.message}`);
        },
      );
    }
  }

  /** @param {Attachment[]} items */
  #change(items) {
    this.replace(items);
    this.onChange();
  }

  /** @param {Attachment} item */
  #remove(item) {
    if (item.key) discardFiles(item.key);
    this.#change(this.#items.filter((other) => other !== item));
  }

  /** @param {Attachment} item */
  #chip(item) {
    const remove = element("button", "quiet small square");
    Object.assign(remove, { type: "button", ariaLabel: `Remove ${item.name}` });
    remove.dataset.icon = "close";
    remove.onclick = () => this.#remove(item);
    const chip = element("li", "", element("span", "", item.name), remove);
    if (item.preview) chip.prepend(Object.assign(new Image(), { src: item.preview, alt: "" }));
    else chip.dataset.icon = "attach";
    chip.ariaBusy = String(Boolean(item.saving));
    return chip;
  }
}

/** @param {File} file */
function isImage(file) {
  return /^image\/(png|jpeg|gif|webp)$/.test(file.type);
}

/**
 * @param {string} session
 * @param {Attachment} item
 */
async function upload(session, item) {
  if (item.key) item.file ??= await loadFile(item.key);
  if (!item.file) throw new Error(`${item.name} was not kept. Remove it, and attach it again.`);
  const isTooLarge = isImage(item.file) && item.file.size > MAX_IMAGE_BYTES;
  const file = isTooLarge ? await shrink(item.file).catch(() => null) : null;
  const body = file ?? item.file;
  const path = `/api/sessions/${session}/attachments?${new URLSearchParams({ name: body.name })}`;
  item.path = (await (await request("POST", path, body, "application/octet-stream")).json()).path;
}

/** @param {File} photo */
async function shrink(photo) {
  const image = await createImageBitmap(photo);
  const scale = Math.min(1, SHRUNK_PIXELS / Math.max(image.width, image.height));
  const canvas = new OffscreenCanvas(
    Math.ceil(image.width * scale),
    Math.ceil(image.height * scale),
  );
  const context = canvas.getContext("2d");
  if (!context) return null;
  // JPEG has no transparency, which would turn black.
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  const jpeg = await canvas.convertToBlob({ type: "image/jpeg", quality: 0.85 });
  return new File([jpeg], `${photo.name.replace(/\.\w+$/, "")}.jpg`);
}
