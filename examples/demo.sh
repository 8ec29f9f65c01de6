#!/bin/sh
# demo.sh TENSLATE FOLDER: lists, verifies and converts the sample model in FOLDER.
set -eu
tenslate=$(realpath "$1")
sample=$(realpath "$(dirname "$0")/sample.json")
mkdir -p "$2"
cd "$2"

show() {
    printf '\n$ tenslate %s\n' "$*"
    "$tenslate" "$@"
}

"$tenslate" pack "$sample" model.onnx --force
show ls model.onnx
show verify model.onnx
show convert model.onnx model.safetensors --force
show diff model.onnx model.safetensors
show show model.safetensors weight
printf '\nThe command is %s; "sudo make install" puts it on your PATH.\n' "$1"
