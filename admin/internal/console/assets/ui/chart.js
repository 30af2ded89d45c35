/** @import { Depth, Details, Stats } from "../core/types" */
import { h, html, useLayoutEffect, useRef, useState } from "../third_party/preact.min.js";
import uPlot from "../third_party/uplot.min.js";
import { withQuery } from "../core/api.js";
import { now as nodeTime } from "../core/clock.js";
import { compact, count, rate } from "../core/format.js";
import { param, setParams } from "../core/location.js";
import { segments } from "./controls.js";
import { card, empty } from "./parts.js";
import { theme } from "./theme.js";

const height = 190;

/** @type {[string, string][]} */
const spans = [
  ["60", "1 min"],
  ["600", "10 min"],
  ["3600", "1 h"],
];

const span = () => spans.find(([seconds]) => seconds === param("span"))?.[0] ?? "600";
const step = () => (span() === "3600" ? 60 : 5);

/**
 * Asks for the history that the charts show.
 * @param {string} path
 */
export function withHistory(path) {
  return withQuery(path, { lengths_age: span(), lengths_incr: step(), msg_rates_age: span(), msg_rates_incr: step() });
}

const spanPicker = () => segments("Time span", spans, span(), (seconds) => setParams({ span: seconds }));

/**
 * @typedef {object} Series
 * @property {string} label
 * @property {"green" | "blue" | "amber" | "violet" | "red"} color
 * @property {number | undefined} now
 * @property {Map<number, number>} points by Unix second
 */

/** @type {(label: string, color: Series["color"], now: number | undefined, details: Details | undefined) => Series} */
const levels = (label, color, now, details) => ({
  label,
  color,
  now,
  points: new Map(details?.samples?.map(({ timestamp, sample }) => [timestamp / 1000, sample])),
});

/**
 * The rate at which running counts grow, added up.
 * @type {(label: string, color: Series["color"], ...counts: (Details | undefined)[]) => Series}
 */
function rates(label, color, ...counts) {
  /** @type {Map<number, number>} */
  const points = new Map();
  for (const samples of counts.map((details) => details?.samples ?? [])) {
    samples.slice(1).forEach((older, i) => {
      const { timestamp, sample } = samples[i];
      const perSecond = Math.max(0, (1000 * (sample - older.sample)) / (timestamp - older.timestamp));
      points.set(timestamp / 1000, (points.get(timestamp / 1000) ?? 0) + perSecond);
    });
  }
  return { label, color, points, now: counts.reduce((sum, details) => sum + (details?.rate ?? 0), 0) };
}

const unroutable = (/** @type {Stats} */ stats) =>
  rates("Unroutable", "red", stats.drop_unroutable_details, stats.return_unroutable_details);

/** @type {Record<"clients" | "queue" | "exchange", (stats: Stats) => Series[]>} */
const rateSeries = {
  clients: (stats) => [...rateSeries.queue(stats).slice(0, 3), unroutable(stats)],
  queue: (stats) => [
    rates("Published", "green", stats.publish_details),
    rates("Delivered", "blue", stats.deliver_get_details),
    rates("Acked", "violet", stats.ack_details),
    rates("Redelivered", "amber", stats.redeliver_details),
  ],
  exchange: (stats) => [
    rates("In", "green", stats.publish_in_details),
    rates("Out", "blue", stats.publish_out_details),
    unroutable(stats),
  ],
};

const noFigures = empty("circle-off", "Unknown", "Only a queue's leader knows this, and none answers.");

/**
 * @param {keyof typeof rateSeries} kind
 * @param {Stats | undefined} stats
 */
export const rateChart = (kind, stats) =>
  card(
    { title: "Message rates", actions: spanPicker() },
    stats ? h(Chart, { label: "Message rates", series: rateSeries[kind](stats), format: rate }) : noFigures,
  );

/** @param {Depth} depth */
export function depthChart(depth) {
  const series = [
    levels("Ready", "amber", depth.messages_ready, depth.messages_ready_details),
    levels("Unacked", "blue", depth.messages_unacknowledged, depth.messages_unacknowledged_details),
    levels("Delayed", "violet", depth.messages_delayed, depth.messages_delayed_details),
  ];
  return card(
    { title: "Queued messages", actions: spanPicker() },
    depth.messages === undefined
      ? noFigures
      : h(Chart, { label: "Queued messages", series, format: count, whole: true }),
  );
}

