// Reading a page as a person sees it: its interactive elements, and its visible text.
/* global Node$, Element$, isFrame, isVisible, shownChildren, shownParent, brief, hold, selectorFor, foreignFrame, firstMatch */
/* exported heading, read, hasInnerRoots */

const ROLES = "button link checkbox radio switch tab menuitem menuitemcheckbox menuitemradio option combobox textbox searchbox slider treeitem".split(" ");
const INTERACTIVE = [
  "a[href], button, input, select, textarea, summary, [onclick], [tabindex]:not([tabindex^='-'])",
  "[contenteditable]:not([contenteditable=false])",
  "[draggable=true], [ondblclick], [oncontextmenu], [onmouseenter], [onmouseover], [aria-haspopup]:not([aria-haspopup=false])",
  ...ROLES.map((role) => `[role=${role}]`),
].join(", ");
/** Their children are not drawn as text. */
const OPAQUE = "select, textarea, canvas, video, audio, object, noscript, script, style, title, desc, defs, metadata";
const MAX_DEPTH = 1000;
const MAX_OPTIONS = 12;
const MAX_FRAMES = 25;
/** How much text is gone through in search of the place where a part begins. */
const MAX_TEXT = 5_000_000;
/** A part's text begins with its first element's line, but at most this far before the element. */
const LONGEST_LEAD = 200;
const HANDLING_CURSORS = ["pointer", "grab", "move"];

/** Whether the latest reading met a shadow root or a frame. */
let hasInnerRoots = false;

/** @type {Record<string, string>} */
const ROLE_OF_TAG = { a: "link", button: "button", summary: "button", select: "select", textarea: "textbox", label: "label" };
/** @type {Record<string, string>} */
const ROLE_OF_TYPE = { submit: "button", reset: "button", image: "button", range: "slider" };
const TEXT_TYPES = ["text", "search", "email", "url", "tel", "number", "password"];

/** @param {any} element */
function roleOf(element) {
  const tag = Element$.localName(element);
  const stated = Element$.getAttribute(element, "role");
  if (ROLES.includes(stated)) return stated;
  if (tag === "input") return TEXT_TYPES.includes(element.type) ? "textbox" : (ROLE_OF_TYPE[element.type] ?? element.type);
  return Object.hasOwn(ROLE_OF_TAG, tag) ? ROLE_OF_TAG[tag] : element.isContentEditable === true ? "textbox" : "clickable";
}

/**
 * Text that is drawn within a node, but for the content of fields.
 * @param {Node} node
 * @returns {string}
 */
function textWithin(node, depth = 0) {
  if (Node$.nodeType(node) === Node.TEXT_NODE) return Node$.nodeValue(node).slice(0, 500);
  if (Node$.nodeType(node) !== Node.ELEMENT_NODE || depth > 20 || Element$.matches(node, OPAQUE)) return "";
  const element = /** @type {Element} */ (node);
  const { display, position, visibility } = getComputedStyle(element);
  if (display === "none" || (depth > 0 && position === "absolute" && visibility === "hidden")) return "";
  const text = [...shownChildren(element)].slice(0, 50).map((child) => textWithin(child, depth + 1)).join("");
  const shown = text || (depth > 0 && (Element$.getAttribute(element, "alt") ?? Element$.getAttribute(element, "aria-label"))) || "";
  return display.startsWith("inline") ? shown : ` ${shown} `;
}

/** @param {any} element */
function nameOf(element) {
  const attribute = (/** @type {string} */ name) => Element$.getAttribute(element, name);
  const labelledBy = (attribute("aria-labelledby") ?? "").split(" ").map((/** @type {string} */ id) => Node$.getRootNode(element).getElementById(id));
  const labels = Element$.matches(element, "input, select, textarea") ? [...(element.labels ?? [])] : [];
  const sources = [
    () => labelledBy.filter(Boolean).map((/** @type {Element} */ label) => Node$.textContent(label)).join(" "),
    () => attribute("aria-label"),
    () => labels.map((label) => textWithin(label)).join(" "),
    () => (Element$.matches(element, "input:is([type=button], [type=submit], [type=reset])") ? element.value || element.type : ""),
    () => (element.isContentEditable === true ? "" : textWithin(element)),
    ...["alt", "placeholder", "title", "name"].map((name) => () => attribute(name)),
  ];
  return sources.reduce((name, source) => name || brief(source(), 80), "");
}

