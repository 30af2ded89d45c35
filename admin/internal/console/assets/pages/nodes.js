/** @import { ClusterNode, NodeSafety, Overview } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
/** @import { Column } from "../ui/table.js" */
import { html } from "../third_party/preact.min.js";
import { at, request } from "../core/api.js";
import { bytes, count, duration, quote, unknown } from "../core/format.js";
import { go, href } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { lacksTag } from "../core/rights.js";
import { button } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { stateBadge } from "../ui/doubt.js";
import { card, columns, empty, facts, figures, loaded, muted, notice, pageHead, sentence } from "../ui/parts.js";
import { byName } from "../ui/rows.js";
import { useList } from "../ui/table.js";
import { code, name as nameOf, nodeLink } from "../ui/text.js";
import { certificatesCard } from "./certificates.js";
import { safetyCard } from "./replication.js";

/** @param {ClusterNode} node */
function state(node) {
  if (!node.running) return stateBadge("bad", "Down", node.error);
  if (node.mem_alarm) return stateBadge("bad", "Low on memory");
  if (node.disk_free_alarm) return stateBadge("bad", "Low on disk");
  if (node.partitions.length) return stateBadge("warn", "Partly cut off");
  return node.being_drained ? stateBadge("warn", "Drained") : stateBadge("good", "Running");
}

/** @param {ClusterNode} node */
const uptime = ({ running, uptime_seconds = 0 }) => (running ? duration(uptime_seconds * 1000) : unknown);

/** @param {ClusterNode} node */
function memory({ mem_used, mem_limit }) {
  if (mem_used === undefined) return muted(unknown);
  return html`${bytes(mem_used)}<progress class="minor" value=${mem_used} max=${mem_limit} title="The limit is ${bytes(mem_limit)}" />`;
}

/** @param {ClusterNode} node */
function secrets({ cluster_secret_fingerprint: used, accepted_cluster_secret_fingerprint: accepted }) {
  return used && html`fingerprint ${code(used)}${accepted && html`; also accepts ${code(accepted)}`}`;
}

/** @satisfies {Record<string, Column<ClusterNode>>} */
export const nodeColumns = {
  name: { label: "Node", sort: "name", cell: (node) => nodeLink(node.name) },
  state: { label: "State", sort: "state_label", cell: state },
  memory: { label: "Memory", sort: "mem_used", number: true, cell: memory },
};

/**
 * A button that asks, and then has the cluster do something.
 * @param {{ label: string, title: string, effect: string, path: string, done: string }} operation
 */
const operate = ({ label, title, effect, path, done }) =>
  button({
    label,
    forbidden: lacksTag("administrator"),
    onClick: () =>
      ask({
        title,
        body: html`<p>${effect}</p>`,
        confirm: label,
        submit: () => request("POST", path).then(() => done),
      }),
  });

/**
 * Names the nodes that do not know the newest feature level of any member. It is null if all do.
 * @param {ClusterNode[]} nodes
 */
export function unfinishedUpgrade(nodes) {
  const newest = Math.max(...nodes.map((node) => node.highest_feature_level));
  const behind = nodes.filter((node) => node.highest_feature_level < newest).map((node) => quote(node.name));
  if (!behind.length) return null;
  return {
    headline: "An upgrade is unfinished.",
    detail: `The cluster takes feature level ${newest} once you upgrade ${new Intl.ListFormat("en").format(behind)}.`,
  };
}

