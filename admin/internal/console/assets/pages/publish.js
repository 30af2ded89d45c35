/** @import { Named, Receipt, Table } from "../core/types" */
import { h, html } from "../third_party/preact.min.js";
import { at, exchangeSegment, read, request, withQuery } from "../core/api.js";
import { exchangeLabel, plural, quote } from "../core/format.js";
import { href } from "../core/location.js";
import { TableEditor, readTable } from "../ui/arguments.js";
import { checkbox, field, fieldRow, input, linkButton, textOf, textarea } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { notice } from "../ui/parts.js";
import { explanationOf } from "./unroutable.js";

/** Properties that are text, in rows of two: the name, the label and an example. */
const textProperties = [
  [
    ["content_type", "Content type", "application/json"],
    ["type", "Type"],
  ],
  [
    ["message_id", "Message ID"],
    ["correlation_id", "Correlation ID"],
  ],
  [
    ["reply_to", "Reply to"],
    ["expiration", "Expiration, in milliseconds"],
  ],
];

/** @param {FormData} form */
function readProperties(form) {
  const given = textProperties.flat().filter(([name]) => form.get(name));
  /** @type {Table} */
  const properties = Object.fromEntries(given.map(([name]) => [name, textOf(form, name)]));
  if (form.get("priority")) properties.priority = Number(form.get("priority"));
  return properties;
}

/** @param {Receipt} receipt of a message that was routed */
function confirmation({ queue_count = 0, duplicate_in: certain, maybe_duplicate_in: possible = [] }) {
  const queues = (/** @type {string[]} */ names) => names.map(quote).join(", ");
  if (!certain) return notice("info", "Confirmed.", "Whether a queue dropped it as a duplicate is unknown.");
  if (!certain.length && !possible.length)
    return notice("good", "Published.", "Every queue that it reached has confirmed it.");
  const others = queue_count - certain.length - possible.length;
  const details = [
    certain.length > 0 && `It was confirmed, and not stored in ${queues(certain)}.`,
    possible.length > 0 && `A duplicate was dropped by ${queues(possible)} just then, among other messages.`,
    others > 0 && `${plural(others, "other queue has", "other queues have")} stored it.`,
  ];
  const headline = certain.length ? "Dropped as a duplicate." : "It may have been dropped as a duplicate.";
  return notice("warn", headline, details.filter(Boolean).join(" "));
}

/**
 * The dialog stays open, as people who test like to send another.
 * @param {Named} exchange
 * @param {string} [queue] to which the default exchange is to take it
 */
export function askToPublish(exchange, queue) {
  ask({
    title:
      queue === undefined
        ? `Publish to exchange ${quote(exchangeLabel(exchange.name))}`
        : `Publish to queue ${quote(queue)}`,
    body: html`
      ${queue === undefined && field("Routing key", input({ name: "routing_key" }))}
      ${field("Body", textarea({ name: "payload" }))}
      ${h(TableEditor, { name: "headers", label: "Headers", noun: "header" })}
      <details>
        <summary>Properties and encoding</summary>
        <div class="stack">
          ${textProperties.map((row) => fieldRow(row.map(([name, label, placeholder]) => field(label, input({ name, placeholder })))))}
          ${field("Priority", input({ name: "priority", type: "number" }))}
          ${checkbox({ name: "base64", label: "The body is Base64", help: "It is decoded, and sent as bytes." })}
        </div>
      </details>`,
    confirm: "Publish",
    async submit(form) {
      const [routing_key, headers] = [queue ?? textOf(form, "routing_key"), readTable(form, "headers")];
      const body = {
        routing_key,
        properties: { delivery_mode: 2, ...readProperties(form), ...(Object.keys(headers).length > 0 && { headers }) },
        payload: textOf(form, "payload"),
        payload_encoding: form.has("base64") ? "base64" : "string",
      };
      const path = at`exchanges/${exchange.vhost}/${exchangeSegment(exchange.name)}/publish`;
      /** @type {Receipt} */
      const receipt = await read(await request("POST", withQuery(path, { duplicates: true }), { body }));
      const { routed } = receipt;
      if (routed && "x-prepare" in headers) {
        const decide = linkButton(withQuery(href("prepared"), { vhost: exchange.vhost }), "Commit or roll back");
        return notice("good", "Prepared.", "No consumer sees it until its ID is committed.", decide);
      }
      if (routed) return confirmation(receipt);
      const why = linkButton(explanationOf(exchange, { routing_key, headers }), "Find out why");
      return notice("warn", "No queue got this message.", "It matched no binding, and was dropped.", why);
    },
  });
}
