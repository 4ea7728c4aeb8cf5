import { checkTls, TlsError } from "../access/tls.ts";
import { isLoopback } from "../instance/endpoints.ts";
import type { ApiConfig } from "./api.ts";
import { fieldsOf } from "./key.ts";
import { apiKeys } from "./keys/top.ts";
import { resolveIn } from "./paths.ts";
import { type Scope, within } from "./resolve-common.ts";
import type { Diagnostic } from "./types.ts";

export function resolveApi(scope: Scope, folder: string): ApiConfig {
  const { top, report } = within(scope, "api");
  const { port, bind } = fieldsOf(apiKeys, top.api);
  const { host, insecure, tls } = top.api ?? {};
  if (!isLoopback(bind) && !tls && !insecure) {
    report(
      "bind",
      "would send tokens over the network unencrypted; set `tls` beside it, or `insecure: true` to accept that",
      "tls",
      "insecure",
    );
  }
  if (!tls) return { port, bind, host, insecure };
  if (insecure) report("insecure", "cannot be set beside tls");
  const file = (path: string | undefined): string | undefined => path && resolveIn(folder, path);
  const [cert = "", key = ""] = [file(tls.cert), file(tls.key)];
  if (!cert || !key) report("tls", "needs both cert and key", ["tls", "cert"], ["tls", "key"]);
  const [ca, clientCert, clientKey] = [tls.ca, tls.client_cert, tls.client_key].map(file);
  return { port, bind, host, tls: { cert, key, ca, mutual: tls.mutual, clientCert, clientKey } };
}

/** Reads the files, so it is for a config that is being loaded and not for one that is resumed. */
export function checkApi(api: ApiConfig): Diagnostic[] {
  try {
    if (api.tls) checkTls(api.tls);
    return [];
  } catch (error) {
    if (!(error instanceof TlsError)) throw error;
    return [{ at: ["api", "tls"], message: `is not usable: ${error.message}` }];
  }
}
