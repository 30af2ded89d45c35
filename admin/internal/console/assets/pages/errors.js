/** @import { Refusal } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
import { html } from "../third_party/preact.min.js";
import { inVhost, withQuery } from "../core/api.js";
import { plural, quote } from "../core/format.js";
import { href, param, setParams } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { argumentTimes, timeInWords } from "../core/times.js";
import { linkButton } from "../ui/controls.js";
import { emptyOnNodes } from "../ui/doubt.js";
import { badge, card, empty, loaded, muted, notice, pageHead, sentence } from "../ui/parts.js";
import { useVhostFilter } from "../ui/pickers.js";
import { rows } from "../ui/rows.js";
import { shows } from "../ui/search.js";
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
const entry = ({ kind, code: number, code_name, reason, client, vhost, node, count, last_at, differences }) => html`
  <li>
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

/** @param {Refusal[]} refusals */
const refusalList = (refusals) =>
  html`<ul class="refusals">${rows(refusals, (r) => [r.node, r.first_at, r.reason], entry)}</ul>`;

/**
 * What is left of a connection that has closed: its errors, and the way to its client's other connections.
 * @param {{ connection: string }} props
 */
export function ClosedConnection({ connection }) {
  /** @type {Polled<Refusal[]>} */
  const { data: all = [] } = usePoll("errors");
  const own = all.filter(({ client }) => client.connection === connection);
  const client = own[0]?.client.client_name;
  const search = client || own[0]?.client.user;
  const onward = search ? `Connections of ${client ? "" : "user "}${quote(search)}` : "All connections";
  return [
    pageHead({
      parent: ["Connections", href("connections")],
      title: name(client || connection),
      about: client && name(connection),
    }),
    notice(
      "info",
      "This connection has closed.",
      "Its client may have connected again.",
      linkButton(withQuery(href("connections"), { q: search }), onward),
    ),
    own.length > 0 && card({ title: "Its errors", flush: true }, refusalList(own)),
  ];
}

export function Errors() {
  const { vhost, filter } = useVhostFilter();
  /** @type {Polled<Refusal[]>} */
  const polled = usePoll(inVhost("errors", vhost));
  const text = param("q");
  const box = useSearchBox("Search errors", text, (q) => setParams({ q }));
  // A client's address is in its link, and is worth finding too.
  const matches = (/** @type {Refusal} */ r) => shows([entry(r), ` ${Object.values(r.client).join(" ")}`], text);

  return [
    pageHead({ title: "Recent errors", about: "What any node has refused a client, newest first." }),
    card(
      { flush: true },
      html`<div class="toolbar">${box}${filter}</div>`,
      loaded(polled, (all) => {
        const found = all.filter(matches);
        if (found.length) return refusalList(found);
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
