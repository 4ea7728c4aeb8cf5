import { expect, onTestFinished, test, vi } from "vitest";
import { Ticker } from "./ticker.ts";

test("a pause of the process hardly moves the clock", () => {
  const clock = vi.spyOn(performance, "now").mockReturnValue(0);
  const ticker = new Ticker(() => {});
  onTestFinished(() => {
    ticker.stop();
    clock.mockRestore();
  });
  ticker.within(50);
  clock.mockReturnValue(40);
  expect(ticker.now()).toBe(40);
  clock.mockReturnValue(3_600_000);
  expect(ticker.now()).toBe(300);
});
