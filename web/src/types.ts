// What /api answers, as far as the pages use it. Times are ISO 8601.

export interface Usage {
  cpu_ns: number;
  get_requests: number;
  put_requests: number;
  list_requests: number;
  records: number;
  commits: number;
  bytes_read: number;
  bytes_written: number;
}

export interface Status {
  warehouse: string;
  started_at: string;
  may_write: boolean;
  threads: number;
  memory_bytes: number;
  resident_bytes: number;
}

export interface Reading {
  at: string;
  seconds: number;
  cpu_seconds: number;
  resident_bytes: number;
  requests: number;
  records: Partial<Record<string, number>>;
}

export interface TableState {
  table: string;
  state: "active" | "copying" | "stalled" | "stopped";
  reason: string | null;
  remedy: string | null;
  copied_share: number | null;
  expected_end_at: string | null;
}

export interface Pipeline {
  name: string;
  state: TableState["state"] | "new" | "paused" | "failed";
  table_states: TableState[];
  source: string;
  tables: string[];
  owner?: string | null;
  is_own: boolean;
  is_running: boolean;
  lag: number | null;
  lag_error?: string;
  partitions: { topic: string; partition: number; offset: number | null; end: number; lag: number }[];
  slot: {
    name: string;
    state: string | null;
    lag_bytes: number | null;
    retained_bytes: number | null;
    warning: string | null;
  } | null;
  freshness_seconds: number | null;
  freshness_target_seconds?: number;
  sample_rate: number | null;
  configured_sample_rate?: number | null;
  last_error: string | null;
  last_error_at: string | null;
  records: number;
  commits: number;
  rejects: number;
}

export interface TableSummary {
  table: string;
  location: string;
  format_version: number;
  key: string[];
  partition_by: string;
  sort_order: string;
  indexes: string[];
  updated_at: string;
  snapshots: number;
  data_files: number;
  data_bytes: number;
  stored_rows: number;
  delete_files: number;
  position_deletes: number;
  equality_deletes: number;
  health: { score: number; reasons: { points: number; reason: string }[] };
  group: string;
  quota: number;
  is_self_optimizing: boolean;
  backlog_files: number;
  backlog_bytes: number;
  notices: string[];
  pass: { started_at: string; is_asked_for: boolean; rows_read: number; rows_total: number } | null;
  last_asked: string | null;
}

export type ListedTable = TableSummary | { table: string; error: string };

export interface Pass {
  committed_at: string;
  mode: string;
  data_files_removed: number;
  data_files_added: number;
  delete_files_removed: number;
  bytes_read: number;
  bytes_written: number;
}

export interface TableDetails extends TableSummary {
  columns: { id: number; name: string; type: string; required: boolean }[];
  properties: Record<string, string>;
  partition_count: number;
  partitions: {
    partition: string;
    data_files: number;
    data_bytes: number;
    stored_rows: number;
    delete_files: number;
  }[];
  latest_snapshots: {
    snapshot_id: string;
    committed_at: string;
    operation: string;
    added_rows: number | null;
    data_files: number | null;
    delete_files: number | null;
    current: boolean;
  }[];
  optimizing: { history: Pass[]; failure: { at: string; message: string } | null };
}

export interface Group {
  name: string;
  threads: number;
  memory_bytes: number;
  policy: string;
  running: number;
  waiting: number;
  usage: Usage;
  tables: TableSummary[];
}

export type Dimension = "compute" | "state" | "network" | "sink";
export type Bill = Record<Dimension | "usd", number>;

export interface CostItem extends Bill {
  name: string;
  owner: string | null;
  dominant: Dimension;
  usd_per_month: number;
  per_month: Bill;
  usd_per_million_records: number | null;
  requests_per_gib: number | null;
}

export interface Advice {
  id: string;
  subject: string;
  evidence: string;
  setting: string;
  change: string;
  saving: { share: number; usd_per_month: number };
}

export type CostList =
  "pipelines" | "tables" | "owners" | "optimizer_groups" | "queries" | "overhead" | "other_storage";

export interface Cost extends Record<CostList, CostItem[]> {
  from: string | null;
  total: CostItem;
  all_queries: CostItem;
  advice: Advice[];
  timeline_step: "hour" | "day";
  timeline: (Bill & { from: string })[];
  prices: { note: string };
}

export interface Answer {
  columns: { name: string; type: string }[];
  rows: (string | null)[][];
  is_truncated: boolean;
  notices: string[];
  seconds: number;
  usd: number;
  usage: Usage;
}
