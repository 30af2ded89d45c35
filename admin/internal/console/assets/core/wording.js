// Plain words for the texts that AMQP clients get. Those stay as RabbitMQ has them, since programs match on them,
// and they reach the console in recent errors and from the brokers at the far ends of links.
import { bytes, duration, visible, visibleName } from "./format.js";

/** @type {[RegExp, (...groups: string[]) => string][]} */
const rewordings = [
  [
    /Login was refused using authentication mechanism \S+\. For details see the broker logfile\./,
    () => "the login was refused: check the username and the password",
  ],
  [/Invalid x-match field value <<"(.*)">>; expected/, (value) => `x-match cannot be '${value}': it must be`],
  [
    /Invalid x-match field type (\S+) \(value (.*)\); expected longstr/,
    (type, value) => `x-match must be a string, not the ${type} ${value}`,
  ],
  [/must be an integer: <<"(.*)">>/, (key) => `must be an integer, not '${key}'`],
  [
    /delivery acknowledgement on channel (\d+) timed out\. Timeout value used: (\d+) ms\..*/,
    (channel, limit) =>
      `a delivery on channel ${channel} was not acked within the consumer timeout of ${duration(Number(limit))}`,
  ],
  [
    /type \d+, all octets = <<>>: \{frame_too_large,(\d+),(\d+)\}/,
    (size, limit) => `a frame of ${bytes(Number(size))} is over the limit of ${bytes(Number(limit))}`,
  ],
  [/type (\d+), all octets = <<>>: (.*)/, (type, cause) => `a frame of type ${type} is malformed: ${cause}`],
  [/(?<=[\s{[,])<<"([^"]*)">>/g, (text) => `'${text}'`],
];

/** A name as the node quotes it. An apostrophe within a word is no quote. */
const quotedName = /(?<=^|[\s(])'([^']*)'(?=$|[\s.,:;)])/g;

/**
 * A text from a node as the console shows it: in plain words, and with the blanks in its names visible.
 * @param {string} text
 */
export function readable(text) {
  for (const [pattern, reword] of rewordings) text = text.replace(pattern, (_, ...groups) => reword(...groups));
  return visible(text.replace(quotedName, (_, name) => `'${visibleName(name)}'`));
}
