import koffi from "koffi";
import { Library } from "../library.ts";
import type { Exit } from "../os.ts";
import type { Api } from "./api.ts";
import { exitOf } from "./exits.ts";
import type { Process } from "./process.ts";

const INFINITE = 0xffff_ffff;
const ONLY_ONCE = 8;
const UV_ASYNC = 1;
const REGISTER = "int RegisterWaitForSingleObject(void *, intptr_t, intptr_t, intptr_t, uint32_t, uint32_t)";

/**
 * Waits for processes in Windows' own thread pool, where a wait takes no thread until it is over. For the main thread only.
 *
 * The pool calls libuv's `uv_async_send`, and never JavaScript. koffi would hold each of the pool's threads until the event
 * loop had run its call, and it crashes the process when more than 256 are held.
 */
export class Waits {
  readonly #api: Api;
  readonly #node = new Library();
  /** By the address of the wait's `uv_async_t`. */
  readonly #pending = new Map<number, () => void>();
  /** The handles are used again and never closed, since libuv aborts if one is closed while another thread sends to it. */
  readonly #spare: number[] = [];
  #callback: unknown;

  constructor(api: Api) {
    this.#api = api;
  }

  /** The process must stay open until `onExit` has been called. */
  watch(process: Process, onExit: (exit: Exit) => void): void {
    const { kernel } = this.#api;
    const node = kernel.call("intptr_t GetModuleHandleW(void *)", null);
    const send = this.#api.must(kernel, "intptr_t GetProcAddress(intptr_t, str)", node, "uv_async_send");
    const handle = this.#spare.pop() ?? this.#newAsyncHandle();
    const wait = new BigInt64Array(1);
    this.#api.must(kernel, REGISTER, wait, process.handle, send, handle, INFINITE, ONLY_ONCE);
    this.#pending.set(handle, () => {
      this.#pending.delete(handle);
      kernel.call("int UnregisterWait(intptr_t)", wait[0]);
      this.#spare.push(handle);
      onExit(exitOf(process.exitCode()));
    });
  }

  #newAsyncHandle(): number {
    const node = this.#node;
    // libuv calls it outside Node.js's callback scope, where errors would be lost.
    this.#callback ??= koffi.register(
      (handle: number) => void setImmediate(() => this.#pending.get(handle)?.()),
      koffi.pointer(koffi.proto("void", ["intptr_t"])),
    );
    const memory = koffi.alloc("uint8_t", node.call("size_t uv_handle_size(int)", UV_ASYNC));
    const handle = Number(koffi.address(memory));
    const loop = node.call("intptr_t uv_default_loop()");
    node.call("int uv_async_init(intptr_t, intptr_t, void *)", loop, handle, this.#callback);
    node.call("void uv_unref(intptr_t)", handle);
    return handle;
  }
}
