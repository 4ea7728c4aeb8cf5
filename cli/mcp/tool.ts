import type { z } from "zod";
import type { Excerpt } from "./answer.ts";

/** `From` is what it asks: any source for a tool that reads, and a running instance for one that changes something. */
export interface Tool<From, Input extends z.ZodObject = z.ZodObject> {
  readonly description: string;
  readonly input: Input;
  readonly isDestructive?: boolean;
  run(from: From, input: z.output<Input>, signal: AbortSignal): Promise<Excerpt>;
}

/** Has the compiler check a tool's `run` against its `input`. */
export function tool<From, Input extends z.ZodObject>(definition: Tool<From, Input>): Tool<From> {
  return definition;
}
