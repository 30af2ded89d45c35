/** @import { Refusal } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
import { html } from "../third_party/preact.min.js";
import { inVhost } from "../core/api.js";
import { plural, quote } from "../core/format.js";
import { param, setParams } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { argumentTimes, timeInWords } from "../core/times.js";
import { emptyOnNodes } from "../ui/doubt.js";
import { badge, card, empty, loaded, muted, pageHead, sentence } from "../ui/parts.js";
import { useVhostFilter } from "../ui/pickers.js";
import { table, useSearchBox } from "../ui/table.js";
import { clientLink, code, moment, name } from "../ui/text.js";

/**
 * It keeps a time's number beside its words, since that is what stands in the client's code.
 * @param {string} setting
 * @param {{ value: string, type: string } | null} declared
 */
function value(setting, declared) {
  if (!declared) return muted("not set");
  const time = timeInWords(argumentTimes, setting, declared.value);
  return [code(declared.value), time && ` (${time})`, " ", muted(declared.type)];
}

/** @type {Record<string, string | undefined>} */
const labels = { login: "Login refused", definitions: "Definitions differ" };

/** @param {Refusal} refusal */
const entry = ({
  kind,
  code: number,
  code_name,
  reason,
  client,
  vhost,
  node,
  count,
  first_at,
  last_at,
  differences,
}) => html`
  <li key=${`${node} ${first_at} ${reason}`}>
    <div class="refusal-head">
      ${badge(kind === "login" ? "bad" : "warn", labels[kind] ?? `${number} ${code_name}`)}
      <strong>${clientLink(client)}</strong>
      <span class="muted">${client.user && ["as ", name(client.user), " "]}${vhost && ["in ", name(vhost), " "]}on ${name(node)}</span>
      <span class="muted when">${count > 1 && `${plural(count, "time")}, last `}${moment(last_at)}</span>
    </div>
    <p>${sentence(reason)}</p>
    ${
      differences?.length
        ? table(
            [
              { label: "Setting", cell: (d) => [name(d.name), d.ignored && muted(" (no reason to refuse)")] },
              {
                label: kind === "definitions" ? "The file has" : "The client asked for",
                cell: (d) => value(d.name, d.received),
              },
              { label: "It was declared with", cell: (d) => value(d.name, d.current) },
            ],
            differences,
            (d) => d.name,
          )
        : null
    }
  </li>`;

export function Errors() {
  const { vhost, filter } = useVhostFilter();
  /** @type {Polled<Refusal[]>} */
  const polled = usePoll(inVhost("errors", vhost));
  const text = param("q");
  const box = useSearchBox("Search errors", text, (q) => setParams({ q }));
  const matches = (/** @type {Refusal} */ r) =>
    [r.code, r.code_name, r.kind, r.reason, ...Object.values(r.client)]
      .join("\n")
      .toLowerCase()
      .includes(text.toLowerCase());

  return [
    pageHead({ title: "Recent errors", about: "What any node has refused a client, newest first." }),
    card(
      { flush: true },
      html`<div class="toolbar">${box}${filter}</div>`,
      loaded(polled, (all) => {
        const found = all.filter(matches);
        if (found.length) return html`<ul class="refusals">${found.map(entry)}</ul>`;
        if (text) return empty("search", `No errors match ${quote(text)}`);
        return emptyOnNodes(
          "circle-check",
          "No recent errors",
          "Refused logins, missing rights and conflicting declarations show here.",
        );
      }),
    ),
  ];
}
