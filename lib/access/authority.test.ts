import { expect, onTestFinished, test, vi } from "vitest";
import { Authority } from "./authority.ts";
import { signToken, tokenDigest } from "./tokens.ts";

const rules = (revision, validIds = [], keptDigests = []) => ({ revision, validIds, keptDigests });
const verdictOf = (authority, token) => authority.identify(token).reason ?? "accepted";

/** Returns the reasons for which the stream was ended. */
function openStream(authority, token) {
  const [ends, over] = [[], new AbortController()];
  onTestFinished(() => over.abort());
  const holder = authority.authorize(`Bearer ${token}`, ["child"], "it");
  authority.watch(holder, over.signal, ({ reason }) => ends.push(reason));
  return ends;
}

test("a named token works only while the rules list it, and one with no name needs no rules", () => {
  const authority = new Authority("secret");
  const token = signToken("secret", { scope: "admin", name: "ci", id: 5 });
  expect(verdictOf(authority, signToken("secret", { scope: "read" }))).toBe("accepted");
  expect(verdictOf(authority, token)).toBe("UNKNOWN_TOKEN");
  authority.update("secret", rules(5, [5]));
  const ends = openStream(authority, token);
  expect([...authority.takeUses().keys(), ...authority.takeUses().keys()]).toEqual([5, 5]);
  authority.update("secret", rules(6));
  expect([verdictOf(authority, token), ends]).toEqual(["REVOKED_TOKEN", ["REVOKED_TOKEN"]]);
});

test("a token expires, on an open stream too", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const authority = new Authority("secret");
  const token = signToken("secret", { scope: "admin", expiresMs: Date.now() + 60_000 });
  const ends = openStream(authority, token);
  await vi.advanceTimersByTimeAsync(59_999);
  expect([verdictOf(authority, token), ends]).toEqual(["accepted", []]);
  await vi.advanceTimersByTimeAsync(1);
  expect([verdictOf(authority, token), ends]).toEqual(["EXPIRED_TOKEN", ["EXPIRED_TOKEN"]]);
});

test("after a new secret, only the very tokens that were kept are left of the old one", () => {
  const authority = new Authority("old");
  const claims = { scope: "child", path: "web", run: 3 };
  const child = signToken("old", { ...claims, nonce: "n" });
  const ends = [child, authority.adminToken].map((token) => openStream(authority, token));
  authority.update("new", rules(1, [], [tokenDigest(child)]));
  expect(ends).toEqual([[], ["BAD_TOKEN"]]);
  expect(verdictOf(authority, signToken("old", claims))).toBe("BAD_TOKEN");
  authority.update("new", rules(2));
  expect(ends[0]).toEqual(["BAD_TOKEN"]);
});

test("a ping URL that has been accepted still ends with its child, and with the secret", () => {
  const authority = new Authority("old");
  const [web, api] = ["web", "api"].map((path) => signToken("old", { scope: "ping", path, run: 1 }));
  const verdicts = () => [web, api].map((token) => verdictOf(authority, token));
  authority.updateHolders({ complete: true, firstRuns: { web: 1, api: 1 }, removed: [], nextRun: 2 });
  expect(verdicts()).toEqual(["accepted", "accepted"]);
  authority.updateHolders({ complete: false, firstRuns: {}, removed: ["web"], nextRun: 2 });
  expect(verdicts()).toEqual(["REMOVED_CHILD", "accepted"]);
  authority.update("new", rules(1));
  expect(verdicts()).toEqual(["BAD_TOKEN", "BAD_TOKEN"]);
});

test("a child's token ends with the child, and does not pass to a later one at its path", () => {
  const authority = new Authority("secret");
  const verdicts = () =>
    [3, 7].map((run) => verdictOf(authority, signToken("secret", { scope: "child", path: "web", run })));
  const tell = (news) => authority.updateHolders({ complete: false, firstRuns: {}, removed: [], ...news });
  tell({ firstRuns: { web: 2 }, nextRun: 4 });
  expect(verdicts()).toEqual(["accepted", "accepted"]);
  tell({ removed: ["web"], nextRun: 6 });
  expect(verdicts()).toEqual(["REMOVED_CHILD", "accepted"]);
  tell({ firstRuns: { web: 6 }, nextRun: 9 });
  expect(verdicts()).toEqual(["REMOVED_CHILD", "accepted"]);
});
