// What stands in for content that is empty, on its way or failed.

import type { ComponentChildren, JSX } from "preact";
import type { Loaded } from "../api";

export function Empty({ children }: { children: ComponentChildren }): JSX.Element {
  return <p class="empty">{children}</p>;
}

export function Failure({
  error,
  retry,
}: {
  error?: Error;
  retry?: () => void;
}): JSX.Element | null {
  if (!error) return null;
  return (
    <div class="notice bad" role="alert">
      <pre>{error.message}</pre>
      {retry && (
        <button type="button" onClick={retry}>
          Try again
        </button>
      )}
    </div>
  );
}

export function Shown<T>({
  loaded,
  children,
}: {
  loaded: Loaded<T>;
  children: (value: T) => ComponentChildren;
}): JSX.Element {
  const { value, error, isLoading, reload } = loaded;
  if (value !== undefined) return <div aria-busy={isLoading}>{children(value)}</div>;
  if (error && !isLoading) return <Failure error={error} retry={reload} />;
  return (
    <p class="empty loading" role="status">
      Loading…
    </p>
  );
}
