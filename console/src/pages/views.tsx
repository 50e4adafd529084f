// All views at a glance.

import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { call, useAction } from "../api";
import { linkTo } from "../links";
import { useOverview } from "../overview";
import { Badge, Card, Scroller } from "../parts/controls";
import { Flow } from "../parts/flow";
import { Empty, Failure, Shown } from "../parts/states";
import type { Gateway, View } from "../types";
import { figure, type Health, healthOf, lagOf, readsPerRecord } from "../words";

/** Past this many, the picture is a tangle. */
const DRAWN = 60;

export function ViewsPage({ gateway }: { gateway: Gateway }): JSX.Element {
  const { views, sources, rates } = useOverview(gateway);
  const [search, setSearch] = useState("");
  const [warnings, setWarnings] = useState<string[]>();
  const checking = useAction();
  const check = async (): Promise<void> => {
    const checked = await call<View[]>("views", { query: { check: true } });
    setWarnings(checked.flatMap(({ name, warnings }) => warnings.map((it) => `${name}: ${it}`)));
  };
  const content = (all: View[]): JSX.Element => {
    const shown = all.filter(({ name, claim }) =>
      `${name} ${claim}`.toLowerCase().includes(search.toLowerCase()),
    );
    const health = (view: View): Health => healthOf(view, all, sources);
    if (all.length === 0 && !gateway.admin) return <Empty>Your roles grant no view.</Empty>;
    if (all.length === 0) {
      return (
        <Empty>
          There are no views yet. <a href={linkTo("sources")}>Browse a source</a> and pick its
          attributes to draft one.
        </Empty>
      );
    }
    if (shown.length === 0) return <Empty>No view matches.</Empty>;
    return (
      <>
        <ViewTable views={shown} health={health} rates={rates} />
        <Card title="How the data flows">
          {shown.length > DRAWN ? (
            <Empty>Search for at most {DRAWN} views to see them drawn.</Empty>
          ) : (
            <Flow
              views={shown}
              sources={sources}
              gateway={gateway}
              toneOf={(view) => health(view).tone}
            />
          )}
        </Card>
      </>
    );
  };
  return (
    <>
      <div class="row">
        <h1 class="grow">Views</h1>
        <input
          type="search"
          aria-label="Search"
          placeholder="Search"
          onInput={(event) => setSearch(event.currentTarget.value)}
        />
        {gateway.admin && (
          <>
            <button type="button" aria-busy={checking.isBusy} onClick={() => checking.run(check)}>
              Check inputs and claims
            </button>
            <a class="button primary" href={linkTo("editor")}>
              New view
            </a>
          </>
        )}
      </div>
      <Failure error={checking.error} />
      {warnings && (
        <div class={`notice ${warnings.length > 0 ? "warn" : "good"}`} role="status">
          <pre>
            {warnings.join("\n") || "Every input exists, and no claim hides physical data."}
          </pre>
        </div>
      )}
      <Shown loaded={views}>{content}</Shown>
    </>
  );
}

function ViewTable({
  views,
  health,
  rates,
}: {
  views: View[];
  health: (view: View) => Health;
  rates: Map<string, number>;
}): JSX.Element {
  const numbers = ["Lag", "Queries a second", "Queries", "Errors", "Read for each returned"];
  return (
    <div class="card">
      <Scroller label="Views">
        <table>
          <thead>
            <tr>
              {["View", "Serves", "Mode", "Health", ...numbers].map((name) => (
                <th key={name} class={numbers.includes(name) ? "number" : undefined}>
                  {name}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {views.map((view) => (
              <tr key={view.name}>
                <td>
                  <a href={linkTo("view", view.name)}>{view.name}</a>
                </td>
                <td>
                  <code>{view.claim ?? "nothing"}</code>
                </td>
                <td>{view.mode}</td>
                <td>
                  <Badge health={health(view)} />
                </td>
                <td class="number">{lagOf(view)}</td>
                <td class="number">{figure(rates.get(view.name) ?? 0, 1)}</td>
                <td class="number">{figure(view.traffic.requests)}</td>
                <td class="number">{figure(view.traffic.errors)}</td>
                <td class="number">{readsPerRecord(view)}</td>
              </tr>
            ))}
          </tbody>
        </table>
      </Scroller>
    </div>
  );
}
