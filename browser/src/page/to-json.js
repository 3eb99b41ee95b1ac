/* exported toJson */
/**
 * Runs in the page's own world. Returns the value as JSON, or `{why}` if it has none.
 * @param {any} value a promise is awaited, and a function called
 * @param {number} limit
 */
async function toJson(value, limit) {
  const settled = await (typeof value === "function" ? value() : value);
  /** @type {(key: string, item: any) => any} */
  const plain = (_key, item) => {
    if (typeof item === "bigint" || item instanceof Error || item instanceof RegExp) return String(item);
    if (item instanceof Element) return item.outerHTML.slice(0, 300);
    if (item instanceof Map) return Object.fromEntries(item);
    return item instanceof Set || item instanceof NodeList || item instanceof HTMLCollection ? [...item] : item;
  };
  try {
    return (JSON.stringify(settled, plain) ?? "undefined").slice(0, limit);
  } catch (error) {
    return { why: /circular/.test(String(error)) ? "it is cyclic (a circular structure); return only the parts that you need" : String(error) };
  }
}
