// A plan as a tree, from the client's answer down to the sources.

import type { JSX } from "preact";
import type { Step } from "../types";
import { shortened } from "../words";
import { Empty } from "./states";

const QUERY_CHARACTERS = 240;

export function Plan({ plan }: { plan: Step | null }): JSX.Element {
  if (!plan)
    return (
      <Empty>
        Pushdown is off: every input is read whole, and the query is applied to the result.
      </Empty>
    );
  return (
    <ul class="plan">
      <Branch {...plan} />
    </ul>
  );
}

function Branch({ step, detail, why, query, missing_index, inputs }: Step): JSX.Element {
  return (
    <li>
      <strong>{step}</strong> <code>{detail}</code>{" "}
      {query ? (
        <span class="badge good">pushed down</span>
      ) : (
        <span class="badge">in the gateway</span>
      )}
      {why && <span class="quiet"> {why}</span>}
      {query && <Query text={query} />}
      {missing_index && (
        <p class="notice warn">
          No index serves this. Create one with <code>{missing_index}</code>
        </p>
      )}
      {inputs && (
        <ul>
          {inputs.map((input, at) => (
            <Branch key={at} {...input} />
          ))}
        </ul>
      )}
    </li>
  );
}

function Query({ text }: { text: string }): JSX.Element {
  if (text.length <= QUERY_CHARACTERS) return <pre class="code">{text}</pre>;
  return (
    <details class="code">
      <summary>
        <code>{shortened(text, QUERY_CHARACTERS)}</code>
      </summary>
      <pre>{text}</pre>
    </details>
  );
}