export function Nodes() {
  /** @type {Polled<Pick<Overview, "feature_level">>} */
  const cluster = usePoll("overview?columns=feature_level");
  // The list's own answer has only the nodes that match the search.
  /** @type {Polled<ClusterNode[]>} */
  const members = usePoll("nodes");
  const upgrade = unfinishedUpgrade(members.data ?? []);
  const zoned = (members.data ?? []).some((node) => node.zone);
  /** @type {(Column<ClusterNode> | false)[]} */
  const listed = [
    ...Object.values(nodeColumns),
    zoned && { label: "Zone", sort: "zone", minor: true, cell: (node) => nameOf(node.zone || unknown) },
    { label: "Free disk", sort: "disk_free", number: true, minor: true, cell: (node) => bytes(node.disk_free) },
    { label: "Open files", sort: "fd_used", number: true, minor: true, cell: (node) => count(node.fd_used) },
    { label: "Up for", sort: "uptime_seconds", number: true, minor: true, cell: uptime },
    { label: "Version", sort: "product_version", minor: true, cell: (node) => node.product_version ?? unknown },
    {
      label: "Feature level",
      sort: "highest_feature_level",
      number: true,
      minor: true,
      cell: (node) => count(node.highest_feature_level),
    },
  ];
  const rebalance = operate({
    label: "Rebalance",
    title: "Rebalance the queues?",
    effect:
      "This spreads the queues evenly over the nodes. Clients of a queue that changes its leader see a short pause.",
    path: "rebalance/queues",
    done: "Rebalancing has begun.",
  });
  const list = useList({
    path: "nodes",
    noun: "nodes",
    identify: byName,
    none: empty("server", "No nodes"),
    columns: listed,
  });
  const about = cluster.data && `The cluster is at feature level ${cluster.data.feature_level}`;
  return [
    pageHead({ title: "Nodes", about, actions: rebalance }),
    upgrade && notice("warn", upgrade.headline, upgrade.detail),
    list,
  ];
}

/** @param {ClusterNode} node */
function actions({ name, running, being_drained }) {
  const path = at`nodes/${name}`;
  const forget = () =>
    ask({
      title: `Forget node ${quote(name)}?`,
      body: html`<p>This takes the node out of the cluster for good. Its copies of queues are given up and made anew on other nodes, and its data folder can never join again.</p>`,
      confirm: "Forget node",
      danger: true,
      async submit() {
        await request("DELETE", path);
        go(href("nodes"));
        return `Forgot node ${quote(name)}.`;
      },
    });
  if (!running)
    return button({
      label: "Forget",
      icon: "trash",
      kind: "danger",
      forbidden: lacksTag("administrator"),
      onClick: forget,
    });
  if (being_drained) {
    const effect = "It takes clients and leads queues again.";
    return operate({
      label: "Revive",
      title: `Revive node ${quote(name)}?`,
      effect,
      path: `${path}/revive`,
      done: "The node is back in service.",
    });
  }
  const effect =
    "It hands the queues that it leads to other nodes, closes its clients' connections and takes no new ones, until it is revived.";
  return operate({
    label: "Drain",
    title: `Drain node ${quote(name)}?`,
    effect,
    path: `${path}/drain`,
    done: "The node is drained.",
  });
}

/** @param {{ name: string }} props */
export function NodePage({ name }) {
  /** @type {Polled<ClusterNode>} */
  const polled = usePoll(at`nodes/${name}`);
  /** @type {Polled<NodeSafety[]>} */
  const safeties = usePoll("replication/nodes");
  const safety = safeties.data?.find((node) => node.name === name);
  return loaded(polled, (node) => [
    pageHead({ parent: ["Nodes", href("nodes")], title: nameOf(name), about: state(node), actions: actions(node) }),
    node.error && notice("bad", "This node does not answer.", sentence(node.error)),
    node.partitions.length > 0 && notice("warn", `It does not hear ${node.partitions.join(", ")}.`),
    figures([
      { label: "Memory", value: bytes(node.mem_used) },
      { label: "Free disk", value: bytes(node.disk_free) },
      { label: "Open files", value: count(node.fd_used) },
      { label: "Up for", value: uptime(node) },
    ]),
    columns(
      safety && safetyCard(safety, "Can it be stopped now?"),
      card(
        { title: "Details" },
        facts([
          ["ID", code(node.id)],
          ["Zone", node.zone !== "" && nameOf(node.zone)],
          ["Version", node.product_version],
          ["Highest feature level", count(node.highest_feature_level)],
          ["Cluster secret", secrets(node)],
          ["Process", node.running && node.os_pid],
          ["Processors", node.running && count(node.processors)],
          ["Memory alarm", node.running && `above ${bytes(node.mem_limit)}`],
          ["Disk alarm", node.running && `below ${bytes(node.disk_free_limit)} free`],
          ["Most open files", node.running && count(node.fd_total)],
        ]),
      ),
    ),
    certificatesCard(node),
  ]);
}