/** @param {any} element */
function stateOf(element) {
  const quote = (/** @type {string} */ text) => JSON.stringify(brief(text, 80));
  const is = (/** @type {string} */ selector) => Element$.matches(element, selector);
  const words = [];
  if (is("select")) {
    const options = [...element.options].map((option) => option.label);
    words.push(`value ${quote([...element.selectedOptions].map((option) => option.label).join(", "))}`);
    words.push(`options ${JSON.stringify(brief(options.slice(0, MAX_OPTIONS).join(" | ") + (options.length > MAX_OPTIONS ? " | …" : ""), 160))}`);
    if (element.multiple) words.push("multiple");
  } else if (is("input") && element.type === "file") {
    if (element.value) words.push(`value ${quote([...element.files].map((file) => file.name).join(", "))}`);
    if (element.multiple) words.push("multiple");
  } else if (is("input") && element.type === "password") {
    words.push("password");
  } else if (is("textarea, input:not([type=button], [type=submit], [type=reset], [type=image], [type=checkbox], [type=radio])")) {
    if (element.value) words.push(`value ${quote(element.value)}`);
  } else if (element.isContentEditable === true) {
    words.push(`value ${quote(textWithin(element))}`);
  }
  if (is(":checked, [aria-checked=true], [aria-selected=true], [aria-pressed=true]")) words.push("checked");
  if (is("[aria-expanded=true], details[open] > summary")) words.push("expanded");
  if (is("[draggable=true]")) words.push("draggable");
  if (is(":disabled, [aria-disabled=true]")) words.push("disabled");
  return words;
}

/**
 * One line of the read-back.
 * @param {Element} element
 */
function describe(element, role = roleOf(element)) {
  return [role, JSON.stringify(nameOf(element)), ...stateOf(element), "=>", selectorFor(element)].join(" ");
}

/**
 * @param {any} element
 * @param {CSSStyleDeclaration} style
 * @param {CSSStyleDeclaration | undefined} parentStyle
 */
function isInteractive(element, style, parentStyle) {
  // A styled checkbox is often hidden, and worked through its label.
  if (Element$.localName(element) === "label") return element.control && !isVisible(element.control);
  // Frameworks attach their listeners out of sight, and only the cursor tells.
  const looksClickable = HANDLING_CURSORS.includes(style.cursor) && parentStyle?.cursor !== style.cursor;
  return Element$.matches(element, INTERACTIVE) || (looksClickable && !Element$.querySelector(element, INTERACTIVE));
}

/**
 * What a hidden drop-down hangs from, if this element is one. Nothing else tells that plain text opens a menu.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {CSSStyleDeclaration | undefined} parentStyle
 */
function triggerOf(element, style, parentStyle) {
  const isHidden = style.display === "none" || (style.visibility === "hidden" && parentStyle?.visibility === "visible");
  if (!isHidden || style.position !== "absolute" || !Element$.querySelector(element, INTERACTIVE)) return null;
  const trigger = Element$.previousElementSibling(element) ?? Node$.parentElement(element);
  return trigger && !Element$.matches(trigger, "body") && nameOf(trigger) ? trigger : null;
}

/** A panel that is folded shut. @param {Element} element @param {CSSStyleDeclaration} style */
function isCollapsed(element, style) {
  const isShut = style.overflowY !== "visible" && style.height === "0px" && Element$.clientHeight(element) === 0;
  // These two hand their overflow to the viewport, and a dialog escapes any box.
  return isShut && !Element$.matches(element, "html, body") && !Element$.querySelector(element, ":modal, [aria-modal=true]");
}

/** A dialog's menus are often put outside it. @param {Element} element */
function isPopUp(element) {
  return Boolean(Element$.closest(element, "[role=listbox], [role=menu]"));
}

function heading() {
  const root = document.scrollingElement;
  return { title: brief(document.title, 300), address: location.href.slice(0, 2001), width: root ? Element$.scrollWidth(root) : 0 };
}

/**
 * A wrapper has no box of its own if all that it holds floats, or is fixed.
 * @param {Element} element
 */
function isDisplayed(element) {
  return Element$.checkVisibility(element) || getComputedStyle(element).display === "contents";
}

/** @param {Element} element @param {Element | undefined} outer */
function liesWithin(element, outer) {
  let step = element;
  while (step && step !== outer) step = shownParent(step) ?? Node$.ownerDocument(step).defaultView?.frameElement;
  return Boolean(step);
}

/**
 * @typedef {object} Wanted
 * @property {number} skip how many elements to pass over
 * @property {number} maxElements
 * @property {number | null} textFrom null for the place of the first element that is listed
 * @property {number} room for text. The caller makes the exact cut
 * @property {Record<string, {elements: string, places: string, text: string}>} frames the readings of foreign frames, by key
 */

