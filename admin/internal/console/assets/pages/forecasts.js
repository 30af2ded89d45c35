// What a change would touch besides the thing that it names.
/** @import { PolicyForecast, PolicyTarget } from "../core/types" */
/** @import { Forecast } from "../ui/dialog.js" */
import { html } from "../third_party/preact.min.js";
import { read, request } from "../core/api.js";
import { count, plural, quote } from "../core/format.js";
import { live } from "../ui/dialog.js";
import { muted, notice, sentence } from "../ui/parts.js";
import { name as nameOf } from "../ui/text.js";

const namedExchanges = 5;

/**
 * Warns of the auto-delete exchanges that go with a queue, an exchange or a binding.
 * @param {string} path
 */
export const autoDeletes = (path) =>
  live(`${path}/auto-deletes`, (/** @type {{ exchanges: string[] } | undefined} */ answer) => {
    if (!answer) return muted(" An auto-delete exchange that loses its last binding goes too.");
    const { exchanges } = answer;
    if (!exchanges.length) return null;
    const rest = exchanges.length - namedExchanges;
    const names =
      exchanges.slice(0, namedExchanges).map(quote).join(", ") + (rest > 0 ? ` and ${count(rest)} more` : "");
    const [noun, loses] = exchanges.length > 1 ? ["exchanges", "lose their"] : ["exchange", "loses its"];
    return [" ", html`<strong>It also deletes the auto-delete ${noun} ${names}</strong>, which ${loses} last binding.`];
  });

/**
 * A dry run of setting or deleting a policy.
 * @param {{ kind: string, name: string, path: string }} policy
 * @param {object} change
 * @param {string} verb
 * @returns {Promise<Forecast>}
 */
export async function forecastPolicy({ kind, name, path }, change, verb) {
  /** @type {PolicyForecast} */
  const forecast = await read(await request("POST", `${path}/dry-run`, { body: change }));
  const { summary, queues, exchanges, queue_count, exchange_count, queues_with_warnings, messages_dropped } = forecast;
  const unlisted = queue_count + exchange_count - queues.length - exchanges.length;

  /** @type {(target: PolicyTarget, about: string) => import("../core/types").View} */
  const row = ({ name: target, policy_after: after, warnings = [] }, about) => html`
    <li>
      <strong>${nameOf(target)}</strong>
      ${" "}${muted(after === name ? about : `${about}, would have ${after === null ? `no ${kind}` : quote(after)}`)}
      ${warnings.length > 0 && html`<div>${sentence(warnings.join(" "))}</div>`}
    </li>`;
  const list = html`
    <ul class="forecast" aria-label="What it touches">
      ${queues.map((q) => row(q, q.messages === undefined ? "depth unknown" : plural(q.messages, "message")))}
      ${exchanges.map((x) => row(x, "exchange"))}
      ${unlisted > 0 && html`<li>${muted(`and ${count(unlisted)} more`)}</li>`}
    </ul>`;
  return {
    view: [
      notice(messages_dropped ? "bad" : queues_with_warnings ? "warn" : "plain", summary),
      queue_count + exchange_count > 0 && list,
    ],
    confirm: messages_dropped ? `${verb} and drop ${plural(messages_dropped, "message")}` : `${verb} ${kind}`,
    danger: messages_dropped > 0,
  };
}
