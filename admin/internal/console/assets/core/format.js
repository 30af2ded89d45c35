import { now } from "./clock.js";

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

/** What stands for a figure that nobody knows, which must never pass for 0. */
export const unknown = "unknown";

/** @param {number | null | undefined} n */
export const count = (n) => (n == null ? unknown : whole.format(n));

/** @param {number} n */
export const compact = (n) => short.format(n);

/** @param {number | undefined} n */
export const rate = (n) => (n == null ? unknown : `${(n < 100 ? tenths : short).format(n)}/s`);

/**
 * @param {number} n
 * @param {string} noun
 */
export const plural = (n, noun, many = `${noun}s`) => `${count(n)} ${n === 1 ? noun : many}`;

/** @param {number | undefined} n */
export function bytes(n) {
  if (n == null) return unknown;
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.max(0, Math.floor(Math.log2(n) / 10));
  return `${tenths.format(n / 1024 ** power)} ${units[power]}`;
}

const timeUnits = Object.entries({ d: 86_400_000, h: 3_600_000, min: 60_000, s: 1000 });

/**
 * Gives the two largest units: 3 h 20 min.
 * @param {number} milliseconds
 */
export function duration(milliseconds) {
  const first = timeUnits.findIndex(([, size]) => milliseconds >= size);
  if (first < 0) return `${Math.round(milliseconds)} ms`;
  const [[unit, size], next] = timeUnits.slice(first);
  const rest = next ? Math.floor((milliseconds % size) / next[1]) : 0;
  return `${Math.floor(milliseconds / size)} ${unit}${rest ? ` ${rest} ${next[0]}` : ""}`;
}

/**
 * Gives every unit, as a setting must not be rounded: 1 d 30 s.
 * @param {number} milliseconds
 */
export function exactDuration(milliseconds) {
  const parts = [];
  for (const [unit, size] of timeUnits) {
    if (milliseconds >= size) parts.push(`${Math.floor(milliseconds / size)} ${unit}`);
    milliseconds %= size;
  }
  return [...parts, ...(milliseconds ? [`${milliseconds} ms`] : [])].join(" ") || "0 s";
}

/** @param {number} time */
export function relative(time) {
  const ahead = time - now();
  if (Math.abs(ahead) < 1000) return "now";
  return ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`;
}

/** @param {string} character */
const spellOut = (character) => `‹U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}›`;

/**
 * Spells out the characters that would hide in a text or turn it around. Tabs and line breaks stay.
 * @param {string} text
 */
export const visible = (text) => text.replace(/[^\P{Cc}\t\r\n]|[\p{Bidi_Control}\u200b\u2060\ufeff]/gu, spellOut);

/** What draws nothing or passes for a space, and the mark for a space itself. */
const blanks = /(?! )[\p{Cc}\p{Z}\p{Default_Ignorable_Code_Point}\u2800␣]/gu;

/**
 * Shows a name so that no other differs from it only by what cannot be seen. A space stays only if it stands alone
 * between two words, and is otherwise marked as ␣. Other blanks are spelt out.
 * @param {string} name
 */
export const visibleName = (name) =>
  name.replace(blanks, spellOut).replace(/^ +| {2,}| $/g, (spaces) => "␣".repeat(spaces.length));

/** @param {string} name */
export const quote = (name) => `“${visibleName(name)}”`;

/** @param {string} text */
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} name */
export const exchangeLabel = (name) => name || "(default)";
