// OTLP over HTTP, for the sums that feed spending limits. Every other metric is dropped.
import type { IncomingMessage, ServerResponse } from "node:http";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { ExportAnswerSchema, ExportSchema } from "../../../gen/heartwood/otlp/v1/metrics_pb.ts";
import { codeOf, messageOf } from "../../../lib/errors.ts";
import type { Service } from "../../../lib/service/service.ts";
import { sendText } from "../http/respond.ts";
import { tellSupervisor } from "../http/spend.ts";
import { fromJsonString, toJsonString } from "../protobuf-json.ts";
import { countPoints, sumsOf } from "./sums.ts";

/** Both as it is sent and once it is unpacked. */
const MAX_BODY_BYTES = 4 * 1024 * 1024;
const MAX_POINTS = 10_000;
const JSON_TYPE = "application/json";
const PROTOBUF_TYPE = "application/x-protobuf";

class TooLarge extends Error {}

async function bodyOf(request: IncomingMessage, isGzip: boolean): Promise<Buffer> {
  const tooLarge = (): Error => new TooLarge(`it has more than ${MAX_BODY_BYTES} bytes`);
  if (Number(request.headers["content-length"]) > MAX_BODY_BYTES) throw tooLarge();
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes > MAX_BODY_BYTES) throw tooLarge();
    chunks.push(chunk);
  }
  if (!isGzip) return Buffer.concat(chunks);
  const { gunzipSync } = await import("node:zlib");
  try {
    return gunzipSync(Buffer.concat(chunks), { maxOutputLength: MAX_BODY_BYTES });
  } catch (error) {
    throw codeOf(error) === "ERR_BUFFER_TOO_LARGE" ? tooLarge() : error;
  }
}

async function readSums(
  request: IncomingMessage,
  type: string,
  isGzip: boolean,
): Promise<ReturnType<typeof sumsOf>> {
  const body = await bodyOf(request, isGzip);
  const exported =
    type === JSON_TYPE
      ? fromJsonString(ExportSchema, body.toString(), { ignoreUnknownFields: true })
      : fromBinary(ExportSchema, body, { readUnknownFields: false });
  if (countPoints(exported) > MAX_POINTS) throw new TooLarge(`its sums have more than ${MAX_POINTS} values`);
  return sumsOf(exported);
}

export async function answerExport(
  request: IncomingMessage,
  response: ServerResponse,
  service: Service,
  { path, run }: { path: string; run: number },
): Promise<void> {
  const type = request.headers["content-type"]?.split(";")[0]?.trim().toLowerCase() ?? "";
  const encoding = request.headers["content-encoding"]?.toLowerCase() ?? "identity";
  if (request.method !== "POST")
    return sendText(response, 405, "An OTLP export is a POST.", { allow: "POST" });
  if (![JSON_TYPE, PROTOBUF_TYPE].includes(type) || !["identity", "gzip"].includes(encoding))
    return sendText(
      response,
      415,
      `An OTLP export is ${JSON_TYPE} or ${PROTOBUF_TYPE}, as it is or with gzip.`,
    );
  let sums: ReturnType<typeof sumsOf>;
  try {
    sums = await readSums(request, type, encoding === "gzip");
  } catch (error) {
    request.resume();
    return sendText(
      response,
      error instanceof TooLarge ? 413 : 400,
      `The export was refused: ${messageOf(error).slice(0, 300)}.`,
    );
  }
  const result = await tellSupervisor(service, response, (supervisor) =>
    supervisor.recordSums({ path, run, sums }),
  );
  if (!result) return;
  const partialSuccess = {
    rejectedDataPoints: BigInt(result.refused),
    errorMessage: "a value that feeds a spending limit must add from 0 to 1e12",
  };
  const answer = create(ExportAnswerSchema, result.refused > 0 ? { partialSuccess } : {});
  response
    .writeHead(200, { "content-type": type })
    .end(
      type === JSON_TYPE ? toJsonString(ExportAnswerSchema, answer) : toBinary(ExportAnswerSchema, answer),
    );
}
