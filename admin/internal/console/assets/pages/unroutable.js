/** @import { Named, Page, Table, Unroutable, View } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
import { html } from "../third_party/preact.min.js";
import { exchangeSegment, inVhost, withQuery } from "../core/api.js";
import { count, rate } from "../core/format.js";
import { href, param, setParams } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { linkButton } from "../ui/controls.js";
import { emptyOnNodes } from "../ui/doubt.js";
import { badge, card, loaded, muted, pageHead } from "../ui/parts.js";
import { useVhostFilter } from "../ui/pickers.js";
import { byName, rows } from "../ui/rows.js";
import { pager, table } from "../ui/table.js";
import { chips, clientLink, code, moment, name } from "../ui/text.js";
import { endpoint } from "./bindings.js";

const pageSize = 10;

/**
 * The URL that explains a message's route.
 * @param {Named} exchange
 * @param {{ routing_key: string, headers: Table, headers_omitted?: boolean }} message
 */
export const explanationOf = ({ vhost, name }, { routing_key, headers, headers_omitted }) =>
  withQuery(href("explain"), {
    vhost,
    exchange: exchangeSegment(name),
    key: routing_key,
    headers: Object.keys(headers).length > 0 && JSON.stringify(headers),
    headers_omitted,
  });

/**
 * @param {Unroutable} x
 * @param {View} title
 */
export const unroutableCard = (x, title) =>
  card(
    {
      title,
      actions: muted(`${count(x.dropped)} dropped · ${count(x.returned)} returned · ${rate(x.rate)}`),
      flush: true,
    },
    table(
      [
        {
          label: "Routing key",
          cell: (s) => [
            code(s.routing_key),
            " ",
            chips(s.headers),
            s.headers_omitted && muted("with headers that are not shown"),
          ],
        },
        {
          label: "Publisher",
          minor: "folded",
          cell: (s) => [clientLink(s.publisher), s.publisher.user && muted([" as ", name(s.publisher.user)])],
        },
        { label: "Outcome", cell: (s) => (s.returned ? badge("info", "Returned") : badge("warn", "Dropped")) },
        { label: "Messages", number: true, minor: true, cell: (s) => count(s.count) },
        { label: "Latest", number: true, minor: "folded", cell: (s) => moment(s.last_at) },
        { label: "", cell: (s) => linkButton(explanationOf(x, s), "Why?") },
      ],
      x.samples,
      (s) => [s.routing_key, s.headers, s.returned, s.publisher],
    ),
  );

export function UnroutablePage() {
  const { vhost, several, filter } = useVhostFilter();
  const page = Number(param("page")) || 1;
  /** @type {Polled<Page<Unroutable>>} */
  const polled = usePoll(
    withQuery(inVhost("unroutable", vhost), { page, page_size: pageSize, sort: "count", sort_reverse: true }),
  );
  const title = (/** @type {Unroutable} */ x) =>
    html`${endpoint("exchange", x.vhost, x.name)}${several && muted([" in ", name(x.vhost)])}`;
  return [
    pageHead({
      title: "Unroutable messages",
      about: "Messages that matched no binding. A mandatory one is returned to its publisher; others are dropped.",
      actions: filter,
    }),
    loaded(polled, ({ items, filtered_count: total }) => [
      rows(items, byName, (x) => unroutableCard(x, title(x))),
      total === 0 &&
        card(
          {},
          emptyOnNodes(
            "circle-check",
            "Every message has found a queue",
            "If one does not, its key and its publisher show here.",
          ),
        ),
      pager({ page, size: pageSize, total, turn: (to) => setParams({ page: to }) }),
    ]),
  ];
}
