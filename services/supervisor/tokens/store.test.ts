import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { rulesOf } from "../../../lib/access/token-file.ts";
import { secretName } from "../../../lib/access/tokens.ts";
import { randomSecret, StateFolder } from "../../../lib/instance/state-folder.ts";
import { readLosses } from "../../../lib/storage/losses.ts";
import { withRevoked } from "./named.ts";
import { TokenStore } from "./store.ts";

function withOneToken() {
  const folder = StateFolder.create(mkdtempSync(join(tmpdir(), "heartwood-test-")));
  onTestFinished(() => rmSync(folder.path, { recursive: true }));
  folder.ensureSecret();
  const store = new TokenStore(folder);
  const change = (fields) => ({ ...store.state, revision: store.nextRevision(), ...fields });
  store.commit(change({ tokens: [{ scope: "admin", name: "ci", id: 1, createdMs: 1 }] }));
  expect(rulesOf(new TokenStore(folder).state).validIds).toEqual([1]);
  return {
    folder,
    store,
    change,
    revoke: () => store.force(change({ tokens: withRevoked(store.state.tokens, 2) })),
  };
}

const DAMAGES = {
  removed: (folder) => rmSync(join(folder.path, "tokens.json")),
  edited: (folder) =>
    folder.write("tokens.json", folder.read("tokens.json").replace("revokedMs", "revokedMz")),
  "put back from before": (folder, before) => folder.write("tokens.json", before),
};

test.for(Object.keys(DAMAGES))("a file that was %s is reported, and brings no token back", (damage) => {
  const { folder, revoke } = withOneToken();
  const before = folder.read("tokens.json");
  revoke();
  DAMAGES[damage](folder, before);
  expect(rulesOf(new TokenStore(folder).state).validIds).toEqual([]);
  expect(readLosses(folder.path)).toHaveLength(1);
});

test("a revocation that could not be written is not undone by a restart", () => {
  const { folder, store, revoke } = withOneToken();
  mkdirSync(join(folder.path, "tokens.json.new"));
  revoke();
  expect(store.unsaved).toContain("cannot be written");
  expect(rulesOf(new TokenStore(folder).state).validIds).toEqual([]);
});

test("a secret that was replaced is not used again, even if it is put back", () => {
  const { folder, store, change } = withOneToken();
  const [old, secret] = [folder.secret(), randomSecret()];
  store.commit(change({ secret, retired: [secretName(old)] }));
  folder.ensureSecret(old);
  expect(new TokenStore(folder).state).toMatchObject({ secret, seed: old });
  expect(folder.secret()).toBe(secret);
});
