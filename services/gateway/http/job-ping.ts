import type { ServerResponse } from "node:http";
import { SupervisorService } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { RpcError, Status } from "../../../lib/rpc/errors.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { PingForm } from "./ping-forms.ts";
import { sendText } from "./respond.ts";

/** Answers 200 only once the supervisor has the ping, so that a sender that retries loses none. */
export async function answerJobPing(
  response: ServerResponse,
  service: Service,
  { path, run }: { path: string; run: number },
  form: PingForm,
): Promise<void> {
  try {
    await service
      .peer("supervisor")
      .client(SupervisorService)
      .pingJob({ name: path.split("/")[1], run, ...form });
    sendText(response, 200, "OK");
  } catch (error) {
    if (error instanceof RpcError && [Status.NOT_FOUND, Status.FAILED_PRECONDITION].includes(error.code))
      sendText(response, 404, `The ping was refused: ${error.message}.`);
    else sendText(response, 503, "The supervisor does not answer. Try again.", { "retry-after": "1" });
  }
}
