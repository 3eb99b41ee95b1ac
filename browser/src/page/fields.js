// Preparing a field for what is to go into it.
/* global Node$, Element$, brief, hold, isVisible, selectorFor, firstMatch, aim */
/* exported fill, selectAll, giveFocus, fileTarget */

const PICKERS = ["date", "time", "datetime-local", "month", "week", "color", "range"];
const TAKES_TEXT = "textarea, input:not([type=button], [type=submit], [type=reset], [type=image], [type=checkbox], [type=radio], [type=file])";

/**
 * The field that a selector means, which may be a label's.
 * @param {string | null} selector null for the focus
 * @param {(element: any) => boolean} [mayBeHidden]
 */
function findField(selector, mayBeHidden) {
  const match = firstMatch(selector, mayBeHidden);
  const { element } = match;
  const field = element && Element$.localName(element) === "label" ? (element.control ?? element) : element;
  return { field, match, name: selector ?? "what has the focus" };
}

/**
 * Picks exactly these options, or says why not.
 * @param {HTMLSelectElement} list @param {string[]} wanted labels or values
 */
function pick(list, wanted) {
  if (!list.multiple && wanted.length !== 1) return "takes exactly one option";
  const options = [...list.options].filter((option) => !option.matches(":disabled"));
  const chosen = wanted.map((text) => options.find((option) => option.label === text.trim()) ?? options.find((option) => option.value === text));
  const unknown = wanted.find((_, index) => !chosen[index]);
  if (unknown !== undefined) return `has no option ${JSON.stringify(brief(unknown, 80))}; it has ${brief(options.map((option) => option.label).join(" | "), 1000)}`;
  list.selectedIndex = -1;
  for (const option of chosen) if (option) option.selected = true;
  return null;
}

/**
 * Sets a date, a colour or a slider, or says why not.
 * @param {HTMLInputElement} picker @param {string} text
 */
function setPicker(picker, text) {
  const before = picker.value;
  picker.value = text;
  if (!text || picker.value) return null;
  picker.value = before;
  return `is a ${picker.type} field, and needs the ISO form, as in 2030-01-31, 13:45 or 2030-01-31T13:45`;
}

/**
 * Sets a list or a picker, and returns "set". For a field that is to be typed into, returns where to click it.
 * With no selector, it says instead whether keys will go "at the caret" or "to the page".
 * @param {string | null} selector @param {string | string[]} content text, or a list's options
 */
function fill(selector, content) {
  // A widget that stands in for a list often hides the real one.
  const { field, match, name } = findField(selector, (element) => Array.isArray(content) && Element$.matches(element, "select"));
  if (!field) return match;
  if (Element$.matches(field, ":disabled, :is(input, textarea)[readonly]")) return { refusal: `${name} is disabled or read-only` };
  let fault;
  if (Element$.matches(field, "select")) fault = pick(field, [content].flat());
  else if (Array.isArray(content)) fault = "is no select, so it takes text and not values";
  else if (Element$.matches(field, "input[type=file]")) fault = "is a file input, so it takes files and not text";
  else if (Element$.matches(field, "input") && PICKERS.includes(field.type)) fault = setPicker(field, content);
  else if (Element$.matches(field, TAKES_TEXT) || field.isContentEditable === true) return selector === null ? "at the caret" : aim(selector, { purpose: "click" });
  else if (selector === null) return "to the page";
  else fault = "takes no text; use browser_click";
  if (fault) return { refusal: `${name} ${fault}` };
  field.focus();
  for (const kind of ["input", "change"]) field.dispatchEvent(new Event(kind, { bubbles: true, composed: true }));
  return "set";
}

/**
 * Selects all that a field holds, and returns whether that is anything.
 * @param {string} selector
 */
function selectAll(selector) {
  const { field, match } = findField(selector);
  if (!field) return match;
  field.focus();
  if (Element$.matches(field, TAKES_TEXT)) {
    field.select();
    return field.value !== "" || field.validity.badInput;
  }
  Node$.ownerDocument(field).getSelection().selectAllChildren(field);
  return Node$.textContent(field) !== "";
}

/**
 * Gives a field the focus. Returns its selector, or null if it is only the page that has the focus.
 * @param {string | null} selector null to leave the focus where it is
 */
function giveFocus(selector) {
  const { field, match } = findField(selector);
  if (!field) return match;
  if (selector !== null) field.focus();
  return Element$.matches(field, "html, body") || !isVisible(field) ? null : selectorFor(field);
}

/**
 * Holds the file input that a selector means, even a hidden one. If it means none, holds the element itself.
 * @param {string | null} selector null for the focus
 */
function fileTarget(selector) {
  const FILE_INPUT = "input[type=file]";
  const { field, match } = findField(selector, (element) => Element$.matches(element, FILE_INPUT));
  if (!field) return match;
  const within = selector === null ? [] : Element$.querySelectorAll(field, FILE_INPUT);
  const target = within.length === 1 ? within[0] : field;
  return { key: hold(target), isInput: Element$.matches(target, FILE_INPUT) };
}
