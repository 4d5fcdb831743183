// Makes nodes equal to fresh ones from the server by changing as little as it can, so that a
// selection, the focus, an open `<details>` and a half-typed answer all stay.

/** How many nodes without an id may be passed over to find a match. */
const LOOKAHEAD = 3;

/**
 * @param {string} html From the server, which has escaped all that others wrote.
 * @returns {DocumentFragment}
 */
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

/**
 * @param {Element} parent
 * @param {Node} fresh Its children are what `parent` is to have.
 * @param {ChildNode | null} [cursor] The first child that may change.
 */
export function morphChildren(parent, fresh, cursor = parent.firstChild) {
  for (const node of [...fresh.childNodes]) {
    const match = findMatch(cursor, node);
    if (match) {
      removeRange(cursor, match);
      morph(match, node);
      cursor = match.nextSibling;
    } else {
      parent.insertBefore(node, cursor);
    }
  }
  removeRange(cursor, null);
}

/**
 * @param {ChildNode} node
 * @param {Node} fresh With `data-keep`, it leaves `node` as it is.
 */
export function morph(node, fresh) {
  if (node instanceof Text && fresh instanceof Text) {
    if (!fresh.data.startsWith(node.data)) node.data = fresh.data;
    else if (fresh.length > node.length) node.appendData(fresh.data.slice(node.length));
  } else if (node instanceof Element && fresh instanceof Element) {
    if (fresh.hasAttribute("data-keep")) return;
    copyAttributes(node, fresh);
    // The body of a lazy `<details>` is fetched separately.
    if (!node.matches("[data-source] > .body")) morphChildren(node, fresh);
  }
}

/**
 * @param {Element} node
 * @param {Element} fresh
 */
function copyAttributes(node, fresh) {
  const chosen = fresh.hasAttribute("selected") && !node.hasAttribute("selected");
  if (chosen && node instanceof HTMLOptionElement) node.selected = true;
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
}

/**
 * @param {ChildNode | null} cursor
 * @param {Node} fresh
 * @returns {ChildNode | null}
 */
function findMatch(cursor, fresh) {
  if (!(fresh instanceof Element)) return cursor?.nodeType === fresh.nodeType ? cursor : null;
  for (let passed = 0; cursor && (fresh.id || passed < LOOKAHEAD); passed++) {
    if (cursor instanceof Element) {
      const alike =
        fresh.id || (cursor.tagName === fresh.tagName && cursor.className === fresh.className);
      if (cursor.id === fresh.id && alike) return cursor;
      if (cursor.id && !fresh.id) return null;
    }
    cursor = cursor.nextSibling;
  }
  return null;
}

/**
 * @param {ChildNode | null} first
 * @param {ChildNode | null} end Exclusive.
 */
function removeRange(first, end) {
  while (first && first !== end) {
    const next = first.nextSibling;
    first.remove();
    first = next;
  }
}
