/** @import { Certificate, ClusterNode } from "../core/types" */
import { now } from "../core/clock.js";
import { duration, quote } from "../core/format.js";
import { badge, card } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { code, name } from "../ui/text.js";

const uses = { server: "The node's own", chain: "In its chain", client_ca: "Verifies clients" };

/** @param {Certificate} certificate */
function end({ expires_at }) {
  const left = expires_at - now();
  return left > 0 ? `expires in ${duration(left)}` : "has expired";
}

/** @param {Certificate} certificate */
const tone = ({ expires_at, expires_soon }) => (expires_at <= now() ? "bad" : expires_soon ? "warn" : "plain");

/**
 * Describes the first of a node's certificates that needs renewing. It is undefined if none does.
 * @param {ClusterNode} node
 */
export function renewalDue({ certificates = [] }) {
  const due = certificates.find((certificate) => certificate.expires_soon);
  return due && { end: end(due), detail: `Renew ${quote(due.subject)} in ${quote(due.file)}.` };
}

/** @param {ClusterNode} node */
export const certificatesCard = ({ certificates }) =>
  certificates &&
  card(
    { title: "Certificates", flush: true },
    table(
      [
        { label: "Subject", cell: (c) => name(c.subject) },
        { label: "Use", cell: (c) => uses[c.use] },
        { label: "File", minor: "folded", cell: (c) => code(c.file) },
        { label: "Validity", cell: (c) => badge(tone(c), end(c), new Date(c.expires_at).toISOString()) },
      ],
      certificates,
      (c) => [c.use, c.file, c.subject],
    ),
  );
