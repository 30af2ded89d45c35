/** @import { Link, LinkEnd, LinkParameter, View } from "../core/types" */
/** @import { Tone } from "../ui/parts.js" */
/** @import { Column } from "../ui/table.js" */
import { h, html } from "../third_party/preact.min.js";
import { at, inVhost, request, withQuery } from "../core/api.js";
import { now } from "../core/clock.js";
import { capitalize, count, duration, quote, unknown, visibleName } from "../core/format.js";
import { href, param, setParams } from "../core/location.js";
import { is, lacksTag } from "../core/rights.js";
import { settingTimes } from "../core/times.js";
import { button, segments } from "../ui/controls.js";
import { ask, askToDelete } from "../ui/dialog.js";
import { stateBadge } from "../ui/doubt.js";
import { badge, empty, muted, pageHead, sentence } from "../ui/parts.js";
import { useVhostFilter } from "../ui/pickers.js";
import { byName } from "../ui/rows.js";
import { useList } from "../ui/table.js";
import { chips, code, countCell, linkTo, moment, name, twoLines } from "../ui/text.js";
import { askForLink, askToEditLink, fieldText, parameterPath, shovelForm, upstreamForm } from "./linkforms.js";

/** @type {Record<Link["state"], Tone>} */
export const linkTones = {
  running: "good",
  starting: "info",
  waiting: "warn",
  down: "bad",
  unknown: "bad",
  paused: "plain",
  finished: "plain",
};

/**
 * What each kind is called, and the parameter that defines it.
 * @type {Record<Link["kind"], { label: string, component: string, noun: string }>}
 */
export const linkKinds = {
  shovel: { label: "shovel", ...shovelForm },
  "federated-exchange": { label: "federated exchange", ...upstreamForm },
  "federated-queue": { label: "federated queue", ...upstreamForm },
  standby: { label: "standby", component: "standby", noun: "standby" },
};

/**
 * The URL of the list, searched for a link's name.
 * @param {Link} link
 */
export const hrefOfLink = (link) => withQuery(href("links"), { vhost: link.vhost, q: link.name });

/** @param {LinkEnd} end */
function endCell({ host, vhost, queue, exchange }) {
  const [kind, named] = queue ? /** @type {const} */ (["queue", queue]) : /** @type {const} */ (["exchange", exchange]);
  const what = !named ? ["vhost ", name(vhost)] : host ? name(named) : linkTo(kind, vhost, named);
  return twoLines(what, [named && [`${kind} in `, name(vhost), " "], host ? ["at ", name(host)] : "here"]);
}

/** @param {Link} link */
function stateCell({ state, reason, since, last_error, last_error_at }) {
  const earlier = last_error && last_error !== reason && last_error_at;
  return html`
    <div>${stateBadge(linkTones[state], capitalize(state))} ${since && html`<span class="muted small">for ${duration(Math.max(1000, now() - since))}</span>`}</div>
    ${reason && html`<div class="small reason">${sentence(reason)}</div>`}
    ${earlier && html`<div class="muted small reason">Last failed ${moment(earlier)}: ${sentence(last_error)}</div>`}`;
}

/** @param {Link} link */
function lagCell({ state, lag_messages, lag_seconds }) {
  if (lag_messages == null) return muted(state === "paused" || state === "finished" ? "" : unknown);
  return twoLines(countCell(lag_messages), lag_seconds ? duration(1000 * lag_seconds) : "");
}

/**
 * @param {{ component: string, noun: string }} kind
 * @param {{ vhost: string, name: string }} parameter
 * @param {boolean} paused
 */
function pauseButton({ component, noun }, parameter, paused) {
  const verb = paused ? "Start" : "Pause";
  const effect = paused
    ? "It will act with your rights. Make sure that no other broker runs the same link."
    : "Messages wait at the source until it is started again.";
  const onClick = () =>
    ask({
      title: `${verb} ${noun} ${quote(parameter.name)}?`,
      body: html`<p>${effect} ${component === upstreamForm.component && "This holds for all the links of the upstream."}</p>`,
      confirm: `${verb} ${noun}`,
      async submit() {
        await request(paused ? "DELETE" : "PUT", `${parameterPath(component, parameter)}/paused`);
        return `${paused ? "Started" : "Paused"} ${noun} ${quote(parameter.name)}.`;
      },
    });
  const forbidden = lacksTag("policymaker");
  return button({
    label: `${verb} ${visibleName(parameter.name)}`,
    icon: paused ? "play" : "pause",
    kind: "bare",
    forbidden,
    onClick,
  });
}

