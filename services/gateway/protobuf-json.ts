// protobuf-es's JSON functions have it decode its own descriptors as it loads, which is much of a gateway's start. The build
// bundles this file apart, and the gateway loads it when it first calls one of them.
export { fromJson, fromJsonString, toJson, toJsonString } from "@bufbuild/protobuf";
