// A server that knows nothing of Heartwood. Each answer says which run gave it, and from which socket.
import { fstatSync } from "node:fs";
import { createServer } from "node:http";

const answer = `run ${process.env.HEARTWOOD_RUN}, socket ${fstatSync(3).ino}\n`;
createServer((_, response) => setTimeout(() => response.end(answer), 50)).listen(process.env.PORT);
