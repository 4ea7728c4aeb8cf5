// What may be added to a ping URL. These are the forms of Healthchecks, so that its clients work unchanged.
import { JobPing } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";

const MAX_EXIT_STATUS = 255;
const WORDS: Readonly<Record<string, JobPing>> = {
  "": JobPing.SUCCESS,
  "/start": JobPing.START,
  "/fail": JobPing.FAIL,
  "/log": JobPing.LOG,
};

export interface PingForm {
  readonly ping: JobPing;
  /** 0 if it gives none. */
  readonly exitStatus: number;
}

export function pingFormOf(action: string): PingForm | undefined {
  const ping = WORDS[action];
  if (ping !== undefined) return { ping, exitStatus: 0 };
  const exitStatus = Number(action.slice(1));
  if (!/^\/\d+$/.test(action) || exitStatus > MAX_EXIT_STATUS) return undefined;
  return { ping: exitStatus === 0 ? JobPing.SUCCESS : JobPing.FAIL, exitStatus };
}
