// The answers of the HTTP API, as far as the console reads them. Times are milliseconds since 1970.

export type View = import("preact").ComponentChildren;

/** An integer that a number would round, kept as its digits. */
export interface RawJSON {
  readonly rawJSON: string;
}
export type Value = string | number | boolean | null | RawJSON | Value[] | Table;
export interface Table {
  [name: string]: Value;
}

declare global {
  interface JSON {
    rawJSON(text: string): RawJSON;
    isRawJSON?(value: unknown): value is RawJSON;
  }
}

export interface Page<T> {
  items: T[];
  page: number;
  page_count: number;
  filtered_count: number;
  total_count: number;
}

export interface Named {
  vhost: string;
  name: string;
}

export interface Details {
  rate: number;
  /** Newest first. */
  samples?: { timestamp: number; sample: number }[];
}

type Counted = "publish" | "publish_in" | "publish_out" | "deliver_get" | "redeliver" | "ack" | "confirm";
type Unrouted = "drop_unroutable" | "return_unroutable";
export type Stats = Partial<Record<Counted | Unrouted, number> & Record<`${Counted | Unrouted}_details`, Details>>;

type Held = "messages" | "messages_ready" | "messages_unacknowledged" | "messages_delayed" | "messages_parked";
/** Its fields are absent if the depth is unknown. */
export type Depth = Partial<Record<Held, number> & Record<`${Held}_details`, Details>>;

export interface Overview {
  cluster_name: string;
  node: string;
  product_version: string;
  feature_level: number;
  message_stats: Stats;
  queue_totals: Depth & { queues_unknown?: number; queues_stopped?: number };
  object_totals: Record<"connections" | "channels" | "consumers" | "queues" | "exchanges", number>;
}

/** Its fields are absent unless the queue is stopped. */
interface Stoppage {
  stopped?: boolean;
  last_known?: Record<Held | "messages_prepared", number>;
}

export interface QueueRevival extends Named {
  forecast?: string;
  refusal?: string;
  revived: boolean;
}

export interface Revivals {
  risks: string;
  queues: QueueRevival[];
}

export interface Queue extends Named, Depth, Stoppage {
  type: string;
  durable: boolean;
  auto_delete: boolean;
  exclusive: boolean;
  arguments: Table;
  policy: string | null;
  operator_policy: string | null;
  effective_policy_definition: Table;
  delivery_limit?: number | "unlimited";
  state: string;
  leader?: string;
  consumers?: number;
  message_bytes_stored?: number;
  messages_dlx?: number;
  messages_behind_key?: number;
  ordering_keys?: number;
  messages_prepared?: number;
  messages_retained?: number;
  retained_bytes?: number;
  oldest_retained_at?: number;
  messages_rewound?: number;
  retained_gave_way?: number;
  /** These two are of the queue that keeps a vhost's decisions. */
  ids_undecided?: number;
  ids_overdue?: number;
  message_stats?: Stats;
  consumer_details?: Consumer[];
  diagnosis?: Diagnosis;
}

export interface Diagnosis {
  stuck: boolean;
  summary: string;
  findings: { cause: string; stuck: boolean; text: string }[];
  oldest_message_age_ms?: number;
  dropped?: Record<string, number>;
  dead_lettered?: Record<string, number>;
  refused?: number;
}

export interface Exchange extends Named {
  type: string;
  durable: boolean;
  auto_delete: boolean;
  internal: boolean;
  arguments: Table;
  policy?: string;
  message_stats: Stats;
}

export interface Step {
  via?: "binding" | "alternate";
  source: string;
  destination: string;
  destination_type: "queue" | "exchange";
  routing_key: string;
  arguments: Table;
}

export interface Binding extends Step {
  vhost: string;
  properties_key: string;
}

