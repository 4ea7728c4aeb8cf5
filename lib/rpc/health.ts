import { create, createFileRegistry, type Message } from "@bufbuild/protobuf";
import type { GenMessage, GenService } from "@bufbuild/protobuf/codegenv2";
import {
  FileDescriptorProtoSchema,
  FieldDescriptorProto_Label as Label,
  FieldDescriptorProto_Type as Type,
} from "@bufbuild/protobuf/wkt";

const STATUSES = ["UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN"];

export const SERVING = STATUSES.indexOf("SERVING");

type CheckRequest = Message<"grpc.health.v1.HealthCheckRequest"> & { service: string };
type CheckResponse = Message<"grpc.health.v1.HealthCheckResponse"> & { status: number };

export type HealthService = GenService<{
  check: { methodKind: "unary"; input: GenMessage<CheckRequest>; output: GenMessage<CheckResponse> };
}>;

function describe(): HealthService {
  const field = (name: string) => ({ name, jsonName: name, number: 1, label: Label.OPTIONAL });
  const types = {
    inputType: ".grpc.health.v1.HealthCheckRequest",
    outputType: ".grpc.health.v1.HealthCheckResponse",
  };
  const file = create(FileDescriptorProtoSchema, {
    name: "grpc/health/v1/health.proto",
    package: "grpc.health.v1",
    syntax: "proto3",
    messageType: [
      {
        name: "HealthCheckRequest",
        field: [{ ...field("service"), type: Type.STRING }],
      },
      {
        name: "HealthCheckResponse",
        field: [{ ...field("status"), type: Type.ENUM, typeName: `${types.outputType}.ServingStatus` }],
        enumType: [{ name: "ServingStatus", value: STATUSES.map((name, number) => ({ name, number })) }],
      },
    ],
    service: [
      {
        name: "Health",
        method: [
          { name: "Check", ...types },
          { name: "Watch", ...types, serverStreaming: true },
        ],
      },
    ],
  });
  return createFileRegistry(file, () => undefined).getService("grpc.health.v1.Health") as HealthService;
}

/**
 * grpc.health.v1.Health, for reflection and for probing. It is not in proto/ because it is
 * not our contract, and the library that serves it ships no descriptor.
 */
export const HEALTH_SERVICE = describe();
