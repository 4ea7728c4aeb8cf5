// The variables that point a run's OpenTelemetry metrics exporter at the gateway.
import type { Environment } from "../../../lib/config/environment.ts";
import { spellingIn, valueIn } from "../../../lib/config/variables.ts";

const OTLP = "OTEL_EXPORTER_OTLP";
/** The SDKs' default is a minute, in which an agent can spend far past its limit. */
const EXPORT_INTERVAL_MS = 5000;

/**
 * What to add to `env`, which holds Heartwood's own variables already. A variable that is set stays as it is, and so
 * does the meaning of one that is set for all signals, which the variable for metrics would override.
 */
export function exporterVariables(env: Environment): Environment {
  const pingUrl = valueIn(env, "HEARTWOOD_PING_URL") ?? "";
  const settingOf = (name: string): string | undefined =>
    valueIn(env, `${OTLP}_METRICS_${name}`) || valueIn(env, `${OTLP}_${name}`) || undefined;
  const endpoint = settingOf("ENDPOINT");
  // A child that another child added inherits that one's URL, and would spend in its name.
  const isOurs = endpoint?.startsWith(pingUrl.slice(0, pingUrl.lastIndexOf("/") + 1)) ?? true;
  const exporter = { OTEL_METRICS_EXPORTER: "otlp" };
  const unset = (all: Environment): Environment =>
    Object.fromEntries(
      Object.entries(all).flatMap(([name, value]) =>
        valueIn(env, name) ? [] : [[spellingIn(env, name), value]],
      ),
    );
  // The gateway takes no OTLP over gRPC, so that protocol says that the metrics are for another collector too.
  if (!isOurs || settingOf("PROTOCOL") === "grpc") return unset(exporter);
  const settings = Object.entries({
    PROTOCOL: "http/protobuf",
    CERTIFICATE: valueIn(env, "HEARTWOOD_TLS_CA"),
    CLIENT_CERTIFICATE: valueIn(env, "HEARTWOOD_TLS_CERT"),
    CLIENT_KEY: valueIn(env, "HEARTWOOD_TLS_KEY"),
  }).flatMap(([name, value]) => (value && !settingOf(name) ? [[`${OTLP}_METRICS_${name}`, value]] : []));
  return {
    ...unset({
      ...exporter,
      ...Object.fromEntries(settings),
      OTEL_METRIC_EXPORT_INTERVAL: String(EXPORT_INTERVAL_MS),
    }),
    [spellingIn(env, `${OTLP}_METRICS_ENDPOINT`)]: `${pingUrl}/v1/metrics`,
  };
}
