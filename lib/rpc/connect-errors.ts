// grpc-js tells why it could not connect only in a message, which quotes Node.js or OpenSSL.
import type { TlsFiles } from "../access/tls.ts";
import { NO_ANSWER } from "./errors.ts";

export const HANDSHAKE_FAILED = "the TLS handshake failed: ";

function handshakeProblem(cause: string, { ca }: TlsFiles): string | undefined {
  if (/unable to (get|verify) .*certificate|self.signed certificate/.test(cause))
    return `its certificate is not signed by ${ca ? `the CA in ${ca}` : "a public authority, and no CA file was given"}`;
  if (cause.includes("certificate has expired")) return "its certificate has expired";
  if (cause.includes("certificate required")) return "it asks for a client certificate, and none was given";
  if (/wrong version number|packet length too long/.test(cause)) return "it does not speak TLS";
  return /certificate|SSL routines(?!.*unexpected eof)/.test(cause) ? cause.trim() : undefined;
}

/** Turns what grpc-js says of a call that got no answer into a reason and a cause. */
export function explainNoAnswer(
  details: string,
  tls: TlsFiles | undefined,
): { reason: string; cause: string } {
  const last = /Last error: (?:Error(?: \[\w+\])?: )?(.*?)(?:\.? Resolution note:.*)?$/s.exec(details)?.[1];
  const cause = last?.replace(/ \(\d{4}-[^)]*\)$/, "") ?? details;
  const problem = tls && handshakeProblem(cause, tls);
  if (problem) return { reason: NO_ANSWER.handshakeFailed, cause: HANDSHAKE_FAILED + problem };
  // A server that refuses a certificate, or expects TLS, hangs up without a word. So does one that dies.
  if (last === undefined || !/Failed to connect|Protocol error|closed|ECONNRESET|EPIPE/.test(last))
    return { reason: NO_ANSWER.unreachable, cause };
  const guess = tls
    ? `it may not trust ${tls.cert ? `the certificate ${tls.cert}` : "a client with no certificate"}`
    : "it may need TLS";
  return { reason: NO_ANSWER.unreachable, cause: `it hung up at once; ${guess}` };
}
