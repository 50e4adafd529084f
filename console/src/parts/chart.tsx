// Bar, line and pie charts. Estimates get error bars.

import { nice, sum, ticks } from "d3-array";
import { arc, line, pie } from "d3-shape";
import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { numberOf } from "../json";
import { counted, estimate, figure, ofSample } from "../words";
import { Empty } from "./states";

export type ChartKind = "Bar" | "Line" | "Pie";

export interface Point {
  label: string;
  value: number;
  /** Absent for an exact value, and null for an estimate whose margin is unknown. */
  margin?: number | null;
  isOfSample?: boolean;
}

interface Series {
  points: Point[];
  title: string;
}

const HEIGHT = 320;
const PLOT = { left: 56, margin: 12, top: 12, bottom: HEIGHT - 90 };
/** In pixels: the most that a slanted label takes, and the least from one to the next. */
const LABEL = { length: 96, pitch: 17 };
const SLICES = 8;

const RULER = document.createElement("canvas").getContext("2d");
if (RULER) RULER.font = "11px system-ui, sans-serif";

export function Chart({ kind, points, title }: Series & { kind: ChartKind }): JSX.Element {
  // It is drawn at its real width, since scaling would shrink the labels too.
  const frame = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const measure = (): void => setWidth(frame.current?.clientWidth ?? 0);
    const observer = new ResizeObserver(() => requestAnimationFrame(measure));
    if (frame.current) observer.observe(frame.current);
    measure();
    return () => observer.disconnect();
  }, []);
  const largest = points.toSorted((a, b) => b.value - a.value);
  const bars = Math.floor((width - PLOT.left - PLOT.margin) / LABEL.pitch);
  const charts = {
    Pie: <Pie title={title} points={largest} />,
    Line: <Axes title={title} width={width} points={points.toSorted(byLabel)} isLine />,
    Bar: (
      <>
        <Axes title={title} width={width} points={largest.slice(0, bars)} />
        {points.length > bars && (
          <p class="quiet">
            The largest {bars} of {counted(points.length, "value")}.
          </p>
        )}
      </>
    ),
  };
  return (
    <div ref={frame} class="frame">
      {bars > 0 && charts[kind]}
    </div>
  );
}

function byLabel(a: Point, b: Point): number {
  const [left, right] = [numberOf(a.label), numberOf(b.label)];
  if (left !== undefined && right !== undefined) return left - right;
  return a.label.localeCompare(b.label, "en", { numeric: true });
}

function told({ label, value, margin, isOfSample }: Point): string {
  const text = margin === undefined ? figure(value, 6) : estimate(value, margin);
  return `${label}: ${isOfSample ? ofSample(text) : text}`;
}

/** As much of a label as has room in this many pixels. */
function fitted(label: string, room: number): string {
  const fits = (text: string): boolean => (RULER?.measureText(text).width ?? 0) <= room;
  if (fits(label)) return label;
  const characters = [...label].slice(0, room);
  while (characters.length > 1 && !fits(`${characters.join("")}…`)) characters.pop();
  return `${characters.join("")}…`;
}

/** A line over numbers keeps their distances. Anything else is spread evenly. */
function places(points: Point[], isLine: boolean, right: number): number[] {
  const numbers = points.flatMap(({ label }) => numberOf(label) ?? []);
  const [least, span] = [Math.min(...numbers), Math.max(...numbers) - Math.min(...numbers)];
  const isScale = isLine && numbers.length === points.length && span > 0;
  const shares = isScale
    ? numbers.map((it) => 0.02 + (0.96 * (it - least)) / span)
    : points.map((_, at) => (at + 0.5) / points.length);
  return shares.map((share) => PLOT.left + share * (right - PLOT.left));
}

