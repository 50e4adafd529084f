// How sources feed views, and views feed listeners.

import { group, mean } from "d3-array";
import { linkHorizontal } from "d3-shape";
import type { JSX } from "preact";
import { linkTo } from "../links";
import type { Gateway, Source, View } from "../types";
import { shortened } from "../words";
import { Scroller } from "./controls";

const BOX = { width: 190, height: 42 };
const PITCH = { x: 280, y: 52 };

interface Box {
  id: string;
  title: string;
  caption: string;
  tone: string;
  href?: string;
  column: number;
  inputs: string[];
}

interface Props {
  views: View[];
  sources: Source[];
  gateway: Gateway;
  toneOf: (view: View) => string;
}

function boxesOf({ views, sources, gateway, toneOf }: Props): Box[] {
  const depths = new Map<string, number>();
  const depth = (name: string): number => {
    const inputs = (): string[] => views.find((view) => view.name === name)?.views ?? [];
    const found = depths.get(name) ?? 1 + Math.max(0, ...inputs().map(depth));
    depths.set(name, found);
    return found;
  };
  const ofViews = views.map((view) => ({
    id: `view ${view.name}`,
    title: view.name,
    caption: view.claim ?? "not in service",
    tone: toneOf(view),
    href: linkTo("view", view.name),
    column: depth(view.name),
    inputs: [...view.sources.map((it) => `source ${it}`), ...view.views.map((it) => `view ${it}`)],
  }));
  const ofSources = sources.map(({ name, kind, problem }) => ({
    id: `source ${name}`,
    title: name,
    caption: `${kind} source${problem ? " fails" : ""}`,
    tone: problem ? "bad" : "",
    href: linkTo("sources", name),
    column: 0,
    inputs: [],
  }));
  const listeners = gateway.listeners.filter(({ name }) => /^(mongodb|redis|hbase)$/.test(name));
  const ofListeners = listeners.map(({ name, address }) => ({
    id: `listener ${name}`,
    title: `${name} listener`,
    caption: address,
    tone: "",
    column: 1 + Math.max(1, ...ofViews.map((box) => box.column)),
    inputs: views.filter(({ claim }) => claim?.startsWith(name)).map((view) => `view ${view.name}`),
  }));
  return [...ofSources, ...ofViews, ...ofListeners];
}

/** Each box goes beside those that feed it. A line that skips a column keeps its row there free. */
function layOut(boxes: Box[]): Map<string, { x: number; y: number }> {
  const rows = new Map<string, number>();
  const places = new Map<string, { x: number; y: number }>();
  const columns = [...group(boxes, (box) => box.column)].sort(([a], [b]) => a - b);
  for (const [at, [column, own]] of columns.entries()) {
    const passing = boxes.filter((box) => box.column > column).flatMap((box) => box.inputs);
    const taken = new Set(passing.map((id) => rows.get(id)));
    const wish = (box: Box): number => Math.round(mean(box.inputs, (id) => rows.get(id)) ?? 0);
    const listener = (box: Box): string => box.caption.split(" ")[0] ?? "";
    for (const box of own.toSorted(
      (a, b) => wish(a) - wish(b) || listener(a).localeCompare(listener(b)),
    )) {
      let row = wish(box);
      while (taken.has(row)) row += 1;
      taken.add(row);
      rows.set(box.id, row);
      places.set(box.id, { x: 2 + at * PITCH.x, y: 2 + row * PITCH.y });
    }
  }
  return places;
}

export function Flow(props: Props): JSX.Element {
  const boxes = boxesOf(props);
  const places = layOut(boxes);
  const place = (id: string): { x: number; y: number } => places.get(id) ?? { x: 0, y: 0 };
  const width = 4 + BOX.width + Math.max(...[...places.values()].map(({ x }) => x));
  const height = 4 + BOX.height + Math.max(...[...places.values()].map(({ y }) => y));
  const wire = (from: string, to: string): string => {
    const [start, end] = [place(from), place(to)];
    const [y, bend] = [start.y + BOX.height / 2, end.x - PITCH.x + BOX.width];
    const curve = linkHorizontal()({ source: [bend, y], target: [end.x, end.y + BOX.height / 2] });
    return `M${start.x + BOX.width} ${y}H${bend}${curve}`;
  };
  return (
    <Scroller label="Sources, views and listeners">
      <svg class="flow" width={width} height={height}>
        <title>Sources feed views, and views feed listeners</title>
        {boxes.flatMap(({ id, inputs }) =>
          inputs
            .filter((input) => places.has(input))
            .map((input) => (
              <path key={`${input} ${id}`} class="wire" d={wire(input, id)}>
                <title>{`${input} feeds ${id}`}</title>
              </path>
            )),
        )}
        {boxes.map(({ id, title, caption, tone, href }) => (
          <g key={id} class={`box ${tone}`} transform={`translate(${place(id).x} ${place(id).y})`}>
            <a href={href} aria-label={href && id}>
              <rect {...BOX} rx={6} />
              <text x={10} y={17} class="name">
                {shortened(title, 21)}
              </text>
              <text x={10} y={33}>
                {shortened(caption, 27)}
              </text>
            </a>
          </g>
        ))}
      </svg>
    </Scroller>
  );
}
