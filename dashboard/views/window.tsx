// How far back a page looks. The choice is kept in its address.
import { setParams } from "../data/address.ts";
import type { Params } from "../model/route.ts";
import { Segments } from "./parts.tsx";

const WINDOWS = { "15m": 900_000, "1h": 3_600_000, "24h": 86_400_000, "14d": 1_209_600_000 } as const;

type Name = keyof typeof WINDOWS;

const NAMES = Object.keys(WINDOWS) as Name[];

export function windowMsOf({ window }: Params, usual: Name): number {
  return WINDOWS[NAMES.find((name) => name === window) ?? usual];
}

export function WindowPicker({ windowMs }: { windowMs: number }) {
  return (
    <Segments
      label="How far back"
      choices={NAMES.map((name) => [name, name] as const)}
      value={NAMES.find((name) => WINDOWS[name] === windowMs) ?? ""}
      onPick={(window) => setParams({ window })}
    />
  );
}
