// Calls to the gateway.

import { useEffect, useState } from "preact/hooks";
import { parse } from "./json";

/** Unlike a cookie, it goes to no other port of this host. */
const TOKEN = "notaql-token";

/** Sent to the window when the gateway no longer accepts the session. */
export const LOGGED_OUT = "notaql-logged-out";

export class Refusal extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

interface Options {
  method?: string;
  query?: Record<string, string | number | boolean | undefined>;
  body?: unknown;
  signal?: AbortSignal;
  authorization?: string;
}

export async function call<T>(path: string, options: Options = {}): Promise<T> {
  const { body, signal, method = body === undefined ? "GET" : "POST" } = options;
  const url = new URL(`api/${path}`, document.baseURI);
  for (const [name, value] of Object.entries(options.query ?? {})) {
    if (value !== undefined) url.searchParams.set(name, String(value));
  }
  const token = sessionStorage.getItem(TOKEN);
  const authorization = options.authorization ?? (token && `Bearer ${token}`);
  const headers = { "content-type": "application/json", ...(authorization && { authorization }) };
  const response = await fetch(url, { method, headers, signal, body: JSON.stringify(body) }).catch(
    () => {
      throw new Refusal("The gateway does not answer.", 0);
    },
  );
  const text = await response.text();
  const isJson = response.headers.get("content-type") === "application/json";
  if (response.ok) return (isJson ? parse(text) : null) as T;
  if (response.status === 401 && path !== "gateway" && path !== "session")
    dispatchEvent(new Event(LOGGED_OUT));
  const cause = isJson
    ? (parse(text) as { error: string }).error
    : `${response.status} ${response.statusText}`;
  throw new Refusal(cause, response.status);
}

export function viewPath(name: string, part = ""): string {
  return `views/${encodeURIComponent(name)}${part && `/${part}`}`;
}

export async function logIn(name: string, password: string): Promise<void> {
  const bytes = new TextEncoder().encode(`${name}:${password}`);
  const authorization = `Basic ${btoa(String.fromCodePoint(...bytes))}`;
  const { token } = await call<{ token: string }>("session", { method: "POST", authorization });
  sessionStorage.setItem(TOKEN, token);
}

export async function logOut(): Promise<void> {
  await call("session", { method: "DELETE" }).catch(() => null);
  sessionStorage.clear();
}

export interface Loaded<T> {
  /** While the next one loads, the last. There is none after a failure. */
  value?: T;
  error?: Error;
  isLoading: boolean;
  reload: () => void;
}

/** Loads again when `inputs` change, and every `everyMs` while the page is shown. */
export function useLoaded<T>(
  load: (signal: AbortSignal) => Promise<T>,
  inputs: unknown[],
  everyMs?: number,
): Loaded<T> {
  const [round, setRound] = useState(0);
  const wanted = JSON.stringify([round, ...inputs]);
  const [last, setLast] = useState<{ value?: T; error?: Error; of?: string }>({});
  useEffect(() => {
    const control = new AbortController();
    let timer: number | undefined;
    const run = async (isFirst: boolean): Promise<void> => {
      if (isFirst || !document.hidden) {
        const outcome = await load(control.signal).then(
          (value) => ({ value }),
          (error: Error) => ({ error }),
        );
        if (control.signal.aborted) return;
        setLast({ ...outcome, of: wanted });
      }
      if (everyMs) timer = setTimeout(() => run(false), everyMs);
    };
    run(true);
    return () => {
      control.abort();
      clearTimeout(timer);
    };
  }, [wanted]);
  return { ...last, isLoading: last.of !== wanted, reload: () => setRound((it) => it + 1) };
}

export interface Action {
  run: (work: () => Promise<unknown>) => Promise<void>;
  error?: Error;
  isBusy: boolean;
  dismiss: () => void;
}

/** Something that the user starts, one at a time. */
export function useAction(): Action {
  const [state, setState] = useState<{ error?: Error; isBusy: boolean }>({ isBusy: false });
  const run = async (work: () => Promise<unknown>): Promise<void> => {
    if (state.isBusy) return;
    setState({ isBusy: true });
    await work().then(
      () => setState({ isBusy: false }),
      (error: Error) => setState({ error, isBusy: false }),
    );
  };
  return { ...state, run, dismiss: () => setState(({ isBusy }) => ({ isBusy })) };
}
