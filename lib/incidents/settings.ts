// What the restart-manager needs of the config, as the supervisor sends it.
import { createHash } from "node:crypto";
import { hostname } from "node:os";
import { basename } from "node:path";
import { create, type MessageInitShape } from "@bufbuild/protobuf";
import {
  type IncidentSettings,
  IncidentSettingsSchema,
  type SinkSchema,
} from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { ownEnvironment } from "../config/environment.ts";
import { type FilledSink, fillSinks, identityOf } from "../config/incidents.ts";
import { proxyFor } from "../config/proxy.ts";
import { describeProblem } from "../config/resolve.ts";
import type { Config, SupervisorConfig } from "../config/types.ts";
import { toDuration } from "../rpc/time.ts";
import { sinkTypeCode } from "./sink-wire.ts";

type Target = MessageInitShape<typeof SinkSchema>["target"];

function targetOf({ filled: sink, env, problems }: FilledSink, cwd: string): Target {
  if (problems.length > 0) return { case: "problem", value: problems.map(describeProblem).join("; ") };
  if (sink.kind === "pool") return { case: "pool", value: { pool: sink.pool, task: sink.task } };
  if (sink.kind === "command") {
    const command = typeof sink.command === "string" ? { script: sink.command } : { argv: [...sink.command] };
    return { case: "command", value: { ...command, cwd, env, timeout: toDuration(sink.timeoutMs) } };
  }
  const address = { url: sink.url, proxy: proxyFor(sink.url, env) };
  if (sink.kind === "webhook") return { case: "webhook", value: { ...address, secret: sink.secret ?? "" } };
  const token = "token" in sink ? (sink.token ?? "") : "";
  return { case: "chat", value: { ...address, token, chat: "chat" in sink ? sink.chat : "" } };
}

/** Unless its supervisor is `one_for_one`, a child is taken to need the one that starts before it. */
function dependenciesUnder({
  children,
  strategy,
}: SupervisorConfig): { path: string; dependsOn: string[] }[] {
  return children.flatMap((child, index) => {
    const previous = strategy === "one_for_one" ? undefined : children[index - 1];
    const dependsOn = [...child.dependsOn, ...(previous ? [previous.path] : [])];
    return [
      ...(dependsOn.length > 0 ? [{ path: child.path, dependsOn }] : []),
      ...(child.kind === "supervisor" ? dependenciesUnder(child) : []),
    ];
  });
}

/** It reads the env files afresh. */
export function incidentSettingsOf(
  config: Config,
  hiddenValues: Record<string, string> = {},
): IncidentSettings {
  const sinks = fillSinks(config, ownEnvironment()).map((sink) => ({
    id: createHash("sha256").update(identityOf(sink.written)).digest("hex").slice(0, 16),
    type: sinkTypeCode(sink.written.kind),
    owners: [...sink.written.owners],
    target: targetOf(sink, config.folder),
  }));
  return create(IncidentSettingsSchema, {
    sinks,
    owners: Object.fromEntries(config.pools.map(({ name, owner }) => [`pools/${name}`, owner])),
    hiddenValues,
    remind: toDuration(config.incidents.remindMs),
    dependencies: dependenciesUnder(config.root),
    instance: `${basename(config.folder) || config.folder} on ${hostname()}`,
  });
}
