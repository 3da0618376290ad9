// Makes elements, and updates the page in place. Strings only ever become text nodes.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @param {Element} element
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @type {(tag: string, attributes: Record<string, string>, ...children: Child[]) => Element} */
export const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {typeof el} */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 */
export function byId(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`the page has no #${id}`);
  return element;
}

/** @type {(node: Node, index: number) => string} */
const keyOf = (node, index) => (node instanceof Element && node.getAttribute("data-key")) || `${node.nodeName} ${index}`;

/**
 * @param {Node} old
 * @param {Node} wanted
 */
function update(old, wanted) {
  if (old instanceof Element && wanted instanceof Element) {
    for (const name of old.getAttributeNames()) if (!wanted.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of wanted.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    updateChildren(old, [...wanted.childNodes]);
  } else if (old.textContent !== wanted.textContent) {
    old.textContent = wanted.textContent;
  }
}

/**
 * @param {Element} parent
 * @param {Node[]} wanted
 */
function updateChildren(parent, wanted) {
  const unused = new Map([...parent.childNodes].map((node, index) => [keyOf(node, index), node]));
  const nodes = wanted.map((node, index) => {
    const old = unused.get(keyOf(node, index));
    if (!old) return node;
    unused.delete(keyOf(node, index));
    update(old, node);
    return old;
  });
  for (const node of unused.values()) node.remove();
  nodes.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

/**
 * Gives an element these children. Nodes are reused, by `data-key` or else by place, so focus and
 * selected text survive. If the focused node is gone, its section takes the focus.
 * @param {string} id
 * @param {Child[]} children
 */
export function show(id, ...children) {
  const parent = byId(id, HTMLElement);
  const focused = document.activeElement;
  updateChildren(parent, [...el("div", {}, ...children).childNodes]);
  if (focused !== document.activeElement) {
    const heir = focused?.isConnected ? focused : parent.closest("[tabindex]");
    if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
  }
}

/**
 * The fields of a form that are filled in.
 * @param {string} id
 */
export function filledIn(id) {
  const fields = [...new FormData(byId(id, HTMLFormElement))].filter(([, value]) => value);
  return Object.fromEntries(fields.map(([name, value]) => [name, String(value)]));
}