/** @param {string | null} selector null for the whole document @param {Wanted} wanted */
function read(selector, { skip, maxElements, textFrom, room, frames }) {
  const match = selector === null ? { element: document.documentElement, matches: 1 } : firstMatch(selector, isDisplayed);
  if (match.refusal) return match;
  /** An element, or a foreign one's line, with its place in the text. @type {{element?: Element, role?: string, line?: string, at: number}[]} */
  const found = [];
  /** @type {Element[]} */
  const unread = [];
  const last = skip + maxElements;
  const hasAllElements = () => maxElements === 0 || found.length > last;
  const textEnd = () => (textFrom ?? found[skip]?.at ?? MAX_TEXT) + room;
  let text = "";
  let gap = "";
  // Behind a modal dialog nothing can be used, and it could crowd the dialog's own controls out.
  const modal = [...document.querySelectorAll(":modal, [aria-modal=true]")].findLast(isVisible);
  let isInModal = Boolean(match.element) && liesWithin(match.element, modal);
  if (selector === null && skip === 0) hasInnerRoots = false;
  /** @param {Element} element */
  const isUsable = (element) => isVisible(element) && !Element$.closest(element, "[inert]") && (!modal || isInModal || isPopUp(element));

  /** Whitespace is held back until text follows it, and the widest kind wins. @param {string} kind */
  const separate = (kind) => (gap = " \t\n".indexOf(kind) > " \t\n".indexOf(gap) || !gap ? kind : gap);
  /** Where the next text will go. */
  const place = () => text.length + (text ? gap.length : 0);

  /** @param {string} data @param {CSSStyleDeclaration} style */
  function addText(data, style) {
    if (text.length > textEnd() || style.visibility !== "visible") return;
    const isKept = style.getPropertyValue("white-space-collapse") !== "collapse";
    const words = isKept ? data : data.replace(/[ \t\r\n\f]+/g, " ");
    const core = isKept ? words : words.replace(/^ | $/g, "");
    if (!isKept && words.startsWith(" ")) separate(" ");
    if (!core) return;
    text += (text ? gap : "") + core.slice(0, textEnd() + 1 - text.length);
    gap = !isKept && words.endsWith(" ") ? " " : "";
  }

  /** @param {Element} frame */
  function addForeign(frame) {
    const reading = frames[hold(frame)];
    if (!reading) return void unread.push(frame);
    const places = reading.places.split(" ");
    const lines = reading.elements && isUsable(frame) ? reading.elements.split("\n") : [];
    lines.forEach((line, index) => hasAllElements() || found.push({ line, at: place() + Number(places[index]) }));
    if (!reading.text || text.length > textEnd()) return;
    text += (text ? gap : "") + reading.text;
    gap = "";
  }

  /** @param {any} element @param {CSSStyleDeclaration | undefined} parentStyle @param {number} depth */
  function visit(element, parentStyle, depth) {
    const style = getComputedStyle(element);
    const trigger = hasAllElements() || depth === 0 ? null : triggerOf(element, style, parentStyle);
    const latest = found.at(-1)?.element;
    const isListed = trigger && latest && liesWithin(latest, trigger);
    if (trigger && !isListed && isUsable(trigger)) found.push({ element: trigger, role: "hoverable", at: text.length });
    if (style.display === "none" || depth > MAX_DEPTH || isCollapsed(element, style)) return;
    if (element === modal) isInModal = true;

    const isInline = /^(inline|contents|ruby)/.test(style.display) && !Element$.matches(element, "br, iframe");
    const around = style.display === "table-cell" ? "\t" : !isInline ? "\n" : style.display.startsWith("inline-") ? " " : "";
    if (around) separate(around);
    if (!hasAllElements() && isInteractive(element, style, parentStyle) && isUsable(element)) found.push({ element, at: place() });
    hasInnerRoots ||= Boolean(Element$.shadowRoot(element));
    if (isFrame(element)) {
      hasInnerRoots = true;
      const inner = element.contentDocument?.documentElement;
      if (isVisible(element) && inner) visit(inner, undefined, depth + 1);
      else if (isVisible(element)) addForeign(element);
    } else if (!Element$.matches(element, OPAQUE) && style.contentVisibility !== "hidden") {
      for (const child of shownChildren(element)) {
        if (text.length > textEnd() && hasAllElements()) break;
        if (Node$.nodeType(child) === Node.TEXT_NODE) addText(Node$.nodeValue(child), style);
        else if (Node$.nodeType(child) === Node.ELEMENT_NODE) visit(child, style, depth + 1);
      }
    }
    if (around) separate(around);
    if (element === modal) isInModal = false;
  }

  if (match.element) visit(match.element, undefined, 0);
  const listed = found.slice(skip, last);
  const first = listed[0]?.at ?? text.length;
  const from = textFrom ?? (listed.length > 0 ? Math.max(text.lastIndexOf("\n", first - 1) + 1, first - LONGEST_LEAD) : first);
  // Lists go as strings, since the runner keeps only the beginning of a long array.
  return {
    heading: heading(),
    elements: listed.map(({ element, role, line }) => line ?? describe(/** @type {Element} */ (element), role)).join("\n"),
    places: listed.map(({ at }) => at).join(" "),
    hasMoreElements: found.length > last,
    text: text.slice(from, from + room).toWellFormed(),
    textFrom: from,
    frames: unread.slice(0, MAX_FRAMES).map((frame) => foreignFrame(frame, null)),
    matches: match.matches,
  };
}
