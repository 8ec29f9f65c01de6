// The jobs of native/protobuf.c in C++ protobuf, each in its fastest form. cases_protobuf.py builds
// this, with classes generated from schema/onnx.proto.
#include "../native/timing.h"
#include "onnx.pb.h"

#include <fstream>
#include <sstream>

using google::protobuf::Arena;

static std::string bytes;

static onnx::ModelProto *parse_into(Arena &arena) {
    auto *model = Arena::CreateMessage<onnx::ModelProto>(&arena);
    if (!model->ParseFromString(bytes))
        exit(1);
    return model;
}

static void parse(void *) {
    Arena arena;
    parse_into(arena);
}

static void parse_tensor(void *) {
    if (!onnx::TensorProto().ParseFromString(bytes))
        exit(1);
}

static void serialize(void *model) {
    static_cast<onnx::ModelProto *>(model)->SerializeAsString();
}

int main(int count, char **arguments) {
    if (count != 3)
        return 2;
    std::ostringstream content;
    content << std::ifstream(arguments[2], std::ios::binary).rdbuf();
    bytes = content.str();
    std::string job = arguments[1];
    Arena arena;
    if (job == "tensor")
        print_best(parse_tensor, nullptr, 100000);
    else if (job == "parse")
        print_best(parse, nullptr, 1);
    else
        print_best(serialize, parse_into(arena), 1);
}
