// The editor of field tables: arguments, headers and the definitions of policies.
/** @import { KnownArgument, Table, Value } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
import { html, useLayoutEffect, useRef, useState } from "../third_party/preact.min.js";
import { bytes, duration, quote } from "../core/format.js";
import { isJSON, parse, toText } from "../core/json.js";
import { usePoll } from "../core/poll.js";
import { button, input, select } from "./controls.js";

/**
 * What the known arguments are for, by their names in a policy. Their types and units come from the node.
 * @type {Record<string, string | undefined>}
 */
const purposes = {
  "message-ttl": "A message expires after this long",
  expires: "The queue is deleted when unused for this long",
  "max-length": "The most ready messages",
  "max-length-bytes": "The most bytes in ready messages",
  overflow: "What happens at a length limit",
  "dead-letter-exchange": "Where rejected and expired messages go",
  "dead-letter-routing-key": "The key that dead letters get",
  "delivery-limit": "How often a message may come back",
  "max-priority": "The highest priority",
  "single-active-consumer": "One consumer at a time gets everything",
  "consumer-timeout": "How long a delivery may stay unacked",
  "delayed-retry-type": "Which requeued messages wait first",
  "delayed-retry-min": "The wait before the first retry",
  "delayed-retry-max": "The longest wait before a retry",
  "delayed-retry-backoff": "How the wait grows",
  "deduplication-window": "How long a message's key is remembered",
  "message-deduplication": "Drops a message whose key is in the queue",
  "ordered-by": "One message at a time for each routing-key, correlation-id, group-id or header:NAME",
  retain: "How long settled messages are kept for traces and rewinds, as in 24h or 7D",
  "retain-bytes": "The most bytes in retained messages",
  "quorum-initial-group-size": "The number of copies",
  "initial-cluster-size": "The number of copies",
  "target-group-size": "The least number of copies",
  "queue-leader-locator": "Which node leads at first",
  "max-age": "Older messages are dropped, as in 7D or 12h",
  "stream-max-segment-size-bytes": "The size of the pages that retention drops",
  "alternate-exchange": "Gets what no binding matches",
  "federation-upstream": "Gets messages from the upstream of this name",
  "federation-upstream-set": "Gets messages from the upstreams of this set, or from all",
  "federation-upstream-pattern": "Gets messages from the upstreams whose names match",
  "delayed-type": "How the exchange routes",
  "hash-header": "The header to hash in place of the key",
  "hash-property": "The property to hash in place of the key",
};

/** @param {string} name */
const purposeOf = (name) => purposes[name.replace(/^x-/, "")];

/** @typedef {{ id: number, name: string, type: string, value: string }} Row */

let rowsMade = 0;

/**
 * @param {string} name
 * @param {Value} value
 * @returns {Row}
 */
function newRow(name, value) {
  const type = ["string", "number", "boolean"].find((simple) => typeof value === simple) ?? "JSON";
  return { id: rowsMade++, name, type, value: toText(value) };
}

/** @param {KnownArgument} known */
const typeOf = ({ type }) => (type === "integer" ? "number" : type === "boolean" ? type : "string");

/**
 * @param {KnownArgument} known
 * @param {string} value
 */
function inWords({ unit }, value) {
  if (!/^\d{4,15}$/.test(value)) return "";
  if (unit === "milliseconds") return `: ${duration(Number(value))}`;
  return unit === "bytes" ? `: ${bytes(Number(value))}` : "";
}

/**
 * In a closed list, an arrow key would choose the first entry on its way to the others.
 * @param {KeyboardEvent & { currentTarget: HTMLSelectElement }} event
 */
function openOnArrow(event) {
  if (event.key !== "ArrowDown" || !event.currentTarget.showPicker) return;
  event.preventDefault();
  event.currentTarget.showPicker();
}

/**
 * @typedef {object} Editor
 * @property {string} name under which readTable finds it in the form
 * @property {string} label
 * @property {string} noun for one entry
 * @property {Table} [initial]
 * @property {"queue" | "exchange" | "policy"} [offer] the known arguments to offer
 * @property {(known: KnownArgument) => boolean} [fits] narrows them
 */