export interface Explanation {
  routed: boolean;
  summary: string;
  queue_count: number;
  queues: { name: string; delayed: boolean; path: Step[] }[];
  exchanges: {
    name: string;
    type: string;
    binding_count: number;
    matched_count: number;
    alternate?: string;
    note?: string;
    misses?: (Step & { why: string })[];
  }[];
  truncated: boolean;
}

export interface Client {
  user?: string;
  client_name?: string;
  connection?: string;
  protocol?: string;
}

/** The answer to a publish. It lacks what concerns duplicates if a queue's leader did not answer. */
export interface Receipt {
  routed: boolean;
  queue_count?: number;
  duplicate_in?: string[];
  maybe_duplicate_in?: string[];
}

export interface Unroutable extends Named {
  count: number;
  rate: number;
  dropped: number;
  returned: number;
  samples: {
    routing_key: string;
    headers: Table;
    headers_omitted: boolean;
    returned: boolean;
    count: number;
    last_at: number;
    publisher: Client;
  }[];
}

export interface MapNode {
  id: string;
  kind: "exchange" | "queue" | "remote";
  name: string;
  /** These say where a remote one is. It has no host if it is in this cluster. */
  host?: string;
  vhost?: string;
  type?: string;
  missing?: boolean;
  state?: string;
  rate_in?: number;
  rate_out?: number;
  rate_unroutable?: number;
  rate_returned?: number;
  unbound?: boolean;
  messages?: number;
  messages_delayed?: number;
  consumers?: number;
}

export interface MapEdge {
  dead_end?: boolean;
  from: string;
  to: string;
  kind: "binding" | "dead_letter" | "alternate" | "link";
  count: number;
  keys: string[];
  headers?: string[];
  link?: Link;
}

export interface LinkEnd {
  description: string;
  host?: string;
  vhost: string;
  queue?: string;
  exchange?: string;
}

export interface Standby {
  vhost: string;
  uris: string[];
  lag_seconds: number | null;
  silent_seconds: number | null;
  missing_messages: number;
  summary: string;
  link?: Link;
}

export interface Link extends Named {
  id: string;
  kind: "shovel" | "federated-exchange" | "federated-queue" | "standby";
  node: string | null;
  state: "starting" | "running" | "waiting" | "down" | "paused" | "finished" | "unknown";
  reason?: string;
  since?: number;
  from: LinkEnd;
  to: LinkEnd;
  carried?: number;
  lag_messages?: number;
  lag_seconds?: number;
  last_error?: string;
  last_error_at?: number;
}

export interface LinkParameter extends Named {
  value: Table;
  paused?: boolean;
}

export interface Topology {
  nodes: MapNode[];
  edges: MapEdge[];
  truncated: boolean;
}

export type MessageState = "ready" | "unacked" | "delayed" | "retrying" | "forwarding" | "parked" | "prepared";
export type ParkReason = "delivery_limit" | "no_route" | "cycle";

/** What a message that is in a queue waits for. */
export interface Waiting {
  due_at?: number;
  parked_reason?: ParkReason;
  holder?: Client & { node: string; channel?: string; consumer_tag?: string };
}

/** The two properties by which a message can be traced. */
export interface Identified {
  message_id?: string;
  correlation_id?: string;
}

export interface Message extends Waiting {
  id: string;
  protocol: string;
  exchange: string;
  routing_key: string;
  properties: Table & Identified & { headers?: Table; content_type?: string };
  payload: string;
  payload_encoding: "string" | "base64";
  payload_bytes: number;
  truncated: boolean;
  published_at: number;
  deliveries: number;
  expires_at?: number;
  stream_offset?: number;
  dead_letter?: { queue: string; reason: string };
  death_reason?: string;
  prepare_id?: string;
  prepare_id_base64?: string;
  prepare_user?: string;
}

export interface Browsed {
  counts: Record<MessageState, number>;
  state: MessageState;
  offset: number;
  messages: Message[];
}

/** An order key whose messages wait for an earlier one, which the other fields describe. */
export interface HeldKey extends Waiting, Identified {
  key: string;
  messages_behind: number;
  id: string;
  state: MessageState;
  published_at: number;
  deliveries: number;
}

