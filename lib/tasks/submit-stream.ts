import type { MessageInitShape } from "@bufbuild/protobuf";
import type {
  PoolService,
  SubmitInTurnResponse,
  SubmitTasksRequestSchema,
  SubmitTasksResponse,
} from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { Notifier } from "../async/notifier.ts";
import { Controller } from "../async/wait.ts";
import type { Client } from "../rpc/client.ts";

/** An open stream keeps its program alive, so an idle one is kept only this long. */
const IDLE_MS = 100;

export type SubmitRequest = MessageInitShape<typeof SubmitTasksRequestSchema>;

interface Stream {
  readonly closed: AbortController;
  readonly responses: AsyncIterator<SubmitInTurnResponse>;
  readonly requests: SubmitRequest[];
}

/** Sends submits that follow closely on each other over one stream, since a call costs more than a short task. */
export class SubmitStream {
  readonly #client: Client<typeof PoolService>;
  readonly #notifier = new Notifier();
  #stream: Stream | undefined;
  #timer: NodeJS.Timeout | undefined;
  #answeredAtMs = Number.NEGATIVE_INFINITY;
  #isTaken = false;

  constructor(client: Client<typeof PoolService>) {
    this.#client = client;
  }

  /** As `submitTasks`. The request needs a request id, since it is sent again if the stream fails. */
  async submit(
    request: SubmitRequest,
    options: { readonly signal?: AbortSignal; readonly deadlineMs: number },
  ): Promise<SubmitTasksResponse> {
    const isWorthIt = this.#stream !== undefined || performance.now() - this.#answeredAtMs < IDLE_MS;
    const response =
      (isWorthIt && !this.#isTaken && !options.signal?.aborted && (await this.#send(request, options))) ||
      (await this.#client.submitTasks(request, options));
    this.#answeredAtMs = performance.now();
    return response;
  }

  /** Undefined if anything goes wrong. The call that follows says what. */
  async #send(
    request: SubmitRequest,
    { signal, deadlineMs }: { readonly signal?: AbortSignal; readonly deadlineMs: number },
  ): Promise<SubmitTasksResponse | undefined> {
    const close = (): void => {
      this.#stream?.closed.abort();
      this.#stream = undefined;
    };
    this.#isTaken = true;
    clearTimeout(this.#timer);
    const deadline = setTimeout(close, deadlineMs);
    signal?.addEventListener("abort", close);
    this.#stream ??= this.#open();
    this.#stream.requests.push(request);
    this.#notifier.notify();
    const next = await this.#stream.responses.next().catch(() => undefined);
    const response = next?.done === false ? next.value.submitted : undefined;
    signal?.removeEventListener("abort", close);
    clearTimeout(deadline);
    this.#isTaken = false;
    if (response) this.#timer = setTimeout(close, IDLE_MS);
    else close();
    return response;
  }

  #open(): Stream {
    const closed = new Controller();
    const { signal } = closed;
    const requests: SubmitRequest[] = [];
    const take = () => (requests.length > 0 ? { submit: requests.shift() } : undefined);
    const responses = this.#client.submitInTurn(this.#notifier.stream(take, signal), { signal });
    return { closed, requests, responses: responses[Symbol.asyncIterator]() };
  }
}