/** @param {Editor} props */
export function TableEditor({ name, label, noun, initial = {}, offer, fits = () => true }) {
  const [rows, setRows] = useState(() => Object.entries(initial).map(([key, value]) => newRow(key, value)));
  /** @type {Polled<Record<string, KnownArgument[]>>} */
  const catalogue = usePoll(Boolean(offer) && "arguments", { every: 0 });
  const known = (offer && catalogue.data?.[offer]) || [];
  const offered = known.filter((k) => fits(k) && !rows.some((row) => row.name === k.name));
  const add = (/** @type {string} */ key) => setRows([...rows, newRow(key, "")]);

  // A new row takes the focus, in the first field that there is to fill.
  const element = useRef(/** @type {HTMLFieldSetElement | null} */ (null));
  const rowsBefore = useRef(rows.length);
  useLayoutEffect(() => {
    const added = rows.length > rowsBefore.current && element.current?.querySelectorAll(".entry")[rows.length - 1];
    if (added) /** @type {HTMLElement} */ (added.querySelector("input:not([readonly]), select")).focus();
    rowsBefore.current = rows.length;
  }, [rows.length]);

  /** @param {Row} row */
  function edit(row) {
    const about = known.find((k) => k.name === row.name);
    const onInput = (/** @type {string} */ value) => setRows(rows.map((r) => (r === row ? { ...r, value } : r)));
    const value = { name: `${name}.value`, label: `Value of ${row.name || noun}`, value: row.value, onInput };
    const choices = about?.type === "boolean" ? ["true", "false"] : about?.choices;
    const types = ["string", "number", "boolean", "JSON"];
    const remove = () => setRows(rows.filter((r) => r !== row));
    return html`
      <div class="entry" key=${row.id}>
        ${input({ name: `${name}.key`, label: `Name of ${noun}`, placeholder: "Name", value: row.name, required: true, readOnly: Boolean(about) })}
        ${choices ? select(value, choices) : input({ ...value, placeholder: about ? "" : "Value" })}
        ${
          about
            ? html`<span class="unit">${about.unit}<input type="hidden" name="${name}.type" value=${typeOf(about)} /></span>`
            : select({ name: `${name}.type`, label: "Type of value", value: row.type }, types)
        }
        ${button({ label: `Remove ${row.name || noun}`, icon: "x", kind: "bare", onClick: remove })}
        ${about && html`<small>${purposeOf(about.name) ?? about.allowed}${inWords(about, row.value)}</small>`}
      </div>`;
  }

  const pick = (/** @type {{ currentTarget: HTMLSelectElement }} */ { currentTarget }) => add(currentTarget.value);
  return html`
    <fieldset ref=${element}>
      <legend>${label}</legend>
      ${rows.map(edit)}
      <div class="actions">
        ${
          offered.length > 0 &&
          html`
          <select aria-label="Add a known ${noun}" value="" onChange=${pick} onKeyDown=${openOnArrow}>
            <option value="">Add a known ${noun}…</option>
            ${offered.map((k) => html`<option value=${k.name}>${[k.name, purposeOf(k.name)].filter(Boolean).join(" · ")}</option>`)}
          </select>`
        }
        ${button({ label: offer ? "Add another" : `Add ${noun}`, icon: "plus", kind: "quiet", onClick: () => add("") })}
      </div>
    </fieldset>`;
}

/** @type {Record<string, [(text: string) => boolean, string]>} */
const checks = {
  number: [(text) => /^\s*-?\d/.test(text) && isJSON(text), "a number, in plain digits"],
  boolean: [(text) => /^\s*(true|false)\s*$/.test(text), "true or false"],
  JSON: [isJSON, "JSON"],
};

/**
 * Reads what a TableEditor holds. It throws if a value is not of its type, or a name stands twice.
 * @param {FormData} form
 * @param {string} name
 * @returns {Table}
 */
export function readTable(form, name) {
  const [keys, types, values] = ["key", "type", "value"].map((part) => form.getAll(`${name}.${part}`).map(String));
  return Object.fromEntries(
    keys.map((key, i) => {
      if (keys.indexOf(key) < i) throw new Error(`${quote(key)} is given twice.`);
      if (types[i] === "string") return [key, values[i]];
      const [valid, wanted] = checks[types[i]];
      if (!valid(values[i])) throw new Error(`${quote(key)} must be ${wanted}, not ${quote(values[i])}.`);
      return [key, /** @type {Value} */ (parse(values[i]))];
    }),
  );
}
