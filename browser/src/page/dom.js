// Looking at the DOM. The files of this folder are joined, and run in an isolated world.
/* exported Node$, Element$, isFrame, boxesOf, isVisible, shownChildren, shownParent, brief, hold, held, rootWithin */

/**
 * A form's named controls shadow its properties even here: in a form that has
 * `<input name="id">`, `form.id` is that input. So properties are read through the prototypes.
 * @param {object} prototype
 * @returns {Record<string, (...args: any[]) => any>} each takes the node first
 */
function unshadowed(prototype) {
  /** Each is made at its first use, since making them all takes milliseconds in every document. */
  const make = (/** @type {object} */ _, /** @type {string} */ name, /** @type {object} */ members) => {
    const member = Object.getOwnPropertyDescriptor(prototype, name);
    const value = Function.prototype.call.bind(member?.get ?? member?.value);
    return Object.defineProperty(members, name, { value }) && value;
  };
  return Object.create(new Proxy({}, { get: make }));
}

const Node$ = unshadowed(Node.prototype);
const Element$ = unshadowed(Element.prototype);

/** @param {Element} element */
function isFrame(element) {
  return Element$.matches(element, "iframe, frame");
}

/**
 * An element's shadow root, or the document of a frame of this origin.
 * @param {any} element
 * @returns {ParentNode[]}
 */
function rootWithin(element) {
  const root = isFrame(element) ? element.contentDocument : Element$.shadowRoot(element);
  return root ? [root] : [];
}

/** @type {WeakRef<Element>[]} */
const heldElements = [];
/** @type {WeakMap<Element, number>} */
const heldKeys = new WeakMap();

/**
 * Gives an element a key, by which the runner can name it in a later call.
 * @param {Element} element
 */
function hold(element) {
  if (!heldKeys.has(element)) heldKeys.set(element, heldElements.push(new WeakRef(element)) - 1);
  return Number(heldKeys.get(element));
}

/** @param {number} key */
function held(key) {
  return heldElements[key]?.deref();
}

/** @param {Element} element @returns {DOMRect[]} */
function ownBoxes(element) {
  const isShown = Element$.checkVisibility(element, { visibilityProperty: true });
  return isShown ? [...Element$.getClientRects(element)].filter((box) => box.width > 0 && box.height > 0) : [];
}

/**
 * Where an element is drawn. A link around a float, or one that has no box, is drawn as its children.
 * @param {Element} element
 */
function boxesOf(element) {
  const own = ownBoxes(element);
  return own.length > 0 || !Element$.matches(element, "a") ? own : [...Element$.children(element)].flatMap(ownBoxes);
}

/** @param {Element} element */
function isVisible(element) {
  return boxesOf(element).length > 0;
}

/**
 * An element's children as they are drawn: a shadow root's, a slot's, or its own.
 * @param {any} element
 * @returns {Iterable<Node>}
 */
function shownChildren(element) {
  const tag = Element$.localName(element);
  if (tag === "slot" && element.assignedNodes?.().length > 0) return element.assignedNodes();
  if (tag === "details" && !element.open) return element.querySelectorAll(":scope > summary");
  return Node$.childNodes(Element$.shadowRoot(element) ?? element);
}

/**
 * @param {Element} element
 * @returns {Element | null}
 */
function shownParent(element) {
  return Element$.assignedSlot(element) ?? Node$.parentElement(element) ?? Node$.parentNode(element)?.host ?? null;
}

/**
 * Text on one line, with any cut marked.
 * @param {string | null | undefined} text
 * @param {number} limit
 */
function brief(text, limit) {
  const characters = [...(text ?? "").slice(0, 20 * limit).replace(/[\s\u0085]+/g, " ").trim()];
  return (characters.slice(0, limit).join("") + (characters.length > limit ? "…" : "")).toWellFormed();
}
