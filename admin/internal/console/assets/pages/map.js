/** @import { MapEdge, MapNode, Topology } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
import { Graph, layout } from "../third_party/dagre.min.js";
import { h, html, useLayoutEffect, useMemo, useRef, useState } from "../third_party/preact.min.js";
import { at, exchangeSegment, withQuery } from "../core/api.js";
import { compact, count, exchangeLabel, rate, unknown, visibleName } from "../core/format.js";
import { go, href, hrefOf, param } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { readable } from "../core/wording.js";
import { button, linkButton, select, submitting, textOf } from "../ui/controls.js";
import { card, empty, icon, loaded, muted, pageHead } from "../ui/parts.js";
import { NameInput, preferredVhost, useVhosts } from "../ui/pickers.js";
import { name } from "../ui/text.js";
import { hrefOfLink, linkTones } from "./links.js";

const maxNodes = 60;
const nodeSize = { width: 184, height: 58 };
const nodeGap = 18;
const margin = 24;
/** Nodes without an edge stand this many to a row, or more below a wide drawing. */
const looseColumns = 4;
const label = { maxLength: 24, characterWidth: 6.8, lineHeight: 16 };
/** A map is not shrunk to fit beyond what can be read. It scrolls instead. */
const leastFit = 0.7;

export function MapPage() {
  const vhosts = useVhosts();
  const [vhost, queue, exchange] = [preferredVhost(vhosts), param("queue"), param("exchange")];
  const focus = queue ? `q:${queue}` : exchange && `e:${exchange === "amq.default" ? "" : exchange}`;
  /** @type {Polled<Topology>} */
  const polled = usePoll(Boolean(vhost) && withQuery(at`map/${vhost}`, { queue, exchange, limit: maxNodes }));
  const [kind, setKind] = useState("queue");
  const whole = (/** @type {string} */ v) => withQuery(href("map"), { vhost: v });
  const focusOn = (/** @type {FormData} */ form) => go(withQuery(whole(vhost), { [kind]: textOf(form, "name") }));

  return [
    pageHead({
      title: "Map",
      about: focus
        ? html`<span>All that leads to ${name(queue || exchange)}, and on from it.</span>`
        : "How messages flow, with live rates.",
      actions: [
        focus && linkButton(whole(vhost), "Show everything"),
        vhosts.length > 1 && select({ label: "Vhost", value: vhost, onInput: (v) => go(whole(v)) }, vhosts),
      ],
    }),
    card(
      { flush: true },
      html`
        <form class="toolbar" onSubmit=${submitting(focusOn)}>
          ${select({ label: "Kind", value: kind, onInput: setKind }, [
            ["queue", "Queue"],
            ["exchange", "Exchange"],
          ])}
          ${h(NameInput, { name: "name", label: "Name to focus on", placeholder: "Name", list: kind === "queue" ? "queues" : "exchanges", vhost, required: true })}
          <button class="button">${icon("crosshair")}Focus</button>
          ${polled.data?.truncated && html`<span class="total">Only ${maxNodes} are shown. Focus on one to see its surroundings.</span>`}
        </form>`,
      vhost
        ? loaded(polled, (topology) =>
            topology.nodes.length
              ? h(Diagram, { key: `${vhost}\n${focus}`, vhost, topology, focus })
              : empty("waypoints", "Nothing to draw yet", "Exchanges, queues and the bindings between them show here."),
          )
        : empty("lock", "You have no permission in any vhost"),
    ),
  ];
}

/**
 * What an edge's first bindings ask for. A headers exchange ignores their keys.
 * @param {MapEdge} edge
 */
const conditions = ({ keys, headers }) => (headers ?? keys).filter(Boolean).map(visibleName);

/** @param {MapEdge} edge */
function edgeLines(edge) {
  const { kind, count: bindings, link } = edge;
  const cut = (/** @type {string} */ key) =>
    key.length > label.maxLength ? `${key.slice(0, label.maxLength - 1)}…` : key;
  if (link)
    return [
      cut(visibleName(link.name)),
      link.lag_messages ? `${link.state}, ${compact(link.lag_messages)} behind` : link.state,
    ];
  if (edge.dead_end) return ["dead letters", "have nowhere to go"];
  const lines = conditions(edge).slice(0, 3).map(cut);
  if (kind !== "binding") return [kind === "alternate" ? "alternate" : "dead letters", ...lines];
  return lines.length && bindings > lines.length ? [...lines, `${count(bindings - lines.length)} more`] : lines;
}

