// The parts of the API's answers that the console uses. src/http/api/openapi.json has them all.

export type Json = null | boolean | number | string | Json[] | JsonObject;
export type JsonObject = { [name: string]: Json };

export const MODES = ["virtual", "live", "auto"] as const;

export interface Gateway {
  version: string;
  user: string | null;
  admin: boolean;
  listeners: { name: string; address: string }[];
  functions: string[];
}

export interface View {
  name: string;
  state: "ok" | "paused" | "waiting" | "broken";
  claim: string | null;
  sha256: string | null;
  reads: string[];
  mode: (typeof MODES)[number];
  problem: string | null;
  failure: string | null;
  warnings: string[];
  script?: string;
  stored?: { script: string; sha256: string };
  live: { state: string; lag_ms: number | null; problem: string | null } | null;
  sources: string[];
  views: string[];
  traffic: { requests: number; errors: number; records_read: number; records_returned: number };
}

export interface Source {
  name: string;
  kind: string;
  problem: string | null;
}

export interface Table {
  location: string;
  engine: string;
}

/** By the JSON pointer of each estimate. Null where it has no interval. */
export type Margins = Record<string, number | null>;

export interface Page {
  records: JsonObject[];
  more: boolean;
  margins?: Margins[] | null;
  /** For each record, the JSON pointers of the values that hold for the sample alone. */
  of_sample?: string[][] | null;
}

export interface Attribute {
  path: (string | null)[];
  expression: string;
  records: number;
  types: Record<string, number>;
}

export interface Sample extends Page {
  location: string;
  size: number;
  extent: { kind: "whole" | "first" } | { kind: "random"; of: number };
  attributes: Attribute[];
}

export interface Step {
  step: string;
  detail: string;
  why?: string;
  query?: string;
  missing_index?: string;
  inputs?: Step[];
}

export interface Explanation {
  plan: Step | null;
  analysis?: {
    read: { location: string; requests: number; records: number }[];
    returned: number;
    milliseconds: number;
  };
}

export interface Remark {
  line: number;
  column: number;
  end_line: number;
  end_column: number;
  message: string;
  hint: string | null;
}

export interface Output extends Page {
  output: string;
  note: string | null;
  plan: Step | null;
}

export interface Checked {
  errors: Remark[];
  warnings: Remark[];
  outputs: Output[];
}

export interface Command {
  client: string;
  command: string;
  note: string | null;
}

export interface Question {
  key?: string;
  filter?: string;
}
