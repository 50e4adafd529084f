// Records as the gateway sends them: Extended JSON, with integers of up to 64 bits.

import type { Json, JsonObject } from "./types";

declare global {
  interface JSON {
    rawJSON?: (text: string) => Json;
    isRawJSON?: (value: unknown) => boolean;
  }
}

/** An integer that a double would round keeps its digits. */
export function parse(text: string): unknown {
  return JSON.parse(text, (_name: string, value: unknown, context?: { source?: string }) => {
    if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
    return context?.source && JSON.rawJSON ? JSON.rawJSON(context.source) : `about ${value}`;
  });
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
