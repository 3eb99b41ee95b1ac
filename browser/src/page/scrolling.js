// The parts of a page that scroll by themselves, and so hide from a picture of the whole document.
/* global Element$, isFrame, isVisible, selectorFor, allRoots */
/* exported scrollingParts, restoreScrolling */

const MAX_SCROLLING_PARTS = 5;

/** Each part, with how far it was scrolled. @type {[Element, number][]} */
let scrolled = [];

/**
 * How many pixels of an element are out of view, down and across. Of a foreign frame that is not known.
 * @param {any} element
 */
function hiddenOf(element) {
  const inner = isFrame(element) ? element.contentDocument?.scrollingElement : element;
  if (!inner) return { down: 0, across: 1 };
  const { overflowX, overflowY } = getComputedStyle(element);
  const scrolls = (/** @type {string} */ overflow) => isFrame(element) || overflow === "auto" || overflow === "scroll";
  const beyond = (/** @type {number} */ pixels) => (pixels > 1 ? pixels : 0);
  return {
    down: scrolls(overflowY) ? beyond(Element$.scrollHeight(inner) - Element$.clientHeight(inner)) : 0,
    across: scrolls(overflowX) ? beyond(Element$.scrollWidth(inner) - Element$.clientWidth(inner)) : 0,
  };
}

/** The root hands its overflow to the viewport, and so does the body if the root has none. @param {any} element */
function scrollsAsViewport(element) {
  if (Element$.matches(element, ":root")) return true;
  return Element$.matches(element, ":root > body") && getComputedStyle(element.parentElement).overflow === "visible";
}

/**
 * The parts that hide the most, first.
 * @param {boolean} remember whether `restoreScrolling` is to bring them back to where they are now
 */
function scrollingParts(remember) {
  const parts = allRoots()
    .flatMap((root) => [...root.querySelectorAll("*")])
    .map((element) => ({ element, ...hiddenOf(element) }))
    .filter(({ element, down, across }) => down + across > 0 && isVisible(element) && !scrollsAsViewport(element))
    .sort((one, other) => other.down - one.down);
  if (remember) scrolled = parts.map(({ element }) => [element, Element$.scrollTop(element)]);
  return parts.slice(0, MAX_SCROLLING_PARTS).map(({ element, down }) => ({
    selector: selectorFor(element),
    hidden: down,
    isPane: down > 0 && Element$.clientHeight(element) >= innerHeight / 2,
  }));
}

function restoreScrolling() {
  for (const [element, top] of scrolled.splice(0)) Element$.scrollTo(element, { top, behavior: "instant" });
  return true;
}