/** @param {Link} link */
function restartButton(link) {
  const onClick = () =>
    ask({
      title: `Restart link ${quote(link.name)}?`,
      body: html`<p>It closes its connections, and connects again at once.</p>`,
      confirm: "Restart link",
      async submit() {
        await request("POST", at`links/${link.vhost}/${link.id}/restart`);
        return `Restarted link ${quote(link.name)}.`;
      },
    });
  const forbidden = lacksTag("policymaker") ?? (link.state === "paused" ? "It is paused." : undefined);
  return button({ label: `Restart ${visibleName(link.name)}`, icon: "refresh-cw", kind: "bare", forbidden, onClick });
}

/**
 * @param {import("./linkforms.js").Form} form
 * @param {{ vhost: string, name: string }} parameter
 * @param {string} loses
 */
function changeButtons(form, parameter, loses) {
  const forbidden = lacksTag("policymaker");
  const remove = () =>
    askToDelete({ kind: form.noun, name: parameter.name, path: parameterPath(form.component, parameter), loses });
  const edit = () => askToEditLink(form, parameter);
  return [
    button({ label: `Edit ${visibleName(parameter.name)}`, icon: "pencil", kind: "bare", forbidden, onClick: edit }),
    button({ label: `Delete ${visibleName(parameter.name)}`, icon: "trash", kind: "bare", forbidden, onClick: remove }),
  ];
}

/** @param {{ tabs: View }} props */
function LinkList({ tabs }) {
  const { vhost, column, filter } = useVhostFilter();
  /** @type {(Column<Link> | false)[]} */
  const columns = [
    {
      label: "Link",
      sort: "name",
      cell: (l) => twoLines(name(l.name), [linkKinds[l.kind].label, l.node && [" on ", name(l.node)]]),
    },
    column,
    { label: "From", minor: "folded", cell: (l) => endCell(l.from) },
    { label: "To", minor: "folded", cell: (l) => endCell(l.to) },
    { label: "State", sort: "state", cell: stateCell },
    { label: "Lag", sort: "lag_messages", number: true, minor: "folded", cell: lagCell },
    {
      label: "Carried",
      sort: "carried",
      number: true,
      minor: "folded",
      cell: (l) => l.carried != null && count(l.carried),
    },
    {
      label: "",
      cell: (l) => [
        l.kind !== "standby" && pauseButton(linkKinds[l.kind], l, l.state === "paused"),
        restartButton(l),
        l.kind === "shovel" && changeButtons(shovelForm, l, "What it has not carried stays in its source queue."),
      ],
    },
  ];
  const none = empty(
    "arrow-left-right",
    "No links",
    "A shovel moves messages to or from another broker. So does federation, once a policy names an upstream.",
  );
  return useList({
    path: inVhost("links", vhost),
    noun: "links",
    identify: (l) => [l.vhost, l.id],
    tools: [filter, tabs],
    none,
    columns,
  });
}

/** @param {{ tabs: View }} props */
function UpstreamList({ tabs }) {
  const { vhost, column, filter } = useVhostFilter();
  const loses = "Its links stop. The messages that wait for its federated exchanges on the other broker are deleted.";
  /** @type {(Column<LinkParameter> | false)[]} */
  const columns = [
    { label: "Upstream", sort: "name", cell: (p) => [name(p.name), " ", p.paused && badge("plain", "Paused")] },
    column,
    { label: "URI", minor: "folded", cell: (p) => code(fieldText(p.value.uri)) },
    { label: "Settings", minor: "folded", cell: ({ value: { uri: _, ...settings } }) => chips(settings, settingTimes) },
    {
      label: "",
      cell: (p) => [pauseButton(upstreamForm, p, Boolean(p.paused)), changeButtons(upstreamForm, p, loses)],
    },
  ];
  const none = empty(
    "arrow-left-right",
    "No upstreams",
    "An upstream is a broker to get messages from. A policy with federation-upstream says for which exchanges or queues.",
  );
  const path = inVhost(`parameters/${upstreamForm.component}`, vhost);
  return useList({ path, noun: "upstreams", identify: byName, tools: [filter, tabs], none, columns });
}

export function Links() {
  const forbidden = lacksTag("policymaker");
  const tabs =
    is("policymaker") &&
    segments(
      "What to list",
      [
        ["", "Links"],
        ["upstreams", "Upstreams"],
      ],
      param("show"),
      (show) => setParams({ show, page: null, sort: null }),
    );
  const actions = [
    button({ label: "New upstream", icon: "plus", forbidden, onClick: () => askForLink(upstreamForm) }),
    button({ label: "New shovel", icon: "plus", kind: "primary", forbidden, onClick: () => askForLink(shovelForm) }),
  ];
  return [
    pageHead({ title: "Links", about: "What carries messages between this cluster and other brokers.", actions }),
    h(tabs && param("show") === "upstreams" ? UpstreamList : LinkList, { tabs }),
  ];
}
