// Bar, line and pie charts. Estimates get error bars.

import { nice, sum, ticks } from "d3-array";
import { arc, line, pie } from "d3-shape";
import type { JSX } from "preact";
import { numberOf } from "../json";
import { counted, estimate, figure, shortened } from "../words";
import { Empty } from "./states";

export type ChartKind = "Bar" | "Line" | "Pie";

export interface Point {
  label: string;
  value: number;
  /** Absent for an exact value, and null for an estimate whose margin is unknown. */
  margin?: number | null;
}

interface Series {
  points: Point[];
  title: string;
}

const [WIDTH, HEIGHT] = [640, 300];
const PLOT = { left: 56, right: WIDTH - 16, top: 12, bottom: HEIGHT - 66 };
const [BARS, SLICES, LABELS] = [40, 8, 20];

export function Chart({ kind, points, title }: Series & { kind: ChartKind }): JSX.Element {
  if (kind === "Line") return <Axes title={title} points={points.toSorted(byLabel)} isLine />;
  const largest = points.toSorted((a, b) => b.value - a.value);
  if (kind === "Pie") return <Pie title={title} points={largest} />;
  return (
    <>
      <Axes title={title} points={largest.slice(0, BARS)} />
      {points.length > BARS && (
        <p class="quiet">
          The largest {BARS} of {counted(points.length, "value")}.
        </p>
      )}
    </>
  );
}

function byLabel(a: Point, b: Point): number {
  const [left, right] = [numberOf(a.label), numberOf(b.label)];
  if (left !== undefined && right !== undefined) return left - right;
  return a.label.localeCompare(b.label, "en", { numeric: true });
}

function told({ label, value, margin }: Point): string {
  return `${label}: ${margin === undefined ? figure(value, 6) : estimate(value, margin)}`;
}

/** A line over numbers keeps their distances. Anything else is spread evenly. */
function places(points: Point[], isLine: boolean): number[] {
  const numbers = points.flatMap(({ label }) => numberOf(label) ?? []);
  const [least, span] = [Math.min(...numbers), Math.max(...numbers) - Math.min(...numbers)];
  const isScale = isLine && numbers.length === points.length && span > 0;
  const shares = isScale
    ? numbers.map((it) => 0.02 + (0.96 * (it - least)) / span)
    : points.map((_, at) => (at + 0.5) / points.length);
  return shares.map((share) => PLOT.left + share * (PLOT.right - PLOT.left));
}

function Axes({ points, title, isLine = false }: Series & { isLine?: boolean }): JSX.Element {
  const ends = points.flatMap(({ value, margin }) => [
    value - (margin ?? 0),
    value + (margin ?? 0),
  ]);
  const [least, most] = [Math.min(0, ...ends), Math.max(0, ...ends)];
  const [low, high] = nice(least, most > least ? most : 1, 5);
  const y = (value: number): number =>
    PLOT.bottom - ((value - low) / (high - low)) * (PLOT.bottom - PLOT.top);
  const xs = places(points, isLine);
  const placed = points.map((point, at) => ({ ...point, x: xs[at] ?? 0 }));
  const bar = Math.min(64, (0.7 * (PLOT.right - PLOT.left)) / points.length);
  const labelled = placed.filter(
    (_, at) => at % Math.ceil(points.length / (isLine ? LABELS : BARS)) === 0,
  );
  return (
    <svg class="chart" viewBox={`0 0 ${WIDTH} ${HEIGHT}`} role="img" aria-label={title}>
      {ticks(low, high, 5).map((tick) => (
        <g key={tick} transform={`translate(0 ${y(tick)})`}>
          <line class="rule" x1={PLOT.left} x2={PLOT.right} />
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
          <g key={at} class={margin === null ? "mark unsure" : "mark"}>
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
          transform={`translate(${x} ${PLOT.bottom + 14}) rotate(-35)`}
          text-anchor="end"
        >
          {shortened(label, 14)}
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
  const share = ({ value }: Point): string => `${figure((100 * value) / total, 1)}%`;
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
