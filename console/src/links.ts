// The addresses of the pages, and the unsaved text that the editor keeps between them.

import type { View } from "./types";

export function linkTo(page: "view" | "editor" | "sources", name?: string): string {
  return `#/${page}${name === undefined ? "" : `?${new URLSearchParams({ name })}`}`;
}

export interface Draft {
  name: string;
  script: string;
  mode?: View["mode"];
  /** The view as it was when the editing began. */
  opened?: Pick<View, "sha256" | "mode">;
}

/** `view` is absent for a new one. */
export function draftOf(view?: string): Draft | null {
  return JSON.parse(sessionStorage.getItem(`notaql-draft ${view ?? ""}`) ?? "null");
}

export function keepDraft(view: string | undefined, draft: Draft | null): void {
  sessionStorage.setItem(`notaql-draft ${view ?? ""}`, JSON.stringify(draft));
}
