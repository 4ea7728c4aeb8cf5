import { expect, onTestFinished, test, vi } from "vitest";
import { CircuitOpenError, circuitBreaker } from "./circuit-breaker.ts";

test("it opens at failures in a row that count, refuses without calling, and closes after a good trial", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const isFailure = (error) => error.message !== "404";
  const breaker = circuitBreaker({ name: "the model", failures: 2, recoveryTimeout: "10s", isFailure });
  const failWith = (message) =>
    expect(breaker.run(() => Promise.reject(new Error(message)))).rejects.toThrow(message);
  for (const message of ["500", "404", "404", "500"]) await failWith(message);
  expect(breaker.state).toBe("closed");
  await failWith("500");
  const action = vi.fn(() => "fine");
  await expect(breaker.run(action)).rejects.toThrow(CircuitOpenError);
  expect(action).not.toHaveBeenCalled();

  vi.advanceTimersByTime(10_000);
  await failWith("500");
  expect(breaker.state).toBe("open");
  vi.advanceTimersByTime(10_000);
  expect([await breaker.run(action), breaker.state]).toEqual(["fine", "closed"]);
});