function Axes({
  points,
  title,
  width,
  isLine = false,
}: Series & { width: number; isLine?: boolean }): JSX.Element {
  const right = width - PLOT.margin;
  const ends = points.flatMap(({ value, margin }) => [
    value - (margin ?? 0),
    value + (margin ?? 0),
  ]);
  const [least, most] = [Math.min(0, ...ends), Math.max(0, ...ends)];
  const [low, high] = nice(least, most > least ? most : 1, 5);
  const y = (value: number): number =>
    PLOT.bottom - ((value - low) / (high - low)) * (PLOT.bottom - PLOT.top);
  const xs = places(points, isLine, right);
  const placed = points.map((point, at) => ({ ...point, x: xs[at] ?? 0 }));
  const bar = Math.min(64, (0.7 * (right - PLOT.left)) / points.length);
  const labelled: typeof placed = [];
  for (const point of placed)
    if (point.x - (labelled.at(-1)?.x ?? 0) > LABEL.pitch - 1) labelled.push(point);
  return (
    <svg class="chart" viewBox={`0 0 ${width} ${HEIGHT}`} role="img" aria-label={title}>
      {ticks(low, high, 5).map((tick) => (
        <g key={tick} transform={`translate(0 ${y(tick)})`}>
          <line class="rule" x1={PLOT.left} x2={right} />
          <text x={PLOT.left - 8} dy="0.32em" text-anchor="end">
            {tick.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 4 })}
          </text>
        </g>
      ))}
      {isLine && (
        <path class="line" d={line()(placed.map(({ x, value }) => [x, y(value)])) ?? ""} />
      )}
      {placed.map(({ x, ...point }, at) => {
        const { value, margin } = point;
        return (
          <g key={at} class={margin === null || point.isOfSample ? "mark unsure" : "mark"}>
            <title>{told(point)}</title>
            {isLine ? (
              <circle cx={x} cy={y(value)} r={3} />
            ) : (
              <rect
                x={x - bar / 2}
                width={bar}
                y={Math.min(y(0), y(value))}
                height={Math.abs(y(0) - y(value))}
              />
            )}
            {margin != null && (
              <path
                class="error-bar"
                d={`M${x - 4} ${y(value + margin)}h8m-4 0V${y(value - margin)}m-4 0h8`}
              />
            )}
          </g>
        );
      })}
      {labelled.map(({ x, label }, at) => (
        <text
          key={at}
          transform={`translate(${x} ${PLOT.bottom + 14}) rotate(-45)`}
          text-anchor="end"
        >
          {fitted(label, Math.min(LABEL.length, (x - LABEL.pitch / 2) * Math.SQRT2))}
        </text>
      ))}
    </svg>
  );
}

function Pie({ points, title }: Series): JSX.Element {
  const total = sum(points, (point) => point.value);
  if (total <= 0 || points.some(({ value }) => value < 0))
    return <Empty>A pie needs values that are not negative, and not all zero.</Empty>;
  const rest = points.length > SLICES ? points.slice(SLICES - 1) : [];
  const shown = points.slice(0, points.length - rest.length);
  const others = {
    label: `${figure(rest.length)} others`,
    value: sum(rest, (point) => point.value),
  };
  const slices = rest.length > 0 ? [...shown, others] : shown;
  const isRough = points.some(({ margin, isOfSample }) => margin !== undefined || isOfSample);
  const share = ({ value }: Point): string =>
    `${isRough ? "≈ " : ""}${figure((100 * value) / total, 1)}%`;
  return (
    <div class="pie">
      <svg class="chart" viewBox="-102 -102 204 204" role="img" aria-label={title}>
        {pie<Point>()
          .sort(null)
          .value((point) => point.value)(slices)
          .map((slice, at) => (
            <path
              key={at}
              class={`mark slice color-${at}`}
              d={arc()({ ...slice, innerRadius: 0, outerRadius: 100 }) ?? ""}
            >
              <title>{`${slice.data.label}: ${share(slice.data)}`}</title>
            </path>
          ))}
      </svg>
      <ul>
        {slices.map((point, at) => (
          <li key={at} class={`color-${at}`}>
            {point === others ? others.label : told(point)}{" "}
            <span class="quiet">({share(point)})</span>
          </li>
        ))}
      </ul>
    </div>
  );
}