/**
 * The size of an edge's label. A link's is fixed, so that the map holds still while its lag changes.
 * @param {MapEdge} edge
 */
function edgeRoom(edge) {
  const lines = edgeLines(edge);
  const characters = edge.link ? label.maxLength : Math.max(0, ...lines.map((line) => line.length));
  return { width: characters * label.characterWidth, height: lines.length * label.lineHeight };
}

/** @typedef {{ x: number, y: number }} Point */

/**
 * Rounds the corners of a line.
 * @param {Point[]} points
 */
function curve([first, ...rest]) {
  const bends = rest.map((p, i) => {
    const next = rest[i + 1];
    return next ? `Q${p.x},${p.y} ${(p.x + next.x) / 2},${(p.y + next.y) / 2}` : `L${p.x},${p.y}`;
  });
  return `M${first.x},${first.y}${bends.join("")}`;
}

/** @param {Topology} topology */
function arrange({ nodes, edges }) {
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ rankdir: "LR", nodesep: nodeGap, ranksep: 44, edgesep: 14, marginx: margin, marginy: margin });
  const linked = new Set(edges.flatMap(({ from, to }) => [from, to]));
  for (const { id } of nodes) if (linked.has(id)) graph.setNode(id, { ...nodeSize });
  edges.forEach((edge, i) => {
    graph.setEdge(edge.from, edge.to, { ...edgeRoom(edge), labelpos: "c" }, String(i));
  });
  if (linked.size) layout(graph);
  /** @type {{ width: number, height: number }} */
  const drawn = linked.size ? graph.graph() : { width: 0, height: margin };

  // Dagre would put the nodes that have no edge in its first column, on top of others' edges. They go in rows below.
  const loose = nodes.flatMap(({ id }) => (linked.has(id) ? [] : id));
  const cell = { width: nodeSize.width + nodeGap, height: nodeSize.height + nodeGap };
  const perRow = Math.max(Math.min(loose.length, looseColumns), Math.floor((drawn.width - 2 * margin) / cell.width), 1);
  const looseCentre = (/** @type {number} */ i) => ({
    x: margin + (i % perRow) * cell.width + nodeSize.width / 2,
    y: drawn.height + Math.floor(i / perRow) * cell.height + nodeSize.height / 2,
  });
  return {
    size: {
      width: Math.max(drawn.width, 2 * margin + perRow * cell.width - nodeGap),
      height: drawn.height + Math.ceil(loose.length / perRow) * cell.height,
    },
    /** @type {Point[]} */
    centres: nodes.map(({ id }) => (linked.has(id) ? graph.node(id) : looseCentre(loose.indexOf(id)))),
    /** @type {(Partial<Point> & { points: Point[] })[]} */
    lines: edges.map(({ from, to }, i) => graph.edge(from, to, String(i))),
  };
}

/**
 * Finds the nodes that messages are reaching. An exchange counts only what clients publish to it,
 * so one that others feed is taken to be busy when something behind it is.
 * @param {Topology} topology
 */
function busyNodes({ nodes, edges }) {
  const busy = new Set(nodes.flatMap((node) => (node.rate_in ? node.id : [])));
  const fed = new Set(edges.map(({ to }) => to));
  for (const id of busy) {
    for (const { from, to, kind } of edges) if (to === id && kind === "binding" && fed.has(from)) busy.add(from);
  }
  return busy;
}

/**
 * @param {MapNode} node
 * @param {boolean} fed by another exchange, or by dead letters
 */
function readings(node, fed) {
  const {
    kind,
    type,
    missing,
    unbound,
    state,
    messages = 0,
    messages_delayed = 0,
    rate_in,
    rate_out,
    rate_unroutable = 0,
    rate_returned = 0,
  } = node;
  if (missing) return html`<span class="bad">Does not exist</span>`;
  if (kind === "queue" && state !== "running") return html`<span class="bad">No leader, depth ${unknown}</span>`;
  if (kind === "queue")
    return `${compact(messages + messages_delayed)} held · ${rate(rate_in ?? 0)} → ${rate(rate_out ?? 0)}`;
  if (fed && !rate_in) return unbound ? html`<span class="warn">${type} · leads nowhere</span>` : `${type} · passes on`;
  const fate = rate_returned === rate_unroutable ? "returned" : rate_returned ? "unroutable" : "dropped";
  return [
    `${rate(rate_in ?? 0)} → ${rate(rate_out ?? 0)}`,
    Boolean(rate_unroutable) && html`<span class="warn"> · ${rate(rate_unroutable)} ${fate}</span>`,
  ];
}

