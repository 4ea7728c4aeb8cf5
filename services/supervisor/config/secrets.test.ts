import { expect, onTestFinished, test } from "vitest";
import { Store, StoredValue } from "../state/store.ts";
import { AppliedConfig } from "./applied-config.ts";
import { Secrets } from "./secrets.ts";

test("a later supervisor masks a secret that has left the config, though none is stored", () => {
  const store = new Store(":memory:");
  onTestFinished(() => store.close());
  const settings = {
    file: "/a.yaml",
    written: { children: { a: { command: "true" } } },
    added: [],
    scales: [],
  };
  const applied = new AppliedConfig(new StoredValue(store, "settings", null), settings);
  new Secrets(applied, store).learn({
    API_KEY: "sk-öld-\u{1f511}-123456",
    PEM: "first-line-of-it\nsecond-line-of-it",
  });
  store.flush();
  expect(JSON.stringify(store.query("SELECT * FROM entries"))).not.toMatch(/123456|line-of-it/);

  const later = new Secrets(applied, store);
  expect(later.mask("sk-öld-\u{1f511}-123457 is another")).toBe("sk-öld-\u{1f511}-123457 is another");
  expect(later.mask("\uffffkey=sk-öld-\u{1f511}-123456; second-line-of-it")).toBe(
    "\uffffkey=${API_KEY}; ${PEM}",
  );
  expect(later.values).toMatchObject({ "second-line-of-it": "PEM" });
});