export interface Undecided extends Identified {
  id: string;
  /** The ID's bytes, if they are not UTF-8. */
  id_base64?: string;
  /** Empty for the control socket. */
  user: string;
  queues: string[];
  exchange: string;
  routing_key: string;
  prepared_at: number;
  checks: number;
  next_check_at?: number;
  check_queue?: string;
  check_queue_exists?: boolean;
}

type Arrival = "published" | "prepared" | "rewound";
type Passage = "delivered" | "requeued" | "parked" | "released";
type Departure = "acked" | "dead_lettered" | "dropped" | "unroutable" | "moved" | "discarded" | "purged";
type Rejection = "rolled_back" | "duplicate" | "refused";
export type EventName = Arrival | Passage | Departure | Rejection;

export interface TraceEvent extends Waiting, Identified {
  event: EventName;
  queue: string;
  time: number;
  user?: string;
  client_name?: string;
  reason?: string;
  other_queue?: string;
  /** Of the message within that queue. */
  id: string;
  exchange: string;
  routing_key: string;
  protocol: string;
  /** On the latest event of a message that is still in its queue. */
  state?: MessageState;
}

export interface RewindCount {
  messages: number;
  bytes: number;
}

export type Verb = "replay" | "move" | "release" | "discard";

export interface Action {
  number: number;
  verb: Verb | "rewind";
  target?: string;
  started_at: number;
  total: number;
  done: number;
  skipped: number;
  running: boolean;
  halted: boolean;
  target_gone: boolean;
  target_full: boolean;
}

type Declared = { value: string; type: string } | null;

export interface Refusal {
  kind: "login" | "channel" | "connection" | "request" | "definitions";
  code: number;
  code_name: string;
  reason: string;
  vhost?: string;
  node: string;
  count: number;
  recent_count: number;
  first_at: number;
  last_at: number;
  client: Client;
  differences?: { name: string; received: Declared; current: Declared; ignored: boolean }[];
}

export interface AuditEntry {
  id: number;
  time: number;
  event: string;
  vhost: string;
  name: string;
  details: Table;
  user: string;
  address: string;
  client_name: string;
  via: "amqp" | "http" | "console" | "ctl" | "file" | "broker";
  node: string;
}

export interface Replica {
  node: string;
  leader: boolean;
  online: boolean;
  lag: number | null;
}

export interface Replication extends Named, Stoppage {
  replicated: boolean;
  state: string;
  leader: string | null;
  spare: number;
  max_lag: number | null;
  replicas: Replica[];
}

export interface NodeSafety {
  name: string;
  running: boolean;
  safe_to_stop: boolean | null;
  reason: string;
  leaders: number;
  replicas: number;
  critical_count: number;
  critical: Named[];
  zone: string;
  zone_critical_count: number;
}

interface HeavyQueue extends Named {
  messages: number;
  bytes: number;
}

export interface Certificate {
  use: "server" | "chain" | "client_ca";
  file: string;
  subject: string;
  expires_at: number;
  expires_soon: boolean;
}

export interface ClusterNode {
  name: string;
  id: string;
  running: boolean;
  being_drained: boolean;
  highest_feature_level: number;
  zone: string;
  error?: string;
  product_version?: string;
  uptime_seconds?: number;
  os_pid: string;
  processors: number;
  fd_used?: number;
  fd_total: number;
  mem_used?: number;
  mem_limit: number;
  mem_alarm_queues?: HeavyQueue[];
  disk_free_alarm_queues?: HeavyQueue[];
  mem_alarm: boolean;
  disk_free?: number;
  disk_free_limit: number;
  disk_free_alarm: boolean;
  partitions: string[];
  cluster_secret_fingerprint?: string;
  accepted_cluster_secret_fingerprint?: string;
  certificates?: Certificate[];
}

