// One try of a probe. A problem names the config's text and an error code, never a filled-in value.
import type { Command, Probe } from "../../../../lib/config/types.ts";
import { fillIn } from "../../../../lib/config/variables.ts";
import { codeOf, messageOf } from "../../../../lib/errors.ts";
import { describeExit } from "../../../../lib/os/exit.ts";
import { RpcError, Status } from "../../../../lib/rpc/errors.ts";
import type { Run } from "../run.ts";
import { type ConnectToRun, localPortOf, tryNetwork } from "./network.ts";

/** What a shell exits with when it cannot find or run a program: POSIX's two codes, and cmd.exe's. */
const NOT_RUN_CODES = process.platform === "win32" ? [9009] : [126, 127];
/** These errors mean that the supervisor is short of descriptors or memory, so they say nothing about the child. */
const OWN_ERRORS = ["EMFILE", "ENFILE", "ENOBUFS", "ENOMEM"];

export interface ProbeFailure {
  readonly problem: string;
  /** False if the probe could not be carried out, which says nothing about the child. */
  readonly wasRun: boolean;
}

function notRun(cause: string): ProbeFailure {
  return { problem: `its probe cannot be run: ${cause}`, wasRun: false };
}

async function tryCommand(
  run: Run,
  command: Command,
  signal: AbortSignal,
): Promise<ProbeFailure | undefined> {
  const { exit } = await run.runBeside(command, signal);
  if (!exit) return { problem: "its command did not finish in time", wasRun: true };
  if (exit.kind === "code" && exit.code === 0) return undefined;
  if (exit.kind === "code" && NOT_RUN_CODES.includes(exit.code))
    return notRun(`its command ${describeExit(exit)}, so a program is missing or is not executable`);
  return { problem: `its command ${describeExit(exit)}`, wasRun: true };
}

/** Resolves to what is wrong, or to undefined if the probe passes. The signal is its time limit. */
export async function tryProbe(
  run: Run,
  probe: Probe,
  signal: AbortSignal,
  connectToRun?: ConnectToRun,
): Promise<ProbeFailure | undefined> {
  let target: string;
  try {
    if (probe.kind === "command") return await tryCommand(run, probe.command, signal);
    target = fillIn(probe.target, (await run.spawnOptions()).env);
  } catch (error) {
    return notRun(messageOf(error));
  }
  try {
    await tryNetwork(probe.kind, target, signal, connectToRun);
    return undefined;
  } catch (error) {
    const cause = error instanceof RpcError ? Status[error.code] : (codeOf(error) ?? messageOf(error));
    const problem = `${probe.kind} ${probe.target}: ${signal.aborted ? "no answer in time" : cause}`;
    return OWN_ERRORS.includes(cause) ? notRun(problem) : { problem, wasRun: true };
  }
}

/** The port on this machine that a probe has just connected to, if it has. */
export async function probedPortOf(run: Run, probe: Probe): Promise<number | undefined> {
  if (probe.kind === "command") return undefined;
  return localPortOf(probe.kind, fillIn(probe.target, (await run.spawnOptions()).env));
}