/** @param {{ vhost: string, topology: Topology, focus: string }} props */
function Diagram({ vhost, topology, focus }) {
  const { nodes, edges } = topology;
  const { size, centres, lines } = useMemo(
    () => arrange(topology),
    [JSON.stringify([nodes.map(({ id }) => id), edges.map((edge) => [edge.from, edge.to, edgeRoom(edge)])])],
  );
  const frame = useRef(/** @type {HTMLElement | null} */ (null));
  const [zoom, setZoom] = useState(1);
  useLayoutEffect(
    () => setZoom(Math.min(1, Math.max(leastFit, (frame.current?.clientWidth ?? 0) / size.width))),
    [size.width],
  );
  const busy = busyNodes(topology);

  /** @type {(edge: MapEdge, i: number) => unknown} */
  const drawEdge = (edge, i) => {
    const { x, y = 0, points } = lines[i];
    const texts = edgeLines(edge);
    const top = y - ((texts.length - 1) * label.lineHeight) / 2;
    const words = texts.map((text, line) => html`<text x=${x} y=${top + line * label.lineHeight}>${text}</text>`);
    const tone = edge.link ? linkTones[edge.link.state] : busy.has(edge.from) && busy.has(edge.to) ? "flowing" : "";
    return html`
      <g class="edge ${edge.kind} ${tone}">
        <path d=${curve(points)} marker-end="url(#arrow)" />
        ${edge.link ? html`<a href=${hrefOfLink(edge.link)}><title>${readable(edge.link.reason ?? "")}</title>${words}</a>` : [html`<title>${conditions(edge).join("\n")}</title>`, words]}
      </g>`;
  };

  /** @type {(node: MapNode, kind: "queue" | "exchange") => unknown} */
  const localPlace = (node, kind) => html`
    <a href=${hrefOf(kind, vhost, node.name)}>
      <strong>${icon(kind === "queue" ? "inbox" : "split")}${name(exchangeLabel(node.name))}</strong>
      <small>${readings(
        node,
        edges.some(({ to }) => to === node.id),
      )}</small>
    </a>
    ${
      !node.missing &&
      html`
      <a class="focus" href=${withQuery(href("map"), { vhost, [kind]: exchangeSegment(node.name) })} title="Focus on this" aria-label="Focus on ${visibleName(exchangeLabel(node.name))}">
        ${icon("crosshair")}
      </a>`
    }`;

  /** @param {MapNode} node */
  const remotePlace = (node) => html`
    <a href=${withQuery(href("links"), { q: node.host ?? node.name })}>
      <strong>${icon("arrow-left-right")}${name(node.name)}</strong>
      <small>${name(node.host ?? `vhost ${node.vhost}`)}</small>
    </a>`;

  /** @type {(node: MapNode, i: number) => unknown} */
  const drawNode = (node, i) => html`
    <div
      key=${node.id}
      class="map-node ${node.kind} ${node.id === focus ? "focused" : ""}"
      style=${{ left: centres[i].x - nodeSize.width / 2, top: centres[i].y - nodeSize.height / 2, ...nodeSize }}
    >
      ${node.kind === "remote" ? remotePlace(node) : localPlace(node, node.kind)}
    </div>`;

  return html`
    <div class="map" ref=${frame} tabindex="0" role="group" aria-label="Exchanges and queues">
      <div style=${{ width: size.width, height: size.height, zoom: String(zoom) }}>
        <svg width=${size.width} height=${size.height}>
          <marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="5" markerHeight="5" orient="auto">
            <path d="M0,0 8,4 0,8z" />
          </marker>
          ${edges.map(drawEdge)}
        </svg>
        ${nodes.map(drawNode)}
      </div>
    </div>
    <div class="pager map-key">
      <span class="endpoint">${icon("split")}Exchange</span>
      <span class="endpoint">${icon("inbox")}Queue</span>
      ${nodes.some(({ kind }) => kind === "remote") && html`<span class="endpoint">${icon("arrow-left-right")}Elsewhere</span>`}
      ${muted("in → out")}
      ${button({ label: "Zoom out", icon: "minus", kind: "bare", disabled: zoom < 0.3, onClick: () => setZoom(zoom / 1.25) })}
      ${button({ label: "Zoom in", icon: "plus", kind: "bare", disabled: zoom > 1.5, onClick: () => setZoom(zoom * 1.25) })}
    </div>`;
}
