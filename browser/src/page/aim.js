// Finding the point at which the mouse reaches an element.
/* global INTERACTIVE, Node$, Element$, isFrame, boxesOf, shownParent, brief, held, selectorFor, firstMatch */
/* exported aim, aimThrough */

/**
 * @typedef {{x: number, y: number}} Point
 * @typedef {"click" | "hover" | "drop"} Purpose
 */

/** Where an element is scrolled to, in turn, until it can be reached. Null leaves it where it is. */
const PLACES = /** @type {const} */ ([null, "center", "end", "start"]);

/**
 * Where a frame's content begins in its parent's viewport, and how it is scaled.
 * @param {any} frame
 */
function placeOf(frame) {
  const [box, style] = [frame.getBoundingClientRect(), getComputedStyle(frame)];
  const [scaleX, scaleY] = [box.width / frame.offsetWidth || 1, box.height / frame.offsetHeight || 1];
  const left = box.left + (frame.clientLeft + parseFloat(style.paddingLeft)) * scaleX;
  return { left, top: box.top + (frame.clientTop + parseFloat(style.paddingTop)) * scaleY, scaleX, scaleY };
}

/**
 * The innermost element at a point, through shadow roots and frames.
 * @param {DocumentOrShadowRoot} root @param {number} x @param {number} y
 * @returns {Element | null}
 */
function elementAt(root, x, y) {
  const hit = /** @type {any} */ (root.elementFromPoint(x, y));
  if (!hit || Node$.getRootNode(hit) !== root) return hit;
  if (isFrame(hit) && hit.contentDocument) {
    const { left, top, scaleX, scaleY } = placeOf(hit);
    return elementAt(hit.contentDocument, (x - left) / scaleX, (y - top) / scaleY) ?? hit;
  }
  return (Element$.shadowRoot(hit) && elementAt(Element$.shadowRoot(hit), x, y)) ?? hit;
}

/**
 * Takes a point from a frame's viewport out to this world's.
 * @param {any} innermost the frame's element, or null for this world's own viewport
 * @param {Point} point
 */
function outOf(innermost, { x, y }) {
  for (let frame = innermost; frame; frame = frame.ownerDocument.defaultView.frameElement) {
    const place = placeOf(frame);
    [x, y] = [place.left + x * place.scaleX, place.top + y * place.scaleY];
  }
  return { x, y };
}

/**
 * Points of an element that are worth a try, middle first, in this world's viewport.
 * @param {Element} element
 */
function* pointsOf(element) {
  const view = Node$.ownerDocument(element).defaultView;
  for (const box of boxesOf(element).slice(0, 5)) {
    const [left, top] = [Math.max(box.left, 0), Math.max(box.top, 0)];
    const [width, height] = [Math.min(box.right, view.innerWidth) - left, Math.min(box.bottom, view.innerHeight) - top];
    for (const [across, down] of width > 0 && height > 0 ? [[0.5, 0.5], [0.1, 0.5], [0.9, 0.5], [0.5, 0.1], [0.5, 0.9]] : []) {
      yield outOf(view.frameElement, { x: left + width * across, y: top + height * down });
    }
  }
}

/**
 * Whether a click on `hit` reaches `element`, and if so whether another control has it first.
 * @param {Element | null} hit @param {Element} element
 */
function reach(hit, element) {
  let way = "straight";
  for (let step = hit; step; step = shownParent(step)) {
    const isItsLabel = Element$.localName(step) === "label" && /** @type {HTMLLabelElement} */ (step).control === element;
    if (step === element || isItsLabel) return way;
    if (Element$.matches(step, INTERACTIVE)) way = "through a control";
  }
  return null;
}

/** @param {string} subject @param {Element | null} cover */
function outOfReach(subject, cover) {
  if (!cover) return { refusal: `${subject} is outside the viewport, and cannot be scrolled into it` };
  const [tag, text] = [Element$.localName(cover), JSON.stringify(brief(Node$.textContent(cover), 60))];
  return { refusal: `${subject} cannot be clicked: it is covered by ${tag} ${text} => ${selectorFor(cover)}` };
}

/**
 * Scrolls the first visible match into view, and returns a point at which the mouse reaches it.
 * @param {string} selector
 * @param {{purpose: Purpose, mustScroll?: boolean}} how
 */
function aim(selector, { purpose, mustScroll }) {
  const match = firstMatch(selector);
  const { element } = match;
  if (!element) return match;
  if (purpose === "click" && Element$.matches(element, ":disabled")) return { refusal: `${selector} is disabled` };
  // A checkbox that is styled out of sight is worked through its label.
  const label = Element$.matches(element, "input") ? element.labels?.[0] : null;
  let cover = null;
  for (const place of PLACES.slice(mustScroll ? 1 : 0)) {
    if (place) Element$.scrollIntoView(place === "start" ? (label ?? element) : element, { block: place, inline: "center", behavior: "instant" });
    let secondBest = null;
    for (const point of [...pointsOf(element), ...(place && label ? pointsOf(label) : [])]) {
      const hit = elementAt(document, point.x, point.y);
      const way = reach(hit, element);
      // During a drag, a page may lay anything over its target, or make that deaf to the mouse.
      if (way === "straight" || (purpose === "drop" && hit && (way || place || isUnclipped(element, point)))) return point;
      if (way) secondBest ??= point;
      else if (place) cover ??= hit;
    }
    if (secondBest) return secondBest;
  }
  return outOfReach(selector, cover);
}

/**
 * Whether a point of an element lies within every box around it that scrolls.
 * @param {Element} element @param {Point} point
 */
function isUnclipped(element, { x, y }) {
  for (let step = shownParent(element); step; step = shownParent(step)) {
    const box = Element$.getBoundingClientRect(step);
    const isOutside = x < box.left || x > box.right || y < box.top || y > box.bottom;
    if (isOutside && getComputedStyle(step).overflow !== "visible") return false;
  }
  return true;
}

/**
 * Takes a point out of a foreign frame, scrolling to the frame if need be.
 * @param {number} key @param {Point} inner @param {Purpose} purpose
 */
function aimThrough(key, inner, purpose) {
  const frame = held(key);
  if (!frame?.isConnected) return { refusal: "the element's frame has gone" };
  let cover = null;
  for (const place of PLACES.slice(0, 2)) {
    if (place) frame.scrollIntoView({ block: place, inline: "center", behavior: "instant" });
    const point = outOf(frame, inner);
    cover = elementAt(document, point.x, point.y);
    if (cover === frame || (purpose === "drop" && cover)) return point;
  }
  return outOfReach(`the element in ${selectorFor(frame)}`, cover);
}
