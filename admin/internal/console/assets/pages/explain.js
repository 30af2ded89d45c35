/** @import { Explanation, Step, Table, View } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
import { h, html, useState } from "../third_party/preact.min.js";
import { asFailure, at, refresh, withQuery } from "../core/api.js";
import { plural } from "../core/format.js";
import { isJSON, parse } from "../core/json.js";
import { go, href, param } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { lacks } from "../core/rights.js";
import { TableEditor, readTable } from "../ui/arguments.js";
import { field, fieldRow, input, submitting, textOf } from "../ui/controls.js";
import { badge, card, empty, icon, loaded, muted, notice, pageHead, sentence } from "../ui/parts.js";
import { NameInput, preferredVhost, useVhosts, vhostField } from "../ui/pickers.js";
import { condition, endpoint } from "./bindings.js";

export function Explain() {
  const vhosts = useVhosts();
  const [vhost, exchange, key] = [preferredVhost(vhosts), param("exchange"), param("key")];
  const headers = /** @type {Table} */ ((isJSON(param("headers")) && parse(param("headers"))) || {});
  const omitted = Boolean(param("headers_omitted")) && omittedHeaders(vhost, exchange);
  /** @type {Polled<Explanation>} */
  const polled = usePoll(Boolean(exchange) && at`exchanges/${vhost}/${exchange}/explain`, {
    every: 0,
    body: { routing_key: key, headers },
  });
  return [
    pageHead({ title: "Explain a route", about: "Where a message would go, and why. Nothing is published." }),
    h(Question, {
      key: [vhost, exchange, key, param("headers")].join("\n"),
      vhosts,
      vhost,
      exchange,
      routingKey: key,
      headers,
    }),
    exchange
      ? loaded(polled, (explanation) => answer(vhost, explanation, omitted))
      : empty(
          "route",
          "Name an exchange and a key",
          "You get the queues that the message reaches or, if there are none, the bindings that came nearest.",
        ),
  ];
}

/** @param {{ vhosts: string[], vhost: string, exchange: string, routingKey: string, headers: Table }} props */
function Question({ vhosts, vhost: first, exchange, routingKey, headers }) {
  const [vhost, setVhost] = useState(first);
  const [mistake, setMistake] = useState("");

  /** @param {FormData} form */
  function submit(form) {
    try {
      const table = readTable(form, "headers");
      const asked = { exchange: textOf(form, "exchange") || "amq.default", key: textOf(form, "key") };
      go(
        withQuery(href("explain"), {
          vhost,
          ...asked,
          headers: Object.keys(table).length > 0 && JSON.stringify(table),
        }),
      );
      setMistake("");
      refresh();
    } catch (thrown) {
      setMistake(asFailure(thrown).message);
    }
  }

  return html`
    <form class="card padded question" onSubmit=${submitting(submit)}>
      ${fieldRow(
        vhosts.length > 1 && vhostField(vhosts, setVhost),
        field(
          "Exchange",
          h(NameInput, { name: "exchange", value: exchange, list: "exchanges", vhost, placeholder: "amq.default" }),
        ),
        field("Routing key", input({ name: "key", value: routingKey })),
      )}
      ${h(TableEditor, { name: "headers", label: "Headers", noun: "header", initial: headers })}
      <button class="button primary">Explain</button>
      ${mistake && notice("bad", mistake)}
    </form>`;
}

/**
 * @param {string} vhost
 * @param {Step} step
 * @param {boolean} [missed]
 */
const hop = (vhost, step, missed) => html`
  <span class="hop ${missed ? "missed" : ""}">
    ${step.via === "alternate" ? muted("alternate exchange") : condition(step)}${icon(missed ? "x" : "arrow-right")}
  </span>
  ${endpoint(step.destination_type, vhost, step.destination)}`;

/**
 * Says why a sample of an unroutable message came without its headers.
 * @param {string} vhost
 * @param {string} exchange
 */
function omittedHeaders(vhost, exchange) {
  const refusal = lacks("read", { vhost, name: exchange });
  const cause = refusal ?? "They were too large to keep.";
  const detail = `${cause} What follows goes by the routing key alone. If you know the headers, enter them above.`;
  return notice("warn", `The message's headers are ${refusal ? "hidden from you" : "not known"}.`, detail);
}

/**
 * @param {string} vhost
 * @param {Explanation} explanation
 * @param {View} omitted stands for the summary if the message had headers that the question lacks
 */
function answer(vhost, { routed, summary, queues, queue_count, exchanges, truncated }, omitted) {
  const undecided = (/** @type {Step} */ miss) => Boolean(omitted) && Object.keys(miss.arguments).length > 0;
  const reached = queues.map(
    ({ path, delayed }) => html`
      <li>
        <div class="route">
          ${path[0] && endpoint("exchange", vhost, path[0].source)}${path.map((step) => hop(vhost, step))}
          ${delayed && badge("info", "Delayed")}
        </div>
      </li>`,
  );
  const deadEnds = exchanges
    .filter((x) => x.matched_count === 0 || x.note)
    .map(({ name, type, binding_count, misses, note }) =>
      card(
        {
          title: endpoint("exchange", vhost, name),
          actions: muted(`${type} · ${plural(binding_count, "binding")}`),
          flush: true,
        },
        html`
          <ul class="routes">
            ${note && html`<li>${sentence(note)}</li>`}
            ${!misses?.length && !note && html`<li>It has no binding that could match.</li>`}
            ${misses?.map(
              (miss, i) => html`
                <li>
                  <div class="route">${hop(vhost, miss, true)}${i === 0 && misses.length > 1 && !undecided(miss) && badge("warn", "Nearest")}</div>
                  <p>${undecided(miss) ? "This binding goes by the headers." : sentence(miss.why)}</p>
                </li>`,
            )}
          </ul>`,
      ),
    );
  return [
    omitted ||
      notice(routed ? "good" : "warn", sentence(summary), truncated && "There are more routes than can be shown."),
    routed &&
      card({ title: `Reaches ${plural(queue_count, "queue")}`, flush: true }, html`<ul class="routes">${reached}</ul>`),
    deadEnds,
  ];
}
