import { type DescMessage, type JsonObject, type MessageShape, toJson } from "@bufbuild/protobuf";
import { inertJson, write } from "./terminal.ts";

/**
 * Prints a stream's messages as one JSON response, with their lists joined, holding only one at a time.
 * `trailing` names the fields that are taken from the last message.
 */
export async function printStreamJson<Schema extends DescMessage>(
  schema: Schema,
  list: string,
  messages: AsyncIterable<MessageShape<Schema>>,
  trailing: readonly string[] = [],
): Promise<void> {
  const opening = `{"${list}": [`;
  let count = 0;
  let last: JsonObject = {};
  for await (const message of messages) {
    last = toJson(schema, message, { alwaysEmitImplicit: true }) as JsonObject;
    const items = last[list] as JsonObject[];
    await write(
      items.map((item) => `${count++ === 0 ? opening : ","}\n  ${inertJson(JSON.stringify(item))}`).join(""),
    );
  }
  const rest = trailing
    .map((name) => `, "${name}": ${inertJson(JSON.stringify(last[name] ?? null))}`)
    .join("");
  await write(`${count === 0 ? opening : "\n"}]${rest}}\n`);
}
