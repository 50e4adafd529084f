// Records as a table, as JSON or as a chart.

import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { columnName, flatten, numberOf, textOf } from "../json";
import type { Json, Margins, Page } from "../types";
import { counted, estimate, ofSample, shortened } from "../words";
import { Chart, type ChartKind, type Point } from "./chart";
import { Choice, Scroller, Switch } from "./controls";
import { Empty } from "./states";

/** How many to ask for. It is enough for a chart of most groupings. */
export const RECORDS = 1000;

const FORMS = ["Table", "JSON", "Bar", "Line", "Pie"] as const;
/** Of a table. JSON and the charts have all records. */
const ROWS = 200;
const COLUMNS = 60;
const CELL_CHARACTERS = 200;

interface Row {
  cells: Map<string, Json>;
  margins: Margins;
  sampled: string[];
}

interface Rows {
  rows: Row[];
  columns: string[];
}

export function Result({ page }: { page: Page }): JSX.Element {
  const [form, setForm] = useState<(typeof FORMS)[number]>("Table");
  if (page.records.length === 0) return <Empty>No records.</Empty>;
  const rows = page.records.map((record, at) => ({
    cells: flatten(record),
    margins: page.margins?.[at] ?? {},
    sampled: page.of_sample?.[at] ?? [],
  }));
  const columns = [...new Set(rows.flatMap(({ cells }) => [...cells.keys()]))];
  const count = form === "Table" ? Math.min(rows.length, ROWS) : rows.length;
  const isCut = page.more || count < rows.length;
  return (
    <>
      <div class="row">
        <Switch label="Show as" options={FORMS} value={form} onChange={setForm} />
        <span class={isCut ? "badge warn" : "quiet"}>
          {isCut
            ? `The first ${counted(count, "record")}; there are more`
            : counted(count, "record")}
        </span>
      </div>
      {form === "Table" && <Grid rows={rows.slice(0, ROWS)} columns={columns} />}
      {form === "JSON" && <Caveats rows={rows} columns={columns} />}
      {form === "JSON" && (
        <Scroller label="Records">
          <pre>{JSON.stringify(page.records, null, 2)}</pre>
        </Scroller>
      )}
      {form !== "Table" && form !== "JSON" && <Plot kind={form} rows={rows} columns={columns} />}
    </>
  );
}

/** JSON has no place for the marks that a table's cells have. */
function Caveats({ rows, columns }: Rows): JSX.Element {
  const caveat = (
    what: string,
    has: (row: Row, column: string) => boolean,
  ): JSX.Element | false => {
    const names = columns.filter((column) => rows.some((row) => has(row, column))).map(columnName);
    return (
      names.length > 0 && (
        <p class="notice warn">
          {what}: {names.join(", ")}
        </p>
      )
    );
  };
  return (
    <>
      {caveat("Estimates", (row, column) => column in row.margins)}
      {caveat("Of the sample alone", (row, column) => row.sampled.includes(column))}
    </>
  );
}

/** A value's text, marked unless it is exact. */
function told({ cells, margins, sampled }: Row, column: string): string {
  const [value, margin] = [cells.get(column), margins[column]];
  const [number, text] = [numberOf(value), shortened(textOf(value), CELL_CHARACTERS)];
  if (margin !== undefined) return number === undefined ? `≈ ${text}` : estimate(number, margin);
  return sampled.includes(column) ? ofSample(text) : text;
}

function holdsNumber({ cells, margins }: Row, column: string): boolean {
  const value = cells.get(column);
  return typeof value === "number" || (column in margins && numberOf(value) !== undefined);
}

function Cell({ row, column }: { row: Row; column: string }): JSX.Element {
  const style = holdsNumber(row, column) ? "number" : undefined;
  return <td class={row.cells.get(column) === null ? "quiet" : style}>{told(row, column)}</td>;
}

function Grid({ rows, columns }: Rows): JSX.Element {
  const shown = columns.slice(0, COLUMNS);
  const isNumeric = (column: string): boolean => rows.some((row) => holdsNumber(row, column));
  return (
    <Scroller label="Records">
      <table>
        <thead>
          <tr>
            {shown.map((column) => (
              <th key={column} class={isNumeric(column) ? "number" : undefined}>
                {columnName(column)}
              </th>
            ))}
            {columns.length > COLUMNS && <th>and {columns.length - COLUMNS} more, in JSON</th>}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, at) => (
            <tr key={at}>
              {shown.map((column) => (
                <Cell key={column} row={row} column={column} />
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </Scroller>
  );
}

function Plot({ kind, rows, columns }: Rows & { kind: ChartKind }): JSX.Element {
  const [chosen, choose] = useState<{ label?: string; value?: string }>({});
  const numeric = columns.filter((column) =>
    rows.some(({ cells }) => numberOf(cells.get(column)) !== undefined),
  );
  const label = columns.find((it) => it === chosen.label) ?? columns[0];
  const value =
    numeric.find((it) => it === chosen.value) ?? numeric.find((it) => it !== label) ?? numeric[0];
  if (label === undefined || value === undefined)
    return <Empty>A chart needs an attribute that holds numbers.</Empty>;
  const points = rows.flatMap((row): Point[] => {
    const number = numberOf(row.cells.get(value));
    return number === undefined
      ? []
      : [
          {
            label: told(row, label),
            value: number,
            margin: row.margins[value],
            isOfSample: row.sampled.includes(value),
          },
        ];
  });
  return (
    <>
      <div class="row">
        <Choice
          label="Value"
          options={numeric}
          value={value}
          nameOf={columnName}
          onChange={(value) => choose({ label, value })}
        />
        <Choice
          label="By"
          options={columns}
          value={label}
          nameOf={columnName}
          onChange={(label) => choose({ label, value })}
        />
        {points.length < rows.length && (
          <span class="quiet">
            Left out, for want of a number: {counted(rows.length - points.length, "record")}
          </span>
        )}
      </div>
      <Chart kind={kind} points={points} title={`${columnName(value)} by ${columnName(label)}`} />
    </>
  );
}
