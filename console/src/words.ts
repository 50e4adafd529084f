// Numbers and states, as people read them.

import type { Attribute, Sample, Source, View } from "./types";

export function figure(value: number, digits = 0): string {
  return value.toLocaleString("en", { maximumFractionDigits: digits });
}

export function counted(count: number, noun: string, plural = `${noun}s`): string {
  return `${figure(count)} ${count === 1 ? noun : plural}`;
}

export function shortened(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

/** It has no more digits than its margin allows. */
export function estimate(value: number, margin: number | null): string {
  if (margin === null)
    return `≈ ${value.toLocaleString("en", { maximumSignificantDigits: 2 })} (margin unknown)`;
  const digits = margin < 1e-9 ? 2 : Math.min(8, Math.max(0, 1 - Math.floor(Math.log10(margin))));
  return `≈ ${figure(value, digits)} ± ${figure(margin, digits)}`;
}

export function ofSample(text: string): string {
  return `${text} (in the sample)`;
}

export function extentOf({ size, extent }: Sample): string {
  if (extent.kind === "random")
    return `A random sample of ${figure(size)} of its ${counted(extent.of, "record")}.`;
  return extent.kind === "first"
    ? `A sample: its first ${counted(size, "record")}.`
    : `All of its ${counted(size, "record")}.`;
}

export function typesOf({ types }: Attribute): string {
  const all = Object.entries(types).sort(([, a], [, b]) => b - a);
  return all
    .map(([type, count]) => (all.length > 1 ? `${type} ${figure(count)}` : type))
    .join(", ");
}

export interface Health {
  tone: "good" | "warn" | "bad";
  label: string;
  details: string[];
}

export function healthOf(view: View, all: View[], sources: Source[]): Health {
  const feeding = new Set([view]);
  for (const { views } of feeding)
    for (const it of all) if (views.includes(it.name)) feeding.add(it);
  const used = sources.filter(({ name }) => [...feeding].some((it) => it.sources.includes(name)));
  const outages = used.flatMap((source) => source.problem ?? []);
  const paused = [...feeding].find((it) => it.state === "paused");
  const failure = outages.length > 0 ? null : view.failure;
  const details = [
    view.problem ?? [],
    outages,
    failure ?? [],
    view.live?.problem ?? [],
    view.warnings,
  ].flat();
  const live = view.live?.state ?? "virtual";
  if (view.state !== "ok")
    return { tone: view.state === "broken" ? "bad" : "warn", label: view.state, details };
  if (paused) return { tone: "warn", label: `${paused.name} is paused`, details };
  if (outages.length > 0) return { tone: "bad", label: "source fails", details };
  if (failure) return { tone: "bad", label: "last read failed", details };
  if (live !== "live" && live !== "virtual")
    return { tone: "warn", label: live.replace("_", " "), details };
  return details.length > 0
    ? { tone: "warn", label: "warning", details }
    : { tone: "good", label: "ok", details };
}

export function lagOf({ live }: View): string {
  return live?.lag_ms == null ? "–" : `${figure(live.lag_ms)} ms`;
}

export function readsPerRecord({ traffic }: View): string {
  return traffic.records_returned > 0
    ? figure(traffic.records_read / traffic.records_returned, 1)
    : "–";
}
