// What bundled libraries get for `node:child_process`. commander loads it for a feature that we do not use.
// biome-ignore lint/style/useNodejsImportProtocol: the name with the prefix leads back to this file
module.exports = new Proxy({}, { get: (_, name) => require("child_process")[name] });
