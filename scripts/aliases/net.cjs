// What bundled libraries get for `net`. grpc-js asks of each address whether it is IPv6, and Node.js takes 4 ms
// to compile the pattern for that.
const net = require("node:net");

module.exports = { __proto__: net, isIPv6: (host) => host.includes(":") && net.isIPv6(host) };
