// Loaded, through NODE_OPTIONS, into each Node.js process of a child that has `listen`. It changes nothing that a
// process can notice until that process listens at a held address.
import { isMainThread } from "node:worker_threads";
import { HANDOVER_VARIABLE, type Handover } from "./handover.ts";
import { redirectListen } from "./listen.ts";
import { Stopper } from "./stopper.ts";

const text = process.env[HANDOVER_VARIABLE];
if (text && isMainThread) {
  const handover = JSON.parse(text) as Handover;
  const stopper = new Stopper(handover);
  redirectListen(handover.sockets, (server, others) => {
    stopper.watch(server, others);
    // This is the server, so what it starts from now on is not.
    delete process.env[HANDOVER_VARIABLE];
    const options = process.env.NODE_OPTIONS?.replace(handover.option, "").trim();
    if (options) process.env.NODE_OPTIONS = options;
    else delete process.env.NODE_OPTIONS;
  });
  // `listen` takes a path in place of a port. Other programs would choke on one, so the supervisor cannot set this.
  const paths = handover.sockets.flatMap(({ address }) => ("path" in address ? [address.path] : []));
  if (paths.length === handover.sockets.length) process.env.PORT ??= paths[0];
}
