import { DurationSchema } from "@bufbuild/protobuf/wkt";
import { expect, test } from "vitest";
import { Status } from "./errors.ts";
import { decodeOrRefuse } from "./undecodable.ts";

test("bytes that are no request are refused as the caller's mistake, with the type that was wanted", () => {
  expect(decodeOrRefuse(DurationSchema, Uint8Array.of(8, 5))).toMatchObject({ seconds: 5n });
  expect(decodeOrRefuse(DurationSchema, Uint8Array.of(8))).toMatchObject({
    code: Status.INVALID_ARGUMENT,
    reason: "BAD_ENCODING",
    message: expect.stringContaining("google.protobuf.Duration"),
  });
});
