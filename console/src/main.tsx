// The frame around the pages, and which of them the address names.

import { type JSX, render } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { call, LOGGED_OUT, logOut, Refusal, useLoaded } from "./api";
import { EditorPage } from "./pages/editor";
import { LoginPage } from "./pages/login";
import { SourcesPage } from "./pages/sources";
import { ViewPage } from "./pages/view";
import { ViewsPage } from "./pages/views";
import { Choice } from "./parts/controls";
import { Empty, Shown } from "./parts/states";
import type { Gateway } from "./types";

const THEME = "notaql-theme";

function useHash(): string {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => addEventListener("hashchange", () => setHash(location.hash)), []);
  return hash;
}

function Route({ hash, gateway }: { hash: string; gateway: Gateway }): JSX.Element {
  const [page, query] = hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  const name = new URLSearchParams(query).get("name") ?? undefined;
  if (!page) return <ViewsPage gateway={gateway} />;
  if (page === "view" && name) return <ViewPage name={name} gateway={gateway} />;
  if (!["sources", "editor"].includes(page)) return <Empty>There is no such page.</Empty>;
  if (!gateway.admin) return <Empty>This page needs an admin role.</Empty>;
  return page === "sources" ? (
    <SourcesPage name={name} gateway={gateway} />
  ) : (
    <EditorPage name={name} gateway={gateway} />
  );
}

function Theme(): JSX.Element {
  const [theme, setTheme] = useState(localStorage.getItem(THEME) ?? "system");
  useEffect(() => {
    document.documentElement.dataset.theme = theme;
    localStorage.setItem(THEME, theme);
  }, [theme]);
  return (
    <Choice label="Theme" options={["system", "light", "dark"]} value={theme} onChange={setTheme} />
  );
}

function Console(): JSX.Element {
  const hash = useHash();
  const loaded = useLoaded((signal) => call<Gateway>("gateway", { signal }), []);
  const main = useRef<HTMLElement>(null);
  useEffect(() => {
    addEventListener(LOGGED_OUT, loaded.reload);
    addEventListener("hashchange", () => main.current?.focus());
  }, []);
  const { value: gateway, error } = loaded;
  const link = (href: string, text: string): JSX.Element => (
    <a href={href} aria-current={(hash.split("?")[0] || "#/") === href ? "page" : undefined}>
      {text}
    </a>
  );
  return (
    <>
      <header>
        <span class="brand">
          <img src="icon.svg" alt="" /> notaql
        </span>
        <nav aria-label="Pages">
          {gateway && link("#/", "Views")}
          {gateway?.admin && link("#/sources", "Sources")}
          {gateway?.admin && link("#/editor", "Editor")}
        </nav>
        <Theme />
        {gateway?.user && (
          <button type="button" onClick={() => logOut().then(loaded.reload)}>
            Log out {gateway.user}
          </button>
        )}
      </header>
      <main ref={main} tabIndex={-1}>
        {error instanceof Refusal && error.status === 401 ? (
          <LoginPage cause={error.message} onDone={loaded.reload} />
        ) : (
          <Shown loaded={loaded}>
            {(gateway) => <Route key={hash} hash={hash} gateway={gateway} />}
          </Shown>
        )}
      </main>
      <footer>
        {gateway && <span>notaql {gateway.version}</span>}
        <a href="api/openapi.json">API</a>
        <a href="licences.txt">Licences</a>
      </footer>
    </>
  );
}

render(<Console />, document.getElementById("console") ?? document.body);
