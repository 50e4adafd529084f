// The views and the sources' health, kept current.

import { useRef } from "preact/hooks";
import { call, type Loaded, useLoaded } from "./api";
import type { Gateway, Source, View } from "./types";

const VIEWS_MS = 2000;
/** Each look is a request to every source. */
const SOURCES_MS = 10_000;

export interface Overview {
  views: Loaded<View[]>;
  sources: Source[];
  /** Queries a second between the last two looks, by view. */
  rates: Map<string, number>;
}

export function useOverview({ admin }: Gateway): Overview {
  const last = useRef({
    at: 0,
    requests: new Map<string, number>(),
    rates: new Map<string, number>(),
  });
  const load = async (signal: AbortSignal): Promise<View[]> => {
    const views = await call<View[]>("views", { signal });
    const [before, at] = [last.current, performance.now() / 1000];
    const requests = new Map(views.map(({ name, traffic }) => [name, traffic.requests]));
    const rates = [...requests].map(([name, now]): [string, number] => [
      name,
      Math.max(0, now - (before.requests.get(name) ?? now)) / (at - before.at),
    ]);
    last.current = { at, requests, rates: new Map(rates) };
    return views;
  };
  const views = useLoaded(load, [], VIEWS_MS);
  const sources = useLoaded(
    async (signal) => (admin ? call<Source[]>("sources", { signal }) : []),
    [],
    SOURCES_MS,
  );
  return { views, sources: sources.value ?? [], rates: last.current.rates };
}
