import { DatabaseFile } from "../../lib/storage/database-file.ts";

const MIGRATIONS = [
  "CREATE TABLE extensions (run INTEGER PRIMARY KEY, busy_ms INTEGER NOT NULL)",
  // Points are ordered by time before series, so one round of samples, and the pruning of an old one,
  // touch a few neighbouring pages however many families there are.
  `CREATE TABLE series (id INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE, seen_ms INTEGER NOT NULL);
   CREATE TABLE points (
     tier INTEGER NOT NULL, slot INTEGER NOT NULL, series INTEGER NOT NULL,
     samples INTEGER NOT NULL, span_ms INTEGER NOT NULL,
     cpu_permille_sum INTEGER NOT NULL, cpu_permille_peak INTEGER NOT NULL,
     memory_kb_sum INTEGER NOT NULL, memory_kb_peak INTEGER NOT NULL,
     handles_peak INTEGER NOT NULL, beats INTEGER NOT NULL,
     PRIMARY KEY (tier, slot, series)
   ) WITHOUT ROWID`,
  // Each has one row.
  `CREATE TABLE last_sweep (id INTEGER PRIMARY KEY, number INTEGER NOT NULL, wall_ms INTEGER NOT NULL);
   CREATE TABLE troubles (id INTEGER PRIMARY KEY, json TEXT NOT NULL)`,
  // The figures that heartbeats report, laid out as the points are.
  `CREATE TABLE figure_series (id INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE, seen_ms INTEGER NOT NULL);
   CREATE TABLE figure_points (
     tier INTEGER NOT NULL, slot INTEGER NOT NULL, series INTEGER NOT NULL,
     samples INTEGER NOT NULL, sum REAL NOT NULL, peak REAL NOT NULL,
     PRIMARY KEY (tier, slot, series)
   ) WITHOUT ROWID`,
];

export function openCollectorDatabase(file: string): DatabaseFile {
  const afterSalvage =
    "DELETE FROM troubles WHERE NOT json_valid(json); DELETE FROM points WHERE series NOT IN (SELECT id FROM series)";
  return new DatabaseFile(file, {
    migrations: MIGRATIONS,
    holds: "figures of past CPU and memory use",
    afterSalvage,
  });
}
