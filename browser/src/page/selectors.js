// Writing a selector that finds exactly one element, and finding elements by selector.
// `a >>> b` means `b` within the shadow root or the frame of `a`.
/* global Node$, Element$, isFrame, isVisible */
/* exported selectorFor, firstVisible */

const INTO = " >>> ";
const LONGEST_KEY = 100;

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
  return (outer ? selectorFor(outer) + INTO : "") + pathTo(element);
}

/**
 * @param {any} element
 * @returns {ParentNode[]}
 */
function rootWithin(element) {
  const root = isFrame(element) ? element.contentDocument : Element$.shadowRoot(element);
  return root ? [root] : [];
}

/**
 * The first visible match, or why there is none. A plain selector that matches nothing in the
 * document is tried in each shadow root and frame too.
 * @param {string} selector
 * @returns {{element: any, refusal?: undefined} | {element?: undefined, refusal: string, isInvalid?: boolean}}
 */
function firstVisible(selector) {
  /** @type {(roots: ParentNode[], part: string) => Element[]} */
  const query = (roots, part) => roots.flatMap((root) => [...root.querySelectorAll(part)]);
  const parts = selector.split(INTO);
  const last = String(parts.pop());
  let matches;
  try {
    let roots = parts.reduce((outer, part) => query(outer, part).flatMap(rootWithin), /** @type {ParentNode[]} */ ([document]));
    matches = query(roots, last);
    while (!matches.some(isVisible) && roots.length > 0) {
      roots = query(roots, "*").flatMap(rootWithin);
      matches = matches.concat(query(roots, last));
    }
  } catch {
    return { refusal: `${selector} is not a CSS selector; use one that a read-back lists after =>`, isInvalid: true };
  }
  const element = matches.find(isVisible);
  if (element) return { element };
  if (matches.length > 0) return { refusal: `${selector} matches only hidden elements` };
  return { refusal: `no element matches ${selector}; browser_read lists the ones there are` };
}
