// The addresses of the pages, and the unsaved text that the editor keeps between them.

export function linkTo(page: "view" | "editor" | "sources", name?: string): string {
  return `#/${page}${name === undefined ? "" : `?${new URLSearchParams({ name })}`}`;
}

export interface Draft {
  name: string;
  script: string;
}

/** `view` is absent for a new one. */
export function draftOf(view?: string): Draft | null {
  return JSON.parse(sessionStorage.getItem(`notaql-draft ${view ?? ""}`) ?? "null");
}

export function keepDraft(view: string | undefined, draft: Draft | null): void {
  sessionStorage.setItem(`notaql-draft ${view ?? ""}`, JSON.stringify(draft));
}
