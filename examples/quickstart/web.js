// An ordinary HTTP server, which knows nothing of Heartwood.
import { createServer } from "node:http";

const server = createServer((request, response) => {
  response.end(request.url === "/health" ? "ok\n" : `Hello from pid ${process.pid}\n`);
});
server.listen(process.env.PORT, "127.0.0.1", () =>
  console.log(`Listening on http://127.0.0.1:${process.env.PORT}`),
);
process.on("SIGTERM", () => server.close());
