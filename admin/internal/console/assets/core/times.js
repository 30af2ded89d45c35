// The fields of tables that hold times as bare numbers, and how each is read.
/** @import { Value } from "./types" */
import { exactDuration } from "./format.js";

/** @typedef {Map<string, (n: number) => string | undefined>} TimeFields by their names */

/** @param {number} n */
const seconds = (n) => exactDuration(1000 * n);

/**
 * A time since 1970. AMQP counts seconds, but many publishers give milliseconds, and their sizes tell them apart.
 * A number that is neither, for any year from 2001 to 2286, stays a number.
 * @param {number} n
 */
function date(n) {
  const milliseconds = [n, 1000 * n].find((time) => time >= 1e12 && time < 1e13);
  return milliseconds ? new Date(milliseconds).toLocaleString() : undefined;
}

/** @type {(read: (n: number) => string | undefined, names: string[]) => TimeFields} */
const all = (read, names) => new Map(names.map((name) => [name, read]));

/** A policy has them by these names, and an argument with x- in front. */
const spans = [
  "message-ttl",
  "expires",
  "consumer-timeout",
  "delayed-retry-min",
  "delayed-retry-max",
  "deduplication-window",
  "cache-ttl",
];

/** Among arguments and headers, only the broker's own names have a known meaning. */
export const argumentTimes = new Map([
  ...all(
    exactDuration,
    [...spans, "delay"].map((name) => `x-${name}`),
  ),
  ...all(date, ["x-deliver-at", "x-opt-delivery-time", "x-shovelled-timestamp", "timestamp_in_ms"]),
]);

export const propertyTimes = new Map([...all(exactDuration, ["expiration"]), ...all(date, ["timestamp"])]);

/** Those of an entry of the header x-death. */
export const deathTimes = new Map([...all(exactDuration, ["original-expiration"]), ...all(date, ["time"])]);

/** Those of policies and links. */
export const settingTimes = new Map([...all(exactDuration, spans), ...all(seconds, ["reconnect-delay"])]);

export const auditTimes = new Map([
  ...argumentTimes,
  ...settingTimes,
  ...all((n) => (n ? date(n) : "none"), ["since", "until", "complete_at"]),
]);

/**
 * Reads a field as a time, if it is one. Some are numbers in strings, as a message's expiration is.
 * @param {TimeFields} known
 * @param {string} name
 * @param {Value} value
 */
export function timeInWords(known, name, value) {
  const isCount = (typeof value === "number" || typeof value === "string") && /^\d{1,13}$/.test(String(value));
  return isCount ? known.get(name)?.(Number(value)) : undefined;
}