/**
 * Puts series on one axis of time. Where one has no sample it has a gap, which must not pass for 0.
 * @param {Series[]} series
 * @returns {uPlot.AlignedData}
 */
function align(series) {
  const sampled = [...new Set(series.flatMap(({ points }) => [...points.keys()]))].sort((a, b) => a - b);
  const times = sampled.length ? sampled : [Math.floor(nodeTime() / 1000)];
  return [times, ...series.map(({ points }) => times.map((t) => points.get(t) ?? null))];
}

/** @param {number} second */
const clock = (second, withSeconds = true) =>
  new Date(second * 1000).toLocaleTimeString("en-GB", { timeStyle: withSeconds ? "medium" : "short" });

/**
 * Says where the known past begins, if that is within the chart.
 * @param {uPlot.AlignedData} data
 */
function describeGap([times, first]) {
  if (first[0] === null) return "The past is unknown";
  const known = times[times.length - 1] - times[0] + step(); // a rate takes two samples
  return known < Number(span()) && `Unknown before ${clock(times[0])}`;
}

/**
 * A canvas knows no style sheet, so the colours are read from the elements around it.
 * @param {HTMLElement} figure
 * @param {boolean} whole
 * @param {(index: number | null) => void} point
 * @returns {uPlot.Options}
 */
function plotOptions(figure, whole, point) {
  const style = getComputedStyle(figure);
  /** @type {uPlot.Axis} */
  const axis = { stroke: () => style.color, font: `11px ${style.fontFamily}`, ticks: { show: false }, gap: 6 };
  const lines = [...figure.querySelectorAll(".swatch")].map((swatch) => {
    const color = () => getComputedStyle(swatch).color;
    return { stroke: color, fill: () => color().replace(")", ", 0.06)"), width: 1.75, points: { show: false } };
  });
  return {
    width: figure.clientWidth,
    height,
    padding: [8, 20, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    hooks: { setCursor: [(plot) => point(plot.cursor.idx ?? null)] },
    scales: {
      x: { range: ({ data: [times] }) => [times[times.length - 1] - Number(span()), times[times.length - 1]] },
      y: { range: (_plot, _min, max) => [0, Math.max(whole ? 4 : 1, (max ?? 0) * 1.1)] },
    },
    axes: [
      {
        ...axis,
        size: 26,
        space: 80,
        grid: { show: false },
        values: (_plot, ticks, _i, _space, apart) => ticks.map((t) => clock(t, apart < 60)),
      },
      {
        ...axis,
        size: 44,
        space: 32,
        grid: { stroke: () => style.borderTopColor, width: 1 },
        values: (_plot, ticks) => ticks.map(compact),
      },
    ],
    series: [{}, ...lines],
  };
}

/** @param {{ label: string, series: Series[], format: (n: number | undefined) => string, whole?: boolean }} props */
function Chart({ label, series, format, whole = false }) {
  const figure = useRef(/** @type {HTMLElement | null} */ (null));
  const plot = useRef(/** @type {uPlot | null} */ (null));
  const [pointed, point] = useState(/** @type {number | null} */ (null));
  const data = align(series);
  const gap = describeGap(data);

  useLayoutEffect(() => {
    const element = /** @type {HTMLElement} */ (figure.current);
    const made = new uPlot(plotOptions(element, whole, point), data, /** @type {HTMLElement} */ (element.firstChild));
    const resizes = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height }));
    resizes.observe(element);
    plot.current = made;
    return () => {
      resizes.disconnect();
      made.destroy();
    };
  }, [theme.use()]);
  useLayoutEffect(() => plot.current?.setData(data), [series]);

  const value = (/** @type {number} */ i) => (pointed === null ? series[i].now : (data[i + 1][pointed] ?? undefined));
  return html`
    <figure class="chart" ref=${figure}>
      <div role="img" aria-label="${label} over time"></div>
      <figcaption>
        ${series.map((s, i) => html`<span><i class="swatch ${s.color}"></i>${s.label}<b>${format(value(i))}</b></span>`)}
        ${pointed !== null && html`<time>${clock(data[0][pointed])}</time>`}
        ${pointed === null && gap && html`<span class="muted">${gap}</span>`}
      </figcaption>
    </figure>`;
}
