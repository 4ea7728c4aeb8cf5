// PM2 restarts at once and without end. It gives up only when an app's first max_restarts runs all fall within
// max_restarts times min_uptime.
import { parseDuration } from "../../../lib/config/units.ts";
import { ENDLESS_RESTARTS, type Entry, seconds } from "../draft.ts";
import type { Settings } from "../settings.ts";

const MAX_RUNS = 16;
const MIN_UPTIME_MS = 1000;
/** After a run this long, the waits begin afresh. */
const BACKOFF_RESET = "30s";

function budgetOf(app: Settings): Entry {
  if (app.number("exp_backoff_restart_delay")) {
    app.note(
      "exp_backoff_restart_delay keeps its growth and its limit, but the waits are 0, 1.5s, 2.25s and so on",
    );
    app.unsupported(
      "restart_delay max_restarts min_uptime",
      "an app that backs off is restarted without end",
    );
    return {
      max_restarts: ENDLESS_RESTARTS,
      max_restart_window: BACKOFF_RESET,
      backoff_base: 1.5,
      max_backoff: "15s",
    };
  }
  const runs = app.number("max_restarts") ?? MAX_RUNS;
  const minUptimeMs = app.scalar(["min_uptime"], "a time such as 5000 or 5s", (text) =>
    /^\d+$/.test(text) ? Number(text) : parseDuration(text),
  );
  const delayMs = app.number("restart_delay") ?? 0;
  const delay = seconds(delayMs / 1000);
  // PM2 counts the waits between runs toward that time, and Heartwood's window does not.
  const shortRunMs = (minUptimeMs ?? MIN_UPTIME_MS) - delayMs;
  if (shortRunMs <= 0) return { delay, max_restarts: ENDLESS_RESTARTS };
  // With one run or none allowed, PM2 still restarts an app that has stayed up.
  const restarts = runs < 0 ? runs : Math.max(runs - 1, 1);
  app.note(
    "if it keeps failing at once it is parked, and tried again each minute. PM2 gave up for good in an app's first seconds, and never later",
  );
  return {
    delay,
    max_restarts: restarts,
    max_restart_window: seconds((Math.abs(restarts) * shortRunMs) / 1000),
  };
}

export function restartOf(app: Settings): Entry {
  if (app.flag("autorestart") === false) {
    app.unsupported(
      "stop_exit_codes exp_backoff_restart_delay restart_delay max_restarts min_uptime",
      "it is never restarted",
    );
    return { policy: "temporary" };
  }
  const codes = (app.list("stop_exit_codes") ?? []).map(Number);
  const fatal = codes.filter((code) => code !== 0);
  if (fatal.length > 0)
    app.note("stop_exit_codes other than 0 park the child as failed, and open an incident");
  return { policy: codes.includes(0) ? "transient" : undefined, ...budgetOf(app), fatal_exit_codes: fatal };
}
