// Reading a page as a person sees it: its interactive elements, and its visible text.
/* global Node$, Element$, isFrame, isVisible, shownChildren, brief, selectorFor */
/* exported read */

const ROLES = "button link checkbox radio switch tab menuitem menuitemcheckbox menuitemradio option combobox textbox searchbox slider treeitem".split(" ");
const INTERACTIVE = [
  "a[href], button, input, select, textarea, summary, [onclick], [tabindex]:not([tabindex^='-'])",
  "[contenteditable]:not([contenteditable=false])",
  ...ROLES.map((role) => `[role=${role}]`),
].join(", ");
/** Their children are not drawn as text. */
const OPAQUE = "select, textarea, canvas, video, audio, object, noscript, script, style, title, desc, defs, metadata";
const MAX_DEPTH = 1000;
const MAX_OPTIONS = 12;
const MAX_UNREADABLE_FRAMES = 5;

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
  const { display } = getComputedStyle(element);
  if (display === "none") return "";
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
  } else if (is("input") && element.type === "password") {
    words.push("password");
  } else if (is("textarea, input:not([type=button], [type=submit], [type=reset], [type=image], [type=checkbox], [type=radio])")) {
    if (element.value) words.push(`value ${quote(element.value)}`);
  } else if (element.isContentEditable === true) {
    words.push(`value ${quote(textWithin(element))}`);
  }
  if (is(":checked, [aria-checked=true], [aria-selected=true], [aria-pressed=true]")) words.push("checked");
  if (is("[aria-expanded=true], details[open] > summary")) words.push("expanded");
  if (is(":disabled, [aria-disabled=true]")) words.push("disabled");
  return words;
}

/**
 * One line of the read-back.
 * @param {Element} element
 */
function describe(element) {
  return [roleOf(element), JSON.stringify(nameOf(element)), ...stateOf(element), "=>", selectorFor(element)].join(" ");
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
  const looksClickable = style.cursor === "pointer" && parentStyle?.cursor !== "pointer";
  return Element$.matches(element, INTERACTIVE) || (looksClickable && !Element$.querySelector(element, INTERACTIVE));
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

/** @param {number} maxElements @param {number} maxCharacters */
function read(maxElements, maxCharacters) {
  /** @type {Element[]} */
  const found = [];
  /** @type {string[]} */
  const unreadableFrames = [];
  // An emoji takes two of JavaScript's characters. The caller makes the exact cut.
  const room = 2 * maxCharacters + 2;
  let text = "";
  let gap = "";
  // Behind a modal dialog nothing can be used, and it could crowd the dialog's own controls out.
  const modal = [...document.querySelectorAll(":modal, [aria-modal=true]")].findLast(isVisible);
  let isInModal = false;
  /** @param {Element} element */
  const isUsable = (element) => isVisible(element) && !Element$.closest(element, "[inert]") && (!modal || isInModal || isPopUp(element));

  /** Whitespace is held back until text follows it, and the widest kind wins. @param {string} kind */
  const separate = (kind) => (gap = " \t\n".indexOf(kind) > " \t\n".indexOf(gap) || !gap ? kind : gap);

  /** @param {string} data @param {CSSStyleDeclaration} style */
  function addText(data, style) {
    if (text.length > room || style.visibility !== "visible") return;
    const isKept = style.getPropertyValue("white-space-collapse") !== "collapse";
    const words = isKept ? data : data.replace(/[ \t\r\n\f]+/g, " ");
    const core = isKept ? words : words.replace(/^ | $/g, "");
    if (!isKept && words.startsWith(" ")) separate(" ");
    if (!core) return;
    text += (text ? gap : "") + core.slice(0, room);
    gap = !isKept && words.endsWith(" ") ? " " : "";
  }

  /** @param {any} element @param {CSSStyleDeclaration | undefined} parentStyle @param {number} depth */
  function visit(element, parentStyle, depth) {
    const style = getComputedStyle(element);
    if (style.display === "none" || depth > MAX_DEPTH || isCollapsed(element, style)) return;
    if (element === modal) isInModal = true;
    if (found.length <= maxElements && isInteractive(element, style, parentStyle) && isUsable(element)) found.push(element);

    const isInline = /^(inline|contents|ruby)/.test(style.display) && !Element$.matches(element, "br, iframe");
    const around = style.display === "table-cell" ? "\t" : !isInline ? "\n" : style.display.startsWith("inline-") ? " " : "";
    if (around) separate(around);
    if (isFrame(element)) {
      const inner = element.contentDocument?.documentElement;
      if (isVisible(element) && inner) visit(inner, undefined, depth + 1);
      else if (isVisible(element)) unreadableFrames.push(brief(`${element.src} (${selectorFor(element)})`, 200));
    } else if (!Element$.matches(element, OPAQUE) && style.contentVisibility !== "hidden") {
      for (const child of shownChildren(element)) {
        if (text.length > room && found.length > maxElements) break;
        if (Node$.nodeType(child) === Node.TEXT_NODE) addText(Node$.nodeValue(child), style);
        else if (Node$.nodeType(child) === Node.ELEMENT_NODE) visit(child, style, depth + 1);
      }
    }
    if (around) separate(around);
    if (element === modal) isInModal = false;
  }

  if (document.documentElement) visit(document.documentElement, undefined, 0);
  return {
    title: brief(document.title, 300),
    address: location.href.slice(0, 2001),
    elements: found.slice(0, maxElements).map(describe),
    hasMoreElements: found.length > maxElements,
    unreadableFrames: unreadableFrames.slice(0, MAX_UNREADABLE_FRAMES),
    text: text.toWellFormed(),
  };
}
