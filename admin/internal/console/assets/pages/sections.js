// The console's views: how the navigation lists them, and which a URL names.
/** @import { View } from "../core/types" */
import { h } from "../third_party/preact.min.js";
import { exchangeLabel } from "../core/format.js";
import { lacksTag } from "../core/rights.js";
import { empty } from "../ui/parts.js";
import { AuditTrail } from "./audit.js";
import { Bindings } from "./bindings.js";
import { ChannelPage, Channels, Consumers } from "./channels.js";
import { ConnectionPage, Connections } from "./connections.js";
import { Definitions } from "./definitions.js";
import { Errors } from "./errors.js";
import { ExchangePage, Exchanges } from "./exchanges.js";
import { Explain } from "./explain.js";
import { Links } from "./links.js";
import { MapPage } from "./map.js";
import { MQTTPage, MQTTSessionPage } from "./mqtt.js";
import { NodePage, Nodes } from "./nodes.js";
import { OverviewPage } from "./overview.js";
import { Permissions } from "./permissions.js";
import { Policies } from "./policies.js";
import { PreparedPage } from "./prepared.js";
import { QueuePage } from "./queue.js";
import { Queues } from "./queues.js";
import { ReplicationPage } from "./replication.js";
import { Standbys } from "./standby.js";
import { TracePage } from "./trace.js";
import { UnroutablePage } from "./unroutable.js";
import { UserPage, Users } from "./users.js";
import { VhostPage, Vhosts } from "./vhosts.js";

/**
 * @typedef {object} Section
 * @property {string} id the first segment of its URLs
 * @property {string} label
 * @property {import("../ui/parts.js").Icon} icon
 * @property {() => View} page
 * @property {import("../core/rights.js").Tag} [tag] that it needs
 * @property {(props: { name: string }) => View} [item] the page at ID/NAME
 * @property {(props: { vhost: string, name: string, tab: string }) => View} [resource] the page at ID/VHOST/NAME/TAB
 */

/** @type {[string, Section[]][]} */
export const groups = [
  [
    "",
    [
      { id: "", label: "Overview", icon: "layout-dashboard", page: OverviewPage },
      { id: "queues", label: "Queues", icon: "inbox", page: Queues, resource: QueuePage },
      { id: "exchanges", label: "Exchanges", icon: "split", page: Exchanges, resource: ExchangePage },
      { id: "bindings", label: "Bindings", icon: "link", page: Bindings },
      { id: "links", label: "Links", icon: "arrow-left-right", page: Links },
      { id: "map", label: "Map", icon: "waypoints", page: MapPage },
    ],
  ],
  [
    "Diagnose",
    [
      { id: "trace", label: "Trace a message", icon: "footprints", page: TracePage },
      { id: "explain", label: "Explain a route", icon: "route", page: Explain },
      { id: "unroutable", label: "Unroutable", icon: "circle-off", page: UnroutablePage },
      { id: "prepared", label: "Prepared messages", icon: "hourglass", page: PreparedPage },
      { id: "errors", label: "Recent errors", icon: "triangle-exclamation-point", page: Errors },
      { id: "audit", label: "Audit trail", icon: "scroll-text", tag: "monitoring", page: AuditTrail },
    ],
  ],
  [
    "Clients",
    [
      { id: "connections", label: "Connections", icon: "cable", page: Connections, item: ConnectionPage },
      { id: "channels", label: "Channels", icon: "rows-3", page: Channels, item: ChannelPage },
      { id: "consumers", label: "Consumers", icon: "headphones", page: Consumers },
      { id: "mqtt", label: "MQTT", icon: "send", page: MQTTPage, resource: MQTTSessionPage },
    ],
  ],
  [
    "Cluster",
    [
      { id: "nodes", label: "Nodes", icon: "server", tag: "monitoring", page: Nodes, item: NodePage },
      { id: "replication", label: "Replication", icon: "layers", page: ReplicationPage },
      { id: "standbys", label: "Standbys", icon: "rotate-ccw", page: Standbys },
    ],
  ],
  [
    "Manage",
    [
      { id: "policies", label: "Policies", icon: "sliders-horizontal", page: Policies },
      { id: "vhosts", label: "Vhosts", icon: "folder-tree", page: Vhosts, item: VhostPage },
      { id: "users", label: "Users", icon: "users", tag: "administrator", page: Users, item: UserPage },
      { id: "permissions", label: "Permissions", icon: "key-round", tag: "administrator", page: Permissions },
      { id: "definitions", label: "Definitions", icon: "file-braces", tag: "administrator", page: Definitions },
    ],
  ],
];

/**
 * @param {string[]} segments
 * @returns {{ title: string, page: View }}
 */
export function resolve([id = "", ...names]) {
  const section = groups.flatMap(([, sections]) => sections).find((s) => s.id === id);
  const forbidden = section?.tag && lacksTag(section.tag);
  if (forbidden) return { title: section.label, page: empty("lock", "You may not see this", forbidden) };
  if (section && names.length === 0) return { title: section.label, page: h(section.page, null) };
  if (section?.item && names.length === 1) return { title: names[0], page: h(section.item, { name: names[0] }) };
  if (section?.resource && names.length > 1) {
    const [vhost, name, tab = ""] = names;
    return { title: exchangeLabel(name), page: h(section.resource, { vhost, name, tab }) };
  }
  return { title: "Not found", page: empty("search", "There is no such page", "Choose one from the menu.") };
}
