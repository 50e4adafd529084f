// Records as the gateway sends them: Extended JSON, with integers of up to 64 bits.

import type { Json, JsonObject } from "./types";

declare global {
  interface JSON {
    rawJSON?: (text: string) => Json;
    isRawJSON?: (value: unknown) => boolean;
  }
}

/** A string, with the colon that follows if it is a name. */
const STRING = /"[^"\\]*(?:\\.[^"\\]*)*"(:?)/g;

/** An integer that a double would round keeps its digits, and attributes keep their order. */
export function parse(text: string): unknown {
  if (!/"\d+":/.test(text)) return JSON.parse(text, exact);
  // JavaScript lists the names that are integers first, so none may look like one while it parses.
  const marked = text.replace(STRING, (all, colon) => (colon ? `"_${all.slice(1)}` : all));
  return JSON.parse(marked, (name: string, value: unknown, context?: { source?: string }) => {
    const isObject = typeof value === "object" && value !== null && !Array.isArray(value);
    return isObject ? unmarked(value) : exact(name, value, context);
  });
}

function exact(_name: string, value: unknown, context?: { source?: string }): unknown {
  if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
  return context?.source && JSON.rawJSON ? JSON.rawJSON(context.source) : `about ${value}`;
}

function unmarked(object: object): object {
  const entries = Object.entries(object).map(([name, value]) => [name.slice(1), value] as const);
  return new Proxy(Object.fromEntries(entries), { ownKeys: () => entries.map(([name]) => name) });
}

/** The text inside such a wrapper as `{"$date": "…"}`. */
function unwrapped(value: Json): string | undefined {
  if (value === null || typeof value !== "object") return undefined;
  const [only, ...others] = Object.entries(value);
  const isWrapper = others.length === 0 && (only?.[0].startsWith("$") || JSON.isRawJSON?.(value));
  return isWrapper && typeof only?.[1] === "string" ? only[1] : undefined;
}

export function textOf(value: Json | undefined): string {
  if (value === undefined) return "";
  return typeof value === "string" ? value : (unwrapped(value) ?? JSON.stringify(value));
}

/** Redis and HBase hold numbers as text. */
export function numberOf(value: Json | undefined): number | undefined {
  const text = textOf(value);
  const isNumber = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i.test(text) && Number.isFinite(Number(text));
  return isNumber ? Number(text) : undefined;
}

/** Each value that is no plain object, by its JSON pointer. */
export function flatten(object: JsonObject, start = ""): Map<string, Json> {
  const cells = Object.entries(object).flatMap(([name, value]): [string, Json][] => {
    const pointer = `${start}/${name.replaceAll("~", "~0").replaceAll("/", "~1")}`;
    const isObject = typeof value === "object" && value !== null && !Array.isArray(value);
    const opens = isObject && unwrapped(value) === undefined && Object.keys(value).length > 0;
    return opens ? [...flatten(value, pointer)] : [[pointer, value]];
  });
  return new Map(cells);
}

export function columnName(pointer: string): string {
  return pointer.slice(1).replaceAll("/", ".").replaceAll("~1", "/").replaceAll("~0", "~");
}
