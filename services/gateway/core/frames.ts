const HEADER_BYTES = 4;

/** A 4-byte little-endian length, then the text as UTF-8. */
export function encodeFrame(text: string): Buffer {
  const length = Buffer.byteLength(text);
  const frame = Buffer.allocUnsafe(HEADER_BYTES + length);
  frame.writeUInt32LE(length);
  frame.write(text, HEADER_BYTES);
  return frame;
}

export class OversizedFrame extends Error {
  constructor(length: number, limit: number) {
    super(
      `a frame of ${length} bytes is over the limit of ${limit}; its length comes first, as 4 little-endian bytes`,
    );
  }
}

/** Cuts a byte stream into frames, however it was cut into chunks. It holds at most one frame. */
export class FrameReader {
  /** Checked as each header is completed, so a change applies from the next frame on. */
  limitBytes: number;
  #part = Buffer.alloc(HEADER_BYTES);
  #filled = 0;
  #inBody = false;

  constructor(limitBytes: number) {
    this.limitBytes = limitBytes;
  }

  /** Yields each body that the chunk completes. After an OversizedFrame the stream cannot be read on. */
  *read(chunk: Buffer): Generator<Buffer> {
    for (let offset = 0; ; ) {
      const copied = chunk.copy(this.#part, this.#filled, offset);
      offset += copied;
      this.#filled += copied;
      if (this.#filled < this.#part.length) return;
      const whole = this.#part;
      const nextLength = this.#inBody ? HEADER_BYTES : whole.readUInt32LE();
      if (!this.#inBody && nextLength > this.limitBytes)
        throw new OversizedFrame(nextLength, this.limitBytes);
      this.#part = Buffer.allocUnsafe(nextLength);
      this.#filled = 0;
      this.#inBody = !this.#inBody;
      if (!this.#inBody) yield whole;
    }
  }
}
