// Telling when the page has drawn an action's result, and how long that goes on moving.
/* global Node$, hasInnerRoots, rootWithin */
/* exported render, motion, allRoots */

/** If no frame is drawn by then, none is coming. */
const FRAME_CAP_MS = 100;
/** An animation's start is the time of a frame, which may have begun before the action did. */
const CLOCK_SLACK_MS = 100;
/** What takes longer than this to vanish is a message that is meant to be read first. */
const LONGEST_FADE_MS = 1000;
const MAX_RESTYLED = 50;

/** The elements that were last added, or given another class or style. @type {Node[]} */
let restyled = [];
new MutationObserver((changes) => {
  const nodes = changes.slice(-MAX_RESTYLED).flatMap((change) => (change.type === "attributes" ? [change.target] : [...change.addedNodes]));
  restyled = restyled.concat(nodes.filter((node) => Node$.nodeType(node) === Node.ELEMENT_NODE)).slice(-MAX_RESTYLED);
}).observe(document, { subtree: true, childList: true, attributeFilter: ["class", "style"] });

/** For the action that began then, each element's first animation of each name. */
let seen = { began: 0, first: /** @type {WeakMap<Element, Map<string, Animation>>} */ (new WeakMap()) };

/**
 * The document, with its shadow roots and the frames of its origin.
 * @returns {any[]}
 */
function allRoots() {
  const roots = /** @type {ParentNode[]} */ ([document]);
  for (const root of hasInnerRoots ? roots : []) roots.push(...[...root.querySelectorAll("*")].flatMap(rootWithin));
  return roots;
}

/** Resolves once the next frame's callbacks, and the tasks queued before them, have run. */
function nextFrame() {
  return new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(true);
    requestAnimationFrame(() => port2.postMessage(null));
    setTimeout(resolve, FRAME_CAP_MS, true);
  });
}

/**
 * Whether an animation is another of its name on its element. A script that keeps starting one makes it endless.
 * @param {any} animation
 */
function isRepeat(animation) {
  const { target, pseudoElement } = animation.effect;
  const name = `${pseudoElement} ${animation.animationName ?? animation.transitionProperty ?? animation.id}`;
  const first = seen.first.get(target) ?? new Map();
  seen.first.set(target, first);
  if (!first.has(name)) first.set(name, animation);
  return first.get(name) !== animation;
}

/**
 * How long an animation has left, if the action started it and it will end. Otherwise 0.
 * @param {any} animation @param {number} age of the action
 */
function timeLeft(animation, age) {
  const { effect, timeline, startTime, currentTime, playbackRate } = animation;
  // One that follows scrolling counts in percent.
  if (animation.playState !== "running" || !effect?.target || typeof currentTime !== "number") return 0;
  if (startTime !== null && playbackRate > 0 && timeline.currentTime - startTime > age + CLOCK_SLACK_MS) return 0;
  const left = ((playbackRate > 0 ? effect.getComputedTiming().endTime : 0) - currentTime) / playbackRate;
  if (!Number.isFinite(left) || isRepeat(animation)) return 0;
  const end = effect.getKeyframes().at(-1);
  return left > LONGEST_FADE_MS && (end?.opacity === "0" || end?.visibility === "hidden") ? 0 : left;
}

/**
 * What the action has set moving.
 * @param {number} began when it did, by the clock
 * @param {number} capMs an animation that ends later than this is not waited for
 */
function motion(began, capMs) {
  if (seen.began !== began) seen = { began, first: new WeakMap() };
  const times = allRoots().flatMap((root) => root.getAnimations()).map((animation) => timeLeft(animation, Date.now() - began));
  const endsInMs = Math.ceil(times.reduce((longest, left) => (left <= capMs ? Math.max(longest, left) : longest), 0));
  return { endsInMs, outlasts: times.some((left) => left > capMs), isClosing: window.closed };
}

/** @param {any} element */
function hasTransition(element) {
  const { transitionDuration, transitionDelay } = getComputedStyle(element);
  return /[1-9]/.test(transitionDuration + transitionDelay);
}

/**
 * Lets the page draw, and then answers as `motion` does.
 * @param {number | null} began null only to draw
 * @param {number} capMs
 */
async function render(began, capMs) {
  if (!window.closed) await nextFrame();
  if (began === null) return {};
  const now = motion(began, capMs);
  const mayBegin = restyled.splice(0).some(hasTransition);
  if (now.endsInMs > 0 || now.isClosing || !mayBegin) return now;
  // Frameworks draw a transition's first state, and set it off two frames later.
  await nextFrame();
  await nextFrame();
  return motion(began, capMs);
}
