// The rules that tie `listen` to other keys, and to other children.
import { isLoopback } from "../instance/endpoints.ts";
import { MAX_SOCKET_PATH_BYTES, type SocketAddress } from "../os/sockets.ts";
import { covers, firstPortOf, overlap, socketAddressOf } from "./listen.ts";
import { type Scope, within } from "./resolve-common.ts";
import { keysOf, type Probe, type ProgramConfig } from "./types.ts";
import { parseAddress } from "./values.ts";
import { fillInKnown } from "./variables.ts";

/** Whether the probe is sure to connect to one of the addresses, or is a command that names one. */
function reaches(probe: Probe, { listen }: ProgramConfig, addresses: readonly SocketAddress[]): boolean {
  if (probe.kind === "command") {
    const text = [probe.command].flat().join(" ");
    const isNamed = (address: SocketAddress): boolean =>
      "path" in address
        ? text.includes(address.path.split("/").at(-1) ?? "")
        : RegExp(`\\b(PORT|${address.port})\\b`).test(text);
    return addresses.some(isNamed);
  }
  const target = fillInKnown(probe.target, { PORT: String(firstPortOf(listen)) });
  const { host = null, port = 0 } = parseAddress(target.split("/")[0] ?? "") ?? {};
  const local = host === null || host === "localhost" ? ["127.0.0.1", "::1"] : [host];
  const isHere = (held: SocketAddress, each: string): boolean =>
    covers(held, { host: each, port }) && (isLoopback(each) || ("host" in held && held.host === each));
  return addresses.some((held) => local.some((each) => isHere(held, each)));
}

/** Whether two of its runs can have the socket at once. */
function isShared({ replicas, replace }: ProgramConfig): boolean {
  return (replicas ?? 1) > 1 || replace === "start_first";
}

function checkProgram(scope: Scope, program: ProgramConfig, addresses: readonly SocketAddress[]): void {
  const { ready, health, port, stdin } = program;
  if (port !== null) scope.report("port", "cannot go with `listen`, which sets PORT itself");
  if (ready.kind === "exit") scope.report("listen", "does not apply to a set-up step");
  if (stdin === "attach")
    scope.report("listen", "does not apply with `stdin: attach`, where it runs only for a client");
  const probes = [
    ["ready", ready.kind === "probe" ? ready.probe : undefined],
    ["health", health?.probe],
  ] as const;
  for (const [key, probe] of probes) {
    if (!probe || probe.kind === "http" || !reaches(probe, program, addresses)) continue;
    if (probe.kind === "tcp" && key === "health")
      scope.report([key, "tcp"], "would always pass, since Heartwood holds that socket; use `http`");
    if (probe.kind !== "tcp" && isShared(program))
      scope.report(
        [key, probe.kind],
        "cannot tell which run answers on a socket that runs share; use `http` or `heartbeat`, or leave it out",
      );
  }
}

export function checkListening(top: Scope, programs: readonly ProgramConfig[], folder: string): void {
  const taken = new Map<number | string, { path: string; address: SocketAddress }[]>();
  for (const program of programs) {
    if (program.listen.length === 0) continue;
    const { path, listen } = program;
    const scope = within(top, ...keysOf(path));
    const addresses = listen.map((text) => socketAddressOf(folder, text));
    checkProgram(scope, program, addresses);
    for (const [index, address] of addresses.entries()) {
      // The messages quote no address, which may have come from a variable.
      const at = addresses.length > 1 ? ["listen", index] : ["listen"];
      if ("path" in address && Buffer.byteLength(address.path) > MAX_SOCKET_PATH_BYTES)
        scope.report(
          at,
          `has a path of more than ${MAX_SOCKET_PATH_BYTES} bytes, counted from the root, which no socket can have`,
        );
      const key = "path" in address ? address.path : address.port;
      const others = taken.get(key) ?? [];
      const other = others.find((each) => overlap(each.address, address));
      if (!other) taken.set(key, [...others, { path, address }]);
      else
        scope.report(
          at,
          `overlaps an address that ${other.path === path ? "it" : other.path} already listens on`,
        );
    }
  }
}
