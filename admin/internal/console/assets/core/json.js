/** @import { Value } from "./types" */

/**
 * Parses JSON, and keeps the digits of an integer that a number would round. JSON.stringify writes them back.
 * @param {string} text
 * @returns {unknown}
 */
export function parse(text) {
  return JSON.parse(text, keepDigits);
}

/**
 * @param {string} _
 * @param {unknown} value
 * @param {{ source?: string }} [context]
 */
function keepDigits(_, value, context) {
  const rounded = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return rounded && context?.source ? JSON.rawJSON(context.source) : value;
}

/** @param {Value} value */
export const toText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/**
 * @param {Value} value
 * @returns {value is import("./types").Table}
 */
export const isTable = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON?.(value);

/** @param {string} text */
export function isJSON(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Deeper levels are not indented further, or a body of brackets would grow with the square of its length. */
const maxIndent = 24;

/**
 * Indents valid JSON. It works on the text, so every number, escape and repeated key stays as it was sent.
 * @param {string} text
 * @returns {{ kind: "key" | "string" | "literal" | "mark", text: string }[]}
 */
export function layOut(text) {
  const tokens = text.match(/"(?:[^"\\]+|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g) ?? [];
  let depth = 0;
  const newLine = (/** @type {number} */ change) => "\n" + "  ".repeat(Math.min((depth += change), maxIndent));
  return tokens.map((token, i) => {
    if (token === "{" || token === "[") return { kind: "mark", text: token + newLine(1) };
    if (token === "}" || token === "]") return { kind: "mark", text: newLine(-1) + token };
    if (token === ",") return { kind: "mark", text: token + newLine(0) };
    if (token === ":") return { kind: "mark", text: ": " };
    if (token.startsWith('"')) return { kind: tokens[i + 1] === ":" ? "key" : "string", text: token };
    return { kind: "literal", text: token };
  });
}
