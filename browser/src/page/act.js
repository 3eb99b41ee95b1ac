// Preparing an action: where to click, what to select, and when the page has drawn the result.
/* global INTERACTIVE, Node$, Element$, isFrame, boxesOf, shownParent, brief, selectorFor, firstVisible */
/* exported isShown, aim, fill, selectAll, render */

const PICKERS = ["date", "time", "datetime-local", "month", "week", "color", "range"];
const TAKES_TEXT = "textarea, input:not([type=button], [type=submit], [type=reset], [type=image], [type=checkbox], [type=radio], [type=file])";
/** If no frame is drawn by then, none is coming. */
const FRAME_CAP_MS = 100;

/** @param {string} selector */
function isShown(selector) {
  const found = firstVisible(selector);
  return "isInvalid" in found ? found : Boolean(found.element);
}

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
 * Points of an element that are worth a try, middle first, in the top viewport.
 * @param {Element} element
 */
function* pointsOf(element) {
  const view = Node$.ownerDocument(element).defaultView;
  for (const box of boxesOf(element).slice(0, 5)) {
    const [left, top] = [Math.max(box.left, 0), Math.max(box.top, 0)];
    const [width, height] = [Math.min(box.right, view.innerWidth) - left, Math.min(box.bottom, view.innerHeight) - top];
    for (const [across, down] of width > 0 && height > 0 ? [[0.5, 0.5], [0.1, 0.5], [0.9, 0.5], [0.5, 0.1], [0.5, 0.9]] : []) {
      let [x, y] = [left + width * across, top + height * down];
      for (let frame = view.frameElement; frame; frame = frame.ownerDocument.defaultView.frameElement) {
        const place = placeOf(frame);
        [x, y] = [place.left + x * place.scaleX, place.top + y * place.scaleY];
      }
      yield { x, y };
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

/**
 * Scrolls the first visible match into view, and returns a point at which a click reaches it.
 * @param {string} selector
 */
function aim(selector) {
  const { element, refusal } = firstVisible(selector);
  if (!element) return { refusal };
  if (Element$.matches(element, ":disabled")) return { refusal: `${selector} is disabled` };
  // A checkbox that is styled out of sight is worked through its label.
  const label = Element$.matches(element, "input") ? element.labels?.[0] : null;
  let cover = null;
  for (const place of [null, "center", "end", "start"]) {
    if (place) Element$.scrollIntoView(place === "start" ? (label ?? element) : element, { block: place, inline: "center", behavior: "instant" });
    let secondBest = null;
    for (const point of [...pointsOf(element), ...(place && label ? pointsOf(label) : [])]) {
      const hit = elementAt(document, point.x, point.y);
      const way = reach(hit, element);
      if (way === "straight") return point;
      if (way) secondBest ??= point;
      else if (place) cover ??= hit;
    }
    if (secondBest) return secondBest;
  }
  if (!cover) return { refusal: `${selector} is outside the viewport, and cannot be scrolled into it` };
  const [tag, text] = [Element$.localName(cover), JSON.stringify(brief(Node$.textContent(cover), 60))];
  return { refusal: `${selector} cannot be clicked: it is covered by ${tag} ${text} => ${selectorFor(cover)}` };
}

/**
 * The field that a selector means, which may be a label's.
 * @param {string} selector
 */
function findField(selector) {
  const { element, refusal } = firstVisible(selector);
  const field = element && Element$.localName(element) === "label" ? (element.control ?? element) : element;
  return { field, refusal };
}

/**
 * Sets a list or a picker, and returns true. For a field that is to be typed into, returns where to click it.
 * @param {string} selector @param {string} text
 */
function fill(selector, text) {
  const { field, refusal } = findField(selector);
  if (!field) return { refusal };
  if (Element$.matches(field, ":disabled, :is(input, textarea)[readonly]")) return { refusal: `${selector} is disabled or read-only` };
  if (Element$.matches(field, "select")) {
    const options = [...field.options].filter((option) => !option.matches(":disabled"));
    const chosen = options.find((option) => option.label === text.trim()) ?? options.find((option) => option.value === text);
    const labels = brief(options.map((option) => option.label).join(" | "), 1000);
    if (!chosen) return { refusal: `${selector} has no option ${JSON.stringify(brief(text, 80))}; it has ${labels}` };
    field.selectedIndex = chosen.index;
  } else if (Element$.matches(field, "input") && PICKERS.includes(field.type)) {
    const before = field.value;
    field.value = text;
    if (text && !field.value) {
      field.value = before;
      return { refusal: `${selector} is a ${field.type} field, and needs the ISO form, as in 2030-01-31, 13:45 or 2030-01-31T13:45` };
    }
  } else {
    return Element$.matches(field, TAKES_TEXT) || field.isContentEditable === true ? aim(selector) : { refusal: `${selector} takes no text; use browser_click` };
  }
  field.focus();
  for (const kind of ["input", "change"]) field.dispatchEvent(new Event(kind, { bubbles: true, composed: true }));
  return true;
}

/**
 * Selects all that a field holds, and returns whether that is anything.
 * @param {string} selector
 */
function selectAll(selector) {
  const { field, refusal } = findField(selector);
  if (!field) return { refusal };
  field.focus();
  if (Element$.matches(field, TAKES_TEXT)) {
    field.select();
    return field.value !== "" || field.validity.badInput;
  }
  Node$.ownerDocument(field).getSelection().selectAllChildren(field);
  return Node$.textContent(field) !== "";
}

/** Resolves once the next frame's callbacks, and the tasks queued before them, have run. */
function render() {
  return new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(true);
    requestAnimationFrame(() => port2.postMessage(null));
    setTimeout(resolve, FRAME_CAP_MS, true);
  });
}
