// What bundled libraries get for `dns`. They seldom use it, so it is loaded only when they do.
module.exports = new Proxy({}, { get: (_, name) => require("node:dns")[name] });