export interface Connection extends Named {
  node: string;
  user: string;
  state: string;
  protocol: string;
  client_id?: string;
  auth_mechanism: string;
  connected_at: number;
  user_provided_name?: string;
  client_properties: Table;
  ssl: boolean;
  ssl_protocol?: string;
  peer_cert_subject?: string;
  channels: number;
  frame_max: number;
  timeout: number;
  recv_oct: number;
  recv_oct_details: Details;
  send_oct: number;
  send_oct_details: Details;
}

export interface Channel extends Named {
  number: number;
  node: string;
  user: string;
  confirm: boolean;
  transactional: boolean;
  consumer_count: number;
  prefetch_count: number;
  global_prefetch_count: number;
  messages_unacknowledged: number;
  messages_unconfirmed: number;
  connection_details: { name: string; user_provided_name?: string };
  message_stats: Stats;
  consumer_details?: Consumer[];
}

export interface Consumer {
  consumer_tag: string;
  active: boolean;
  ack_required: boolean;
  exclusive: boolean;
  prefetch_count: number;
  arguments: Table;
  queue: Named;
  messages_unacknowledged: number;
  channel_details: { name: string; user: string; node: string; user_provided_name?: string };
}

export interface Policy extends Named {
  pattern: string;
  "apply-to": string;
  priority: number;
  definition: Table;
}

export type Right = "configure" | "write" | "read";

export interface Permission extends Record<Right, string> {
  user: string;
  vhost: string;
}

export interface TopicPermission extends Omit<Permission, "configure"> {
  exchange: string;
}

export interface Identity {
  name: string;
  tags: string[];
  /** The name that the rest of the API shows, such as "{ldap}alice". */
  owner?: string;
  source?: "internal" | "oauth2" | "ldap" | "http";
  expires?: string;
  expires_in_ms?: number;
  permissions: Omit<Permission, "user">[];
}

export type Limits = Record<string, number>;

export interface User {
  name: string;
  tags: string[];
  password_hash: string;
  hashing_algorithm: string;
  limits: Limits;
}

export interface Vhost extends Depth {
  name: string;
  description: string;
  default_queue_type: string;
  protected_from_deletion: boolean;
  queues_unknown?: number;
  message_stats: Stats;
}

export interface Defined {
  kind: string;
  vhost?: string;
  name: string;
  action?: string;
  reason?: string;
  effect?: string;
}

export interface PolicyTarget {
  name: string;
  policy_after: string | null;
  messages?: number;
  warnings?: string[];
}

export interface PolicyForecast {
  summary: string;
  queue_count: number;
  exchange_count: number;
  queues_with_warnings: number;
  messages_dropped: number;
  queues: PolicyTarget[];
  exchanges: PolicyTarget[];
}

export interface Plan {
  changes: Defined[] | null;
  unchanged: number;
  conflicts: Defined[] | null;
  differences: Defined[] | null;
  ignored: Defined[] | null;
  paused?: Defined[] | null;
}

export interface KnownArgument {
  name: string;
  type: "integer" | "string" | "boolean" | "choice" | "age";
  unit?: string;
  choices?: string[];
  allowed: string;
  applies_to?: string[];
  operator?: boolean;
}

export interface MQTTSubscription {
  filter: string;
  qos: number;
  no_local: boolean;
  retain_as_published: boolean;
  retain_handling: number;
  id?: number;
  shared_queue?: string;
}

export interface MQTTSession {
  vhost: string;
  client_id: string;
  user: string;
  connected: boolean;
  node?: string;
  session_expiry_interval: number;
  disconnected_at?: number;
  expires_at?: number;
  queues: string[];
  subscription_count: number;
  subscriptions?: MQTTSubscription[];
  will?: { topic: string; due_at?: number };
}

export interface Retained {
  vhost: string;
  topic: string;
  qos: number;
  stored_at: number;
  expires_at?: number;
  payload: string;
  payload_bytes: number;
  payload_encoding: "string" | "base64";
  truncated: boolean;
}
