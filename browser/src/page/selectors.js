// Writing a selector that finds exactly one element, and finding elements by selector.
// `a >>> b` means `b` within the shadow root or the frame of `a`. `text=Words` means what shows those words.
/* global Node$, Element$, isFrame, isVisible, rootWithin, hold, brief */
/* exported setOuterPath, selectorFor, foreignFrame, firstMatch, lookFor */

const INTO = " >>> ";
const BY_TEXT = "text=";
const LONGEST_KEY = 100;

/** The selector of this world's own frame, from the top. It is empty in the main frame. */
let outerPath = "";

/** @param {string} path */
function setOuterPath(path) {
  outerPath = path;
}

/**
 * Escapes so that the result has no space, no `>` and nothing invisible: it must survive being
 * read off the end of a line, and never look like `=>` or `>>>`.
 * @param {string} text
 * @param {(character: string, index: number) => boolean} isPlain
 */
function escaped(text, isPlain) {
  const escape = (/** @type {string} */ character, /** @type {number} */ index) => {
    if (isPlain(character, index) || /[^\p{ASCII}\p{C}\p{Z}]/u.test(character)) return character;
    if (/[!-/:-=?@[-`{-~]/.test(character)) return `\\${character}`;
    return `\\${Number(character.codePointAt(0)).toString(16).padStart(6, "0")}`;
  };
  return [...text].map(escape).join("");
}

/** @param {string} text */
function identifier(text) {
  if (/^[a-z_][\w-]*$/i.test(text)) return text;
  return escaped(text, (character, index) => (index === 0 ? /[a-z_]/i : /[\w-]/).test(character));
}

/** @param {string} text */
function quoted(text) {
  return `"${escaped(text, (character) => /[!#-=?-[\]-~]/.test(character))}"`;
}

/** @param {Element} element @param {string} selector */
function isOnlyMatch(element, selector) {
  const matches = Node$.getRootNode(element).querySelectorAll(selector);
  return matches.length === 1 && matches[0] === element;
}

/**
 * By id, else by name.
 * @param {Element} element
 * @returns {string | undefined}
 */
function keyOf(element) {
  const [id, name, value] = ["id", "name", "value"].map((key) => Element$.getAttribute(element, key));
  const named = name && `${identifier(Element$.localName(element))}[name=${quoted(name)}]`;
  const isChoice = named && value && Element$.matches(element, "[type=radio], [type=checkbox], button");
  return [id && `#${identifier(id)}`, named, isChoice && `${named}[value=${quoted(value)}]`].find(
    (selector) => selector && selector.length <= LONGEST_KEY && isOnlyMatch(element, selector),
  );
}

/** @param {Element} element */
function stepTo(element) {
  const tag = Element$.localName(element);
  const isNamed = Element$.matches(element, identifier(tag));
  if (isNamed && Element$.matches(element, ":only-of-type")) return identifier(tag);
  let place = 0;
  for (let sibling = element; sibling; sibling = Element$.previousElementSibling(sibling)) {
    if (!isNamed || Element$.localName(sibling) === tag) place += 1;
  }
  return isNamed ? `${identifier(tag)}:nth-of-type(${place})` : `:nth-child(${place})`;
}

/**
 * The shortest path down to an element, within its own document or shadow root.
 * @param {Element} element
 */
function pathTo(element) {
  let path = "";
  for (let step = element; ; step = Node$.parentElement(step)) {
    const own = keyOf(step) ?? stepTo(step);
    if (isOnlyMatch(element, own + path)) return own + path;
    if (!Node$.parentElement(step)) return `${own}:not(* > *)${path}`;
    path = ` > ${own}${path}`;
  }
}

/**
 * @param {Element} element
 * @returns {string}
 */
function selectorFor(element) {
  const root = Node$.getRootNode(element);
  const outer = root === document ? null : (root.host ?? root.defaultView?.frameElement);
  const path = outer ? selectorFor(outer) : outerPath;
  return (path && path + INTO) + pathTo(element);
}

/**
 * Whether an element is a frame that is shown, and that this world cannot look into.
 * @param {any} element
 */
function isForeign(element) {
  return isFrame(element) && !element.contentDocument && isVisible(element);
}

/**
 * Names a foreign frame for the runner, which can enter it.
 * @param {any} frame
 * @param {string | null} rest what is to be looked for in it
 */
function foreignFrame(frame, rest) {
  return { key: hold(frame), selector: selectorFor(frame), address: brief(frame.src, 200), rest };
}

/**
 * An element, or why there is none. With `frames` it is missing here, and may be in one of those.
 * @typedef {{element: any, matches: number, refusal?: undefined}
 *   | {element?: undefined, matches?: undefined, refusal: string, frames?: object[], isHidden?: boolean}} Match
 */

/**
 * The element with the focus, through shadow roots and frames.
 * @returns {Match}
 */
function focused() {
  let element = document.activeElement ?? document.documentElement;
  for (let inner; (inner = /** @type {any} */ (rootWithin(element)[0])?.activeElement); ) element = inner;
  if (isForeign(element)) return { refusal: "the frame with the focus cannot be read", frames: [foreignFrame(element, null)] };
  return { element, matches: 1 };
}

/**
 * The innermost elements that hold some words, in any case. Those that hold nothing else come first.
 * @param {ParentNode} root
 * @param {string} words
 */
function holding(root, words) {
  const plain = (/** @type {string} */ text) => text.replace(/\s+/g, " ").trim().toLowerCase();
  const wanted = plain(words.replace(/^(["'])(.*)\1$/s, "$2"));
  const textOf = (/** @type {Element} */ element) => plain(Node$.textContent(element));
  const holds = (/** @type {Element} */ element) => textOf(element).includes(wanted);
  const isInnermost = (/** @type {Element} */ element) => holds(element) && ![...Element$.children(element)].some(holds);
  const found = [...root.querySelectorAll(":not(script, style, title)")].filter(isInnermost);
  return [...found.filter((element) => textOf(element) === wanted), ...found.filter((element) => textOf(element) !== wanted)];
}

/**
 * The first match that is visible, or else the first that `isAlsoFit`. A selector that matches nothing visible in the
 * document is tried in each shadow root and frame too. Null stands for the focus.
 * @param {string | null} selector
 * @param {(element: any) => boolean} isAlsoFit
 * @returns {Match}
 */
function firstMatch(selector, isAlsoFit = () => false) {
  if (selector === null) return focused();
  /** @type {(roots: ParentNode[], part: string) => Element[]} */
  const query = (roots, part) => roots.flatMap((root) => (part.startsWith(BY_TEXT) ? holding(root, part.slice(BY_TEXT.length)) : [...root.querySelectorAll(part)]));
  /** @type {[Element, string][]} */
  const frames = [];
  /** @type {(elements: Element[], rest: string) => ParentNode[]} */
  const enter = (elements, rest) => {
    for (const frame of elements.filter(isForeign)) frames.push([frame, rest]);
    return elements.flatMap(rootWithin);
  };
  const parts = selector.split(INTO);
  const last = parts[parts.length - 1];
  let matches;
  try {
    let roots = /** @type {ParentNode[]} */ ([document]);
    for (let next = 1; next < parts.length; next += 1) roots = enter(query(roots, parts[next - 1]), parts.slice(next).join(INTO));
    matches = query(roots, last);
    while (!matches.some(isVisible) && roots.length > 0) {
      roots = enter(query(roots, "*"), last);
      matches = matches.concat(query(roots, last));
    }
  } catch {
    return { refusal: `${selector} is not a CSS selector; use one that a read-back lists after =>, or text= and the words that the element shows` };
  }
  const element = matches.find(isVisible) ?? matches.find(isAlsoFit);
  if (element) return { element, matches: matches.length };
  const isHidden = matches.length > 0;
  const refusal = isHidden ? `${selector} matches only hidden elements; first hover over or click what shows it` : `no element matches ${selector}; browser_read lists the ones there are`;
  return { refusal, isHidden, frames: frames.map(([frame, rest]) => foreignFrame(frame, rest)) };
}

/**
 * Returns true if there is a match.
 * @param {string} selector @param {{mayBeHidden?: boolean}} how
 */
function lookFor(selector, { mayBeHidden = false }) {
  const match = firstMatch(selector, () => mayBeHidden);
  return match.element ? true : match;
}
