import { expect, test } from "vitest";
import { exporterVariables } from "./otel.ts";

const PING = "http://127.0.0.1:7400/ping/mine";
const added = (env) => exporterVariables({ HEARTWOOD_PING_URL: PING, ...env });
const ENDPOINT = { OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: `${PING}/v1/metrics` };

test("the exporter is pointed at the ping URL, and what is set stays", () => {
  expect(added({ HEARTWOOD_TLS_CA: "ca.pem" })).toEqual({
    ...ENDPOINT,
    OTEL_METRICS_EXPORTER: "otlp",
    OTEL_EXPORTER_OTLP_METRICS_PROTOCOL: "http/protobuf",
    OTEL_EXPORTER_OTLP_METRICS_CERTIFICATE: "ca.pem",
    OTEL_METRIC_EXPORT_INTERVAL: "5000",
  });
  const own = {
    OTEL_METRICS_EXPORTER: "console,otlp",
    OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
    OTEL_METRIC_EXPORT_INTERVAL: "1",
  };
  expect(added(own)).toEqual(ENDPOINT);
});

test.for([
  { OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: "http://collector:4318/v1/metrics" },
  { OTEL_EXPORTER_OTLP_ENDPOINT: "http://collector:4318" },
  { OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" },
])("metrics that %o sends elsewhere are not taken from there", (env) => {
  expect(added(env)).toEqual({ OTEL_METRICS_EXPORTER: "otlp" });
});

test("another child's ping URL is not inherited", () => {
  expect(
    added({ OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: "http://127.0.0.1:7400/ping/other/v1/metrics" }),
  ).toMatchObject(ENDPOINT);
});
